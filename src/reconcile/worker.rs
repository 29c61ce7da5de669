//! Reconciling one parent, or one Secret or ConfigMap.

use futures::{StreamExt, stream};

use super::{Loop, queue::Retry};
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    cluster::{Error, Reads, Resource},
    tracking::{Duty, Marks, Need, ObjectId, Outcome, Parent, Plan, Related, Resolution, Work},
};

const WORKERS: usize = 8;

/// What could not be done, to which object.
struct Failure(ObjectKey, Error);

impl Loop {
    /// Works the queue until dropped.
    pub(crate) async fn work(&self) {
        let keys = stream::repeat(()).then(|()| self.queue.next());
        keys.for_each_concurrent(WORKERS, |work| self.attempt(work)).await;
    }

    async fn attempt(&self, work: Work) {
        let (role, outcome) = match work {
            Work::Parent(id) => ("parent", self.reconcile_parent(id).await),
            Work::Related(id) => ("related", self.reconcile_related(id).await),
        };
        let result = match &outcome {
            Ok(_) => "ok",
            // The object has changed or gone since it was read: routine, and an event follows.
            Err(Failure(_, error)) if matches!(error.code(), Some(404 | 409)) => "conflict",
            Err(Failure(object, cause)) => {
                tracing::warn!(
                    object = object.to_string(),
                    cause = cause.to_string(),
                    "cannot reconcile; retrying"
                );
                "error"
            }
        };
        self.metrics.count_reconcile(role, result);
        self.queue.finish(work, outcome.unwrap_or(Retry::Soon));
    }

    /// While an object is still unread, its own reconcile or its watch will bring the parent back.
    async fn reconcile_parent(&self, id: ObjectId) -> Result<Retry, Failure> {
        let Some((mut parent, resolutions)) = self.update_index(|index| index.refresh(id)) else {
            self.settle_wake_up(id, false);
            return Ok(Retry::Never);
        };
        let mut plan = self.plan_parent(&parent, &resolutions, Duty::Wake);
        let held_until = if plan.wakes.is_empty() {
            self.breaker_closes(id)
        } else {
            self.hold_wake_up(&parent, &plan.wakes)
        };
        if held_until.is_some() {
            // Its labels do not wait with it.
            plan = self.plan_parent(&parent, &resolutions, Duty::Record);
        }
        if needs_confirming(&plan, &resolutions) {
            let duty = if plan.wakes.is_empty() { Duty::Record } else { Duty::Wake };
            plan = self.plan_parent(&parent, &self.resolve_live(&parent).await?, duty);
            // A busy parent has moved on during the reads, and would never be patched in time.
            let latest = self.index.read().parent(id).cloned();
            parent = latest
                .filter(|now| now.asks_the_same(&parent) && now.marks == parent.marks)
                .unwrap_or(parent);
        }
        let resource = self
            .resources
            .lock()
            .get(&(parent.key.group.clone(), parent.key.kind.clone()))
            .cloned();
        let Some(resource) = resource else {
            return Ok(Retry::Never);
        };
        self.patch(&resource, &parent.key, &parent.resource_version, &parent.marks, &plan.marks)
            .await?;
        for tracker in &plan.wakes {
            tracing::info!(parent = parent.key.to_string(), tracker = &**tracker, "woke a parent");
            self.metrics.count_wakeup(tracker);
        }
        if held_until.is_none() {
            self.settle_wake_up(id, !plan.wakes.is_empty());
        }
        Ok(held_until.map_or(Retry::Never, Retry::At))
    }

    fn plan_parent(&self, parent: &Parent, resolutions: &[Resolution], duty: Duty) -> Plan {
        let index = self.index.read();
        let mut plan =
            parent.plan(&self.installation.key, &parent.marks, resolutions, duty, |tracker| {
                index.is_held(tracker)
            });
        plan.marks.merge(index.marks_as_related(parent));
        plan
    }

    /// Selections still come from their watches, so that no event lists anything.
    async fn resolve_live(&self, parent: &Parent) -> Result<Vec<Resolution>, Failure> {
        let known = |need: &Need| {
            if matches!(need, Need::Object(..)) { None } else { self.index.read().get(need) }
        };
        let mut reads = Reads::new();
        let resolutions = self.installation.resolve(parent, known, &mut reads).await;
        // A failed read matters only for a reference that wakes.
        match reads
            .into_values()
            .find_map(|fact| if let Fact::Failed(cause) = fact { Some(cause) } else { None })
        {
            Some(cause) if !resolutions.iter().all(Resolution::knows_its_inputs) => {
                Err(Failure(parent.key.clone(), Error::Unusable(cause)))
            }
            _ => Ok(resolutions),
        }
    }

    async fn reconcile_related(&self, id: ObjectId) -> Result<Retry, Failure> {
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
        if let Some(related) = read.map_err(|error| Failure(key, error))? {
            self.mark(&related).await?;
        }
        // Until the watch has it, only asking again shows that it came, changed or went.
        Ok(Retry::Soon)
    }

    async fn mark(&self, related: &Related) -> Result<Retry, Failure> {
        let Some(resource) = Resource::holding_data(&TypeRef::new("v1", &related.key.kind)) else {
            return Ok(Retry::Never);
        };
        let (now, wanted, is_waiting) =
            self.index.read().plan_related(&self.installation.key, related);
        self.patch(&resource, &related.key, &related.resource_version, &now, &wanted).await?;
        Ok(if is_waiting { Retry::Soon } else { Retry::Never })
    }

    /// It fails with a conflict if the object has changed since `version`.
    async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        version: &str,
        now: &Marks,
        wanted: &Marks,
    ) -> Result<(), Failure> {
        let Some(mut patch) = now.patch_to(wanted) else {
            return Ok(());
        };
        patch["metadata"]["resourceVersion"] = version.into();
        let written =
            self.installation.client.merge(resource, &key.namespace, &key.name, &patch).await;
        written.map_err(|error| Failure(key.clone(), error))?;
        tracing::debug!(object = key.to_string(), "patched");
        Ok(())
    }
}

/// A stored revision may come from a read that is newer than the watch, and an object that was
/// absent at the last look may have come since, unlabelled.
fn needs_confirming(plan: &Plan, resolutions: &[Resolution]) -> bool {
    let mut trials = resolutions.iter().flat_map(Resolution::trials);
    !plan.wakes.is_empty()
        || plan.needs_revision && trials.any(|trial| matches!(trial.outcome, Outcome::Absent))
}
