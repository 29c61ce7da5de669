//! When to call a hook or an embedded reconciler.
//!
//! Every event for a parent leads here, and most end here: a call is made only if its [`Signature`]
//! differs from that of the last attempt, or a timer is due. So Lanyard's own writes cause none.

mod attachments;
mod attempt;
mod owned;
mod view;
mod writer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{sync::Semaphore, time::Instant};

pub(super) use self::owned::Owned;
use super::{
    Loop, Notice,
    board::Topic,
    failures::{Halt, Streak},
    queue::{Retry, next_delay},
    reports::wall_time,
};
use crate::{
    api::Fact,
    tracking::{Digest, ObjectId, Parent, Query, Resolution, Tracker, WatchSpec},
};

/// For each Tracker; as many again are kept for parents whose last attempt failed, so that those
/// which hang keep no others waiting.
const CONCURRENT_CALLS: usize = 16;
/// A controller that writes something this often in a row may never come to rest, and is slowed.
const FREE_REWRITES: u32 = 10;
/// A pause that ends such a row.
const CALM: Duration = Duration::from_secs(5);
/// Reasons of a condition that are found anew after a restart, or say nothing of a cause.
const NOT_FROM_A_CALL: [&str; 8] = [
    "Forbidden",
    "Claimed",
    "Malformed",
    "Unreadable",
    "Missing",
    "Finalizing",
    "Flapping",
    "Throttled",
];

/// One parent under one Tracker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Call {
    parent: ObjectId,
    tracker: Digest,
}

impl Call {
    pub(super) fn new(parent: ObjectId, tracker: &str) -> Self {
        Self { parent, tracker: Digest::unkeyed(tracker) }
    }

    /// A parent that is being deleted is called for only while Lanyard's finalizer holds it.
    pub(super) fn is_wanted(parent: &Parent, resolution: &Resolution) -> bool {
        let tracker = &resolution.tracker;
        resolution.applies
            && tracker.calls()
            && (!parent.is_terminating
                || tracker.finalizes() && parent.has_finalizer(&tracker.name))
    }

    fn find(self, parent: &Parent, resolutions: Vec<Resolution>) -> Option<Resolution> {
        resolutions.into_iter().find(|resolution| {
            Self::new(parent.id, &resolution.tracker.name) == self
                && Self::is_wanted(parent, resolution)
        })
    }

    /// What the breaker counts for, apart from the parent's stamps.
    fn pacing_id(self) -> ObjectId {
        ObjectId::new("", "", &self.tracker.to_string(), &self.parent.to_string())
    }
}

/// All that a call follows.
#[derive(Clone, PartialEq, Eq)]
struct Signature {
    essence: Option<Digest>,
    is_leaving: bool,
    /// Those of the Tracker's references, and of what `customize` asked for.
    revisions: (String, Option<String>),
    attachments: Digest,
}

/// What is remembered of a call's last attempt.
#[derive(Clone)]
pub(super) struct Memory {
    tracker: Arc<Tracker>,
    seen: Option<Signature>,
    /// The essence of the parent that the last success or failure was about.
    attempted: Option<Digest>,
    /// When to call even if nothing changes.
    due: Option<Instant>,
    /// The attempts in a row that changed an attachment, or left something unfinished.
    repeats: u32,
    /// Before this, a change in the parent or an attachment causes no call.
    rests_until: Option<Instant>,
    /// `due`, if that is for a failure.
    retries_at: Option<Instant>,
}

pub(super) type Memories = BTreeMap<ObjectId, Vec<(Call, Memory)>>;

/// The permits of one Tracker.
pub(super) struct Lanes {
    sound: Semaphore,
    failing: Semaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { sound: Semaphore::new(CONCURRENT_CALLS), failing: Semaphore::new(CONCURRENT_CALLS) }
    }
}

impl Loop {
    pub(super) async fn make_calls(&self) {
        let calls = stream::repeat(()).then(|()| self.calls.next());
        calls
            .for_each_concurrent(None, |call| async move {
                let retry = self.consider(call).await;
                self.calls.finish(call, retry);
            })
            .await;
    }

    /// Also those that the parent no longer has, so that they are forgotten.
    pub(super) fn queue_calls(&self, id: ObjectId) {
        let parent = self.index.read().parent(id).cloned();
        let trackers = parent.iter().flat_map(|parent| parent.trackers());
        let mut calls: Vec<_> = trackers
            .filter(|tracker| tracker.calls())
            .map(|tracker| Call::new(id, &tracker.name))
            .collect();
        calls.extend(self.memories.lock().get(&id).into_iter().flatten().map(|(call, _)| *call));
        self.calls.add(calls);
    }

