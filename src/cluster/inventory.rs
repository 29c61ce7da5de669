//! What a new process must know of each Tracker's past, kept in a ConfigMap.
//!
//! Without it, the metadata of a Tracker that was changed or deleted while Lanyard was down could only
//! be found by listing every kind in the cluster, and its revisions could not be read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Client, Error, Installation, Resource};
use crate::{
    api::{TypeRef, object},
    tracking::{Digest, InForceSince, Moment, Side, Tracker},
};

pub(crate) const RECORD: &str = "lanyard-record";
const MAX_SPECS: usize = 4;
/// All Trackers' specs share half of what a ConfigMap holds.
const SPEC_BYTES: usize = 512 << 10;

/// The JSON under a Tracker's name. This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    parents: BTreeSet<TypeRef>,
    related: BTreeSet<TypeRef>,
    #[serde(rename = "inForce", skip_serializing_if = "Option::is_none")]
    in_force: Option<InForce>,
    /// The same for the part of the spec that says which objects are parents.
    #[serde(skip_serializing_if = "Option::is_none")]
    selecting: Option<InForce>,
    /// The last specs under which it stamped, as JSON and the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    specs: Vec<Arc<str>>,
}

/// Since when parents have been getting revisions under this spec and key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InForce {
    digest: String,
    since: Timestamp,
    /// The cluster's version then. Without one, it is that of the ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_version: Option<u64>,
}

impl InForce {
    fn moment(&self) -> Option<Moment> {
        Some(Moment::exact(self.since, self.resource_version?))
    }
}

impl Entry {
    fn note_spec(&mut self, tracker: &Tracker, mut room: usize) {
        self.specs.retain(|spec| tracker.source.as_ref().is_some_and(|own| own != spec));
        self.specs.splice(..0, tracker.source.clone());
        self.specs.truncate(MAX_SPECS);
        self.specs.retain(|spec| room.checked_sub(spec.len()).map(|rest| room = rest).is_some());
    }

    fn is_valid(&self) -> bool {
        self.parents.iter().all(|kind| kind.validate().is_ok() && !kind.is_secret())
            && self.related.iter().all(TypeRef::holds_data)
    }
}

#[derive(Default)]
pub(crate) struct Inventory {
    entries: BTreeMap<String, Entry>,
    saved: BTreeMap<String, Entry>,
    /// The entries' earlier specs, compiled.
    earlier: BTreeMap<Arc<str>, (Digest, Vec<Arc<Tracker>>)>,
    /// Since when no leader had been looking, until the first Trackers of this term have been added.
    pub(crate) unattended_since: Option<Moment>,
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
        let mut inventory = Self { entries, ..Self::default() };
        inventory.note_stored(&stored);
        Ok(inventory)
    }

    /// No entry is later than the ConfigMap, not even one that was restored from another cluster.
    fn note_stored(&mut self, stored: &Value) {
        let latest = object::version(stored);
        let all = self.entries.values_mut().flat_map(|it| [&mut it.in_force, &mut it.selecting]);
        for in_force in all.flatten() {
            in_force.resource_version = in_force.resource_version.into_iter().chain(latest).min();
        }
        self.saved.clone_from(&self.entries);
    }

    pub(crate) fn in_force_since(&self) -> BTreeMap<Arc<str>, InForceSince> {
        let known = self.entries.iter().filter_map(|(tracker, entry)| {
            let spec = entry.in_force.as_ref()?.moment()?;
            let selection = entry.selecting.as_ref()?.moment()?;
            Some((tracker.as_str().into(), InForceSince { spec, selection }))
        });
        known.collect()
    }

    /// Returns the Tracker as it was before its last edits, the latest first.
    pub(crate) fn earlier(&mut self, tracker: &Tracker) -> &[Arc<Tracker>] {
        self.earlier.retain(|name, (digest, _)| *name != tracker.name || *digest == tracker.digest);
        let compile = || {
            let specs = self.entries.get(&*tracker.name).into_iter().flat_map(|it| &it.specs);
            let others = specs.filter(|spec| Some(*spec) != tracker.source.as_ref());
            (tracker.digest, others.filter_map(|spec| tracker.with_spec(spec)).collect())
        };
        &self.earlier.entry(tracker.name.clone()).or_insert_with(compile).1
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Side, &TypeRef)> {
        self.entries.iter().flat_map(|(tracker, Entry { parents, related, .. })| {
            let kinds = parents
                .iter()
                .map(|kind| (Side::Parent, kind))
                .chain(related.iter().map(|kind| (Side::Related, kind)));
            kinds.map(|(side, kind)| (tracker.as_str(), side, kind))
        })
    }

    /// Notes which Trackers are in force. `is_unusable` tells one that has not gone, although it is not.
    pub(crate) fn update(
        &mut self,
        trackers: &[Arc<Tracker>],
        is_unusable: impl Fn(&str) -> bool,
        installation: &Installation,
    ) {
        let unattended_since = self.unattended_since.take();
        for (name, entry) in &mut self.entries {
            if !is_unusable(name) && !trackers.iter().any(|it| *it.name == **name) {
                let Entry { parents, related, .. } = std::mem::take(entry);
                *entry = Entry { parents, related, ..Entry::default() };
                self.earlier.remove(name.as_str());
            }
        }
        for tracker in trackers {
            let entry = self.entries.entry(tracker.name.to_string()).or_default();
            entry.parents.retain(|other| !other.is_same_kind(&tracker.parent));
            entry.parents.insert(tracker.parent.clone());
            entry.related.extend(tracker.labelled_kinds());
            entry.note_spec(tracker, SPEC_BYTES / trackers.len());
            for (in_force, digest) in [
                (&mut entry.in_force, tracker.digest),
                (&mut entry.selecting, tracker.selection_digest()),
            ] {
                let digest = format!("{}.{digest}", installation.key.id());
                if in_force.as_ref().is_none_or(|known| known.digest != digest) {
                    // A first install or an upgrade has missed nothing.
                    let gap = in_force.as_ref().and(unattended_since);
                    let since = gap.map_or_else(|| installation.client.now(), Moment::time);
                    let resource_version = gap.map(|it| it.version);
                    *in_force = Some(InForce { digest, since, resource_version });
                }
            }
        }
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
        let stored = match client.merge(&resource, namespace, RECORD, &json!({"data": data})).await
        {
            Err(error) if error.code() == Some(404) => {
                data.retain(|_, entry| !entry.is_null());
                let record = resource.object(json!({"metadata": {"name": RECORD}, "data": data}));
                client.create(&resource, namespace, &record).await?
            }
            outcome => outcome?,
        };
        self.note_stored(&stored);
        Ok(())
    }
}
