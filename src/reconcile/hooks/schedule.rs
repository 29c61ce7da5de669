//! Decides whether a call is due. Every event for a parent leads here, and most end here.

use std::{pin::pin, sync::Arc};

use futures::future::OptionFuture;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::{
    invoke::{Invocation, find},
    scrubber::Scrubber,
};
use crate::{
    api::Fact,
    reconcile::{
        reconciler::SyncError,
        state::{
            Attempt, BRIEF, Done, Gate, HookInputs, HookState, LeaderState, Now, Revisions, Timer,
            Trigger, Wait, WaitReason,
        },
        task::{HookKey, Task, TrackedParent},
        term::Term,
    },
    tracking::{ObjectId, Parent, Query, Reason, Resolution, Tracker, Wake, WatchSpec},
};

impl Term {
    /// Queues the parent's hooks, and those that it no longer has, so that they are forgotten.
    pub(in crate::reconcile) fn queue_calls(&self, id: ObjectId) {
        let parent = self.cache.index().parent(id).cloned();
        let trackers = parent.iter().flat_map(|parent| parent.trackers());
        let trackers =
            trackers.filter(|tracker| tracker.calls() && !self.is_left_to_others(tracker));
        let known: Vec<_> = self.update(|state, _| {
            state.calls.range(HookKey::all_of(id)).map(|(key, _)| *key).collect()
        });
        let owning = self.cache.attachments().hooks(HookKey::all_of(id));
        for key in
            trackers.map(|tracker| HookKey::new(id, &tracker.name)).chain(known).chain(owning)
        {
            self.add(Task::Call(key));
        }
    }

    /// Whether its reconciler is in another program, which then also keeps its condition.
    pub(in crate::reconcile) fn is_left_to_others(&self, tracker: &Tracker) -> bool {
        tracker.has_reconciler() && !self.embedded.contains_key(&*tracker.name)
    }

    pub(in crate::reconcile) async fn call_if_due(&self, task: Task) {
        if let Task::Call(key) = task {
            let _place = OptionFuture::from(self.callers.line_up(key, &self.cache)).await;
            Box::pin(self.consider(key).instrument(self.span(task, key.parent))).await;
        }
        self.update(|state, _| state.give_back(task));
    }

    async fn consider(&self, key: HookKey) {
        let task = Task::Call(key);
        let cached = self.cache.refresh(key.parent);
        let found = cached.and_then(|(parent, all)| find(key, &parent, all).zip(Some(parent)));
        let Some((resolution, parent)) =
            found.filter(|(it, _)| !self.is_left_to_others(&it.tracker))
        else {
            return Box::pin(self.leave(key)).await;
        };
        let tracker = &resolution.tracker;
        let owner = TrackedParent::new(&tracker.name, &parent.key);
        let mut calls = self.update(|state, now| calls_of(state, &parent, tracker, now));
        // Whatever is still unread brings the parent back when it arrives.
        let Some((inputs, is_owed)) = self.cached_inputs(key, &parent, &resolution, &calls) else {
            return;
        };
        if self.update(|state, now| state.is_rate_limited(task, now)) {
            return;
        }
        if resolution.generate_lacks().is_some() {
            // The references' own problem says why, and the input's arrival brings the parent back.
            return self.forget_calls(key);
        }
        let trigger = calls.trigger(&inputs, is_owed, parent.is_terminating, Instant::now());
        match trigger {
            Trigger::Nothing => {
                return drop(self.update(|state, now| state.admit(task, &parent, &[], now)));
            }
            Trigger::NotBefore(until) => {
                return self.update(|state, now| rest(state, task, owner, until, now));
            }
            Trigger::WakeUp if self.is_call_suspended(task, &parent, tracker) => return,
            Trigger::WakeUp | Trigger::Call => {}
        }
        let caller = self.callers.of(tracker, &self.cache);
        let sources = tracker.generate().map(|_| self.callers.sources());
        let permits = caller.permits(self.update(|state, _| state.is_failing(task)));
        let _permit = self.acquire(permits, task, &owner).await;
        if let Trigger::WakeUp = trigger {
            let owed =
                [Wake { tracker: tracker.clone(), stamp: String::new(), changes: Vec::new() }];
            if let Gate::Wait = self.update(|state, now| state.admit(task, &parent, &owed, now)) {
                return;
            }
        }
        let (cache, hook) = (&*self.cache, caller.hook.clone());
        let invocation = Invocation {
            term: self,
            cache,
            key,
            tracker,
            hook,
            sources,
            scrubber: Scrubber::default(),
        };
        // Boxed, so that thousands of calls that wait for a permit stay small.
        if let Some(result) =
            Box::pin(invocation.run(&parent.key, inputs, &mut calls)).await.transpose()
        {
            self.conclude(task, owner, &mut calls, result);
        }
        self.update(|state, _| {
            calls.due.inspect(|(due, _)| state.run_by(task, *due));
            state.calls.insert(key, calls);
        });
        self.queue_conditions(key.parent);
    }