    /// Whether the last attempt was about the parent as it is now.
    pub(super) fn has_attempted(&self, call: Call, parent: &Parent) -> bool {
        self.recall(call).is_some_and(|memory| memory.attempted == parent.essence)
    }

    async fn consider(&self, call: Call) -> Retry {
        let topic = Topic::Call(call);
        let cached = self.resolve_cached(call.parent);
        let Some((resolution, parent)) =
            cached.and_then(|(parent, all)| call.find(&parent, all).zip(Some(parent)))
        else {
            self.forget(call);
            return Retry::Never;
        };
        // Whatever is still unread brings the parent back when it arrives.
        let Some(signature) = self.cached_signature(call, &parent, &resolution) else {
            return Retry::Never;
        };
        if let Some(until) = self.throttled_until(topic) {
            return Retry::At(until);
        }
        let tracker = resolution.tracker;
        let mut memory =
            self.recall(call).filter(|memory| memory.tracker == tracker).unwrap_or_else(|| {
                self.resume_streak(topic, &parent, &tracker);
                Memory {
                    tracker: tracker.clone(),
                    seen: None,
                    attempted: None,
                    due: None,
                    repeats: 0,
                    rests_until: None,
                    retries_at: None,
                }
            });
        if let Some(retry) = self.reason_to_wait(call, &memory, &signature, &parent) {
            return retry;
        }
        let Some(kind) = self.kind_of(&parent.key) else {
            return Retry::Never;
        };
        let Some(lanes) = kind.lanes.get(&tracker.name) else {
            return Retry::Never;
        };
        let is_failing = self.streaks.lock().contains_key(&topic);
        let _permit = if is_failing { &lanes.failing } else { &lanes.sound }.acquire().await;

        let before = memory.seen.clone();
        let mut seen = signature;
        // Boxed, so that thousands of calls that wait for a permit stay small.
        let result = Box::pin(self.attempt(call, &parent.key, &memory, &mut seen)).await;
        let was_woken = before.is_some_and(|before| before.revisions != seen.revisions);
        self.settle_wake_up(call.pacing_id(), was_woken);
        if was_woken {
            self.metrics.count_wakeup(&tracker.name);
        }
        let place = (tracker.name.clone(), parent.key.clone());
        let result = match result {
            Ok(None) => {
                self.remember(call, Memory { seen: Some(seen), ..memory.clone() });
                return memory.due.map_or(Retry::Never, Retry::At);
            }
            Ok(Some(done)) => Ok(done),
            Err(halt) => Err(halt),
        };
        let is_unfinished = result.as_ref().is_ok_and(|done| done.is_unfinished);
        let result = result.map(|done| memory.schedule(&done));
        if !matches!(result, Err(Halt::Outdated)) {
            memory.attempted = seen.essence;
        }
        let blame = || (parent.key.to_string(), vec![place.clone()]);
        let retry = match self.conclude(topic, "call", result, blame) {
            Retry::Soon => {
                memory.repeats = memory.repeats.saturating_add(1);
                Retry::At(after(memory.repeats))
            }
            retry => retry,
        };
        let due = if let Retry::At(due) = retry { Some(due) } else { None };
        // It may have rewritten one attachment before it failed, and that event must not hurry it.
        memory.retries_at = due.filter(|_| self.streaks.lock().contains_key(&topic));
        if memory.retries_at.is_none() {
            let notice =
                Notice::new("Finalizing", "its clean-up is not finished", due.map(wall_time));
            self.post(topic, Vec::from_iter(is_unfinished.then_some((place, notice))));
        }
        self.remember(call, Memory { seen: Some(seen), due, ..memory });
        retry
    }

    /// `None` if the call should go ahead.
    fn reason_to_wait(
        &self,
        call: Call,
        memory: &Memory,
        now: &Signature,
        parent: &Parent,
    ) -> Option<Retry> {
        let (seen, id) = (memory.seen.as_ref()?, call.pacing_id());
        let pending = |until: Option<Instant>| until.filter(|until| *until > Instant::now());
        if memory.due.is_some() && pending(memory.due).is_none()
            || seen.is_leaving != now.is_leaving
        {
            return None;
        }
        let until = if seen.essence != now.essence {
            Some(pending(memory.rests_until).filter(|_| !parent.is_terminating)?)
        } else if seen.revisions != now.revisions {
            Some(self.hold_wake_up(id, &[(memory.tracker.name.clone(), parent.key.clone())])?)
        } else if seen.attachments != now.attachments {
            Some(pending(memory.rests_until.max(memory.retries_at))?)
        } else {
            self.breaker_closes(id).or_else(|| {
                self.settle_wake_up(id, false);
                None
            })
        };
        Some(until.into_iter().chain(memory.due).min().map_or(Retry::Never, Retry::At))
    }

