//! Decides whether a call is due. Every event for a parent leads here, and most end here.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::FutureExt;
use parking_lot::Mutex;

use super::{
    http::HttpHook,
    invoke::{Invocation, find},
    limit::ConcurrencyLimit,
    scrubber::Scrubber,
    state::{Done, HookInputs, HookState, Revisions, Timer, Trigger},
};
use crate::{
    api::Fact,
    reconcile::{
        ActiveProblem, Embedded, Metrics,
        cache::Cache,
        keys::{HookKey, TrackedParent, WakeKey},
        pacing::{Delays, FLAPPING, THROTTLED},
        queue::{Queue, Requeue},
        reconciler::SyncError,
        retry::Retries,
        status::{ProblemSource, Reporter, wall_time},
    },
    tracking::{ObjectId, Parent, Query, Reason, Resolution, Tracker, WatchSpec},
};

const FINALIZING: &str = "Finalizing";

pub(in crate::reconcile) struct Scheduler {
    cache: Arc<Cache>,
    status: Arc<Reporter>,
    retries: Arc<Retries>,
    delays: Arc<Delays>,
    embedded: Embedded,
    /// Apart from the writes, which must not wait for somebody's hook.
    queue: Queue<HookKey>,
    states: Mutex<BTreeMap<HookKey, HookState>>,
    callers: Mutex<HashMap<Arc<str>, Caller>>,
}

/// What belongs to one Tracker. The limit outlasts its edits, as the calls in flight do.
#[derive(Clone)]
struct Caller {
    tracker: Arc<Tracker>,
    hook: Option<Arc<HttpHook>>,
    limit: Arc<ConcurrencyLimit>,
}

impl Scheduler {
    pub(in crate::reconcile) fn new(
        cache: &Arc<Cache>,
        status: &Arc<Reporter>,
        retries: &Arc<Retries>,
        delays: &Arc<Delays>,
        embedded: &Embedded,
        metrics: &Metrics,
    ) -> Self {
        Self {
            cache: cache.clone(),
            status: status.clone(),
            retries: retries.clone(),
            delays: delays.clone(),
            embedded: embedded.clone(),
            queue: Queue::new(metrics.queue_depth.clone()),
            states: Mutex::default(),
            callers: Mutex::default(),
        }
    }

    pub(in crate::reconcile) async fn run(&self) {
        let give_back = |key| move |_: &Requeue| self.delays.give_back(WakeKey::Hook(key));
        self.queue.run(None, |key| self.consider(key).inspect(give_back(key))).await;
    }

    pub(in crate::reconcile) fn add(&self, key: HookKey) {
        self.queue.add([key]);
    }

    /// Queues the parent's hooks, and those that it no longer has, so that they are forgotten.
    pub(in crate::reconcile) fn add_all_of(&self, id: ObjectId) {
        let parent = self.cache.index().parent(id).cloned();
        let trackers = parent.iter().flat_map(|parent| parent.trackers());
        let trackers =
            trackers.filter(|tracker| tracker.calls() && !self.is_left_to_others(tracker));
        self.queue.add(trackers.map(|tracker| HookKey::new(id, &tracker.name)));
        self.queue.add(self.states.lock().range(HookKey::all_of(id)).map(|(key, _)| *key));
    }

    /// Whether its reconciler is in another program, which then also keeps its condition.
    pub(in crate::reconcile) fn is_left_to_others(&self, tracker: &Tracker) -> bool {
        tracker.has_reconciler() && !self.embedded.contains_key(&*tracker.name)
    }

    /// Whether the Tracker's last attempt was about the parent as it is now.
    pub(in crate::reconcile) fn has_attempted(&self, parent: &Parent, tracker: &str) -> bool {
        let (states, key) = (self.states.lock(), HookKey::new(parent.id, tracker));
        states.get(&key).is_some_and(|state| state.attempted == parent.essence)
    }

