//! Keeps the current problems. Statuses, conditions and Events are all read from here.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Now, WaitReason};
use crate::{
    api::ObjectKey,
    reconcile::task::{Task, TrackedParent},
    tracking::ObjectId,
};

/// Who found a problem, and will clear it. A status shows the reason of the first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum ProblemSource {
    References(ObjectId),
    Attempt(Task),
    Revert(ObjectId),
    /// A restart that would do harm.
    Obstacle(ObjectId),
    Wait(Task),
}

pub(super) type Problems = Vec<(TrackedParent, ActiveProblem)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ActiveProblem {
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) last_attempt: Timestamp,
    pub(crate) next_attempt: Option<Timestamp>,
    /// Set if it is a wake-up that waits.
    pub(super) wait: Option<WaitReason>,
    /// Whether a user has asked for that wait.
    pub(super) is_intended: bool,
}

impl ActiveProblem {
    pub(super) fn new(
        reason: &str,
        message: String,
        next_attempt: Option<Instant>,
        now: Now,
    ) -> Self {
        let next_attempt = next_attempt.map(|due| now.wall_time(due));
        Self {
            reason: reason.to_owned(),
            message,
            last_attempt: now.wall,
            next_attempt,
            wait: None,
            is_intended: false,
        }
    }

    pub(super) fn says_the_same(&self, other: &Self) -> bool {
        (&self.reason, &self.message) == (&other.reason, &other.message)
    }
}

#[derive(Default)]
pub(in crate::reconcile) struct ProblemStore {
    problems: BTreeMap<TrackedParent, BTreeMap<ProblemSource, ActiveProblem>>,
    parents: HashMap<ProblemSource, Vec<TrackedParent>>,
}

impl ProblemStore {
    /// Replaces the problems from `source`, and returns the old ones.
    pub(super) fn replace(&mut self, source: ProblemSource, new: &Problems) -> Problems {
        let mut old = Vec::new();
        for parent in self.parents.remove(&source).unwrap_or_default() {
            let Some(problems) = self.problems.get_mut(&parent) else { continue };
            let problem = problems.remove(&source);
            if problems.is_empty() {
                self.problems.remove(&parent);
            }
            old.extend(problem.map(|problem| (parent, problem)));
        }
        for (parent, problem) in new {
            self.problems.entry(parent.clone()).or_default().insert(source, problem.clone());
            self.parents.entry(source).or_default().push(parent.clone());
        }
        old
    }

    /// The reason of each wake-up that is shown as waiting.
    pub(super) fn waits(&self) -> impl Iterator<Item = WaitReason> {
        self.parents.keys().filter_map(|source| self.from(*source).next()?.1.wait)
    }

    pub(super) fn from(
        &self,
        source: ProblemSource,
    ) -> impl Iterator<Item = (&TrackedParent, &ActiveProblem)> {
        let parents = self.parents.get(&source).into_iter().flatten();
        parents.filter_map(move |parent| Some((parent, self.problems.get(parent)?.get(&source)?)))
    }

    pub(in crate::reconcile) fn at(&self, parent: &TrackedParent) -> Option<ActiveProblem> {
        summary(self.problems.get(parent)?.values())
    }

    fn all_of(
        &self,
        tracker: &Arc<str>,
    ) -> impl Iterator<Item = (&TrackedParent, &BTreeMap<ProblemSource, ActiveProblem>)> + Clone
    {
        let from =
            self.problems.range(TrackedParent::new(tracker, &ObjectKey::new("", "", "", ""))..);
        from.take_while(move |(parent, _)| parent.tracker == *tracker)
    }

    /// How many of the Tracker's parents have a problem other than a wait that a user has asked for.
    pub(in crate::reconcile) fn failing(&self, tracker: &Arc<str>) -> usize {
        self.all_of(tracker)
            .filter(|(_, all)| all.values().any(|problem| !problem.is_intended))
            .count()
    }

    /// How many of the Tracker's parents have a problem, and the first `limit` of them.
    pub(in crate::reconcile) fn of_tracker(
        &self,
        tracker: &Arc<str>,
        limit: usize,
    ) -> (usize, Vec<(ObjectKey, ActiveProblem)>) {
        let own = self.all_of(tracker);
        let first = own.clone().take(limit);
        let first =
            first.filter_map(|(parent, all)| Some((parent.key.clone(), summary(all.values())?)));
        (own.count(), first.collect())
    }
}

/// The gravest reason, with every message, so that no cause hides another.
pub(in crate::reconcile) fn summary<'a>(
    problems: impl Iterator<Item = &'a ActiveProblem>,
) -> Option<ActiveProblem> {
    problems.cloned().reduce(|mut all, next| {
        if next.message.starts_with(&all.message) {
            all.message = next.message;
        } else {
            all.message = format!("{}; {}", all.message, next.message);
        }
        all.last_attempt = all.last_attempt.max(next.last_attempt);
        all.next_attempt = all.next_attempt.into_iter().chain(next.next_attempt).min();
        all
    })
}
