//! Backs up root keys that somebody else writes, and restores one that is deleted.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use lanyard::{Builder, Failure, Outcome, Reconciler, Request};
use serde_json::{Value, json};

const KEY_NAMESPACE: &str = "kube-system";
const ROOT_KEY: &str = "example.com/root-key";
const BACKUP: &str = "example.com/backup";
const FROM_BACKUP: &str = "example.com/from-backup";
/// Restored copies are not watched, so only a timer notices that one of them is gone too.
const RECHECK: Duration = Duration::from_mins(10);

struct Monitor(Client);

impl Reconciler for Monitor {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let monitor: Value = request.parent()?;
        let namespace = monitor["metadata"]["namespace"].as_str().unwrap_or_default();
        let keys: Vec<Secret> = request.related("rootKeys")?;
        let backups: Vec<Secret> = request.related("backups")?;

        for key in &keys {
            if named(&backups, key).is_none_or(|backup| backup.data != key.data) {
                self.back_up(key, namespace).await?;
            }
        }
        for backup in backups.iter().filter(|backup| named(&keys, backup).is_none()) {
            self.restore(backup).await?;
        }
        let names: Vec<_> = backups.iter().map(ResourceExt::name_any).collect();
        Ok(Outcome::new().status(json!({"backups": names})).requeue_after(RECHECK))
    }
}

impl Monitor {
    async fn back_up(&self, key: &Secret, namespace: &str) -> kube::Result<()> {
        let backups = Api::<Secret>::namespaced(self.0.clone(), namespace);
        let params = PatchParams::apply("root-key-backup").force();
        backups.patch(&key.name_any(), &params, &Patch::Apply(copy(key, &[BACKUP]))).await?;
        Ok(())
    }

    async fn restore(&self, backup: &Secret) -> kube::Result<()> {
        let keys = Api::<Secret>::namespaced(self.0.clone(), KEY_NAMESPACE);
        // The key may be an earlier copy, or have only lost its label. Neither is overwritten.
        if keys.get_metadata_opt(&backup.name_any()).await?.is_none() {
            keys.create(&PostParams::default(), &copy(backup, &[ROOT_KEY, FROM_BACKUP])).await?;
        }
        Ok(())
    }
}

fn named<'a>(among: &'a [Secret], like: &Secret) -> Option<&'a Secret> {
    among.iter().find(|secret| secret.metadata.name == like.metadata.name)
}

/// The name, type and data of `secret`, with just these labels.
fn copy(secret: &Secret, labels: &[&str]) -> Secret {
    let labels = labels.iter().map(|label| ((*label).to_owned(), "true".to_owned()));
    Secret {
        metadata: ObjectMeta {
            name: secret.metadata.name.clone(),
            labels: Some(labels.collect::<BTreeMap<_, _>>()),
            ..ObjectMeta::default()
        },
        type_: secret.type_.clone(),
        data: secret.data.clone(),
        ..Secret::default()
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut lanyard = Builder::from_args();
    if std::env::var_os("BESIDE_INSTALLATION").is_some() {
        lanyard = lanyard.beside_installation();
    }
    let monitor = Monitor(Client::try_default().await?);
    Ok(lanyard.reconciler("key-monitors", monitor).run().await?)
}
