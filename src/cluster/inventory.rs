//! The kinds that each Tracker has marked, kept in a ConfigMap.
//!
//! Without it, the metadata of a Tracker that was changed or deleted while Lanyard was down could only
//! be found by listing every kind in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Client, Error, Installation, Resource};
use crate::{
    api::{TypeRef, object},
    tracking::{Side, Tracker},
};

pub(crate) const RECORD: &str = "lanyard-record";

/// The JSON under a Tracker's name. This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    parents: BTreeSet<TypeRef>,
    related: BTreeSet<TypeRef>,
}

impl Entry {
    fn is_valid(&self) -> bool {
        self.parents.iter().all(|kind| kind.validate().is_ok() && !kind.is_secret())
            && self.related.iter().all(TypeRef::holds_data)
    }
}

pub(crate) struct Inventory {
    entries: BTreeMap<String, Entry>,
    saved: BTreeMap<String, Entry>,
}

impl Inventory {
    pub(crate) async fn load(client: &Client, namespace: &str) -> Result<Self, Error> {
        let stored =
            client.get(&Resource::config_maps(), namespace, RECORD).await?.unwrap_or_default();
        let read = |(tracker, text): (&str, &str)| {
            let entry = serde_json::from_str(text).ok().filter(Entry::is_valid);
            if entry.is_none() {
                tracing::warn!(
                    tracker,
                    "ConfigMap {namespace}/{RECORD}: leaving an entry alone that cannot be read"
                );
            }
            Some((tracker.to_owned(), entry?))
        };
        let entries: BTreeMap<_, _> = object::entries(&stored["data"]).filter_map(read).collect();
        Ok(Self { saved: entries.clone(), entries })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Side, &TypeRef)> {
        self.entries.iter().flat_map(|(tracker, Entry { parents, related })| {
            let kinds = parents
                .iter()
                .map(|kind| (Side::Parent, kind))
                .chain(related.iter().map(|kind| (Side::Related, kind)));
            kinds.map(|(side, kind)| (tracker.as_str(), side, kind))
        })
    }

    /// Replaces any other version of the same parent kind.
    pub(crate) fn add(&mut self, tracker: &Tracker) {
        let entry = self.entries.entry(tracker.name.to_string()).or_default();
        entry.parents.retain(|other| !other.is_same_kind(&tracker.parent));
        entry.parents.insert(tracker.parent.clone());
        entry.related.extend(tracker.labelled_kinds());
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str, Side, &TypeRef) -> bool) {
        self.entries.retain(|tracker, entry| {
            entry.parents.retain(|kind| keep(tracker, Side::Parent, kind));
            entry.related.retain(|kind| keep(tracker, Side::Related, kind));
            *entry != Entry::default()
        });
    }

    /// Writes the entries, if any changed.
    pub(crate) async fn save(&mut self, installation: &Installation) -> Result<(), Error> {
        if self.entries == self.saved {
            return Ok(());
        }
        let text = |entry: &Entry| Value::from(json!(entry).to_string());
        let mut data: Map<_, _> =
            self.saved.keys().map(|tracker| (tracker.clone(), Value::Null)).collect();
        data.extend(self.entries.iter().map(|(tracker, entry)| (tracker.clone(), text(entry))));
        let Installation { client, namespace, .. } = installation;
        let resource = Resource::config_maps();
        match client.merge(&resource, namespace, RECORD, &json!({"data": data})).await {
            Err(error) if error.code() == Some(404) => {
                data.retain(|_, entry| !entry.is_null());
                client
                    .create(
                        &resource,
                        namespace,
                        &resource.object(json!({"metadata": {"name": RECORD}, "data": data})),
                    )
                    .await?;
            }
            outcome => _ = outcome?,
        }
        self.saved.clone_from(&self.entries);
        Ok(())
    }
}