    async fn acquire<'a>(
        &self,
        permits: &'a Semaphore,
        task: Task,
        parent: &TrackedParent,
    ) -> Option<SemaphorePermit<'a>> {
        if let Ok(permit) = permits.try_acquire() {
            return Some(permit);
        }
        // A slow hook must not sit on turns that others could use.
        self.update(|state, _| state.step_aside(task));
        let mut acquiring = pin!(permits.acquire());
        if let Ok(permit) = Box::pin(timeout(BRIEF, &mut acquiring)).await {
            return permit.ok();
        }
        let message = "its call waits for one of the Tracker's other calls to end".to_owned();
        let wait = Wait { reason: WaitReason::Throttled, message, until: None, is_intended: false };
        self.update(move |state, now| {
            state.show_wait(task, [parent.clone()].into_iter(), &wait, now);
        });
        let permit = acquiring.await.ok();
        self.update(|state, _| state.end_wait(task));
        permit
    }

    fn conclude(
        &self,
        task: Task,
        parent: TrackedParent,
        calls: &mut HookState,
        result: Result<Done, SyncError>,
    ) {
        let is_conflict = matches!(result, Err(SyncError::Outdated));
        if !is_conflict {
            calls.attempted = calls.seen.as_ref().and_then(|seen| seen.essence);
        }
        match result {
            Ok(done) => {
                let needs_backoff = done.is_unfinished && done.requeue_after.is_none();
                let backoff = self
                    .finish(task, if needs_backoff { Attempt::Unfinished } else { Attempt::Done });
                self.update(|state, now| {
                    calls.schedule(&done, backoff, now.instant);
                    let due = calls.due.map(|(due, _)| due);
                    state.report_finalizing(task, done.is_unfinished.then_some(parent), due, now);
                });
            }
            Err(error) => {
                let due =
                    self.finish(task, Attempt::Failed(error, parent.key.to_string(), vec![parent]));
                calls.due = due.zip(Some(if is_conflict {
                    Timer::AfterConflict
                } else {
                    Timer::AfterFailure
                }));
            }
        }
    }

    /// The inputs as the watches have them, and whether a wake-up is owed. `None` while they cannot tell.
    fn cached_inputs(
        &self,
        key: HookKey,
        parent: &Parent,
        resolution: &Resolution,
        state: &HookState,
    ) -> Option<(HookInputs, bool)> {
        let (digest_key, tracker) = (&self.cache.installation.key, &resolution.tracker);
        let cached = |query: &Query| self.cache.index().get(query);
        let all_owned = |kind| Query::Selection(Arc::new(WatchSpec::owned(&kind)), String::new());
        let is_listed = |kind| match cached(&all_owned(kind)) {
            Some(Fact::Found(_)) => true,
            // A kind that has been uninstalled must not keep parents from being finalized.
            Some(Fact::Absent) => parent.is_terminating || resolution.is_leaving,
            _ => false,
        };
        if !tracker.attachments().iter().all(|owned| is_listed(owned.type_ref())) {
            return None;
        }
        let customized = self.cache.index().customized(parent.id, &tracker.name).cloned();
        let custom = customized.and_then(|customized| {
            let (asker, resolution) =
                (&customized.parent, customized.parent.resolve(&cached).pop()?);
            let known = asker.revision(digest_key, &resolution);
            let known = known.map(|known| asker.inputs(digest_key, &resolution, known.text));
            // An answer of `customize` that is being looked up has not changed anything yet.
            known.or_else(|| state.seen.as_ref()?.revisions.custom.clone())
        });
        let revision = parent.revision(digest_key, resolution)?;
        let declared = parent.inputs(digest_key, resolution, revision.text);
        let revisions = state.shared(Revisions { declared, custom });
        let attachments = self.cache.attachments().of(key, tracker);
        // No stored revision tells whether copies are outdated, so a suspension holds for any that exist.
        let has_copies = tracker.generate().is_some() && !attachments.0.is_empty();
        let is_owed = state.owes_wake_up(&revisions, revision.tells_of_change || has_copies);
        let attachments = attachments.digest();
        let (essence, is_leaving) = (parent.essence, resolution.is_leaving);
        Some((HookInputs { essence, is_leaving, revisions, attachments }, is_owed))
    }

    /// Ends the calls for a parent that has none due any more, and deletes what was generated for it.
    async fn leave(&self, key: HookKey) {
        let task = Task::Call(key);
        if !self.cache.attachments().has(key) {
            return self.forget_calls(key);
        } else if self.cache.index().held().any(|name| HookKey::new(key.parent, name) == key) {
            self.forget_calls(key);
            return self.update(|state, now| state.run_by(task, now.instant + BRIEF));
        }
        let Some(tracker) = self.cache.tracker_of(key).filter(|it| it.generate().is_some()) else {
            return self.forget_calls(key);
        };
        let caller = self.callers.of(&tracker, &self.cache);
        let _permit = caller.permits(false).acquire().await;
        let invocation = Invocation {
            term: self,
            cache: &self.cache,
            key,
            tracker: &tracker,
            hook: None,
            sources: None,
            scrubber: Scrubber::default(),
        };
        match Box::pin(invocation.retire()).await {
            Ok(()) => self.forget_calls(key),
            Err(error) => {
                self.update(|state, _| state.calls.remove(&key));
                self.finish(task, Attempt::Failed(error, key.parent.to_string(), Vec::new()));
            }
        }
    }

    fn forget_calls(&self, key: HookKey) {
        let task = Task::Call(key);
        self.update(|state, now| {
            state.finish(task, Attempt::Done, now);
            state.report_finalizing(task, None, None, now);
            state.settle(task, None, now);
            state.calls.remove(&key);
        });
        self.callers.forget_idle(&self.cache);
    }
}

