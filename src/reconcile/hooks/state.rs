//! What is remembered of one hook's calls for one parent, and whether the next is due.
//!
//! A call is made only if its [`HookInputs`] differ from those of the last attempt, or a timer is
//! due. So Lanyard's own metadata causes none.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    api::LONGEST_PERIOD,
    reconcile::queue::{Requeue, next_delay},
    tracking::{Digest, Inputs, Tracker},
};

/// A controller that writes something this often in a row may never come to rest, and is slowed.
const FREE_REWRITES: u32 = 10;
/// A pause that ends such a row.
const CALM: Duration = Duration::from_secs(5);
/// Another writer of the parent may be fighting the controller, or be a user who waits for it.
const LONGEST_WAIT_FOR_OTHERS: Duration = Duration::from_secs(2);

/// All that a call follows.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct HookInputs {
    pub(super) essence: Option<Digest>,
    pub(super) is_leaving: bool,
    pub(super) revisions: Revisions,
    pub(super) attachments: Digest,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Revisions {
    pub(super) declared: Inputs,
    /// Of what `customize` asked for.
    pub(super) custom: Option<Inputs>,
}

impl Revisions {
    /// Whether the breaker counts the step from `before`. It does not if the step only brings more
    /// objects, or changes what no revision covers: neither is a value that flaps.
    pub(super) fn may_flap_since(&self, before: &Self) -> bool {
        let [now, before] = [self, before].map(|it| [&it.declared].into_iter().chain(&it.custom));
        let count = |inputs: &Inputs| inputs.objects;
        now.clone().map(count).sum::<usize>() <= before.clone().map(count).sum()
            && now.map(|it| &it.revision).ne(before.map(|it| &it.revision))
    }
}

/// Calls in quick succession that each wrote something.
#[derive(Clone, Copy, Default)]
struct Streak {
    calls: u32,
    /// `None` unless the last call wrote.
    rests_until: Option<Instant>,
}

impl Streak {
    fn extend(&mut self, longest_rest: Duration) {
        if self.rests_until.is_some_and(|until| until.elapsed() > CALM) {
            self.calls = 0;
        }
        self.calls = self.calls.saturating_add(1);
        let rest = after(self.calls.saturating_sub(FREE_REWRITES));
        self.rests_until = Some(rest.min(Instant::now() + longest_rest));
    }
}

#[derive(Clone)]
pub(super) struct HookState {
    pub(super) tracker: Arc<Tracker>,
    /// Those of the last attempt.
    pub(super) seen: Option<HookInputs>,
    /// Those of the last attempt that got as far as asking, and of the last that got an answer.
    pub(super) sent: Option<Revisions>,
    pub(super) delivered: Option<Revisions>,
    /// The essence of the parent that the last success or failure was about.
    pub(super) attempted: Option<Digest>,
    /// When to call even if nothing changes.
    pub(super) due: Option<(Instant, Timer)>,
    /// The revision of the last call that went through.
    pub(super) handled: Option<String>,
    /// The attempts in a row that left something unfinished, or met a conflict.
    repeats: u32,
    /// The calls that nothing but their own writes, or the attachments, led to.
    own: Streak,
    /// The calls for another writer's change of the parent.
    contested: Streak,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timer {
    Requested,
    /// To show a hook the parent as its answer left it.
    AfterOwnWrite,
    AfterConflict,
    AfterFailure,
}

pub(super) enum Trigger {
    Nothing,
    NotBefore(Instant),
    /// Only the related objects call for it, so it is paced.
    WakeUp,
    Call,
}

/// How a call ended that went through.
pub(super) struct Done {
    pub(super) requeue_after: Option<Duration>,
    /// Whether it changed an attachment, or the parent.
    pub(super) rewrote: bool,
    pub(super) is_unfinished: bool,
    /// Whether a hook has yet to see what its answer made of the parent.
    pub(super) owes_echo: bool,
    pub(super) cause: Cause,
}

/// What was new to a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    RelatedObjects,
    Parent,
    /// At most the attachments, and what the last call wrote.
    Other,
}

