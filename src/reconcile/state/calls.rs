//! What is remembered of one hook's calls for one parent, and whether the next is due.
//!
//! A call is made only if its [`HookInputs`] differ from those of the last attempt, or a timer is
//! due. So Lanyard's own metadata causes none.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    api::LONGEST_PERIOD,
    reconcile::backoff::delay_after,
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
pub(in crate::reconcile) struct HookInputs {
    pub(in crate::reconcile) essence: Option<Digest>,
    pub(in crate::reconcile) is_leaving: bool,
    pub(in crate::reconcile) revisions: Arc<Revisions>,
    pub(in crate::reconcile) attachments: Digest,
}

#[derive(Clone, PartialEq, Eq)]
pub(in crate::reconcile) struct Revisions {
    pub(in crate::reconcile) declared: Inputs,
    /// Of what `customize` asked for.
    pub(in crate::reconcile) custom: Option<Inputs>,
}

impl Revisions {
    /// Whether the breaker counts the step from `before`. It does not if the step only brings more
    /// objects, or changes what no revision covers: neither is a value that flaps.
    pub(in crate::reconcile) fn may_flap_since(&self, before: &Self) -> bool {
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
    fn extend(&mut self, longest_rest: Duration, now: Instant) {
        if self.rests_until.is_some_and(|until| until + CALM < now) {
            self.calls = 0;
        }
        self.calls = self.calls.saturating_add(1);
        let rest = delay_after(self.calls.saturating_sub(FREE_REWRITES));
        self.rests_until = Some(now + rest.min(longest_rest));
    }
}

#[derive(Clone)]
pub(in crate::reconcile) struct HookState {
    pub(in crate::reconcile) tracker: Arc<Tracker>,
    /// Those of the last attempt.
    pub(in crate::reconcile) seen: Option<HookInputs>,
    /// Those of the last attempt that got as far as asking, and of the last that got an answer.
    pub(in crate::reconcile) sent: Option<Arc<Revisions>>,
    pub(in crate::reconcile) delivered: Option<Arc<Revisions>>,
    /// The essence of the parent that the last success or failure was about.
    pub(in crate::reconcile) attempted: Option<Digest>,
    /// When to call even if nothing changes.
    pub(in crate::reconcile) due: Option<(Instant, Timer)>,
    /// Those of the last call that went through.
    pub(in crate::reconcile) handled: Option<Arc<Revisions>>,
    /// The calls that nothing but their own writes, or the attachments, led to.
    own: Streak,
    /// The calls for another writer's change of the parent.
    contested: Streak,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::reconcile) enum Timer {
    Requested,
    /// To show a hook what its answer has made.
    AfterOwnWrite,
    AfterConflict,
    AfterFailure,
}

pub(in crate::reconcile) enum Trigger {
    Nothing,
    NotBefore(Instant),
    /// Only the related objects call for it, so it is paced.
    WakeUp,
    Call,
}

/// How a call ended that went through.
#[derive(Clone, Copy)]
pub(in crate::reconcile) struct Done {
    pub(in crate::reconcile) requeue_after: Option<Duration>,
    /// Whether it changed an attachment, or the parent.
    pub(in crate::reconcile) rewrote: bool,
    pub(in crate::reconcile) is_unfinished: bool,
    /// Whether a hook has yet to see what its answer made. No event is sure to tell: a new attachment
    /// may be gone again before the next look.
    pub(in crate::reconcile) owes_echo: bool,
    pub(in crate::reconcile) cause: Cause,
}

/// What was new to a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::reconcile) enum Cause {
    RelatedObjects,
    Parent,
    /// At most the attachments, and what the last call wrote.
    Other,
}

impl Cause {
    pub(in crate::reconcile) fn between(before: Option<&HookInputs>, now: &HookInputs) -> Self {
        match before {
            Some(before) if before.revisions != now.revisions => Self::RelatedObjects,
            Some(before) if before.essence != now.essence => Self::Parent,
            _ => Self::Other,
        }
    }
}

impl HookState {
    pub(in crate::reconcile) fn new(tracker: Arc<Tracker>) -> Self {
        Self {
            tracker,
            seen: None,
            sent: None,
            delivered: None,
            attempted: None,
            due: None,
            handled: None,
            own: Streak::default(),
            contested: Streak::default(),
        }
    }

    /// Returns the copy that it has already, if there is one.
    pub(in crate::reconcile) fn shared(&self, revisions: Revisions) -> Arc<Revisions> {
        self.sent.clone().filter(|sent| **sent == revisions).unwrap_or_else(|| Arc::new(revisions))
    }

    /// Whether the hook has yet to hear of a change. Before the first call, the parent's stored revision tells.
    pub(in crate::reconcile) fn owes_wake_up(
        &self,
        now: &Revisions,
        is_stored_outdated: bool,
    ) -> bool {
        self.delivered.as_ref().map_or(is_stored_outdated, |delivered| **delivered != *now)
    }

    pub(in crate::reconcile) fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|(due, _)| due <= now)
    }

    pub(in crate::reconcile) fn trigger(
        &self,
        inputs: &HookInputs,
        is_owed: bool,
        is_terminating: bool,
        now: Instant,
    ) -> Trigger {
        let call_after = |until: Option<Instant>| {
            until.filter(|until| *until > now).map_or(Trigger::Call, Trigger::NotBefore)
        };
        let is_paced = is_owed && !inputs.is_leaving && !is_terminating;
        let Some(seen) = &self.seen else {
            return if is_paced { Trigger::WakeUp } else { Trigger::Call };
        };
        let (due, timer) = self.due.unzip();
        if seen.is_leaving != inputs.is_leaving
            || self.is_due(now) && (!is_paced || timer == Some(Timer::Requested))
        {
            Trigger::Call
        } else if seen.essence != inputs.essence {
            if is_terminating { Trigger::Call } else { call_after(self.contested.rests_until) }
        } else if seen.revisions != inputs.revisions || self.is_due(now) {
            Trigger::WakeUp
        } else if seen.attachments == inputs.attachments {
            Trigger::Nothing
        } else if timer == Some(Timer::AfterFailure) {
            // It may have rewritten one attachment before it failed, and that event must not hurry it.
            call_after(self.own.rests_until.max(due))
        } else {
            call_after(self.own.rests_until)
        }
    }

    /// Sets when to call next even if nothing changes. `backoff` is for a call that asked for no time.
    pub(in crate::reconcile) fn schedule(
        &mut self,
        done: &Done,
        backoff: Option<Instant>,
        now: Instant,
    ) {
        if done.cause != Cause::Other || !done.rewrote {
            self.own = Streak::default();
        }
        if done.rewrote {
            self.own.extend(LONGEST_PERIOD, now);
            if done.cause == Cause::Parent {
                self.contested.extend(LONGEST_WAIT_FOR_OTHERS, now);
            }
        }
        let asked = done.requeue_after.map(|delay| now + delay).or(backoff);
        self.due = match self.own.rests_until {
            Some(rested) if done.owes_echo && asked.is_none_or(|asked| rested < asked) => {
                Some((rested, Timer::AfterOwnWrite))
            }
            _ => asked.map(|due| (due, Timer::Requested)),
        };
    }
}