    /// `None` while the watches cannot tell.
    fn cached_signature(
        &self,
        call: Call,
        parent: &Parent,
        resolution: &Resolution,
    ) -> Option<Signature> {
        let (key, tracker, index) =
            (&self.installation.key, &resolution.tracker, self.index.read());
        let is_listed = |watch_spec| {
            let found = index.get(&Query::Selection(Arc::new(watch_spec), String::new()));
            // A kind that has been uninstalled must not keep parents from being finalized.
            matches!(found, Some(Fact::Found(_)))
                || matches!(found, Some(Fact::Absent))
                    && (parent.is_terminating || resolution.is_leaving)
        };
        if !tracker.attachments().iter().all(|owned| is_listed(WatchSpec::owned(&owned.type_ref())))
        {
            return None;
        }
        let custom = index.customized(parent.id, &tracker.name).and_then(|customized| {
            let resolution = customized.parent.resolve(&|query| index.get(query)).pop()?;
            Some(customized.parent.revision(key, &resolution).map(|revision| revision.text))
        });
        // An answer of `customize` that is being looked up has not changed anything yet.
        let last = || self.recall(call)?.seen?.revisions.1;
        Some(Signature {
            essence: parent.essence,
            is_leaving: resolution.is_leaving,
            revisions: (
                parent.revision(key, resolution)?.text,
                custom.and_then(|known| known.or_else(last)),
            ),
            attachments: owned::digest(&self.owned.lock().of(call, tracker)),
        })
    }

    /// A rate limit just after a restart must not replace the failure that the condition shows.
    fn resume_streak(&self, topic: Topic, parent: &Parent, tracker: &Tracker) {
        let mut conditions = parent.conditions.iter();
        let failed = conditions.find(|stored| {
            Some(&*stored.name) == tracker.status_condition() && stored.status == "False"
        });
        if let Some(failed) = failed.filter(|failed| !NOT_FROM_A_CALL.contains(&&*failed.reason)) {
            let resumed = || Streak::resuming(&failed.reason, &failed.message);
            self.streaks.lock().entry(topic).or_insert_with(resumed);
        }
    }

    fn recall(&self, call: Call) -> Option<Memory> {
        let memories = self.memories.lock();
        let found = memories.get(&call.parent)?.iter().find(|(known, _)| *known == call);
        found.map(|(_, memory)| memory.clone())
    }

    fn remember(&self, call: Call, memory: Memory) {
        let mut memories = self.memories.lock();
        let of_parent = memories.entry(call.parent).or_default();
        of_parent.retain(|(known, _)| *known != call);
        of_parent.push((call, memory));
        drop(memories);
        self.queue_conditions(call.parent);
        // If it went during its first call, no event found a memory to clear.
        if self.index.read().parent(call.parent).is_none() {
            self.calls.add([call]);
        }
    }

    fn forget(&self, call: Call) {
        self.streaks.lock().remove(&Topic::Call(call));
        self.clear(Topic::Call(call));
        self.settle_wake_up(call.pacing_id(), false);
        let mut memories = self.memories.lock();
        let of_parent = memories.entry(call.parent).or_default();
        of_parent.retain(|(known, _)| *known != call);
        if of_parent.is_empty() {
            memories.remove(&call.parent);
        }
    }
}

impl Memory {
    fn schedule(&mut self, done: &attempt::Done) -> Retry {
        if self.rests_until.is_some_and(|until| until.elapsed() > CALM) {
            self.repeats = 0;
        }
        self.repeats =
            if done.rewrote || done.is_unfinished { self.repeats.saturating_add(1) } else { 0 };
        self.rests_until = done.rewrote.then(|| after(self.repeats.saturating_sub(FREE_REWRITES)));
        let asked = done.requeue_after.map(|delay| Instant::now() + delay);
        asked
            .or_else(|| done.is_unfinished.then(|| after(self.repeats)))
            .map_or(Retry::Never, Retry::At)
    }
}

/// When the backoff ends after this many attempts.
fn after(attempts: u32) -> Instant {
    Instant::now() + (0..attempts.min(16)).fold(Duration::ZERO, |delay, _| next_delay(delay))
}