impl Cause {
    pub(super) fn between(before: Option<&HookInputs>, now: &HookInputs) -> Self {
        match before {
            Some(before) if before.revisions != now.revisions => Self::RelatedObjects,
            Some(before) if before.essence != now.essence => Self::Parent,
            _ => Self::Other,
        }
    }
}

impl HookState {
    pub(super) fn new(tracker: Arc<Tracker>) -> Self {
        Self {
            tracker,
            seen: None,
            sent: None,
            delivered: None,
            attempted: None,
            due: None,
            handled: None,
            repeats: 0,
            own: Streak::default(),
            contested: Streak::default(),
        }
    }

    /// Whether the hook has yet to hear of a change. Before the first call, the parent's stored revision tells.
    pub(super) fn owes_wake_up(&self, now: &Revisions, is_stored_outdated: bool) -> bool {
        self.delivered.as_ref().map_or(is_stored_outdated, |delivered| delivered != now)
    }

    pub(super) fn is_due(&self) -> bool {
        self.due.is_some_and(|(due, _)| due <= Instant::now())
    }

    pub(super) fn trigger(&self, now: &HookInputs, is_owed: bool, is_terminating: bool) -> Trigger {
        let call_after = |until: Option<Instant>| {
            until.filter(|until| *until > Instant::now()).map_or(Trigger::Call, Trigger::NotBefore)
        };
        let is_paced = is_owed && !now.is_leaving && !is_terminating;
        let Some(seen) = &self.seen else {
            return if is_paced { Trigger::WakeUp } else { Trigger::Call };
        };
        let (due, timer) = self.due.unzip();
        if seen.is_leaving != now.is_leaving
            || self.is_due() && (!is_paced || timer == Some(Timer::Requested))
        {
            Trigger::Call
        } else if seen.essence != now.essence {
            if is_terminating { Trigger::Call } else { call_after(self.contested.rests_until) }
        } else if seen.revisions != now.revisions || self.is_due() {
            Trigger::WakeUp
        } else if seen.attachments == now.attachments {
            Trigger::Nothing
        } else if timer == Some(Timer::AfterFailure) {
            // It may have rewritten one attachment before it failed, and that event must not hurry it.
            call_after(self.own.rests_until.max(due))
        } else {
            call_after(self.own.rests_until)
        }
    }

    /// `requeue`, or the timer if that is still to come and sooner.
    pub(super) fn or_timer(&self, requeue: Requeue) -> Requeue {
        match (requeue, self.due) {
            _ if self.is_due() => requeue,
            (Requeue::At(at), Some((due, _))) => Requeue::At(at.min(due)),
            (_, Some((due, _))) => Requeue::At(due),
            (_, None) => requeue,
        }
    }

    /// When to call next even if nothing changes, and why.
    pub(super) fn schedule(&mut self, done: &Done) -> (Requeue, Timer) {
        if done.cause != Cause::Other || !done.rewrote {
            self.own = Streak::default();
        }
        if done.rewrote {
            self.own.extend(LONGEST_PERIOD);
            if done.cause == Cause::Parent {
                self.contested.extend(LONGEST_WAIT_FOR_OTHERS);
            }
        }
        self.repeats = if done.is_unfinished { self.repeats.saturating_add(1) } else { 0 };
        let asked = done.requeue_after.map(|delay| Instant::now() + delay);
        let asked = asked.or_else(|| done.is_unfinished.then(|| after(self.repeats)));
        match (asked, self.own.rests_until) {
            (_, Some(rested)) if done.owes_echo && asked.is_none_or(|asked| rested < asked) => {
                (Requeue::At(rested), Timer::AfterOwnWrite)
            }
            _ => (asked.map_or(Requeue::Never, Requeue::At), Timer::Requested),
        }
    }

    pub(super) fn set_timer(&mut self, requeue: Requeue, timer: Timer) {
        self.due = match requeue {
            Requeue::Never => None,
            Requeue::At(due) => Some((due, timer)),
            Requeue::Soon | Requeue::SoonAfter(_) => {
                self.repeats = self.repeats.saturating_add(1);
                Some((after(self.repeats), timer))
            }
        };
    }
}

/// When the backoff ends after this many attempts.
fn after(attempts: u32) -> Instant {
    Instant::now() + (0..attempts.min(16)).fold(Duration::ZERO, |delay, _| next_delay(delay))
}
