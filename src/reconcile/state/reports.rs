//! Says what holds each parent up: as problems for the status and the conditions, in Events and in the log.

use tokio::time::Instant;

use super::{
    ActiveProblem, LeaderState, Notice, Now, Wait, WaitReason,
    problems::{ProblemSource, Problems},
};
use crate::{
    api::time_text,
    reconcile::task::{Task, TrackedParent},
    tracking::{Change, ObjectId, Obstacle, Parent, ProblemSummary, Reason, Wake},
};

impl Notice {
    pub(in crate::reconcile) const RECOVERED: &str = "Recovered";
}

impl LeaderState {
    pub(in crate::reconcile) const FINALIZING: &str = "Finalizing";

    /// Replaces the problems from `source`, and returns those that say something new.
    fn report(&mut self, source: ProblemSource, mut problems: Problems) -> Problems {
        let mut old = self.problems.replace(source, &problems);
        self.effects.has_news |= old != problems;
        for (all, change) in [(&old, -1), (&problems, 1)] {
            self.effects
                .waits
                .extend(all.first().and_then(|(_, it)| it.wait).map(|reason| (reason, change)));
        }
        problems.retain(|(parent, problem)| {
            let same =
                old.iter().position(|(known, said)| known == parent && said.says_the_same(problem));
            same.map(|place| old.swap_remove(place)).is_none()
        });
        self.effects
            .restated
            .extend(old.iter().chain(&problems).map(|(parent, _)| ObjectId::of(&parent.key)));
        for (parent, _) in old.iter().filter(|(_, problem)| problem.wait.is_none()) {
            if self.problems.at(parent).is_none() {
                self.notify(parent, false, Notice::RECOVERED, "the problem is gone");
            }
        }
        problems
    }

    pub(super) fn clear(&mut self, source: ProblemSource) {
        self.report(source, Vec::new());
    }

    fn notify(&mut self, parent: &TrackedParent, is_warning: bool, reason: &str, message: &str) {
        let (reason, message) = (reason.to_owned(), message.to_owned());
        self.effects.notices.push(Notice { parent: parent.clone(), is_warning, reason, message });
    }

    fn warn(&mut self, parent: &TrackedParent, problem: &ActiveProblem) {
        self.notify(parent, true, &problem.reason, &problem.message);
    }

    pub(in crate::reconcile) fn show_wait(
        &mut self,
        task: Task,
        parents: impl Iterator<Item = TrackedParent>,
        wait: &Wait,
        now: Now,
    ) {
        self.report_waits(
            ProblemSource::Wait(task),
            parents.map(|it| (it, wait.problem(now))).collect(),
        );
    }

    pub(in crate::reconcile) fn end_wait(&mut self, task: Task) {
        self.clear(ProblemSource::Wait(task));
    }

    pub(super) fn report_obstacles(&mut self, parent: &Parent, obstacles: &[Obstacle], now: Now) {
        let problems = obstacles.iter().map(|Obstacle { wake, message, suspension }| {
            let held_back = || Wait {
                reason: WaitReason::HeldBack,
                message: message.clone(),
                until: None,
                is_intended: false,
            };
            let wait = suspension.as_ref().map_or_else(held_back, Wait::suspended);
            (TrackedParent::new(&wake.tracker.name, &parent.key), wait.problem(now))
        });
        self.report_waits(ProblemSource::Obstacle(parent.id), problems.collect());
    }

    fn report_waits(&mut self, source: ProblemSource, problems: Problems) {
        // Asking again is no attempt, and must not rewrite the status.
        let gist = |it: &ActiveProblem| (it.message.clone(), it.next_attempt.map(time_text));
        let shown = self.problems.from(source).map(|(parent, problem)| (parent, gist(problem)));
        if shown.eq(problems.iter().map(|(parent, problem)| (parent, gist(problem)))) {
            return;
        }
        for (tracked, problem) in self.report(source, problems) {
            let (tracker, parent) = (&*tracked.tracker, tracked.key.to_string());
            match problem.wait {
                // The budget and a stage may hold thousands at once, and that is their job.
                None | Some(WaitReason::Throttled | WaitReason::Staged) => continue,
                _ if problem.is_intended => {
                    self.notify(&tracked, false, &problem.reason, &problem.message);
                    continue;
                }
                Some(WaitReason::Flapping) => {
                    let until = problem.next_attempt.map(time_text);
                    tracing::warn!(parent, until, "the breaker is holding a wake-up");
                }
                Some(WaitReason::Suspended | WaitReason::Delayed) => {
                    tracing::warn!(tracker, parent, cause = problem.message, "a wake-up waits");
                }
                Some(WaitReason::HeldBack | WaitReason::Halted) => {
                    tracing::warn!(
                        tracker,
                        parent,
                        cause = problem.message,
                        "a restart is held back"
                    );
                }
            }
            self.warn(&tracked, &problem);
        }
    }

