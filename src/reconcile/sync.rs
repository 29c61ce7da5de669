//! The workers that take only API calls: each plans one object, and patches the difference.

use serde_json::Value;
use tracing::Instrument;

use super::{
    conditions,
    reconciler::SyncError,
    state::{Attempt, Gate, Standing, Written},
    suspension::LISTING_INTERVAL,
    task::{Task, TrackedParent},
    term::Term,
};
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Filter, Resource},
    tracking::{ObjectId, ParentPatch, ParentSync, RelatedPatch, Rollouts, Rotation, Wake},
};

impl Term {
    pub(super) async fn sync(&self, task: Task) {
        let (Task::Parent(id) | Task::Related(id) | Task::Conditions(id)) = task else { return };
        if !self.update(|state, now| state.is_rate_limited(task, now)) {
            let attempt = async {
                match task {
                    Task::Conditions(_) => self.write_conditions(id).await.map(|()| Attempt::Done),
                    _ if self.cache.installation.guest_for.is_some() => Ok(Attempt::Done),
                    Task::Related(_) => self.sync_related(id).await,
                    _ => self.sync_parent(id).await.map(|()| Attempt::Done),
                }
            };
            let attempt = attempt.instrument(self.span(task, id)).await;
            self.finish(task, attempt.unwrap_or_else(|error| self.blame(task, id, error)));
        }
        if let Task::Parent(_) = task {
            self.update(|state, _| state.give_back(task));
            self.report_references(id);
            self.queue_calls(id);
            self.queue_conditions(id);
        }
    }

