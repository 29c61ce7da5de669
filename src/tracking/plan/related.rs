//! The managed metadata of a Secret or ConfigMap that parents refer to.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    api::object,
    compact::View,
    labels::{self, ADDED_LABELS_ANNOTATION, OWNER_ANNOTATION, ROTATION_ANNOTATION},
    tracking::{
        Key, ManagedMetadata, ObjectId, Parent, Related, Rotation,
        format::{digest::Content, owner},
        parts,
        plan::metadata::Entries,
    },
};

/// What the parents of one object, together, want on it.
#[derive(Default)]
pub(crate) struct DesiredMetadata {
    pub(in crate::tracking) trackers: BTreeSet<Arc<str>>,
    pub(in crate::tracking) is_guarded: bool,
    /// Whether a change of it restarts some workload.
    pub(in crate::tracking) restarts: bool,
    pub(in crate::tracking) add_labels: Entries,
    /// The oldest parent that has it as an Output, and under which Tracker.
    pub(crate) owner: Option<(Arc<Parent>, Arc<str>)>,
}

pub(crate) struct MetadataChange {
    pub(crate) current: ManagedMetadata,
    pub(crate) desired: ManagedMetadata,
}

impl DesiredMetadata {
    /// The metadata that an object arrives with, and what it should have. `old` is `null` on create.
    ///
    /// Whatever `old` has stays: this replica's view may lag, so only the loop takes metadata off.
    pub(crate) fn plan_for_admission(
        &self,
        key: &Key,
        id: ObjectId,
        whole: View<'_>,
        old: &Value,
    ) -> MetadataChange {
        let object = &parts::marks(whole, &[]);
        let (mut incoming, mut stored) = (ManagedMetadata::of(object), ManagedMetadata::of(old));
        // A client that gives an added label another value has made it its own, and it stays so
        // whatever record comes with it. One that only a copied record names is a copy of a mark.
        let is_taken_over = |key: &String, value: &mut String| {
            !ManagedMetadata::is_reserved(key)
                && !old["metadata"]["labels"][key].is_null()
                && stored.labels.get(key) != Some(value)
        };
        incoming.labels.extract_if(.., is_taken_over).for_each(drop);
        let is_users = |key: &str| {
            !object["metadata"]["labels"][key].is_null() && !incoming.labels.contains_key(key)
        };
        stored.labels.retain(|key, _| !is_users(key));
        let mut wanted = self.plan(
            id,
            &stored,
            |_| true,
            is_users,
            || Content::of_data(key, id, &whole.to_tree()).fingerprint(key),
        );
        // Both depend on the name, which `generateName` leaves for later.
        if object::name(object).is_empty() {
            wanted.labels.remove(labels::ID_LABEL);
            wanted.annotations.remove(labels::FINGERPRINT_ANNOTATION);
        }
        MetadataChange { current: incoming, desired: wanted }
    }

    /// The metadata that `related` has, and what it should have. Everything stays while it has
    /// the label of a Tracker that `keep` accepts, since nothing says which mark is whose.
    pub(in crate::tracking) fn plan_for_sync(
        &self,
        key: &Key,
        related: &Related,
        rotation: Option<Rotation>,
        keep: impl Fn(&str) -> bool,
    ) -> MetadataChange {
        let view = related.view();
        let stored = ManagedMetadata::of(&view);
        let is_users = |key: &str| {
            !view["metadata"]["labels"][key].is_null() && !stored.labels.contains_key(key)
        };
        let mut wanted =
            self.plan(related.id, &stored, keep, is_users, || related.content.fingerprint(key));
        wanted.annotations.extend(
            rotation
                .filter(|_| self.restarts)
                .map(|it| (ROTATION_ANNOTATION.to_owned(), it.name())),
        );
        MetadataChange { current: stored, desired: wanted }
    }

    /// The content is digested only if some Tracker is left.
    fn plan(
        &self,
        id: ObjectId,
        stored: &ManagedMetadata,
        keep: impl Fn(&str) -> bool,
        is_users: impl Fn(&str) -> bool,
        fingerprint: impl FnOnce() -> String,
    ) -> ManagedMetadata {
        let was_tracked = stored.labels.contains_key(labels::TRACKED_LABEL);
        let kept: Vec<_> = stored.trackers().filter(|name| was_tracked && keep(name)).collect();
        if kept.is_empty() && self.trackers.is_empty() {
            return ManagedMetadata::default();
        }
        let mut managed =
            if kept.is_empty() { ManagedMetadata::default() } else { stored.by_role().as_related };
        for tracker in self.trackers.iter().map(AsRef::as_ref).chain(kept) {
            managed.flag(labels::tracker_label(tracker));
        }
        managed.flag(labels::TRACKED_LABEL.to_owned());
        managed.labels.insert(labels::ID_LABEL.to_owned(), id.to_string());
        let fingerprint = fingerprint();
        if stored.annotations.get(labels::FINGERPRINT_ANNOTATION) != Some(&fingerprint)
            && (self.restarts || managed.annotations.contains_key(ROTATION_ANNOTATION))
        {
            managed.annotations.insert(ROTATION_ANNOTATION.to_owned(), Rotation::Pending.name());
        }
        managed.annotations.insert(labels::FINGERPRINT_ANNOTATION.to_owned(), fingerprint);
        if self.is_guarded {
            managed.flag(labels::GUARDED_LABEL.to_owned());
        }
        if let Some((owner, tracker)) = &self.owner
            && !managed.annotations.contains_key(OWNER_ANNOTATION)
        {
            managed.merge(owner::of_output(owner, tracker));
        }
        managed
            .labels
            .extend(self.add_labels.clone().into_iter().filter(|(key, _)| !is_users(key)));
        let added: Vec<_> = managed
            .labels
            .keys()
            .map(String::as_str)
            .filter(|key| !ManagedMetadata::is_reserved(key))
            .collect();
        if added.is_empty() {
            managed.annotations.remove(ADDED_LABELS_ANNOTATION);
        } else {
            managed.annotations.insert(ADDED_LABELS_ANNOTATION.to_owned(), added.join(","));
        }
        managed
    }
}
