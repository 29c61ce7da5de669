//! When a parent's operator, or its pods, last had cause to read its inputs.
//!
//! That matters only if admission has missed a write: content that is newer may have been missed too.

use std::{
    cell::LazyCell,
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    api::object,
    compact::{Compact, View},
    labels::INPUTS_PREFIX,
    tracking::{Key, ManagedMetadata, Moment, Parent, Tracker, plan::metadata::PackedMetadata},
};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::tracking) struct Start {
    pub(in crate::tracking) moment: Moment,
    /// Of the pod template, or else of the generation and the references. It is never stored.
    cause: u64,
    /// Whether its stamps or its record of inputs are known to have changed with it, or since.
    pub(in crate::tracking) is_recorded: bool,
    /// The first version that is known to have had the present ones.
    pub(in crate::tracking) recorded_at: u64,
    /// Whether it was seen to opt in since, so that the time is from before any Tracker followed it.
    pub(in crate::tracking) has_joined: bool,
}

impl Parent {
    /// From the object alone. `parts` has its `metadata`.
    pub(super) fn read_start(&self, whole: View<'_>, parts: &Value) -> Start {
        let mut cause = DefaultHasher::new();
        let template = self.workloads().find_map(|(tracker, _)| Some(tracker.stamp()?.holder()));
        if let Some(path) = template {
            whole.at(path).hash(&mut cause);
        } else {
            self.generation.hash(&mut cause);
            self.matches.iter().for_each(|matched| matched.refs_digest.hash(&mut cause));
        }
        // A manager's time moves with any write of its own, so the narrowest bound counts.
        let fields: &[_] = match template {
            _ if self.generation == 1 => &[],
            Some([spec, template]) if spec == "spec" && template == "template" => {
                &["/f:spec/f:template"]
            }
            _ if self.generation == 0 => &[""],
            _ => &["/f:spec"],
        };
        let moment = Moment::of_write(parts, fields);
        // A write that only removes fields moves the version and not the time.
        let is_last_write = self.generation == 1
            && object::items(&parts["metadata"]["managedFields"]).len() <= 1
            && ManagedMetadata::of(parts) == ManagedMetadata::default();
        Start {
            moment: if is_last_write { moment } else { moment.without_version() },
            cause: cause.finish(),
            is_recorded: false,
            recorded_at: self.version(),
            has_joined: false,
        }
    }

    /// Adds what only the version `before` can tell. `is_event` says that none lies between the two.
    pub(crate) fn succeed(&mut self, key: &Key, before: Option<&Arc<Self>>, is_event: bool) {
        let before = before.filter(|before| before.uid == self.uid);
        let same_start = before.filter(|before| {
            before.resource_version == self.resource_version
                || before.start.cause == self.start.cause
                    && !before.matches.is_empty()
                    && self.wake_ups_since(before) == 0
        });
        if let Some(before) = same_start {
            self.start.moment = before.start.moment;
            self.start.is_recorded = before.start.is_recorded;
            self.start.has_joined = before.start.has_joined;
        } else if is_event {
            self.start.has_joined = before.is_some_and(|before| before.matches.is_empty());
            self.start.moment = Moment::exact(self.start.moment.time(), self.version());
        }
        let Some(before) = before else { return };
        if self.managed == before.managed || self.restart_records() == before.restart_records() {
            self.start.recorded_at = before.start.recorded_at;
        } else {
            self.start.is_recorded = true;
        }
        let former = before.former.as_ref().unwrap_or(before);
        self.former = self.lacks_revisions_of(key, former).then(|| former.clone());
    }

    /// Takes for its former version the same `object` under the `earlier` specs that its revisions fit.
    pub(crate) fn read_as_before_edits(
        &mut self,
        key: &Key,
        object: &Compact,
        earlier: &[Arc<Tracker>],
    ) {
        let count = |parent: &Self| parent.usable_revisions(key, &parent.managed);
        if earlier.is_empty() || count(self) == self.matches.len() {
            return;
        }
        let all: Vec<_> = self.trackers().chain(earlier).cloned().collect();
        let mut former = Self::of_stored(object, &all, &[]);
        former.start = self.start;
        let stored = former.managed.unpack();
        let mut names = HashSet::new();
        former.matches = (former.matches.into_iter())
            .filter(|it| self.recorded(key, it, &stored).is_some())
            .filter(|it| names.insert(it.tracker.name.clone()))
            .collect();
        if count(&former) >= self.former.as_deref().map_or(count(self) + 1, count) {
            self.former = Some(Arc::new(former));
        }
    }

    /// Whether only an edit of the Tracker has made its revision unusable.
    pub(in crate::tracking) fn has_earlier_revision(&self, key: &Key, tracker: &str) -> bool {
        let former = self.former.as_ref().filter(|it| it.resource_version == self.resource_version);
        let mut matches = former.into_iter().flat_map(|former| &former.matches);
        matches.any(|it| {
            *it.tracker.name == *tracker && self.recorded(key, it, &self.managed.unpack()).is_some()
        })
    }

    fn lacks_revisions_of(&self, key: &Key, former: &Self) -> bool {
        if self.managed == former.managed && self.has_same_refs(former) {
            return false;
        }
        // A workload that has opted out keeps its records until the loop has seen what it is owed.
        let may_inherit = !self.matches.is_empty()
            || former.workloads().next().is_some()
                && self.managed.unpack().annotations == former.managed.unpack().annotations;
        let count = |parent: &Self| parent.usable_revisions(key, &parent.managed);
        may_inherit && count(self) < count(former)
    }

    fn restart_records(&self) -> ManagedMetadata {
        let mut records = self.managed.unpack();
        records.labels.clear();
        records.annotations.retain(|key, _| key.starts_with(INPUTS_PREFIX));
        records
    }

    /// Counts only the Trackers that stamp, since a call follows an edit anyway.
    pub(in crate::tracking) fn usable_revisions(
        &self,
        key: &Key,
        stored: &PackedMetadata,
    ) -> usize {
        let managed = LazyCell::new(|| stored.unpack());
        let stamping = self.matches.iter().filter(|matched| matched.tracker.stamp().is_some());
        stamping.filter(|matched| self.recorded(key, matched, &managed).is_some()).count()
    }
}
