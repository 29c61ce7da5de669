//! The loop's decisions about one object, from the index to a patch.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};

use crate::{
    api::TypeRef,
    labels,
    tracking::{
        Arrears, Handover, Index, Key, ObjectId, Obstacle, Parent, PlanMode, Progress, Related,
        Resolution, Rollouts, Rotation, Source, Terms, Uptake, Wake,
        plan::{doubts::Doubt, parent::Plan, related::MetadataChange},
        refresh, resolve_live,
    },
};

/// A parent, planned from the index alone.
pub(crate) struct ParentSync<'a> {
    index: &'a RwLock<Index>,
    key: &'a Key,
    pub(crate) parent: Arc<Parent>,
    resolutions: Vec<Resolution>,
    arrears: Arrears,
    cached: Plan,
}

/// What to write to a parent.
pub(crate) struct ParentPatch {
    /// The version that the patch is for.
    pub(crate) parent: Arc<Parent>,
    /// A JSON merge patch, or `null`. Stamps and revisions go together, so that a crash can neither
    /// lose nor repeat a wake-up.
    pub(crate) patch: Value,
    /// The stamps in it.
    pub(crate) woken: Vec<Wake>,
    /// The conditions to take out of the status first, since the patch removes their record.
    pub(crate) dropped_conditions: Vec<String>,
}

impl<'a> ParentSync<'a> {
    /// `None` if the parent is gone.
    pub(crate) fn begin(
        index: &'a RwLock<Index>,
        key: &'a Key,
        handover: &Mutex<Handover>,
        id: ObjectId,
        has_lapsed: bool,
        now: Timestamp,
    ) -> Option<Self> {
        let (parent, resolutions) = refresh(index, id)?;
        let mut arrears = Arrears { has_lapsed, ..Arrears::handed_over(&parent, &handover.lock()) };
        for tracker in parent.trackers().filter(|tracker| tracker.action.is_some()) {
            let doubt = Doubt::new(key, &parent, tracker, &index.read(), arrears.vacancy, now);
            arrears.doubts.insert(tracker.name.clone(), doubt);
        }
        let mut sync = Self { index, key, parent, resolutions, arrears, cached: Plan::default() };
        sync.cached = sync.plan(&sync.resolutions, PlanMode::Wake);
        Some(sync)
    }

    /// Sets aside what it is owed under the Trackers that are suspended for it.
    pub(crate) fn suspend(&mut self, is_namespace_suspended: bool, now: Timestamp) {
        if !self.cached.wakes.is_empty() {
            self.arrears.suspend(&self.parent, is_namespace_suspended, now);
        }
        if !self.arrears.suspensions.is_empty() {
            self.cached = self.plan(&self.resolutions, PlanMode::Wake);
        }
    }

    pub(crate) fn suspended(&self) -> Vec<Wake> {
        self.obstacles()
            .iter()
            .filter(|it| it.suspension.is_some())
            .map(|it| it.wake.clone())
            .collect()
    }

    pub(crate) fn uptake(&self, input: &Related, now: Timestamp) -> Vec<Uptake> {
        let mut uptakes =
            self.parent.uptake(self.key, &self.resolutions, &self.arrears, input, now);
        for uptake in
            uptakes.iter_mut().filter(|it| !it.is_recorded && self.parent.former.is_some())
        {
            uptake.progress = uptake.progress.max(Progress::Unknown);
        }
        uptakes
    }

    /// The inputs that restart it, and whose rotation is under way or should be.
    pub(crate) fn rotating_inputs(&self) -> Vec<ObjectId> {
        let owed = self.owed().iter().chain(self.obstacles().iter().map(|it| &it.wake));
        let changed =
            owed.flat_map(|wake| &wake.changes).filter_map(|change| change.object.as_ref());
        let changed =
            changed.filter(|key| TypeRef::new("v1", &key.kind).holds_data()).map(ObjectId::of);
        let restarting = self.resolutions.iter().filter(|resolution| resolution.tracker.restarts());
        let chosen = restarting.flat_map(Resolution::candidates).filter_map(|it| it.chosen());
        let open = chosen.filter(|input| input.rotation.is_some_and(|it| it != Rotation::Complete));
        open.map(|input| input.id).chain(changed).collect()
    }

    /// The stamps that the parent seems to be owed.
    pub(crate) fn owed(&self) -> &[Wake] {
        &self.cached.wakes
    }

    pub(crate) fn obstacles(&self) -> &[Obstacle] {
        &self.cached.obstacles
    }

    /// Tells the next leader whether it is owed a wake-up, once that is known.
    pub(crate) fn note_in(&self, handover: &mut Handover) {
        if !self.owed().is_empty() || !self.obstacles().is_empty() {
            handover.note_owed(&self.parent);
        } else if !self.cached.needs_revision && self.resolutions.iter().all(Resolution::is_known) {
            handover.note_settled(self.parent.id);
        }
    }

    /// Whether its revisions and records are those that the index would give it.
    fn is_at_rest(&self) -> bool {
        self.cached.managed.annotations == self.parent.managed.unpack().annotations
    }

    pub(crate) fn keeps_lapsing_debt(&self) -> bool {
        self.cached.keeps_lapsing_debt
    }

