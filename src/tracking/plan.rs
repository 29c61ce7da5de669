//! The marks of a parent: its labels, its revisions, and when it is stamped.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Key, Marks, Parent, Resolution, Resolved, labels,
    parent::{Use, stamp_paths},
    revision,
};

/// What to do about a revision that is stored for the current basis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// Leave it, as admission does: replacing it would swallow a wake-up that is still owed.
    Record,
    /// Compare it and stamp the parent if it is outdated, as the loop does.
    Wake,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) marks: Marks,
    /// The Trackers under which these marks stamp the parent.
    pub(crate) wakes: Vec<Arc<str>>,
    /// Whether some Tracker has no revision stored for the current basis.
    pub(crate) needs_revision: bool,
}

impl Parent {
    /// The marks that an incoming parent starts from: those of `old`, which is `null` on create.
    ///
    /// The stamped key is not Lanyard's alone (`flux reconcile` writes it too), so a client's own
    /// value stands. Only a stamp that a re-applied manifest would drop or roll back is put back.
    pub(crate) fn inherited_marks(&self, old: &Value) -> Marks {
        let names = self.trackers().map(|tracker| &tracker.name);
        let mut marks = Marks::of_parent(old, names, stamp_paths(&self.uses));
        for path in stamp_paths(&self.uses) {
            let incoming = self.marks.stamps.get(path);
            let latest = incoming.or(marks.stamps.get(path));
            if old.is_null() || !latest.is_some_and(|value| revision::is_stamp_of(self.id, value)) {
                marks.stamps.remove(path);
                marks.stamps.extend(incoming.map(|value| (path.to_vec(), value.clone())));
            }
        }
        marks
    }

    /// The marks that this parent should have, given those that are `stored` and its `resolutions`.
    ///
    /// The marks of any other Tracker stay if `keep` accepts its name. So does whatever rests on a
    /// fact that is not known.
    pub(crate) fn plan(
        &self,
        key: &Key,
        stored: &Marks,
        resolutions: &[Resolution],
        duty: Duty,
        keep: impl Fn(&str) -> bool,
    ) -> Plan {
        let mut plan = Plan::default();
        plan.marks.stamps.clone_from(&stored.stamps);
        let is_used = |name: &str| self.trackers().any(|tracker| *tracker.name == *name);
        for name in stored.trackers().filter(|name| !is_used(name) && keep(name)) {
            plan.carry_tracker(stored, name);
        }
        for (used, resolution) in
            self.uses.iter().zip(resolutions).filter(|(_, resolution)| resolution.applies)
        {
            if !resolution.is_enumerated {
                plan.carry_tracker(stored, &used.tracker.name);
            }
            if !resolution.references.is_empty() {
                plan.add_labels(resolution);
                // A revision covers the parent's name, which `generateName` leaves for later.
                if !self.key.name.is_empty() {
                    self.plan_revision(&mut plan, key, stored, (used, resolution), duty);
                }
            }
        }
        plan
    }

    fn plan_revision(
        &self,
        plan: &mut Plan,
        key: &Key,
        stored: &Marks,
        (used, resolution): (&Use, &Resolution),
        duty: Duty,
    ) {
        let (name, Some(action)) = (&used.tracker.name, &used.tracker.action) else {
            return;
        };
        let annotation = labels::revision_annotation(name);
        plan.carry_annotation(stored, &annotation);
        let basis = revision::basis(key, self.id, name, used.asks_digest);
        let comparable =
            stored.annotations.get(&annotation).filter(|stored| stored.starts_with(&basis));
        plan.needs_revision |= comparable.is_none();
        if comparable.is_some() && duty == Duty::Record {
            return;
        }
        let Some(revision) = revision::revision(key, self.id, &basis, resolution) else {
            return;
        };
        if comparable.is_some_and(|stored| *stored != revision) {
            if resolution.problems.iter().any(|problem| problem.holds_restart) {
                return;
            }
            let stamp = revision::next_stamp(
                key,
                self.id,
                plan.marks.stamps.get(&action.path).map(String::as_str),
                &revision,
            );
            plan.marks.stamps.insert(action.path.clone(), stamp);
            plan.wakes.push(name.clone());
        }
        plan.marks.annotations.insert(annotation, revision);
    }
}

impl Plan {
    fn add_labels(&mut self, resolution: &Resolution) {
        if !resolution.tracker.labels_parents() {
            return;
        }
        self.marks.flag(labels::tracker_label(&resolution.tracker.name));
        for trial in resolution.references.iter().flat_map(Resolved::named) {
            self.marks.flag(labels::reference_label(trial.id));
        }
    }

    fn carry_annotation(&mut self, stored: &Marks, annotation: &str) {
        if let Some(value) = stored.annotations.get(annotation) {
            self.marks.annotations.insert(annotation.to_owned(), value.clone());
        }
    }

    fn carry_tracker(&mut self, stored: &Marks, tracker: &str) {
        self.carry_annotation(stored, &labels::revision_annotation(tracker));
        let own = labels::tracker_label(tracker);
        if stored.labels.contains_key(&own) {
            // Nothing says which Tracker a reference label is from.
            let carried = stored
                .labels
                .keys()
                .filter(|key| **key == own || key.starts_with(labels::REFERENCE_PREFIX));
            carried.for_each(|label| self.marks.flag(label.clone()));
        }
    }
}
