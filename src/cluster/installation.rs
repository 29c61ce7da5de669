//! Who Lanyard is in a cluster: its namespace, its user and its digest key.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Backoff, Client, Error, Resource, Role, Single};
use crate::{
    api::{TypeRef, object},
    tracking::{Key, Moment, Vacancy},
};

pub(crate) const KEY_SECRET: &str = "lanyard-fingerprint-key";
/// What `uninstall` knows Lanyard's certificate Secrets by.
pub(crate) const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";
const KEY_FIELD: &str = "key";
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Installation {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) user: String,
    pub(crate) key: Key,
    /// The Tracker whose reconciler this program has, if it leaves all else to the cluster's installation.
    pub(crate) guest_for: Option<String>,
    /// The key as it is stored, to put it back if it is deleted.
    material: Vec<u8>,
    /// When this process took up the key, and when that was written.
    opened: Instant,
    key_written: Option<Moment>,
    /// The kinds that have been discovered for live reads.
    pub(super) resources: Mutex<HashMap<TypeRef, Arc<Resource>>>,
}

impl Installation {
    /// Creates the namespace and the key if they are not there.
    pub(crate) async fn open(client: Client, namespace: &str) -> Result<Self, Error> {
        let reviews = Resource::built_in::<SelfSubjectReview>();
        let review = client.create(&reviews, "", &reviews.object(json!({}))).await?;
        let user = object::text(&review["status"]["userInfo"]["username"]).to_owned();
        let secret =
            if let Some(secret) = client.get(&Resource::secrets(), namespace, KEY_SECRET).await? {
                secret
            } else {
                let material =
                    Key::random_material().map_err(|cause| Error::Unusable(cause.to_owned()))?;
                create_key(&client, namespace, &material).await?
            };
        let material = read_key(&secret).ok_or_else(|| {
            let problem = format!("data.{KEY_FIELD} must have at least {} bytes", Key::LENGTH);
            Error::Unusable(format!(
                "Secret {namespace}/{KEY_SECRET}: {problem}; delete the Secret to get a new key"
            ))
        })?;
        let key_written = Some(Moment::of_write(&secret, &["/f:data"]));
        Ok(Self { key_written, ..Self::new(client, namespace, user, &material) })
    }

    /// Since when nobody has been comparing revisions: the last leader went, or the key was replaced
    /// in the midst of this term.
    pub(crate) fn unattended_since(&self, role: Role, vacancy: Option<Vacancy>) -> Option<Moment> {
        let Role::Leading { since } = role else { return None };
        if since < self.opened { self.key_written } else { vacancy.map(|it| it.start) }
    }

    /// Puts the key back if it is deleted: a replica that started without it would make another,
    /// and changes would go unnoticed between the two. Returns if it has been replaced all the same.
    pub(crate) async fn keep_key(&self) {
        let watched =
            Single::watch(&self.client, &Resource::secrets(), &self.namespace, KEY_SECRET);
        let mut backoff = Backoff::up_to(LONGEST_RETRY);
        loop {
            match watched.get() {
                Some(Value::Null) => {
                    match create_key(&self.client, &self.namespace, &self.material).await {
                        Ok(_) => {
                            tracing::warn!("put the Secret {KEY_SECRET} back, which was deleted");
                        }
                        Err(cause) if cause.code() == Some(409) => {}
                        Err(cause) => {
                            tracing::error!(
                                cause = cause.to_string(),
                                "cannot put the Secret {KEY_SECRET} back"
                            );
                            backoff.wait().await;
                            continue;
                        }
                    }
                }
                Some(secret) if read_key(&secret).is_some_and(|stored| stored != self.material) => {
                    return;
                }
                _ => {}
            }
            backoff.reset();
            watched.changed().await;
        }
    }

    /// For a command that only looks: it creates nothing, and its digests mean nothing to others.
    pub(crate) fn visitor(client: Client) -> Result<Self, Error> {
        let material = Key::random_material().map_err(|cause| Error::Unusable(cause.to_owned()))?;
        Ok(Self::new(client, "", String::new(), &material))
    }

    /// For a command that compares revisions. It reads the key of the installation in `namespace`.
    pub(crate) async fn witness(client: Client, namespace: &str) -> Result<Self, Error> {
        let secret = client.get(&Resource::secrets(), namespace, KEY_SECRET).await?;
        let material = secret.as_ref().and_then(read_key);
        let material = material
            .ok_or_else(|| Error::Unusable("it does not exist, or holds no key".to_owned()))?;
        Ok(Self::new(client, namespace, String::new(), &material))
    }

    pub(crate) fn guest(client: Client, tracker: &str) -> Result<Self, Error> {
        Ok(Self { guest_for: Some(tracker.to_owned()), ..Self::visitor(client)? })
    }

    fn new(client: Client, namespace: &str, user: String, material: &[u8]) -> Self {
        let known = [Resource::secrets(), Resource::config_maps(), Resource::namespaces()];
        let resources =
            known.into_iter().map(|resource| (resource.kind.clone(), Arc::new(resource))).collect();
        Self {
            client,
            namespace: namespace.to_owned(),
            user,
            key: Key::new(material),
            guest_for: None,
            opened: Instant::now(),
            key_written: None,
            material: material.to_vec(),
            resources: Mutex::new(resources),
        }
    }
}

/// If another replica is quicker, this fails with a conflict, and the next try reads its key.
async fn create_key(client: &Client, namespace: &str, material: &[u8]) -> Result<Value, Error> {
    let (secrets, namespaces) = (Resource::secrets(), Resource::namespaces());
    let secret = secrets.object(json!({
        "metadata": {"name": KEY_SECRET},
        "immutable": true,
        "data": {KEY_FIELD: STANDARD.encode(material)},
    }));
    match client.create(&secrets, namespace, &secret).await {
        Err(error) if error.code() == Some(404) => {
            client
                .create(
                    &namespaces,
                    "",
                    &namespaces.object(json!({"metadata": {"name": namespace}})),
                )
                .await?;
            client.create(&secrets, namespace, &secret).await
        }
        outcome => outcome,
    }
}

fn read_key(secret: &Value) -> Option<Vec<u8>> {
    let material = STANDARD.decode(object::text(&secret["data"][KEY_FIELD])).ok()?;
    (material.len() >= Key::LENGTH).then_some(material)
}