    /// Plans the patch, with reads from `live` where the index is not proof enough. It has stamps only
    /// with `started`, the rollouts that go with them. A wake-up that waits does not hold the labels up.
    ///
    /// `None` if the reads show a change that the parent has no slot for, since the index lacks it.
    ///
    /// # Errors
    ///
    /// The cause, if such a read failed.
    pub(crate) fn finish(
        &self,
        remaining: &Rollouts,
        started: Option<&Rollouts>,
        live: Source<'_>,
    ) -> Result<Option<ParentPatch>, String> {
        let waits = started.is_none() && !self.cached.wakes.is_empty();
        let recorded = waits.then(|| self.plan(&self.resolutions, PlanMode::Record));
        let plan = recorded.as_ref().unwrap_or(&self.cached);
        let has_former = self.parent.former.is_some();
        if !plan.needs_confirming(&self.resolutions) && (!has_former || self.is_at_rest()) {
            return Ok(Some(self.patch(self.parent.clone(), plan, remaining, started)));
        }
        let mode = if plan.wakes.is_empty() { PlanMode::Record } else { PlanMode::Wake };
        let resolutions = resolve_live(self.index, &self.parent, live)?;
        let mut arrears = self.arrears.clone();
        arrears.inherit(self.key, &self.parent, |it| resolve_live(self.index, it, live).ok());
        let mut confirmed = self.plan_with(&arrears, &resolutions, mode);
        let is_admitted = |wake: &Wake| {
            let admitted = self
                .owed()
                .iter()
                .filter(|it| it.tracker == wake.tracker)
                .flat_map(|it| &it.changes);
            wake.tracker.staged().is_none()
                || wake.changes.iter().all(|it| admitted.clone().any(|known| known.tag == it.tag))
        };
        if !confirmed.wakes.iter().all(is_admitted) {
            if !has_former {
                return Ok(None);
            }
            // Only a record can bring to the index what the former version was owed.
            confirmed = self.plan_with(&arrears, &resolutions, PlanMode::Record);
        }
        // A busy parent has moved on during the reads, and would never be patched in time.
        let latest = self.index.read().parent(self.parent.id).cloned();
        let alike = latest.filter(|now| {
            now.has_same_refs(&self.parent)
                && now.is_suspended == self.parent.is_suspended
                && now.managed == self.parent.managed
        });
        let parent = alike.unwrap_or_else(|| self.parent.clone());
        Ok(Some(self.patch(parent, &confirmed, remaining, started)))
    }

    fn plan(&self, resolutions: &[Resolution], mode: PlanMode<'_>) -> Plan {
        self.plan_with(&self.arrears, resolutions, mode)
    }

    fn plan_with(&self, arrears: &Arrears, resolutions: &[Resolution], mode: PlanMode<'_>) -> Plan {
        let stored = &self.parent.managed.unpack();
        let terms = Terms { key: self.key, stored, mode, arrears };
        let mut plan =
            self.parent.plan(terms, resolutions, |tracker| self.index.read().is_held(tracker));
        plan.managed.merge(self.index.read().metadata_as_related(&self.parent));
        plan
    }

    fn patch(
        &self,
        parent: Arc<Parent>,
        plan: &Plan,
        remaining: &Rollouts,
        started: Option<&Rollouts>,
    ) -> ParentPatch {
        let managed = parent.managed.unpack();
        let mut wanted = plan.managed.clone();
        wanted.stamps.extend(plan.wakes.iter().flat_map(|wake| wake.marks(&parent.key)));
        let mut patch = managed.patch_to(&wanted).unwrap_or_default();
        if let Some(kept) =
            parent.without_orphaned_finalizers(|name| self.index.read().is_held(name))
        {
            patch["metadata"]["finalizers"] = json!(kept);
        }
        let started =
            plan.wakes.iter().filter_map(|wake| started?.get_key_value(&wake.tracker.name));
        for (tracker, rollout) in remaining.iter().chain(started) {
            let text = (!rollout.0.is_empty()).then(|| rollout.to_string());
            patch["metadata"]["annotations"][labels::rollout_annotation(tracker)] = json!(text);
        }
        let is_dropped = |name: &&str| !plan.managed.conditions().any(|kept| kept == *name);
        let dropped_conditions =
            managed.conditions().filter(is_dropped).map(str::to_owned).collect();
        ParentPatch { parent, patch, woken: plan.wakes.clone(), dropped_conditions }
    }
}

/// What to write to a Secret or ConfigMap.
pub(crate) struct RelatedPatch {
    /// A JSON merge patch, or `null`.
    pub(crate) patch: Value,
    /// Whether some metadata stays only because a parent's candidates are not all known yet.
    pub(crate) is_provisional: bool,
}

impl RelatedPatch {
    pub(crate) fn plan(
        index: &Index,
        key: &Key,
        related: &Related,
        rotation: Option<Rotation>,
    ) -> Self {
        let is_undecided = |name: &str| index.has_unknown_candidates(name);
        let desired = index.desired(&related.key, &related.view());
        let plan = |keep: &dyn Fn(&str) -> bool| {
            let mut change = desired.plan_for_sync(key, related, rotation, keep);
            // A ConfigMap can be a parent too.
            if let Some(parent) = index.parent(related.id) {
                let labelling = parent.trackers().filter(|tracker| tracker.labels_parents());
                let labels = change.current.tracker_labels(labelling.map(|tracker| &*tracker.name));
                change.desired.merge(change.current.by_role().as_parent);
                change.desired.merge(labels);
            }
            change
        };
        let MetadataChange { current, desired: decided } = plan(&|name| index.is_held(name));
        let cautious = (current != decided && current.trackers().any(is_undecided))
            .then(|| plan(&|name| index.is_held(name) || is_undecided(name)).desired);
        let desired = cautious.as_ref().unwrap_or(&decided);
        let patch = current.patch_to(desired).unwrap_or_default();
        Self { patch, is_provisional: *desired != decided }
    }
}
