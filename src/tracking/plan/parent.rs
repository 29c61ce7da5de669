//! The managed metadata of a parent: its labels, its revisions, and when it is stamped.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::ObjectKey,
    labels::{self, ObjectId},
    tracking::{
        Arrears, CandidateState, Change, Key, ManagedMetadata, Parent, Resolution, Resolved, Stamp,
        Suspension, Tracker,
        extract::parent::{TrackerMatch, stamp_paths},
        format::revision,
        plan::metadata::parent_annotations,
    },
};

/// What to do about a revision that is stored for the current basis.
#[derive(Clone, Copy)]
pub(crate) enum PlanMode<'a> {
    /// Leave it, as admission does: replacing it would swallow a wake-up that is still owed.
    Record,
    /// The same, but the write replaces the pods of some Trackers' templates. A restart that one of
    /// them owes goes along with it.
    Release { trackers: &'a [Arc<str>], old: &'a Parent, now: Timestamp },
    /// Compare it and stamp the parent if it is outdated, as the loop does.
    Wake,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) managed: ManagedMetadata,
    /// One for each Tracker whose revision this plan advances because of a change.
    pub(crate) wakes: Vec<Wake>,
    pub(crate) obstacles: Vec<Obstacle>,
    /// Whether some Tracker has no revision stored for the current basis.
    pub(crate) needs_revision: bool,
    /// Whether it keeps records only because a workload that has opted out is owed a restart.
    pub(super) keeps_lapsing_debt: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Wake {
    pub(crate) tracker: Arc<Tracker>,
    /// It must be written together with the revision.
    pub(crate) stamp: String,
    /// Only a restart knows them.
    pub(crate) changes: Vec<Change>,
}

/// A wake-up that is owed and must not go out, such as a restart that would do harm or fail.
#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) wake: Wake,
    pub(crate) message: String,
    /// Set if it would do no harm, but somebody has asked for it to wait.
    pub(crate) suspension: Option<Suspension>,
}

impl Wake {
    /// The stamp and, for a restart, its cause, each with its path.
    pub(in crate::tracking) fn marks(
        &self,
        parent: &ObjectKey,
    ) -> impl Iterator<Item = (Vec<String>, String)> {
        let values = [self.stamp.clone(), Change::describe(&self.changes, parent)];
        self.tracker.stamp().into_iter().flat_map(Stamp::paths).cloned().zip(values)
    }
}

impl Obstacle {
    pub(super) fn suspended(wake: Wake, suspension: &Suspension) -> Self {
        Self { wake, message: suspension.message.clone(), suspension: Some(suspension.clone()) }
    }
}

/// What a plan starts from.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) key: &'a Key,
    pub(crate) stored: &'a ManagedMetadata,
    pub(crate) mode: PlanMode<'a>,
    pub(crate) arrears: &'a Arrears,
}

/// One Tracker's part in a plan.
#[derive(Clone, Copy)]
pub(super) struct Planning<'a> {
    pub(super) terms: Terms<'a>,
    pub(super) matched: &'a TrackerMatch,
    pub(super) resolution: &'a Resolution,
}

pub(crate) struct Revision {
    pub(crate) text: String,
    /// Whether a related object has changed since the revision that the parent carries.
    pub(crate) tells_of_change: bool,
}

pub(in crate::tracking) struct Recorded<'a> {
    text: &'a str,
    basis: String,
}

