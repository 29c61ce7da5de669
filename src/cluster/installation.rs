//! Who Lanyard is in a cluster: its namespace, its user and its digest key.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Client, Error, Resource};
use crate::{
    api::{TypeRef, object},
    tracking::Key,
};

const KEY_SECRET: &str = "lanyard-fingerprint-key";
const KEY_FIELD: &str = "key";

pub(crate) struct Installation {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) user: String,
    pub(crate) key: Key,
    /// The kinds that have been discovered for live reads.
    pub(super) resources: Mutex<HashMap<TypeRef, Arc<Resource>>>,
}

impl Installation {
    /// Creates the namespace and the key if they are not there.
    pub(crate) async fn open(client: Client, namespace: &str) -> Result<Self, Error> {
        let reviews = Resource::built_in::<SelfSubjectReview>();
        let review = client.create(&reviews, "", &reviews.object(json!({}))).await?;
        let user = object::text(&review["status"]["userInfo"]["username"]).to_owned();
        let secret = match client.get(&Resource::secrets(), namespace, KEY_SECRET).await? {
            Some(secret) => secret,
            None => create_key(&client, namespace).await?,
        };
        let key = read_key(&secret).ok_or_else(|| {
            let problem = format!("data.{KEY_FIELD} must have at least {} bytes", Key::LENGTH);
            Error::Unusable(format!(
                "Secret {namespace}/{KEY_SECRET}: {problem}; delete the Secret to get a new key"
            ))
        })?;
        Ok(Self::new(client, namespace, user, key))
    }

    /// For a command that only looks: it creates nothing, and its digests mean nothing to others.
    pub(crate) fn visitor(client: Client) -> Result<Self, Error> {
        let key = Key::throwaway().map_err(|cause| Error::Unusable(cause.to_owned()))?;
        Ok(Self::new(client, "", String::new(), key))
    }

    fn new(client: Client, namespace: &str, user: String, key: Key) -> Self {
        let known = [Resource::secrets(), Resource::config_maps(), Resource::namespaces()];
        let resources =
            known.into_iter().map(|resource| (resource.kind.clone(), Arc::new(resource))).collect();
        Self {
            client,
            namespace: namespace.to_owned(),
            user,
            key,
            resources: Mutex::new(resources),
        }
    }
}

/// If another replica is quicker, this fails with a conflict, and the next try reads its key.
async fn create_key(client: &Client, namespace: &str) -> Result<Value, Error> {
    let material = Key::random_material().map_err(|cause| Error::Unusable(cause.to_owned()))?;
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

fn read_key(secret: &Value) -> Option<Key> {
    let material = STANDARD.decode(object::text(&secret["data"][KEY_FIELD])).ok()?;
    (material.len() >= Key::LENGTH).then(|| Key::new(&material))
}
