//! Per Tracker: how many parents it has.

use std::{collections::HashMap, sync::Arc};

use crate::{
    api::tracker::Severity,
    tracking::{Reason, ReferenceProblem},
};

/// The gravest problem of one parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProblemSummary {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl ProblemSummary {
    /// A refusal, and what holds a restart back, count even where the Tracker allows the parent in without a word.
    pub(super) fn among<'a>(problems: impl Iterator<Item = &'a ReferenceProblem>) -> Option<Self> {
        let shown = problems.filter(|problem| {
            problem.severity > Severity::Allow
                || problem.reason == Reason::Forbidden
                || problem.holds_restart
        });
        shown
            .min_by_key(|problem| problem.reason)
            .map(|problem| Self { reason: problem.reason, message: problem.message() })
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) parents: usize,
    /// Parents whose candidates are not all known.
    pub(super) unenumerated: usize,
    /// Of those, the ones that may hold an object under `whenDeleted: Deny`.
    pub(super) may_hold_unknown: usize,
}

/// How one parent stands with one Tracker that applies to it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct ParentState {
    pub(super) tracker: Arc<str>,
    pub(super) is_enumerated: bool,
    pub(super) may_hold_unknown: bool,
    pub(super) problem: Option<Box<ProblemSummary>>,
}

#[derive(Default)]
pub(super) struct Tallies(pub(super) HashMap<Arc<str>, Tally>);

impl Tallies {
    pub(super) fn replace(&mut self, old: &[ParentState], new: &[ParentState]) {
        for state in new {
            let tally = self.0.entry(state.tracker.clone()).or_default();
            tally.parents += 1;
            tally.unenumerated += usize::from(!state.is_enumerated);
            tally.may_hold_unknown += usize::from(state.may_hold_unknown);
        }
        for state in old {
            let Some(tally) = self.0.get_mut(&state.tracker) else { continue };
            tally.parents -= 1;
            tally.unenumerated -= usize::from(!state.is_enumerated);
            tally.may_hold_unknown -= usize::from(state.may_hold_unknown);
            if tally.parents == 0 {
                self.0.remove(&state.tracker);
            }
        }
    }
}
