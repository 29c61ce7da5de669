//! Reconciling one parent, or one Secret or ConfigMap.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    Failure, Job, Loop, Reconciler, Request,
    board::{Place, Topic},
    events::Tone,
    failures::Halt,
    queue::Retry,
};
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    cluster::{Reads, Resource},
    tracking::{ObjectId, Parent, Plan, PlanMode, Query, Reason, Related, Resolution, Work},
};

const WORKERS: usize = 8;

impl Loop {
    pub(super) async fn do_jobs(&self) {
        let jobs = stream::repeat(()).then(|()| self.queue.next());
        jobs.for_each_concurrent(WORKERS, |job| self.do_job(job)).await;
    }

    async fn do_job(&self, job: Job) {
        if let Some(until) = self.throttled_until(Topic::Job(job)) {
            self.queue.finish(job, Retry::At(until));
            return;
        }
        let (role, result) = match job {
            Job::ManagedMetadata(Work::Parent(id)) | Job::Conditions(id) if !self.is_leading() => {
                self.update_index(|index| index.refresh(id));
                self.queue.finish(job, Retry::Never);
                return;
            }
            Job::ManagedMetadata(Work::Parent(id)) => ("parent", self.reconcile_parent(id).await),
            Job::ManagedMetadata(Work::Related(id)) => {
                ("related", self.reconcile_related(id).await)
            }
            Job::Conditions(id) => ("condition", self.write_conditions(id).await),
        };
        let retry = self.conclude(Topic::Job(job), role, result, || self.blame(job));
        if let Job::ManagedMetadata(Work::Parent(id)) = job {
            self.report_references(id);
            self.queue_calls(id);
            self.queue_conditions(id);
        }
        let next = self.queue.finish(job, retry);
        if let (Job::ManagedMetadata(Work::Related(id)), Some(_)) = (job, next) {
            self.report_look_up(id, next);
        }
    }

    /// The job's object, and where its failure shows: for a Secret, at the first of its parents.
    fn blame(&self, job: Job) -> (String, Vec<Place>) {
        let index = self.index.read();
        let (key, parent) = match job {
            Job::ManagedMetadata(Work::Parent(id)) | Job::Conditions(id) => {
                (index.parent(id).map(|parent| &parent.key), index.parent(id).cloned())
            }
            Job::ManagedMetadata(Work::Related(id)) => {
                let watched = index.tracked(id).or(index.selected(id));
                let key = watched.map(|related| &related.key).or(index.named(id));
                let view = watched.map(|related| related.view()).unwrap_or_default();
                // The cause may tell of the object, which is no business of another namespace's.
                let first = |key: &ObjectKey| {
                    let mut parents = index.parents_of(key, &view).into_iter();
                    parents.find(|parent| {
                        ["", &key.namespace].contains(&parent.key.namespace.as_str())
                    })
                };
                (key, key.and_then(first))
            }
        };
        let places = parent.iter().flat_map(|parent| {
            parent.trackers().map(|tracker| (tracker.name.clone(), parent.key.clone()))
        });
        (key.map(ToString::to_string).unwrap_or_default(), places.collect())
    }

    /// While an object is still unread, its own reconcile or its watch will bring the parent back.
    async fn reconcile_parent(&self, id: ObjectId) -> Result<Retry, Halt> {
        let Some((mut parent, resolutions)) = self.update_index(|index| index.refresh(id)) else {
            self.settle_wake_up(id, false);
            self.clear(Topic::Revert(id));
            return Ok(Retry::Never);
        };
        let mut plan = self.plan_parent(&parent, &resolutions, PlanMode::Wake);
        let held_until = if plan.wakes.is_empty() {
            self.breaker_closes(id)
        } else {
            self.hold_wake_up(id, &woken(&parent, &plan))
        };
        if held_until.is_some() {
            // Its labels do not wait with it.
            plan = self.plan_parent(&parent, &resolutions, PlanMode::Record);
        }
        if plan.needs_confirming(&resolutions) {
            let mode = if plan.wakes.is_empty() { PlanMode::Record } else { PlanMode::Wake };
            plan = self.plan_parent(&parent, &self.resolve_live(&parent).await?, mode);
            // A busy parent has moved on during the reads, and would never be patched in time.
            let latest = self.index.read().parent(id).cloned();
            parent = latest
                .filter(|now| now.has_same_refs(&parent) && now.marks == parent.marks)
                .unwrap_or(parent);
        }
        self.write_parent(&parent, &plan).await?;
        for place in woken(&parent, &plan) {
            tracing::info!(parent = parent.key.to_string(), tracker = &*place.0, "woke a parent");
            self.metrics.count_wakeup(&place.0);
            self.clear(Topic::Revert(id));
            self.record_event(
                &place,
                Tone::Normal,
                "InputsChanged",
                "a related object has changed",
            );
        }
        if held_until.is_none() {
            self.settle_wake_up(id, !plan.wakes.is_empty());
        }
        Ok(held_until.map_or(Retry::Never, Retry::At))
    }