impl Parent {
    /// The metadata that an incoming parent starts from: that of `old`, which is `null` on create.
    ///
    /// The stamped key is not Lanyard's alone (`flux reconcile` writes it too), so a client's own
    /// value stands. Only a stamp that a re-applied manifest would drop or roll back is put back,
    /// and not against an operator that owns the pod template: it would never stop trying.
    pub(crate) fn inherited_metadata(&self, old: &Value) -> ManagedMetadata {
        let names = self.trackers().map(|tracker| &tracker.name);
        let mut managed = ManagedMetadata::of_parent(old, names, stamp_paths(&self.matches));
        let own = self.managed.unpack();
        let sound = self.matches.iter().filter(|matched| matched.fault.is_none());
        for stamp @ Stamp { path, restart, .. } in
            sound.filter_map(|matched| matched.tracker.stamp())
        {
            let incoming = own.stamps.get(path);
            let latest = incoming.or(managed.stamps.get(path));
            if old.is_null()
                || restart.is_some() && self.is_controlled
                || !latest.is_some_and(|value| revision::is_stamp_of(self.id, value))
            {
                for path in stamp.paths() {
                    managed.stamps.remove(path);
                    managed
                        .stamps
                        .extend(own.stamps.get(path).map(|value| (path.clone(), value.clone())));
                }
            }
        }
        managed
    }

    /// The metadata that this parent should have, given its `resolutions`.
    ///
    /// The metadata of any other Tracker stays if `keep` accepts its name. So does whatever rests on a
    /// fact that is not known.
    pub(crate) fn plan(
        &self,
        terms: Terms<'_>,
        resolutions: &[Resolution],
        keep: impl Fn(&str) -> bool,
    ) -> Plan {
        let stored = terms.stored;
        let mut plan = Plan::default();
        plan.managed.stamps.clone_from(&stored.stamps);
        let is_used = |name: &str| self.trackers().any(|tracker| *tracker.name == *name);
        let unused = stored.trackers().filter(|name| !is_used(name) && keep(name));
        let unknown =
            resolutions.iter().filter(|resolution| resolution.applies && !resolution.is_enumerated);
        plan.carry_trackers(
            stored,
            unused.chain(unknown.map(|resolution| &*resolution.tracker.name)),
        );
        for (matched, resolution) in
            self.matches.iter().zip(resolutions).filter(|(_, resolution)| resolution.applies)
        {
            if let Some(name) = matched.tracker.status_condition() {
                let record = labels::condition_annotation(&matched.tracker.name);
                plan.managed.annotations.insert(record, name.to_owned());
            }
            if resolution.is_followed {
                plan.add_labels(resolution);
                let planning = Planning { terms, matched, resolution };
                if matched.workload.is_some() {
                    self.plan_restart(&mut plan, planning, resolutions);
                } else if matched.tracker.action.is_some() && matched.tracker.generate().is_none() {
                    self.plan_revision(&mut plan, planning);
                }
            }
        }
        if !resolutions.iter().any(|it| it.applies && it.tracker.restart().is_some()) {
            Self::plan_departure(&mut plan, terms);
        }
        plan
    }

    /// `None` unless it is known which objects win.
    pub(crate) fn revision(&self, key: &Key, resolution: &Resolution) -> Option<Revision> {
        let name = &resolution.tracker.name;
        let matched = self.matches.iter().find(|matched| matched.tracker.name == *name)?;
        let managed = self.managed.unpack();
        self.revision_against(key, matched, resolution, self.recorded(key, matched, &managed))
    }