/// Returns what is known of the Tracker's calls for the parent, and keeps their timer running.
fn calls_of(
    state: &mut LeaderState,
    parent: &Parent,
    tracker: &Arc<Tracker>,
    now: Now,
) -> Box<HookState> {
    let key = HookKey::new(parent.id, &tracker.name);
    if let Some(known) = state.calls.get(&key).filter(|known| known.tracker == *tracker).cloned() {
        known
            .due
            .filter(|_| !known.is_due(now.instant))
            .inspect(|(due, _)| state.run_by(Task::Call(key), *due));
        return known;
    }
    // The failure in its condition is taken over, so that a rate limit does not replace it.
    let is_found_anew = |reason: &str| {
        reason == LeaderState::FINALIZING
            || Reason::ALL.map(Reason::as_str).contains(&reason)
            || WaitReason::ALL.iter().any(|wait| wait.name() == reason)
    };
    if let Some(stored) =
        parent.conditions.iter().find(|it| Some(&*it.name) == tracker.status_condition())
        && stored.status == "False"
        && !is_found_anew(&stored.reason)
    {
        state.resume_failure(Task::Call(key), &stored.reason, &stored.message);
    }
    let new = Box::new(HookState::new(tracker.clone()));
    state.calls.insert(key, new.clone());
    new
}

/// Puts off a call that only its own writes have led to.
fn rest(state: &mut LeaderState, task: Task, parent: TrackedParent, until: Instant, now: Now) {
    state.run_by(task, until);
    if until > now.instant + BRIEF && !state.is_failing(task) {
        let message = "each of its calls writes something, so the next one waits".to_owned();
        let wait =
            Wait { reason: WaitReason::Delayed, message, until: Some(until), is_intended: false };
        state.show_wait(task, [parent].into_iter(), &wait, now);
    }
}