    pub(super) fn report_failure(
        &mut self,
        task: Task,
        object: String,
        parents: Vec<TrackedParent>,
        problem: &ActiveProblem,
    ) {
        let tracker = parents.first().map(|parent| &*parent.tracker);
        let (parent, object) =
            if let Task::Related(_) = task { (None, Some(object)) } else { (Some(object), None) };
        tracing::warn!(
            parent,
            object,
            tracker,
            cause = problem.message,
            "cannot reconcile; retrying"
        );
        for parent in &parents {
            self.warn(parent, problem);
        }
        let problems = parents.into_iter().map(|parent| (parent, problem.clone()));
        self.report(ProblemSource::Attempt(task), problems.collect());
    }

    /// Shows that a parent's clean-up goes on, with when the next call is due; or that there is none.
    pub(in crate::reconcile) fn report_finalizing(
        &mut self,
        task: Task,
        parent: Option<TrackedParent>,
        due: Option<Instant>,
        now: Now,
    ) {
        let problem = ActiveProblem::new(
            Self::FINALIZING,
            "its clean-up is not finished".to_owned(),
            due,
            now,
        );
        self.report(
            ProblemSource::Attempt(task),
            Vec::from_iter(parent.map(|parent| (parent, problem))),
        );
    }

    pub(super) fn report_stamps(&mut self, parent: &Parent, wakes: &[Wake]) {
        self.clear(ProblemSource::Revert(parent.id));
        for Wake { tracker, changes, .. } in wakes {
            let cause = Change::describe(changes, &parent.key);
            tracing::info!(
                parent = parent.key.to_string(),
                tracker = &*tracker.name,
                cause,
                "woke a parent"
            );
            self.notify(
                &TrackedParent::new(&tracker.name, &parent.key),
                false,
                "InputsChanged",
                &cause,
            );
        }
    }

    /// Reports what the index finds wrong with a parent's references. A guest leaves the Events to the
    /// installation, which sees the same.
    pub(in crate::reconcile) fn report_references(
        &mut self,
        id: ObjectId,
        found: Vec<(TrackedParent, ProblemSummary)>,
        is_guest: bool,
        now: Now,
    ) {
        let source = ProblemSource::References(id);
        let next_attempt = self.problems.from(source).find_map(|(_, problem)| problem.next_attempt);
        let problems = found.into_iter().map(|(parent, ProblemSummary { reason, message })| {
            (
                parent,
                ActiveProblem {
                    next_attempt,
                    ..ActiveProblem::new(reason.as_str(), message, None, now)
                },
            )
        });
        for (tracked, problem) in self.report(source, problems.collect()) {
            if !is_guest {
                self.warn(&tracked, &problem);
            }
            let (tracker, parent, cause) =
                (&*tracked.tracker, tracked.key.to_string(), problem.message);
            // Objects come in any order, and a failed read is logged where it fails.
            if [Reason::Missing, Reason::Unreadable].map(Reason::as_str).contains(&&*problem.reason)
            {
                tracing::info!(tracker, parent, cause, "a parent is waiting");
            } else {
                tracing::warn!(tracker, parent, cause, "a reference is not followed");
            }
        }
    }

    /// Counts looking for a Secret as an attempt for a parent that waits for it.
    pub(in crate::reconcile) fn report_look_up(
        &mut self,
        parent: ObjectId,
        next: Option<Instant>,
        now: Now,
    ) {
        let source = ProblemSource::References(parent);
        let again = |(parent, said): (&TrackedParent, &ActiveProblem)| {
            (parent.clone(), ActiveProblem::new(&said.reason, said.message.clone(), next, now))
        };
        let problems = self.problems.from(source).map(again).collect();
        self.report(source, problems);
    }

    /// Reports the lost stamps of one parent. Stamping again would only start a fight.
    pub(in crate::reconcile) fn report_reverts(&mut self, lost: Vec<TrackedParent>, now: Now) {
        const MESSAGE: &str =
            "another writer took the stamp off the pod template; Lanyard does not put it back";
        let Some(TrackedParent { key, .. }) = lost.first() else { return };
        tracing::warn!(parent = key.to_string(), "{MESSAGE}");
        let source = ProblemSource::Revert(ObjectId::of(key));
        let problem = ActiveProblem::new("Reverted", MESSAGE.to_owned(), None, now);
        for (parent, _) in
            self.report(source, lost.into_iter().map(|it| (it, problem.clone())).collect())
        {
            self.warn(&parent, &problem);
        }
    }
}
