//! The kinds that each Tracker has marked, kept in a ConfigMap.
//!
//! Without it, the marks of a Tracker that was changed or deleted while Lanyard was down could only
//! be found by listing every kind in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Error, Installation, Resource};
use crate::api::{TypeRef, object};

const NAME: &str = "lanyard-record";

/// The JSON under a Tracker's name. This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    parents: BTreeSet<TypeRef>,
}

pub(crate) struct Record {
    entries: BTreeMap<String, Entry>,
    saved: BTreeMap<String, Entry>,
}

impl Record {
    pub(crate) async fn load(installation: &Installation) -> Result<Self, Error> {
        let Installation { client, namespace, .. } = installation;
        let stored = client
            .get(&Resource::built_in::<ConfigMap>(), namespace, NAME)
            .await?
            .unwrap_or_default();
        let read = |(tracker, text): (&str, &str)| {
            let entry = serde_json::from_str::<Entry>(text).ok();
            let entry = entry.filter(|entry| {
                entry.parents.iter().all(|kind| kind.validate().is_ok() && !kind.is_secret())
            });
            if entry.is_none() {
                tracing::warn!(
                    tracker,
                    "ConfigMap {namespace}/{NAME}: leaving an entry alone that cannot be read"
                );
            }
            Some((tracker.to_owned(), entry?))
        };
        let entries: BTreeMap<_, _> = object::entries(&stored["data"]).filter_map(read).collect();
        Ok(Self { saved: entries.clone(), entries })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &TypeRef)> {
        self.entries
            .iter()
            .flat_map(|(tracker, entry)| entry.parents.iter().map(|kind| (tracker.as_str(), kind)))
    }

    /// Replaces any other version of the same kind.
    pub(crate) fn add(&mut self, tracker: &str, kind: &TypeRef) {
        let parents = &mut self.entries.entry(tracker.to_owned()).or_default().parents;
        parents.retain(|other| !other.is_same_kind(kind));
        parents.insert(kind.clone());
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&str, &TypeRef) -> bool) {
        self.entries.retain(|tracker, entry| {
            entry.parents.retain(|kind| keep(tracker, kind));
            !entry.parents.is_empty()
        });
    }

    /// Writes the entries that changed, if any did.
    pub(crate) async fn save(&mut self, installation: &Installation) -> Result<(), Error> {
        if self.entries == self.saved {
            return Ok(());
        }
        let text = |entry: &Entry| Value::from(json!(entry).to_string());
        let mut data: Map<_, _> =
            self.saved.keys().map(|tracker| (tracker.clone(), Value::Null)).collect();
        data.extend(self.entries.iter().map(|(tracker, entry)| (tracker.clone(), text(entry))));
        let Installation { client, namespace, .. } = installation;
        let resource = Resource::built_in::<ConfigMap>();
        match client.merge(&resource, namespace, NAME, &json!({"data": data})).await {
            Err(error) if error.code() == Some(404) => {
                data.retain(|_, entry| !entry.is_null());
                client
                    .create(
                        &resource,
                        namespace,
                        &resource.object(json!({"metadata": {"name": NAME}, "data": data})),
                    )
                    .await?;
            }
            outcome => outcome?,
        }
        self.saved.clone_from(&self.entries);
        Ok(())
    }
}
