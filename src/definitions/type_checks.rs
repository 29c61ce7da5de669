//! Keeping what each stored definition names and the cluster lacks, for its status.

use std::{collections::HashMap, future::ready, time::Duration};

use tokio::time::Instant;

use super::Report;
use crate::{
    admission::{Lookups, Mistakes},
    api::{object, type_checking::TypeChecking},
    cluster::{Backoff, LiveCluster, until_answered},
};

/// Definitions that follow wait for a check, so it must be brief.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Kinds cannot be watched, so a check that found a mistake is repeated. The pause doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// A uid and a generation.
type Version = (String, Option<i64>);

pub(crate) struct TypeChecks {
    found: HashMap<Version, Mistakes>,
    pauses: Backoff,
    /// When the unsettled ones are checked again.
    pub(crate) due: Option<Instant>,
}

impl Default for TypeChecks {
    fn default() -> Self {
        let pauses = Backoff::growing(FIRST_PAUSE, 2, LONGEST_PAUSE);
        Self { found: HashMap::new(), pauses, due: None }
    }
}

impl TypeChecks {
    /// Checks the definitions that are new or due, and forgets those that are gone.
    pub(crate) async fn update(&mut self, reports: &[Report], cluster: &LiveCluster) {
        let is_due = self.due.is_some_and(|due| due <= Instant::now());
        let mut earlier = std::mem::take(&mut self.found);
        let mut waiting = Vec::new();
        for report in reports {
            let Some(definition) = &report.definition else { continue };
            match earlier.remove_entry(&version(report)) {
                Some((version, mistakes)) if !is_due || is_settled(&mistakes) => {
                    self.found.insert(version, mistakes);
                }
                known => {
                    if known.is_none() {
                        self.pauses.reset();
                    }
                    waiting.push((version(report), definition));
                }
            }
        }
        if !waiting.is_empty() {
            let deadline = Instant::now() + TIMEOUT;
            let attempt = |lookups: Lookups| {
                let found = waiting.iter().map(|(_, it)| it.mistakes(cluster, &lookups));
                ready((found.collect::<Vec<_>>(), lookups))
            };
            let fetch = |lookup| cluster.fetch(lookup, deadline);
            let (found, _) = until_answered(Lookups::default(), attempt, fetch).await;
            self.found.extend(waiting.into_iter().map(|(version, _)| version).zip(found));
            self.due = Some(Instant::now() + self.pauses.next_delay());
        }
        if self.found.values().all(is_settled) {
            self.due = None;
        }
    }

    /// `None` if it has no mistake.
    pub(crate) fn status(&self, report: &Report) -> Option<TypeChecking> {
        let warnings = &self.found.get(&version(report))?.warnings;
        (!warnings.is_empty()).then(|| TypeChecking { expression_warnings: warnings.clone() })
    }
}

fn is_settled(mistakes: &Mistakes) -> bool {
    mistakes.warnings.is_empty() && !mistakes.is_partial
}

fn version(report: &Report) -> Version {
    (object::uid(&report.object).to_owned(), report.object["metadata"]["generation"].as_i64())
}
