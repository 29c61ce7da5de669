//! Reconciling one parent or one Secret.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::Loop;
use crate::{
    api::{Fact, ObjectKey},
    cluster::{Error, Resource},
    tracking::{self, Content, Duty, Marks, ObjectId, Parent, Plan, Related, Work},
};

const WORKERS: usize = 8;
const READS_PER_WORKER: usize = 4;

enum Outcome {
    Done,
    /// No event will tell when to look again.
    Recheck,
}

/// What could not be done, to which object.
struct Failure(ObjectKey, Error);

pub(super) async fn work(this: &Loop) {
    let keys = stream::repeat(()).then(|()| this.queue.next());
    keys.for_each_concurrent(WORKERS, |work| this.attempt(work)).await;
}

impl Loop {
    async fn attempt(&self, work: Work) {
        let (role, outcome) = match work {
            Work::Parent(id) => ("parent", self.reconcile_parent(id).await),
            Work::Related(id) => ("related", self.reconcile_secret(id).await),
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
        self.queue.finish(work, !matches!(outcome, Ok(Outcome::Done)));
    }

    async fn reconcile_parent(&self, id: ObjectId) -> Result<Outcome, Failure> {
        let latest = || self.index.read().parent(id).cloned();
        let Some(mut parent) = latest() else {
            return Ok(Outcome::Done);
        };
        let mut plan = self.plan_parent(&parent, &HashMap::new());
        if self.needs_confirming(&parent, &plan) {
            let live = self
                .read_live(&parent)
                .await
                .map_err(|error| Failure(parent.key.clone(), error))?;
            plan = self.plan_parent(&parent, &live);
            // A busy parent has moved on during the reads, and would never be patched in time.
            parent = latest()
                .filter(|now| now.uses == parent.uses && now.marks == parent.marks)
                .unwrap_or(parent);
        }
        let resource = self
            .resources
            .lock()
            .get(&(parent.key.group.clone(), parent.key.kind.clone()))
            .cloned();
        let Some(resource) = resource else {
            return Ok(Outcome::Done);
        };
        self.patch(&resource, &parent.key, &parent.resource_version, &parent.marks, &plan.marks)
            .await?;
        for tracker in &plan.wakes {
            tracing::info!(parent = parent.key.to_string(), tracker = &**tracker, "woke a parent");
            self.metrics.count_wakeup(tracker);
        }
        Ok(Outcome::Done)
    }

    /// A stored revision may come from a read that is newer than the watch, and a Secret that was
    /// absent at the last look may have come since, unlabelled.
    fn needs_confirming(&self, parent: &Parent, plan: &Plan) -> bool {
        let index = self.index.read();
        !plan.wakes.is_empty()
            || plan.records && parent.asks().any(|ask| index.content(ask.id) == Some(Fact::Absent))
    }

    /// While a Secret is still unread, its own reconcile will bring the parent back.
    fn plan_parent(&self, parent: &Parent, live: &HashMap<ObjectId, Fact<Arc<Content>>>) -> Plan {
        let index = self.index.read();
        let read =
            |ask: &tracking::Ask| live.get(&ask.id).cloned().or_else(|| index.content(ask.id));
        parent.plan(
            &self.installation.key,
            &parent.marks,
            Duty::Wake,
            |tracker| index.is_held(tracker),
            read,
        )
    }

    async fn read_live(
        &self,
        parent: &Parent,
    ) -> Result<HashMap<ObjectId, Fact<Arc<Content>>>, Error> {
        let asks: Vec<_> = parent.asks().map(|ask| (ask.id, ask.key.clone())).collect();
        let reads = stream::iter(asks).map(|(id, key)| async move {
            let secret = self.installation.read_secret(&key).await?;
            Ok((id, secret.map_or(Fact::Absent, |secret| Fact::Found(secret.content))))
        });
        reads.buffer_unordered(READS_PER_WORKER).try_collect().await
    }

    async fn reconcile_secret(&self, id: ObjectId) -> Result<Outcome, Failure> {
        let (watched, wanted) = {
            let index = self.index.read();
            (index.watched(id).cloned(), index.wanted(id).cloned())
        };
        if let Some(secret) = watched {
            return self.mark_secret(&secret).await.map(|()| Outcome::Done);
        }
        let Some(key) = wanted else {
            return Ok(Outcome::Done);
        };
        let read = self.installation.read_secret(&key).await;
        let content =
            read.as_ref().map(|secret| secret.as_ref().map(|secret| secret.content.clone()));
        self.update_index(|index| index.put_probed(id, content.into()));
        if let Some(secret) = read.map_err(|error| Failure(key, error))? {
            self.mark_secret(&secret).await?;
        }
        // Until the watch has it, only asking again shows that it came, changed or went.
        Ok(Outcome::Recheck)
    }

    async fn mark_secret(&self, secret: &Related) -> Result<(), Failure> {
        let Related { id, key, resource_version, marks, content } = secret;
        let wanted = {
            let index = self.index.read();
            let wanting = index.trackers_wanting(*id);
            tracking::plan_related(
                &self.installation.key,
                *id,
                marks,
                &wanting,
                |tracker| index.is_held(tracker),
                || content.clone(),
            )
        };
        self.patch(&Resource::secrets(), key, resource_version, marks, &wanted).await
    }

    async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        version: &str,
        now: &Marks,
        wanted: &Marks,
    ) -> Result<(), Failure> {
        let Some(patch) = now.merge_patch(wanted, version) else {
            return Ok(());
        };
        let written =
            self.installation.client.merge(resource, &key.namespace, &key.name, &patch).await;
        written.map_err(|error| Failure(key.clone(), error))?;
        tracing::debug!(object = key.to_string(), "patched");
        Ok(())
    }
}