    async fn consider(&self, key: HookKey) -> Requeue {
        let (source, wake) = (ProblemSource::Hook(key), WakeKey::Hook(key));
        let cached = self.cache.refresh(key.parent);
        let found = cached.and_then(|(parent, all)| find(key, &parent, all).zip(Some(parent)));
        let found = found.filter(|(resolution, _)| !self.is_left_to_others(&resolution.tracker));
        let Some((resolution, parent)) = found else {
            self.forget(key);
            return Requeue::Never;
        };
        let tracker = &resolution.tracker;
        let owner = TrackedParent::new(&tracker.name, &parent.key);
        let known = self.states.lock().get(&key).cloned();
        let mut state = known.filter(|state| state.tracker == *tracker).unwrap_or_else(|| {
            self.resume_backoff(source, &parent, tracker);
            self.states.lock().insert(key, HookState::new(tracker.clone()));
            HookState::new(tracker.clone())
        });
        // Whatever is still unread brings the parent back when it arrives.
        let Some((inputs, is_owed)) = self.cached_inputs(key, &parent, &resolution, &state) else {
            return Requeue::Never;
        };
        if let Some(until) = self.retries.throttled_until(source) {
            return Requeue::At(until);
        }
        let trigger = state.trigger(&inputs, is_owed, parent.is_terminating);
        match trigger {
            Trigger::Nothing => {
                let held = self.delays.hold(wake, &[], None);
                return state.or_timer(held.unwrap_or_else(|| {
                    self.delays.settle(wake, &[]);
                    Requeue::Never
                }));
            }
            Trigger::NotBefore(until) => return state.or_timer(Requeue::At(until)),
            Trigger::WakeUp | Trigger::Call => {}
        }
        let Caller { tracker, hook, limit } = self.caller(tracker);
        let permits = limit.permits(self.retries.is_failing(source));
        if permits.available_permits() == 0 {
            // A slow hook must not sit on turns that others could use.
            self.delays.step_aside(wake);
        }
        let _permit = permits.acquire().await;
        if let Trigger::WakeUp = trigger
            && let Some(requeue) = self.delays.hold(wake, std::slice::from_ref(&owner), None)
        {
            return state.or_timer(requeue);
        }
        let (cache, delays, embedded) = (&*self.cache, &*self.delays, &self.embedded);
        let invocation = Invocation {
            cache,
            delays,
            embedded,
            key,
            tracker: &tracker,
            hook,
            scrubber: Scrubber::default(),
        };
        // Boxed, so that thousands of calls that wait for a permit stay small.
        let result = Box::pin(invocation.run(&parent.key, inputs, &mut state)).await;
        if let Some(result) = result.transpose() {
            self.conclude(key, owner, &mut state, result);
        }
        let due = state.due;
        self.states.lock().insert(key, state);
        self.status.queue_conditions(key.parent);
        due.map_or(Requeue::Never, |(due, _)| Requeue::At(due))
    }

    fn conclude(
        &self,
        key: HookKey,
        parent: TrackedParent,
        state: &mut HookState,
        result: Result<Done, SyncError>,
    ) {
        let source = ProblemSource::Hook(key);
        let has_succeeded = result.is_ok();
        let is_unfinished = result.as_ref().is_ok_and(|done| done.is_unfinished);
        let (result, timer) = match result.map(|done| state.schedule(&done)) {
            Ok((requeue, timer)) => (Ok(requeue), timer),
            Err(error @ SyncError::Outdated) => (Err(error), Timer::AfterConflict),
            Err(error) => (Err(error), Timer::AfterFailure),
        };
        if timer != Timer::AfterConflict {
            state.attempted = state.seen.as_ref().and_then(|seen| seen.essence);
        }
        let requeue = self
            .retries
            .conclude(source, result, || (parent.key.to_string(), vec![parent.clone()]));
        state.set_timer(requeue, timer);
        if has_succeeded {
            let due = state.due.map(|(due, _)| wall_time(due));
            let problem = ActiveProblem::new(FINALIZING, "its clean-up is not finished", due);
            self.status.set(source, Vec::from_iter(is_unfinished.then_some((parent, problem))));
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
        let revisions = Revisions { declared, custom };
        let is_owed = state.owes_wake_up(&revisions, revision.tells_of_change);
        let attachments = self.cache.attachments().of(key, tracker).digest();
        let (essence, is_leaving) = (parent.essence, resolution.is_leaving);
        Some((HookInputs { essence, is_leaving, revisions, attachments }, is_owed))
    }

    /// Takes over the failure that the condition shows, so that a rate limit does not replace it.
    fn resume_backoff(&self, source: ProblemSource, parent: &Parent, tracker: &Tracker) {
        // These are found anew after a restart, or say nothing of a cause.
        let others =
            [&Reason::ALL.map(Reason::as_str)[..], &[FINALIZING, FLAPPING, THROTTLED]].concat();
        let name = tracker.status_condition();
        if let Some(stored) = parent.conditions.iter().find(|stored| Some(&*stored.name) == name)
            && stored.status == "False"
            && !others.contains(&&*stored.reason)
        {
            self.retries.resume(source, &stored.reason, &stored.message);
        }
    }

    fn caller(&self, tracker: &Arc<Tracker>) -> Caller {
        let mut callers = self.callers.lock();
        let limit = match callers.get(&tracker.name) {
            Some(known) if known.tracker == *tracker => return known.clone(),
            Some(known) => known.limit.clone(),
            None => Arc::new(ConcurrencyLimit::new()),
        };
        let hook = tracker
            .hook()
            .map(|hook| Arc::new(HttpHook::new(tracker, hook, &self.cache.installation.client)));
        let caller = Caller { tracker: tracker.clone(), hook, limit };
        callers.insert(tracker.name.clone(), caller.clone());
        caller
    }

    fn forget(&self, key: HookKey) {
        self.retries.forgive(ProblemSource::Hook(key));
        self.status.clear(ProblemSource::Hook(key));
        self.delays.settle(WakeKey::Hook(key), &[]);
        let is_needed = |caller: &Caller| {
            Arc::strong_count(&caller.limit) > 1
                || self.cache.index().tally(&caller.tracker.name).is_some()
        };
        self.callers.lock().retain(|_, caller| is_needed(caller));
        self.states.lock().remove(&key);
    }
}
