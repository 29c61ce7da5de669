//! All that the leader knows beyond the index, and every rule about when something may happen.
//!
//! It is plain state. Its methods are told the time, and leave what follows from them in [`Effects`].

mod calls;
mod pacer;
mod parents;
mod problems;
mod reports;
mod retries;
mod stages;
#[cfg(test)]
mod tests;
mod turns;
mod waits;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tokio::time::Instant;

pub(super) use self::{
    calls::{Cause, Done, HookInputs, HookState, Revisions, Timer, Trigger},
    parents::{Standing, Written},
    problems::summary,
    waits::{BRIEF, Wait},
};
use self::{
    pacer::Pacer,
    parents::Unseen,
    problems::{ProblemSource, ProblemStore},
    retries::Retries,
    stages::Stages,
    turns::{Delay, Restart, Turns},
};
pub(crate) use self::{
    pacer::{Pacing, Rate},
    problems::ActiveProblem,
    waits::WaitReason,
};
use super::{
    reconciler::SyncError,
    task::{HookKey, Task, TrackedParent},
};
use crate::tracking::{ObjectId, Parent, Rollouts, Suspension, Wake};

pub(super) struct LeaderState {
    pacer: Pacer,
    turns: Turns,
    stages: Stages,
    retries: Retries,
    /// Until when each workload that has opted out is still owed its restart.
    departures: HashMap<ObjectId, Instant>,
    unseen: HashMap<ObjectId, Unseen>,
    pub(super) calls: BTreeMap<HookKey, Box<HookState>>,
    pub(super) problems: ProblemStore,
    effects: Effects,
}

/// One moment on both clocks. Timers go by the first; what is stored or shown, by the second.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) instant: Instant,
    pub(super) wall: Timestamp,
}

#[derive(Default)]
pub(super) struct Effects {
    /// Each task with the time by which it must run.
    pub(super) due: Vec<(Task, Instant)>,
    pub(super) notices: Vec<Notice>,
    /// The parents that have other problems than before.
    pub(super) restated: Vec<ObjectId>,
    /// Whether anything in a Tracker's status is new, if only a time.
    pub(super) has_news: bool,
    /// What to add to the gauge of waiting wake-ups.
    pub(super) waits: Vec<(WaitReason, i64)>,
    pub(super) woken: Vec<TrackedParent>,
}

/// An Event to write.
pub(super) struct Notice {
    pub(super) parent: TrackedParent,
    pub(super) is_warning: bool,
    pub(super) reason: String,
    pub(super) message: String,
}

pub(super) enum Gate {
    /// With the rollouts to store beside the stamps, whose slots the parent now holds.
    Go(Rollouts),
    /// The reason is among the problems, and the task will be queued when it may have ended.
    Wait,
}

pub(super) enum Attempt {
    Done,
    /// It went through, and has left something for later.
    Unfinished,
    /// With the object's name for the log, and the parents at which a failure shows.
    Failed(SyncError, String, Vec<TrackedParent>),
}

impl Now {
    fn wall_time(self, instant: Instant) -> Timestamp {
        let wait = instant.saturating_duration_since(self.instant);
        self.wall.checked_add(wait).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn instant_of(self, time: Timestamp) -> Instant {
        self.instant + self.wall.duration_until(time).try_into().unwrap_or_default()
    }
}

impl LeaderState {
    pub(super) fn new(pacing: Pacing) -> Self {
        let (turns, stages, retries, departures, unseen, calls, problems, effects) =
            Default::default();
        Self {
            pacer: Pacer::new(pacing),
            turns,
            stages,
            retries,
            departures,
            unseen,
            calls,
            problems,
            effects,
        }
    }

    /// Forgets all but the counts of wake-ups, since another leader may come in between.
    pub(super) fn end_term(&mut self) {
        let ended = std::mem::replace(self, Self::new(self.pacer.pacing));
        self.effects.waits.extend(ended.problems.waits().map(|reason| (reason, -1)));
        self.pacer = ended.pacer;
    }

    /// Counts a wake-up of another leader's, so that the budget is not full again after a takeover.
    pub(super) fn count_foreign_wake_up(&mut self, now: Instant) {
        self.pacer.spend(now);
    }

    pub(super) fn take_effects(&mut self, now: Now) -> Effects {
        let released = std::mem::take(&mut self.stages.released);
        self.effects.due.extend(released.into_iter().map(|id| (Task::Parent(id), now.instant)));
        loop {
            match self.turns.next(&self.pacer, now.instant) {
                Ok(task) => self.run_by(task, now.instant),
                Err(next) => break self.effects.due.extend(next.map(|due| (Task::Turn, due))),
            }
        }
        std::mem::take(&mut self.effects)
    }

    pub(super) fn run_by(&mut self, task: Task, due: Instant) {
        self.effects.due.push((task, due));
    }

    /// Whether the task must make no request now, not even for a change.
    pub(super) fn is_rate_limited(&mut self, task: Task, now: Now) -> bool {
        self.retries
            .limited_until(task, now.instant)
            .map(|until| self.run_by(task, until))
            .is_some()
    }

