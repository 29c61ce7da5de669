//! `--cert-secret`: every replica serves the certificate in one Secret, and the leader renews it.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::LONGEST_RETRY;
use crate::{
    api::object,
    cluster::{Backoff, Client, PART_OF_LABEL, Resource, Role, Single},
    webhook::tls::{AUTHORITY, CERTIFICATE, Data, KEY, Rotation, Tls},
};

/// The CAs that the webhook configurations hold, and since when.
pub(super) type Published = Option<(Vec<u8>, Instant)>;

pub(super) struct SharedCertificate<'a> {
    pub(super) client: &'a Client,
    pub(super) namespace: &'a str,
    pub(super) name: String,
    pub(super) rotation: Rotation,
    pub(super) tls: &'a Tls,
    pub(super) role: watch::Receiver<Role>,
    pub(super) published: watch::Receiver<Published>,
}

impl SharedCertificate<'_> {
    pub(super) async fn keep(mut self) {
        let watched = Single::watch(self.client, &Resource::secrets(), self.namespace, &self.name);
        let (mut served, mut reported) = (Data::new(), None);
        let mut backoff = Backoff::up_to(LONGEST_RETRY);
        loop {
            let stepped = match watched.get() {
                Some(secret) => self.step(&secret, &mut served).await,
                None => Ok(()),
            };
            let failure = stepped.err();
            if failure.is_some() && failure != reported {
                tracing::error!(
                    secret = self.name,
                    cause = failure,
                    "cannot keep the certificate; retrying"
                );
            }
            if failure.is_none() {
                backoff.reset();
            }
            reported = failure;
            tokio::select! {
                () = watched.changed() => {}
                Ok(()) = self.role.changed() => {}
                () = backoff.wait(), if reported.is_some() => {}
                () = sleep(self.rotation.overlap() / 4) => {}
            }
        }
    }

    async fn step(&self, secret: &Value, served: &mut Data) -> Result<(), String> {
        let decode = |text| String::from_utf8(STANDARD.decode(text).ok()?).ok();
        let entries = object::entries(&secret["data"]);
        let stored: Data =
            entries.filter_map(|(key, text)| Some((key.to_owned(), decode(text)?))).collect();
        let part = |key: &str| stored.get(key).map_or(&[][..], String::as_bytes);
        let mut loaded = Ok(());
        if !secret.is_null() && stored != *served {
            loaded = self.tls.set_identity(part(CERTIFICATE), part(KEY), Some(part(AUTHORITY)));
            if loaded.is_ok() {
                served.clone_from(&stored);
            }
        }
        // The leader may be of an older release, or have its certificate from elsewhere.
        if self.role.borrow().leads() || secret.is_null() && served.is_empty() {
            // A deleted Secret comes back as it was, since the API server trusts that CA.
            let base = if secret.is_null() { &*served } else { &stored };
            let is_trusted = self.published.borrow().as_ref().is_some_and(|(bundle, since)| {
                bundle == part(AUTHORITY) && since.elapsed() >= self.rotation.overlap()
            });
            let wanted =
                self.rotation.advance(base, jiff::Timestamp::now().as_second(), is_trusted);
            let wanted = wanted.map_err(|cause| cause.to_string())?;
            if wanted != stored {
                return self.write(secret, &wanted).await;
            }
        }
        loaded.map_err(|(key, cause)| format!("{key} {cause}"))
    }

    async fn write(&self, secret: &Value, wanted: &Data) -> Result<(), String> {
        if !secret.is_null() && secret["metadata"]["labels"][PART_OF_LABEL] != "lanyard" {
            return Err(format!(
                "it lacks the label {PART_OF_LABEL}=lanyard, and is not overwritten"
            ));
        }
        let dropped = object::entries(&secret["data"]).map(|(key, _)| (key, Value::Null));
        let kept = wanted.iter().map(|(key, pem)| (key.as_str(), STANDARD.encode(pem).into()));
        let (secrets, version) = (Resource::secrets(), &secret["metadata"]["resourceVersion"]);
        let object = secrets.object(json!({
            "metadata": {"name": self.name, "labels": {PART_OF_LABEL: "lanyard"}, "resourceVersion": version},
            "data": dropped.chain(kept).collect::<Value>(),
        }));
        let written = if secret.is_null() {
            self.client.create(&secrets, self.namespace, &object).await
        } else {
            self.client.merge(&secrets, self.namespace, &self.name, &object).await
        };
        match written {
            Ok(_) => tracing::info!(secret = self.name, "renewed certificates"),
            Err(error) if error.code() == Some(409) => {}
            Err(error) => return Err(error.to_string()),
        }
        Ok(())
    }
}
