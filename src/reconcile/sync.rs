//! Reads, plans and patches one object.

use std::sync::Arc;

use serde_json::Value;

use super::{
    cache::Cache,
    hooks::Scheduler,
    keys::{SyncKey, TrackedParent, WakeKey},
    pacing::{Delays, Restart},
    queue::Requeue,
    reconciler::SyncError,
    retry::Retries,
    staging::Stager,
    status::{ProblemSource, Reporter, conditions},
};
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::Resource,
    tracking::{ObjectId, ParentPatch, ParentSync, RelatedPatch, Rollout, Wake, Work},
};

pub(super) struct Syncer<'a> {
    pub(super) cache: &'a Cache,
    pub(super) status: &'a Reporter,
    pub(super) retries: &'a Retries,
    pub(super) delays: &'a Delays,
    pub(super) stager: &'a Stager,
    pub(super) hooks: &'a Scheduler,
}

impl Syncer<'_> {
    pub(super) async fn sync(&self, key: SyncKey) -> Requeue {
        let source = ProblemSource::Sync(key);
        let requeue = if let Some(until) = self.retries.throttled_until(source) {
            Requeue::At(until)
        } else {
            let result = match key {
                SyncKey::Metadata(_) if self.cache.installation.guest_for.is_some() => {
                    Ok(Requeue::Never)
                }
                SyncKey::Metadata(Work::Parent(id)) => self.sync_parent(id).await,
                SyncKey::Metadata(Work::Related(id)) => self.sync_related(id).await,
                SyncKey::Conditions(id) => {
                    let written = conditions::write(
                        self.cache,
                        self.status,
                        id,
                        |tracker| self.hooks.is_left_to_others(tracker),
                        |parent, tracker| self.hooks.has_attempted(parent, tracker),
                    );
                    written.await.map(|()| Requeue::Never)
                }
            };
            self.retries.conclude(source, result, || self.blame(key))
        };
        if let SyncKey::Metadata(Work::Parent(id)) = key {
            self.delays.give_back(WakeKey::Stamp(id));
            self.status.report_references(id);
            self.hooks.add_all_of(id);
            self.status.queue_conditions(id);
        }
        requeue
    }

    /// The key's object, and where its failure shows: for a Secret, at the first of its parents.
    fn blame(&self, key: SyncKey) -> (String, Vec<TrackedParent>) {
        let index = self.cache.index();
        let (object, parent) = match key {
            SyncKey::Metadata(Work::Parent(id)) | SyncKey::Conditions(id) => {
                (index.parent(id).map(|parent| parent.key.to_string()), index.parent(id).cloned())
            }
            SyncKey::Metadata(Work::Related(id)) => {
                let related = index.related(id);
                // The cause may tell of the object, which is no business of another namespace's.
                let first = related.as_ref().and_then(|related| {
                    let mut parents = index.parents_of(&related.key, &related.view()).into_iter();
                    parents.find(|parent| {
                        ["", &related.key.namespace].contains(&&*parent.key.namespace)
                    })
                });
                (related.map(|related| related.key.to_string()), first)
            }
        };
        let tracked = parent.iter().flat_map(|parent| {
            parent.trackers().map(|tracker| TrackedParent::new(&tracker.name, &parent.key))
        });
        (object.unwrap_or_default(), tracked.collect())
    }

    /// An object that is still unread brings the parent back when it arrives.
    async fn sync_parent(&self, id: ObjectId) -> Result<Requeue, SyncError> {
        let wake = WakeKey::Stamp(id);
        let Some(sync) = self.cache.begin_sync(id) else {
            self.delays.settle(wake, &[]);
            self.stager.forget(id);
            self.status.clear(ProblemSource::Revert(id));
            return Ok(Requeue::Never);
        };
        if self.stager.is_ahead_of(&sync.parent) {
            return Ok(Requeue::Never);
        }
        let tracked = |wakes: &[Wake]| -> Vec<_> {
            wakes
                .iter()
                .map(|one| TrackedParent::new(&one.tracker.name, &sync.parent.key))
                .collect()
        };
        let delay = self.delays.hold(wake, &tracked(sync.owed()), Restart::of(&sync));
        let clearance = self.stager.decide(&sync, delay.is_some());
        let is_held = delay.is_some() || clearance.is_held;
        let written = self.write_parent(&sync, is_held, &clearance.rollouts).await;
        self.stager.conclude(&sync.parent, &clearance, written.as_ref().ok());
        let wakes = written?.woken;
        let woken = tracked(&wakes);
        for (parent, wake) in woken.iter().zip(&wakes) {
            self.status.report_stamp(parent, &wake.changes);
        }
        if !is_held {
            self.delays.settle(wake, &woken);
        }
        Ok(match (delay, clearance.due) {
            (Some(Requeue::At(one)), Some(other)) => Requeue::At(one.min(other)),
            (_, Some(due)) => Requeue::At(due),
            (delay, None) => delay.unwrap_or(Requeue::Never),
        })
    }

    async fn write_parent(
        &self,
        sync: &ParentSync<'_>,
        is_held: bool,
        rollouts: &[(Arc<str>, Rollout)],
    ) -> Result<ParentPatch, SyncError> {
        let mut planned = self
            .cache
            .with_confirmed_facts(sync.parent.id, |live| sync.finish(is_held, rollouts, live))
            .await?;
        let (patch, parent) = (planned.patch.take(), &planned.parent);
        if conditions::remove(self.cache, parent, &planned.dropped_conditions).await? {
            return Err(SyncError::Outdated);
        }
        let kind = self.cache.kind_of(&parent.key).ok_or(SyncError::Outdated)?;
        self.patch(&kind.resource, &parent.key, &parent.resource_version, patch).await?;
        Ok(planned)
    }

    async fn sync_related(&self, id: ObjectId) -> Result<Requeue, SyncError> {
        let planned = RelatedPatch::plan(&self.cache.index(), &self.cache.installation.key, id);
        let Some(RelatedPatch { related, patch, is_provisional }) = planned else {
            return Ok(Requeue::Never);
        };
        if let Some(resource) = Resource::holding_data(&TypeRef::new("v1", &related.key.kind)) {
            self.patch(&resource, &related.key, &related.resource_version, patch).await?;
        }
        Ok(if is_provisional { Requeue::Soon } else { Requeue::Never })
    }

    /// Fails with a conflict if the object has changed since `version`.
    async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        version: &str,
        mut patch: Value,
    ) -> Result<(), SyncError> {
        if patch.is_null() {
            return Ok(());
        }
        patch["metadata"]["resourceVersion"] = version.into();
        let client = &self.cache.installation.client;
        client
            .send_merge(resource, &key.namespace, &key.name, &patch)
            .await
            .map_err(SyncError::of("patch", key))?;
        tracing::debug!(object = key.to_string(), "patched");
        Ok(())
    }
}
