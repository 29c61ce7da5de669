//! When a workload is owed a restart, and what is recorded of its inputs.

use std::sync::Arc;

use crate::{
    compact::View,
    labels,
    tracking::{
        Arrears, Parent, PlanMode, Related, Resolution, Stamp, Tracker, Wake,
        extract::{steady, workload::WorkloadKind},
        format::{inputs::CurrentInputs, revision},
        plan::parent::{Obstacle, Plan, Planning, Revision, Terms},
    },
};

impl Parent {
    /// The Trackers whose pod template differs between `object`, which this was read from, and `old`.
    pub(crate) fn released(&self, object: View<'_>, old: View<'_>) -> Vec<Arc<str>> {
        let differs = |stamp: &Stamp| {
            let [now, before] = [object, old].map(|object| object.at(stamp.holder()));
            let without_own_writes =
                |template: View<'_>| steady::without_own_writes(&template.compact_part(&[""]));
            now != before
                && (without_own_writes(now).view() != without_own_writes(before).view()
                    || self.drops_former_stamp(now, before))
        };
        let restarting = self.workloads().map(|(tracker, _)| tracker);
        let released = restarting.filter(|tracker| tracker.stamp().is_some_and(differs));
        released.map(|tracker| tracker.name.clone()).collect()
    }

    /// Admission puts back only the stamps of its present Trackers, and losing another rolls the pods.
    fn drops_former_stamp(&self, template: View<'_>, before: View<'_>) -> bool {
        let [now, before] = [template, before].map(|it| it.at(["metadata", "annotations"]));
        let present = || self.trackers().filter_map(|tracker| tracker.stamp()?.path.last());
        before.entries().any(|[key, value]| {
            revision::is_stamp(value.text())
                && now.field(key.text()).is_null()
                && !present().any(|own| own == key.text())
        })
    }

    /// `all` are the resolutions under all of the parent's Trackers.
    pub(super) fn plan_restart(&self, plan: &mut Plan, planning: Planning<'_>, all: &[Resolution]) {
        let Planning { terms: Terms { key, stored, mode, arrears }, matched, resolution } =
            planning;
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
        let is_released =
            matches!(mode, PlanMode::Release { trackers, .. } if trackers.contains(name));
        let may_stamp = is_released || matches!(mode, PlanMode::Wake);
        if !may_stamp && (is_same_basis || arrears.deferred.contains(name)) {
            return;
        }
        let Some(Revision { text: mut revision, tells_of_change }) =
            self.revision_against(key, matched, resolution, recorded)
        else {
            // Another Tracker's record may be all that tells of a restart.
            let recording = stored.trackers().filter(|name| stored.inputs(key, name).is_some());
            return plan.carry_trackers(stored, recording.filter(|_| !is_same_basis));
        };
        let now = CurrentInputs::of(key, self.id, resolution);
        let before = if is_same_basis {
            stored.inputs(key, name)
        } else {
            Some(stored.known_inputs(key, name))
        };
        let owed = match &before {
            Some(before) => {
                let mut changes = now.changes_since(before, is_same_basis, workload.has_started);
                if !is_released {
                    changes.extend(now.unchanged(before, |it| arrears.was_put_back(self, it)));
                }
                if !is_same_basis {
                    let doubts_any = arrears.doubts_any(self, resolution);
                    // The record may have an input under other keys. Only the loop has doubts.
                    let has_other_keys =
                        arrears.doubts.contains_key(name) && now.lacks_any_of(before);
                    // A write that the webhook missed may have dropped the record of a restart that was owed.
                    let is_bare = stored.revision(name).is_none() && before.is_empty();
                    let is_blind = |input: &Related| {
                        has_other_keys || is_bare && arrears.was_there_for(self, name, input)
                    };
                    changes.extend(now.missed(before, |change, input| {
                        let chosen = input.chosen();
                        let is_in_doubt = doubts_any
                            || arrears.doubts(name, input)
                            || chosen.is_some_and(|it| is_blind(it) && it.is_rotating(key));
                        arrears.owes(change)
                            || is_in_doubt
                                && !chosen.is_some_and(|it| workload.is_on_trial_with(change, it))
                    }));
                }
                (!changes.is_empty()).then_some(changes)
            }
            None if tells_of_change => now.suspects(),
            None => None,
        };
        let mut record = now.record();
        if let (None, Some(before), false) = (&owed, &before, is_released) {
            record.note_lifted(before);
        }
        match owed.map(|changes| self.wake(planning, stamp, &revision, changes)) {
            Some(wake) if is_released => self.ride_along(plan, &wake, mode),
            Some(wake) if may_stamp && obstacle(&wake, all, arrears).is_none() => {
                plan.wakes.push(wake);
            }
            Some(wake) => {
                record = now.record_without(&wake.changes, &before.unwrap_or_default());
                revision = revision::outdated(&revision);
                plan.obstacles.extend(obstacle(&wake, all, arrears));
                if is_same_basis {
                    return;
                }
            }
            None if stored
                .revision(name)
                .is_some_and(|stored| basis_of(stored) == basis_of(&revision))
                && before.map_or(!records_at_once(tracker), |before| before == record) =>
            {
                return;
            }
            None => {}
        }
        match record.text(&revision) {
            Some(text) => plan.managed.annotations.insert(inputs_key, text),
            None => plan.managed.annotations.remove(&inputs_key),
        };
        plan.managed.annotations.insert(revision_key, revision);
    }

