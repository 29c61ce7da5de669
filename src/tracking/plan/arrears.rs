//! What a parent may be owed although no revision tells of it.
//!
//! A revision is good for one basis, so an edit of the parent or the Tracker makes it worthless, and
//! a write that the webhook misses can drop it. The plan that records the next one must not forget
//! a change: it stores a revision that is outdated from the start.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    labels,
    tracking::{
        CandidateResult, Change, Key, ManagedMetadata, Moment, Parent, PlanMode, Related,
        Resolution, Suspension, Wake,
        format::{inputs::InputRecord, revision},
        plan::parent::{Plan, Terms},
    },
};

#[derive(Default)]
pub(crate) struct Arrears {
    /// What an earlier version of the parent was owed.
    pub(crate) owed: Vec<Wake>,
    /// Whether a workload that no Tracker restarts has been without one for too long to keep those.
    pub(crate) has_lapsed: bool,
    /// By Tracker: content that is later than all of these moments may have been missed. The first
    /// is when the Tracker came into force.
    pub(crate) doubts: BTreeMap<Arc<str>, Vec<Moment>>,
    /// The Trackers whose revision is left to the loop, which knows more.
    pub(crate) deferred: Vec<Arc<str>>,
    /// The Trackers under which what is owed must stay so.
    pub(crate) suspensions: BTreeMap<Arc<str>, Suspension>,
}

impl Arrears {
    pub(crate) fn suspend(
        &mut self,
        parent: &Parent,
        is_namespace_suspended: bool,
        now: Timestamp,
    ) {
        for tracker in parent.trackers().filter(|tracker| tracker.stamp().is_some()) {
            let suspension = parent.suspension(tracker, is_namespace_suspended, now);
            self.suspensions.extend(suspension.map(|it| (tracker.name.clone(), it)));
        }
    }

    pub(super) fn doubts(&self, tracker: &str, input: &CandidateResult) -> bool {
        let moments = self.doubts.get(tracker).filter(|moments| !moments.is_empty());
        moments
            .zip(input.chosen())
            .is_some_and(|(all, related)| all.iter().all(|it| related.written.may_be_after(*it)))
    }

    /// Whether the Tracker and the parent may both be older than the input's content.
    pub(super) fn was_there_for(&self, parent: &Parent, tracker: &str, input: &Related) -> bool {
        let in_force = self.doubts.get(tracker).and_then(|moments| moments.first());
        in_force.is_some_and(|since| input.written.may_be_after(*since))
            && parent.created.parse().is_ok_and(|time: Timestamp| time <= input.written.time())
    }

    /// For a Tracker that keeps no record of each input.
    pub(super) fn owes_wake_up(&self, parent: &Parent, resolution: &Resolution) -> bool {
        let name = &resolution.tracker.name;
        self.owed.iter().any(|wake| wake.tracker.name == *name)
            || revision::waking_candidates(parent.id, resolution)
                .any(|(_, input)| self.doubts(name, input))
    }

    pub(super) fn owes(&self, change: &Change) -> bool {
        self.owed.iter().flat_map(|wake| &wake.changes).any(|owed| owed.tag == change.tag)
    }
}

impl Parent {
    /// What this version takes over from the one that it replaces. `resolve` must read live.
    pub(crate) fn arrears_from(
        &self,
        key: &Key,
        old: &Self,
        resolve: impl Fn(&Self) -> Vec<Resolution>,
    ) -> Arrears {
        let stored = old.managed.unpack();
        let mut arrears = Arrears::default();
        let mut is_workload_in_doubt = false;
        if old.workloads().next().is_some() {
            let resolutions = resolve(old);
            let terms = Terms { key, stored: &stored, mode: PlanMode::Wake, arrears: &arrears };
            let plan = old.plan(terms, &resolutions, |_| true);
            is_workload_in_doubt =
                plan.needs_revision || !resolutions.iter().all(Resolution::is_known);
            arrears.owed = plan
                .wakes
                .into_iter()
                .chain(plan.obstacles.into_iter().map(|it| it.wake))
                .collect();
            arrears.owed.retain(|wake| wake.tracker.restart().is_some());
        }
        // Any other parent's operator acts on an edit of its references anyway.
        let is_unrecorded = |name: &str, refs_digest| {
            let mut same = old
                .matches
                .iter()
                .filter(|it| *it.tracker.name == *name && it.refs_digest == refs_digest);
            same.any(|matched| old.recorded(key, matched, &stored).is_none())
        };
        for matched in &self.matches {
            let name = &matched.tracker.name;
            if matched
                .workload
                .as_ref()
                .map_or_else(|| is_unrecorded(name, matched.refs_digest), |_| is_workload_in_doubt)
            {
                arrears.deferred.push(name.clone());
            }
        }
        arrears
    }

    /// Whether `stored` has the records of a Tracker that restarted it, and no longer selects it.
    pub(crate) fn has_left_restarts(&self, stored: &ManagedMetadata) -> bool {
        let mut recorded =
            stored.annotations.keys().filter_map(|key| key.strip_prefix(labels::INPUTS_PREFIX));
        recorded.any(|name| !self.trackers().any(|tracker| *tracker.name == *name))
    }

    /// Keeps what a workload is owed on record for a while after the last Tracker that restarts it
    /// has left, since opting in another way may take two writes.
    pub(super) fn plan_departure(plan: &mut Plan, Terms { key, stored, mode, arrears }: Terms<'_>) {
        if arrears.has_lapsed || matches!(mode, PlanMode::Release { .. }) {
            return;
        }
        let owing = stored
            .trackers()
            .filter(|name| stored.inputs(key, name).is_some_and(|it| it.owes_any()));
        let restarts = arrears.owed.iter().filter(|wake| wake.tracker.restart().is_some());
        let departed: Vec<_> =
            owing.chain(restarts.clone().map(|wake| &*wake.tracker.name)).collect();
        plan.keeps_lapsing_debt = !departed.is_empty();
        plan.carry_trackers(stored, departed.into_iter());
        for Wake { tracker, changes, .. } in restarts {
            let record =
                stored.revision(&tracker.name).and_then(|it| InputRecord::owing(changes).text(it));
            plan.managed
                .annotations
                .extend(record.map(|text| (labels::inputs_annotation(&tracker.name), text)));
        }
    }
}
