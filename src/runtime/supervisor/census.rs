//! Counts a Tracker's parents and their problems, for its status.

use super::Supervisor;
use crate::{
    api::{self, Census, ObjectKey, Problem, time_text},
    cluster::Name,
    definitions::{Report, with_rule_to_add},
    reconcile::ActiveProblem,
};

const MAX_PROBLEMS: usize = 20;

impl Supervisor<'_> {
    /// `None` for a policy.
    pub(super) fn census(&self, report: &Report) -> Option<Census> {
        let Some(tracker) = &report.tracker else {
            return (report.resource.kind.kind == api::tracker::KIND).then(Census::default);
        };
        let (failing, first) = self.controller.problems(&tracker.name, MAX_PROBLEMS);
        let problems: Vec<_> = first.into_iter().map(problem).collect();
        Some(Census {
            parents: Some(self.index.read().tally(&tracker.name).map_or(0, |tally| tally.parents)),
            failing_parents: Some(failing),
            problems: (!problems.is_empty()).then_some(problems),
        })
    }
}

fn problem((parent, problem): (ObjectKey, ActiveProblem)) -> Problem {
    Problem {
        parent: Name::new(&parent.namespace, &parent.name).to_string(),
        reason: problem.reason,
        message: with_rule_to_add(problem.message, "get, list, watch"),
        last_attempt_time: Some(time_text(problem.last_attempt)),
        next_attempt_time: problem.next_attempt.map(time_text),
    }
}