    /// Makes a release the restart that was owed, and the first of its stage.
    fn ride_along(&self, plan: &mut Plan, wake: &Wake, mode: PlanMode<'_>) {
        let Wake { tracker, changes, .. } = wake;
        // Without a stamp, undoing the release would bring back the pods with the old values. But an
        // operator would take it off again, which is a rollout of its own.
        if !self.is_controlled {
            plan.managed.stamps.extend(wake.marks(&self.key));
        }
        // The status of the incoming object is whatever the client sent.
        if let (PlanMode::Release { old, now, .. }, Some(staged)) = (mode, tracker.staged())
            && let Some((_, workload)) =
                old.workloads().min_by_key(|(its, _)| its.name != tracker.name)
        {
            let rollout = workload.rollout_on(changes, staged, now);
            if !rollout.0.is_empty() {
                plan.managed
                    .annotations
                    .insert(labels::rollout_annotation(&tracker.name), rollout.to_string());
            }
        }
    }
}

fn basis_of(revision: &str) -> Option<&str> {
    Some(revision.rsplit_once('.')?.0)
}

/// Why a restart must wait. What holds up one Tracker holds up all that restart the same pods.
fn obstacle(wake: &Wake, all: &[Resolution], arrears: &Arrears) -> Option<Obstacle> {
    let holder = wake.tracker.stamp().map(Stamp::holder);
    let mut sharing = all
        .iter()
        .filter(|other| other.applies && other.tracker.stamp().map(Stamp::holder) == holder);
    let missing =
        sharing.clone().flat_map(|other| &other.problems).find(|problem| problem.holds_restart);
    let harm = (wake.tracker.futility().map(str::to_owned))
        .or_else(|| Some(format!("{}, so a restart is held back", missing?.message())));
    match harm {
        Some(message) => Some(Obstacle { wake: wake.clone(), message, suspension: None }),
        None => sharing.find_map(|it| {
            Some(Obstacle::suspended(wake.clone(), arrears.suspensions.get(&it.tracker.name)?))
        }),
    }
}

/// Whether a parent whose revision has no record gets one now, rather than with its next revision.
///
/// An operator may copy its parent's annotations to pods, and an upgrade must not roll those.
fn records_at_once(tracker: &Tracker) -> bool {
    WorkloadKind::of(&tracker.parent).is_some()
        || tracker.staged().is_some()
        || tracker.references.iter().any(|reference| reference.restart_when.is_some())
}
