//! When a workload is owed a restart, and what is recorded of its inputs.

use std::sync::Arc;

use crate::{
    compact::View,
    labels,
    tracking::{
        Parent, PlanMode, Resolution, Stamp, Tracker,
        extract::{steady, workload::WorkloadKind},
        format::inputs::{CurrentInputs, InputRecord},
        plan::parent::{Hold, Plan, Planning, Revision},
    },
};

impl Parent {
    /// The Trackers whose pod template differs between `object`, which this was read from, and `old`.
    pub(crate) fn released(&self, object: View<'_>, old: View<'_>) -> Vec<Arc<str>> {
        let differs = |stamp: &Stamp| {
            let [now, before] = [object, old].map(|object| object.at(stamp.holder()));
            let without_own_writes =
                |template: View<'_>| steady::without_own_writes(&template.compact_part(&[""]));
            now != before && without_own_writes(now).view() != without_own_writes(before).view()
        };
        let restarting = self.workloads().map(|(tracker, _)| tracker);
        let released = restarting.filter(|tracker| tracker.stamp().is_some_and(differs));
        released.map(|tracker| tracker.name.clone()).collect()
    }

    /// `all` are the resolutions under all of the parent's Trackers.
    pub(super) fn plan_restart(&self, plan: &mut Plan, planning: Planning<'_>, all: &[Resolution]) {
        let Planning { key, stored, matched, resolution, mode } = planning;
        let (tracker, name) = (&matched.tracker, &matched.tracker.name);
        let Some((stamp, workload)) = tracker.stamp().zip(matched.workload.as_ref()) else {
            return;
        };
        let (revision_key, inputs_key) =
            (labels::revision_annotation(name), labels::inputs_annotation(name));
        plan.carry_annotation(stored, &revision_key);
        plan.carry_annotation(stored, &inputs_key);
        if tracker.staged().is_some() {
            plan.carry_annotation(stored, &labels::rollout_annotation(name));
        }
        let recorded = self.recorded(key, matched, stored);
        let is_same_basis = recorded.is_some();
        plan.needs_revision |= !is_same_basis;
        let is_released = matches!(mode, PlanMode::Release(released) if released.contains(name));
        let may_stamp = is_released || matches!(mode, PlanMode::Wake);
        if is_same_basis && !may_stamp {
            return;
        }
        let Some(Revision { text: revision, tells_of_change }) =
            self.revision_against(key, matched, resolution, recorded)
        else {
            return;
        };
        let (now, stored_revision) =
            (CurrentInputs::of(key, self.id, resolution), stored.revision(name));
        let before = (stored_revision.zip(stored.annotations.get(&inputs_key)))
            .and_then(|(revision, text)| InputRecord::parse(key, revision, text));
        let owed = match &before {
            Some(before) => Some(now.changes_since(before, is_same_basis, workload.has_started))
                .filter(|changes| !changes.is_empty()),
            None if tells_of_change => now.suspects(),
            None => None,
        };
        let record = now.record();
        if let Some(changes) = owed {
            let wake = self.wake(planning, stamp, &revision, changes);
            match obstacle(tracker, all) {
                // An operator would take the stamp off again, which is a rollout of its own.
                _ if is_released && self.is_controlled => {}
                // Without a stamp, undoing the release would bring back the pods with the old values.
                _ if is_released => _ = plan.managed.stamps.insert(stamp.path.clone(), wake.stamp),
                _ if !may_stamp => return,
                Some(message) => return plan.holds.push(Hold { tracker: name.clone(), message }),
                None => plan.wakes.push(wake),
            }
        } else if stored_revision.is_some_and(|stored| basis_of(stored) == basis_of(&revision))
            && before.map_or(!records_at_once(tracker), |before| before == record)
        {
            return;
        }
        match record.text(&revision) {
            Some(text) => plan.managed.annotations.insert(inputs_key, text),
            None => plan.managed.annotations.remove(&inputs_key),
        };
        plan.managed.annotations.insert(revision_key, revision);
    }
}

fn basis_of(revision: &str) -> Option<&str> {
    Some(revision.rsplit_once('.')?.0)
}

/// Why a restart must wait. What one Tracker misses holds all that restart the same pods.
fn obstacle(tracker: &Tracker, all: &[Resolution]) -> Option<String> {
    let holder = tracker.stamp().map(Stamp::holder);
    let sharing = all.iter().filter(|other| other.tracker.stamp().map(Stamp::holder) == holder);
    let missing = sharing.flat_map(|other| &other.problems).find(|problem| problem.holds_restart);
    (tracker.futility().map(str::to_owned))
        .or_else(|| Some(format!("{}, so a restart is held back", missing?.message())))
}

/// Whether a parent whose revision has no record gets one now, rather than with its next revision.
///
/// An operator may copy its parent's annotations to pods, and an upgrade must not roll those.
fn records_at_once(tracker: &Tracker) -> bool {
    WorkloadKind::of(&tracker.parent).is_some()
        || tracker.staged().is_some()
        || tracker.references.iter().any(|reference| reference.restart_when.is_some())
}