    /// Finds where a failure shows: for a Secret, at the first of its parents.
    fn blame(&self, task: Task, id: ObjectId, error: SyncError) -> Attempt {
        let index = self.cache.index();
        let (object, parent) = match (task, &error) {
            (_, SyncError::Outdated) => (None, None),
            (Task::Related(_), _) => {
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
            _ => (index.parent(id).map(|parent| parent.key.to_string()), index.parent(id).cloned()),
        };
        let tracked = parent.iter().flat_map(|parent| {
            parent.trackers().map(|tracker| TrackedParent::new(&tracker.name, &parent.key))
        });
        Attempt::Failed(error, object.unwrap_or_default(), tracked.collect())
    }

    /// An object that is still unread brings the parent back when it arrives.
    async fn sync_parent(&self, id: ObjectId) -> Result<(), SyncError> {
        let task = Task::Parent(id);
        let has_lapsed = self.update(|state, now| state.has_lapsed(id, now));
        let Some(mut sync) = self.cache.begin_sync(id, has_lapsed) else {
            self.cache.handover.lock().note_settled(id);
            self.update(|state, now| state.forget_parent(id, now));
            return Ok(());
        };
        sync.note_in(&mut self.cache.handover.lock());
        let mut knows_enough = true;
        if sync.parent.trackers().any(|tracker| tracker.action.is_some()) {
            let is_suspended =
                self.namespaces.is_suspended(&sync.parent.key.namespace, &self.cache);
            sync.suspend(is_suspended == Some(true), self.cache.installation.client.now());
            knows_enough = is_suspended.is_some() || sync.owed().is_empty();
        }
        knows_enough &= self.adopt_rollouts(sync.owed()).await?;
        self.queue_rotations(&sync);
        let parent = &sync.parent;
        if self.update(|state, now| state.standing(parent, now)) == Standing::NeedsRead {
            let (kind, object) = self.cache.read_parent(&parent.key).await?;
            self.update(|state, _| state.settle_write(id, kind.trackers.parent(&object).version()));
        }
        let admitted = self.update(|state, now| {
            (state.standing(parent, now) == Standing::Usable).then(|| {
                let remaining = state.observe(&sync, now);
                let suspended = sync.suspended();
                if !knows_enough {
                    state.run_by(task, now.instant + LISTING_INTERVAL);
                } else if sync.owed().is_empty() && !suspended.is_empty() {
                    state.postpone(task, parent, &suspended, now);
                    state.end_wait(task);
                } else {
                    return (remaining, state.admit(task, parent, sync.owed(), now));
                }
                (remaining, Gate::Wait)
            })
        });
        match admitted {
            None => Ok(()),
            Some((remaining, Gate::Go(started))) if !sync.owed().is_empty() => {
                self.stamp(&sync, &remaining, started).await
            }
            Some((remaining, _)) => {
                self.write(&self.plan(&sync, &remaining, None).await?).await.map(drop)
            }
        }
    }

    async fn stamp(
        &self,
        sync: &ParentSync<'_>,
        remaining: &Rollouts,
        started: Rollouts,
    ) -> Result<(), SyncError> {
        let planned = self.plan(sync, remaining, Some(&started)).await;
        let (planned, result) = match planned {
            Ok(planned) => {
                let result = self.write(&planned).await;
                (Some(planned), result)
            }
            Err(error) => (None, Err(error)),
        };
        let written = match (&planned, &result) {
            (Some(planned), Ok(_)) if planned.woken.is_empty() => Written::NotOwed,
            (Some(planned), Ok(version)) => Written::Stamped(&planned.woken, *version),
            (Some(planned), Err(SyncError::Failed(failure))) if failure.is_unanswered => {
                Written::Unanswered(planned.parent.version())
            }
            _ => Written::Refused,
        };
        self.update(|state, now| state.conclude(&sync.parent, started, &written, now));
        result.map(drop)
    }

    async fn plan(
        &self,
        sync: &ParentSync<'_>,
        remaining: &Rollouts,
        started: Option<&Rollouts>,
    ) -> Result<ParentPatch, SyncError> {
        let planned = self
            .cache
            .with_confirmed_facts(sync.parent.id, |live| sync.finish(remaining, started, live));
        planned.await?.ok_or(SyncError::Outdated)
    }

    /// Returns the version that the parent then has.
    async fn write(&self, planned: &ParentPatch) -> Result<u64, SyncError> {
        let ParentPatch { parent, patch, dropped_conditions, .. } = planned;
        if conditions::remove(&self.cache, parent, dropped_conditions).await? {
            return Err(SyncError::Outdated);
        }
        let kind = self.cache.kind_of(&parent.key).ok_or(SyncError::Outdated)?;
        self.patch(&kind.resource, &parent.key, &parent.resource_version, patch.clone()).await
    }

    /// Lists the rollouts that earlier leaders started, once for each staged Tracker: the watch may
    /// not have shown them yet. False while the index is reading a Tracker's workloads anew.
    async fn adopt_rollouts(&self, owed: &[Wake]) -> Result<bool, SyncError> {
        for Wake { tracker, .. } in owed.iter().filter(|wake| wake.tracker.staged().is_some()) {
            let mut adopted = self.adopted.lock().await;
            if self.cache.index().is_held(&tracker.name) {
                adopted.retain(|name| *name != tracker.name);
                return Ok(false);
            } else if adopted.contains(&tracker.name) {
                continue;
            }
            let all = ObjectKey::new(tracker.parent.group(), &tracker.parent.kind, "", "");
            let kind = self.cache.kind_of(&all).ok_or(SyncError::Outdated)?;
            let filter = Filter::default();
            let mut pages = self.cache.installation.client.pages(&kind.resource, &filter);
            while let Some(page) = pages.next().await.map_err(SyncError::of("list", &all))? {
                for parent in page.flatten().map(|object| kind.trackers.parent(&object)) {
                    self.update(|state, now| state.adopt_rollouts(&parent, now));
                }
            }
            adopted.push(tracker.name.clone());
        }
        Ok(true)
    }

    async fn sync_related(&self, id: ObjectId) -> Result<Attempt, SyncError> {
        let Some(related) = self.cache.index().related(id) else { return Ok(Attempt::Done) };
        let rotation = self.rotation(&related);
        let RelatedPatch { patch, is_provisional } = RelatedPatch::plan(
            &self.cache.index(),
            &self.cache.installation.key,
            &related,
            rotation,
        );
        if let Some(resource) = Resource::holding_data(&TypeRef::new("v1", &related.key.kind)) {
            self.patch(&resource, &related.key, &related.resource_version, patch).await?;
        }
        // No event tells when the last workload of a selector goes.
        let is_rotating = rotation.is_some_and(|rotation| rotation != Rotation::Complete);
        Ok(if is_provisional || is_rotating { Attempt::Unfinished } else { Attempt::Done })
    }

    /// Returns the new version. It fails with a conflict if the object has changed since `version`.
    async fn patch(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        version: &str,
        mut patch: Value,
    ) -> Result<u64, SyncError> {
        if patch.is_null() {
            return Ok(0);
        }
        patch["metadata"]["resourceVersion"] = version.into();
        let client = &self.cache.installation.client;
        let reply = client.send_merge(resource, &key.namespace, &key.name, &patch).await;
        let version = reply.map_err(SyncError::of("patch", key))?.version();
        tracing::debug!("patched");
        Ok(version)
    }
}