    /// Decides whether what the parent is `owed` may go out now. It applies, in order: the breaker, the
    /// merge window, the budget and the stage.
    pub(super) fn admit(&mut self, task: Task, parent: &Parent, owed: &[Wake], now: Now) -> Gate {
        if owed.is_empty() {
            // An open breaker stays on show while a flapping value happens to be the one last acted on.
            let closes =
                self.turns.owed_since(task).and(self.pacer.breaker_closes(task, now.instant));
            let Some(closes) = closes else {
                self.settle(task, None, now);
                return Gate::Go(Rollouts::new());
            };
            self.run_by(task, closes);
            return Gate::Wait;
        }
        let restart = Restart::among(owed, parent);
        // A copy wakes nobody, and its users take turns of their own.
        let is_free = owed.iter().all(|wake| wake.tracker.generate().is_some());
        let ask = if is_free { Turns::delay } else { Turns::request };
        let wait = match ask(
            &mut self.turns,
            &self.pacer,
            task,
            &parent.key.namespace,
            restart,
            now.instant,
        ) {
            Some(Delay::Merging(until)) if self.is_brief(task, until, now) => {
                self.run_by(task, until);
                return Gate::Wait;
            }
            Some(delay) => Wait::paced(delay, now),
            None => match self.stages.admit(parent, owed, now.wall) {
                Ok(rollouts) => {
                    self.end_wait(task);
                    return Gate::Go(rollouts);
                }
                Err(blocked) => Wait::staged(&blocked, &parent.key, now),
            },
        };
        // The end of a wait for the budget is an estimate, and its turn comes by itself.
        let due = wait.until.filter(|_| wait.reason != WaitReason::Throttled);
        self.effects.due.extend(due.map(|due| (task, due)));
        let parents = owed.iter().map(|wake| TrackedParent::new(&wake.tracker.name, &parent.key));
        self.show_wait(task, parents, &wait, now);
        Gate::Wait
    }

    /// Keeps the time of what the parent is `owed` running while it is suspended, and takes no turn for it.
    pub(super) fn postpone(&mut self, task: Task, parent: &Parent, owed: &[Wake], now: Now) {
        let restart = Restart::among(owed, parent);
        self.turns.note(&self.pacer.pacing, task, &parent.key.namespace, restart, now.instant);
        self.step_aside(task);
    }

    /// Has the task run again when its suspension may have ended by itself: at the next full minute.
    pub(super) fn look_again(&mut self, task: Task, suspension: &Suspension, now: Now) {
        if suspension.is_timed {
            let minute = Timestamp::from_second((now.wall.as_second() / 60 + 1) * 60);
            self.run_by(task, now.instant_of(minute.unwrap_or(Timestamp::MAX)));
        }
    }

    /// For a Namespace that has been suspended, or no longer is.
    pub(super) fn reconsider(&mut self, namespace: &str, now: Now) {
        self.effects
            .due
            .extend(self.turns.owed_in(namespace).into_iter().map(|task| (task, now.instant)));
    }

    /// Whether waiting for further changes until then is not worth showing. If it ends soon, what the
    /// task waited for before stays on show.
    fn is_brief(&self, task: Task, until: Instant, now: Now) -> bool {
        let shown = self.problems.from(ProblemSource::Wait(task)).find_map(|(_, it)| it.wait);
        let is_other = shown.is_some_and(|reason| reason != WaitReason::Delayed);
        let since = self.turns.owed_since(task).filter(|_| !is_other).unwrap_or(now.instant);
        until <= since + BRIEF
    }

    /// Ends what the task was owed. If it went out, `charge` tells how it counts.
    pub(super) fn settle(&mut self, task: Task, charge: Option<Charge>, now: Now) {
        if let Some(Charge { woken, may_flap }) = charge {
            self.turns.use_turn(&mut self.pacer, task, now.instant);
            self.effects.woken.extend(woken);
            if may_flap {
                self.pacer.count_wake_up(task, now.instant);
            }
        }
        self.turns.settle(task);
        self.end_wait(task);
    }

    /// Frees the task's turn, if it has one that it did not use.
    pub(super) fn give_back(&mut self, task: Task) {
        self.turns.give_back(task);
    }

    /// Takes no turn for the task until it asks again, when it gets its place back.
    pub(super) fn step_aside(&mut self, task: Task) {
        self.turns.leave_line(task);
        self.turns.give_back(task);
    }

    pub(super) fn is_failing(&self, task: Task) -> bool {
        self.retries.is_failing(task)
    }

    pub(super) fn resume_failure(&mut self, task: Task, reason: &str, message: &str) {
        self.retries.resume(task, reason, message);
    }

    /// Ends the attempt. Returns when the next is due, if it needs one.
    pub(super) fn finish(&mut self, task: Task, attempt: Attempt, now: Now) -> Option<Instant> {
        if !matches!(attempt, Attempt::Failed(..)) && self.retries.is_failing(task) {
            self.retries.reset(task);
            self.clear(ProblemSource::Attempt(task));
        }
        let due = match attempt {
            Attempt::Done => {
                self.retries.reset(task);
                return None;
            }
            Attempt::Unfinished | Attempt::Failed(SyncError::Outdated, ..) => {
                self.retries.repeat(task, now.instant)
            }
            Attempt::Failed(SyncError::Failed(failure), object, parents) => {
                let (problem, due) = self.retries.fail(task, failure, now);
                self.report_failure(task, object, parents, &problem);
                due
            }
        };
        self.run_by(task, due);
        Some(due)
    }
}

/// How a wake-up that went out counts. It always spends its turn in the budget.
pub(super) struct Charge {
    /// Empty for another try of the same wake-up.
    pub(super) woken: Vec<TrackedParent>,
    /// Whether the breaker counts it.
    pub(super) may_flap: bool,
}