    /// Stamps and revisions go in one patch, so that a crash can neither lose nor repeat a wake-up.
    async fn write_parent(&self, parent: &Parent, plan: &Plan) -> Result<(), Halt> {
        let Some(kind) = self.kind_of(&parent.key) else {
            return Ok(());
        };
        let is_dropped = |name: &&str| !plan.marks.conditions().any(|kept| kept == *name);
        let marks = parent.marks.unpack();
        let dropped: Vec<_> = marks.conditions().filter(is_dropped).collect();
        if self.remove_conditions(parent, &dropped).await? {
            return Err(Halt::Outdated);
        }
        let mut patch = marks.patch_to(&plan.marks).unwrap_or_default();
        let finalizers = parent.without_orphaned_finalizers(|name| self.index.read().is_held(name));
        if let Some(finalizers) = finalizers {
            patch["metadata"]["finalizers"] = json!(finalizers);
        }
        for (tracker, value) in &plan.wakes {
            let Some(stamp) = tracker.stamp() else { continue };
            let request = Request { stamp: value.clone(), ..Request::default() };
            json_patch::merge(&mut patch, &stamp.reconcile(&request).await?.patch);
        }
        self.patch(&kind.resource, &parent.key, &parent.resource_version, patch).await
    }

    fn plan_parent(&self, parent: &Parent, resolutions: &[Resolution], mode: PlanMode) -> Plan {
        let index = self.index.read();
        let mut plan = parent.plan(
            &self.installation.key,
            &parent.marks.unpack(),
            resolutions,
            mode,
            |tracker| index.is_held(tracker),
        );
        plan.marks.merge(index.marks_as_related(parent));
        plan
    }

    pub(super) fn resolve_cached(&self, id: ObjectId) -> Option<(Arc<Parent>, Vec<Resolution>)> {
        let index = self.index.read();
        let parent = index.parent(id)?;
        Some((parent.clone(), parent.resolve(&|query| index.get(query))))
    }

    /// Selections still come from their watches, so that no event lists anything.
    pub(super) async fn resolve_live(&self, parent: &Parent) -> Result<Vec<Resolution>, Failure> {
        let known = |query: &Query| {
            if matches!(query, Query::Object(..)) { None } else { self.index.read().get(query) }
        };
        let mut reads = Reads::new();
        let resolutions = self.installation.resolve(parent, known, &mut reads).await;
        // A failed read matters only for a reference that wakes.
        let unknown = resolutions.iter().filter(|resolution| !resolution.knows_its_inputs());
        let has_failed = reads.values().any(|fact| matches!(fact, Fact::Failed(_)));
        let problem = unknown
            .flat_map(Resolution::blind_spots)
            .find(|problem| problem.reason == Reason::Unreadable);
        match problem.filter(|_| has_failed) {
            Some(problem) => Err(Failure::because("Unreadable", problem.message())),
            None => Ok(resolutions),
        }
    }

    async fn reconcile_related(&self, id: ObjectId) -> Result<Retry, Halt> {
        let (tracked, selected, named) = {
            let index = self.index.read();
            (index.tracked(id).cloned(), index.selected(id).cloned(), index.named(id).cloned())
        };
        let key = match (tracked, named, selected) {
            (Some(related), ..) | (None, None, Some(related)) => return self.mark(&related).await,
            (None, Some(key), _) => key,
            (None, None, None) => return Ok(Retry::Never),
        };
        let read = self.installation.read_related(&TypeRef::new("v1", &key.kind), &key).await;
        self.update_index(|index| index.put_probed(id, &read.clone().into()));
        if let Some(related) = read.map_err(Halt::of("read", &key))? {
            self.mark(&related).await?;
        }
        // Until the watch has it, only asking again shows that it came, changed or went.
        Ok(Retry::Soon)
    }

    async fn mark(&self, related: &Related) -> Result<Retry, Halt> {
        let resource = Resource::holding_data(&TypeRef::new("v1", &related.key.kind));
        let Some(resource) = resource.filter(|_| self.is_leading()) else {
            return Ok(Retry::Never);
        };
        let (now, wanted, is_waiting) =
            self.index.read().plan_related(&self.installation.key, related);
        let patch = now.patch_to(&wanted).unwrap_or_default();
        self.patch(&resource, &related.key, &related.resource_version, patch).await?;
        Ok(if is_waiting { Retry::Soon } else { Retry::Never })
    }

    /// It fails with a conflict if the object has changed since `version`.
    async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        version: &str,
        mut patch: Value,
    ) -> Result<(), Halt> {
        if patch.is_null() {
            return Ok(());
        }
        patch["metadata"]["resourceVersion"] = version.into();
        let written =
            self.installation.client.merge(resource, &key.namespace, &key.name, &patch).await;
        written.map_err(Halt::of("patch", key))?;
        tracing::debug!(object = key.to_string(), "patched");
        Ok(())
    }
}

fn woken(parent: &Parent, plan: &Plan) -> Vec<Place> {
    plan.wakes.iter().map(|(tracker, _)| (tracker.name.clone(), parent.key.clone())).collect()
}
