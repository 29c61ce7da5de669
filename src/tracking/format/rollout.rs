//! The record of a staged rollout, which a workload carries from its restart until it has finished.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;

use crate::tracking::Tag;

const RETRY: &str = "/retry";

/// The changed inputs that the workload is trying.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rollout(pub(crate) BTreeMap<Tag, Trial>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trial {
    pub(crate) since: Timestamp,
    /// Whether it had failed on an earlier value, so that failing again says little about this one.
    pub(crate) is_retry: bool,
}

impl Rollout {
    pub(in crate::tracking) fn parse(text: &str) -> Self {
        let trials = text.split(',').filter_map(|entry| {
            let (tag, trial) = entry.split_once('=')?;
            let since = trial.trim_end_matches(RETRY).parse().ok()?;
            Some((Tag::parse(tag)?, Trial { since, is_retry: trial.ends_with(RETRY) }))
        });
        Self(trials.collect())
    }
}

impl fmt::Display for Rollout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trials = self.0.iter().map(|(tag, Trial { since, is_retry })| {
            format!("{tag}={since:.3}{}", if *is_retry { RETRY } else { "" })
        });
        f.write_str(&trials.collect::<Vec<_>>().join(","))
    }
}