    /// The stored revision, if it was recorded for what the parent asks for now.
    ///
    /// Under `generateName`, admission has to record one before there is a name.
    pub(in crate::tracking) fn recorded<'a>(
        &self,
        key: &Key,
        matched: &TrackerMatch,
        stored: &'a ManagedMetadata,
    ) -> Option<Recorded<'a>> {
        let name = &matched.tracker.name;
        let text = stored.revision(name)?;
        let under = |id| {
            let basis = revision::basis(key, id, name, matched.refs_digest);
            text.starts_with(&basis).then_some(Recorded { text, basis })
        };
        let ObjectKey { group, kind, namespace, .. } = &self.key;
        under(self.id).or_else(|| under(ObjectId::new(group, kind, namespace, "")))
    }

    pub(super) fn revision_against(
        &self,
        key: &Key,
        matched: &TrackerMatch,
        resolution: &Resolution,
        recorded: Option<Recorded<'_>>,
    ) -> Option<Revision> {
        let on = |basis: &str| revision::revision(key, self.id, basis, resolution);
        let basis = revision::basis(key, self.id, &matched.tracker.name, matched.refs_digest);
        let text = on(&basis)?;
        let tells_of_change = recorded.is_some_and(|stored| {
            stored.text != text
                && (stored.basis == basis
                    || on(&stored.basis).is_some_and(|now| stored.text != now))
        });
        Some(Revision { text, tells_of_change })
    }

    fn plan_revision(&self, plan: &mut Plan, planning: Planning<'_>) {
        let Planning { terms: Terms { key, stored, mode, arrears }, matched, resolution } =
            planning;
        let (name, stamp) = (&matched.tracker.name, matched.tracker.stamp());
        let annotation = labels::revision_annotation(name);
        plan.carry_annotation(stored, &annotation);
        let recorded = self.recorded(key, matched, stored);
        let is_recorded = recorded.is_some();
        plan.needs_revision |= !is_recorded;
        // A call stores its own revision, once it has succeeded.
        if is_recorded && (!matches!(mode, PlanMode::Wake) || stamp.is_none())
            || arrears.deferred.contains(name)
        {
            return;
        }
        let Some(Revision { text: revision, tells_of_change }) =
            self.revision_against(key, matched, resolution, recorded)
        else {
            return;
        };
        if let Some(stamp) = stamp
            && tells_of_change
        {
            let wake = self.wake(planning, stamp, &revision, Vec::new());
            match arrears.suspensions.get(name) {
                Some(suspension) => {
                    return plan.obstacles.push(Obstacle::suspended(wake, suspension));
                }
                None => plan.wakes.push(wake),
            }
        }
        let is_owed = !is_recorded && arrears.owes_wake_up(self, resolution);
        plan.managed
            .annotations
            .insert(annotation, if is_owed { revision::outdated(&revision) } else { revision });
    }

    pub(super) fn wake(
        &self,
        Planning { terms: Terms { key, stored, .. }, matched, .. }: Planning<'_>,
        stamp: &Stamp,
        revision: &str,
        changes: Vec<Change>,
    ) -> Wake {
        let previous = stored.stamps.get(&stamp.path).map(String::as_str);
        let stamp = revision::next_stamp(key, self.id, previous, revision);
        Wake { tracker: matched.tracker.clone(), stamp, changes }
    }
}

impl Plan {
    /// Whether to plan again from live reads. A stored revision may come from a read that is newer
    /// than the watch, and an object that was absent at the last look may have come since, unlabelled.
    pub(crate) fn needs_confirming(&self, resolutions: &[Resolution]) -> bool {
        let mut candidates =
            resolutions.iter().flat_map(|one| &one.references).flat_map(Resolved::named);
        !self.wakes.is_empty()
            || self.needs_revision
                && candidates.any(|candidate| matches!(candidate.state, CandidateState::Absent))
    }

    fn add_labels(&mut self, resolution: &Resolution) {
        if !resolution.tracker.labels_parents() {
            return;
        }
        self.managed.flag(labels::tracker_label(&resolution.tracker.name));
        for candidate in resolution.references.iter().flat_map(Resolved::named) {
            self.managed.flag(labels::reference_label(candidate.id));
        }
    }

    pub(super) fn carry_annotation(&mut self, stored: &ManagedMetadata, annotation: &str) {
        if let Some(value) = stored.annotations.get(annotation) {
            self.managed.annotations.insert(annotation.to_owned(), value.clone());
        }
    }

    pub(super) fn carry_trackers<'a>(
        &mut self,
        stored: &ManagedMetadata,
        trackers: impl Iterator<Item = &'a str>,
    ) {
        let mut has_label = false;
        for tracker in trackers {
            for annotation in parent_annotations(tracker) {
                self.carry_annotation(stored, &annotation);
            }
            let own = labels::tracker_label(tracker);
            if stored.labels.contains_key(&own) {
                self.managed.flag(own);
                has_label = true;
            }
        }
        // Nothing says which Tracker a reference label is from.
        let references = stored
            .labels
            .keys()
            .filter(|key| has_label && key.starts_with(labels::REFERENCE_PREFIX));
        references.for_each(|label| self.managed.flag(label.clone()));
    }
}
