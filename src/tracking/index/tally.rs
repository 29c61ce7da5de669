//! Per Tracker: how many parents it has.

use std::{collections::HashMap, sync::Arc};

use crate::{
    api::tracker::Severity,
    tracking::{Problem, Reason},
};

/// The gravest problem of one parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trouble {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl Trouble {
    /// A refusal, and what holds a restart back, count even where the Tracker allows the parent in without a word.
    pub(super) fn among<'a>(problems: impl Iterator<Item = &'a Problem>) -> Option<Self> {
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
}

/// How one parent stands with one Tracker that applies to it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Standing {
    pub(super) tracker: Arc<str>,
    pub(super) is_enumerated: bool,
    pub(super) trouble: Option<Trouble>,
}

#[derive(Default)]
pub(super) struct Tallies(pub(super) HashMap<Arc<str>, Tally>);

impl Tallies {
    pub(super) fn replace(&mut self, old: &[Standing], new: &[Standing]) {
        for standing in new {
            let tally = self.0.entry(standing.tracker.clone()).or_default();
            tally.parents += 1;
            tally.unenumerated += usize::from(!standing.is_enumerated);
        }
        for standing in old {
            let Some(tally) = self.0.get_mut(&standing.tracker) else { continue };
            tally.parents -= 1;
            tally.unenumerated -= usize::from(!standing.is_enumerated);
            if tally.parents == 0 {
                self.0.remove(&standing.tracker);
            }
        }
    }
}
