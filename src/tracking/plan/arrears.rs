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
        Change, Handover, Key, ManagedMetadata, Parent, PlanMode, Resolution, Suspension, Vacancy,
        Wake,
        format::{inputs::InputRecord, revision},
        plan::{
            doubts::Doubt,
            parent::{Plan, Terms},
        },
    },
};

#[derive(Clone, Default)]
pub(crate) struct Arrears {
    /// What an earlier version of the parent was owed.
    pub(crate) owed: Vec<Wake>,
    /// Whether it may have been owed more, of which no particulars are known.
    pub(crate) was_owed: bool,
    pub(crate) vacancy: Option<Vacancy>,
    /// Whether a workload that no Tracker restarts has been without one for too long to keep those.
    pub(crate) has_lapsed: bool,
    /// For each Tracker.
    pub(crate) doubts: BTreeMap<Arc<str>, Doubt>,
    /// The Trackers whose revision is left to the loop, which knows more.
    pub(crate) deferred: Vec<Arc<str>>,
    /// The Trackers under which what is owed must stay so.
    pub(crate) suspensions: BTreeMap<Arc<str>, Suspension>,
}

impl Arrears {
    pub(super) fn handed_over(parent: &Parent, handover: &Handover) -> Self {
        let was_owed = parent.former.is_none() && handover.was_owed(parent);
        Self { was_owed, vacancy: handover.vacancy, ..Self::default() }
    }

    /// Takes over what the parent's former version is owed. `resolve` gives `None` if a read fails.
    pub(super) fn inherit(
        &mut self,
        key: &Key,
        parent: &Parent,
        resolve: impl Fn(&Parent) -> Option<Vec<Resolution>>,
    ) {
        let Some(former) = parent.former.as_deref() else { return };
        // A wake-up that no watch has shown may lie between the two.
        let is_later = former.usable_revisions(key, &parent.managed) > 0;
        let stored = if is_later { &parent.managed } else { &former.managed };
        match resolve(former) {
            Some(resolutions) => {
                (self.owed, _) = former.owed(key, &stored.unpack(), &resolutions, self);
            }
            None => self.was_owed = true,
        }
    }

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

    /// For a Tracker that keeps no record of each input.
    pub(super) fn owes_wake_up(&self, parent: &Parent, resolution: &Resolution) -> bool {
        let name = &resolution.tracker.name;
        self.owed.iter().any(|wake| wake.tracker.name == *name)
            || self.doubts_any(parent, resolution)
            || revision::waking_candidates(parent.id, resolution)
                .any(|(_, input)| self.doubts(name, input))
    }

    pub(super) fn owes(&self, change: &Change) -> bool {
        self.owed.iter().flat_map(|wake| &wake.changes).any(|owed| owed.tag == change.tag)
    }
}

impl Parent {
    /// What the `stored` revisions say that it is owed, and whether that is all.
    fn owed(
        &self,
        key: &Key,
        stored: &ManagedMetadata,
        resolutions: &[Resolution],
        arrears: &Arrears,
    ) -> (Vec<Wake>, bool) {
        let terms = Terms { key, stored, mode: PlanMode::Wake, arrears };
        let plan = self.plan(terms, resolutions, |_| true);
        let held_back = plan.obstacles.into_iter().map(|it| it.wake);
        let is_all = !plan.needs_revision && resolutions.iter().all(Resolution::is_known);
        (plan.wakes.into_iter().chain(held_back).collect(), is_all)
    }

    /// What this version takes over from the one that it replaces. `resolve` must read live.
    pub(crate) fn arrears_from(
        &self,
        key: &Key,
        old: &Self,
        resolve: impl Fn(&Self) -> Vec<Resolution>,
    ) -> Arrears {
        let stored = old.managed.unpack();
        let mut arrears = Arrears::default();
        let mut is_known = true;
        if old.workloads().next().is_some() {
            (arrears.owed, is_known) = old.owed(key, &stored, &resolve(old), &arrears);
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
                .map_or_else(|| is_unrecorded(name, matched.refs_digest), |_| !is_known)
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
