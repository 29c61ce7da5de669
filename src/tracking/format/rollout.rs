//! The record of a staged rollout, which a workload carries from its restart until it has finished.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;

use crate::tracking::{Staged, Tag};

/// By Tracker.
pub(crate) type Rollouts = BTreeMap<Arc<str>, Rollout>;

/// The changed inputs that the workload is trying.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rollout(pub(crate) BTreeMap<Tag, Trial>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trial {
    pub(crate) since: Timestamp,
    /// Whether it had failed on an earlier value, so that failing again says little about this one.
    pub(crate) is_retry: bool,
    /// How many pods were ready before, unless all were.
    pub(in crate::tracking) ready: Option<u32>,
}

impl Trial {
    pub(crate) fn deadline(&self, staged: &Staged) -> Timestamp {
        self.since.checked_add(staged.timeout).unwrap_or(Timestamp::MAX)
    }
}

impl Rollout {
    pub(in crate::tracking) fn parse(text: &str) -> Self {
        let trials = text.split(',').filter_map(|entry| {
            let (tag, trial) = entry.split_once('=')?;
            let mut parts = trial.split('/');
            let since = parts.next()?.parse().ok()?;
            let is_retry = parts.clone().any(|part| part == "retry");
            let ready = parts.find_map(|part| part.strip_prefix("ready=")?.parse().ok());
            Some((Tag::parse(tag)?, Trial { since, is_retry, ready }))
        });
        Self(trials.collect())
    }
}

impl fmt::Display for Rollout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trials = self.0.iter().map(|(tag, Trial { since, is_retry, ready })| {
            let ready = ready.map(|count| format!("/ready={count}")).unwrap_or_default();
            format!("{tag}={since:.3}{ready}{}", if *is_retry { "/retry" } else { "" })
        });
        f.write_str(&trials.collect::<Vec<_>>().join(","))
    }
}
