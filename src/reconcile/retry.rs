//! Turns a failure into a backoff, and reports it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    ActiveProblem, Failure, Metrics,
    keys::{SyncKey, TrackedParent},
    queue::{Requeue, next_delay},
    reconciler::SyncError,
    status::{ProblemSource, Reporter, wall_time},
};
use crate::{
    api::{LONGEST_PERIOD, names, time_text},
    tracking::Work,
};

/// It is parsed back out of stored conditions.
const THROTTLED: &str = "throttled until ";
const MAX_MESSAGE: usize = 800;

/// The failures in a row from one source.
struct BackoffState {
    /// The reason and message of the last one that was not a rate limit.
    cause: Option<(String, String)>,
    delay: Duration,
    due: Instant,
    /// Whether even a change must wait until it is due.
    is_binding: bool,
}

impl BackoffState {
    /// Takes over a cause that an earlier process left in a condition.
    fn resuming(reason: &str, message: &str) -> Self {
        let cause = message.split(THROTTLED).next().unwrap_or_default().trim_end_matches("; ");
        let cause = (!cause.is_empty()).then(|| (reason.to_owned(), cause.to_owned()));
        Self { cause, delay: Duration::ZERO, due: Instant::now(), is_binding: false }
    }

    fn extend(&mut self, failure: Failure) -> ActiveProblem {
        let now = Instant::now();
        // Only a timer's own run lengthens the delay, or a burst of events would max it out.
        if now >= self.due {
            self.delay = next_delay(self.delay);
        }
        let is_throttled = failure.message.is_none();
        self.is_binding = is_throttled || failure.retry_after.is_some();
        self.due = now + failure.retry_after.unwrap_or_default().clamp(self.delay, LONGEST_PERIOD);
        if let Some(message) = failure.message {
            let is_valid = names::is_reason(&failure.reason);
            let reason = if is_valid { &failure.reason } else { Failure::DEFAULT_REASON };
            self.cause = Some((reason.to_owned(), one_line(&message)));
        }
        let next = wall_time(self.due);
        let throttled = format!("{THROTTLED}{}", time_text(next));
        let (reason, message) = match &self.cause {
            Some((reason, cause)) if is_throttled => (reason, format!("{cause}; {throttled}")),
            Some((reason, cause)) => (reason, cause.clone()),
            None => (&failure.reason, throttled),
        };
        ActiveProblem::new(reason, &message, Some(next))
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > MAX_MESSAGE {
        line.replace_range(line.floor_char_boundary(MAX_MESSAGE).., "…");
    }
    line
}

pub(super) struct Retries {
    status: Arc<Reporter>,
    metrics: Metrics,
    backoffs: Mutex<HashMap<ProblemSource, BackoffState>>,
}

impl Retries {
    pub(super) fn new(status: &Arc<Reporter>, metrics: &Metrics) -> Self {
        Self { status: status.clone(), metrics: metrics.clone(), backoffs: Mutex::default() }
    }

    pub(super) fn is_failing(&self, source: ProblemSource) -> bool {
        self.backoffs.lock().contains_key(&source)
    }

    /// When a rate limit ends, if there is one.
    pub(super) fn throttled_until(&self, source: ProblemSource) -> Option<Instant> {
        let backoffs = self.backoffs.lock();
        let backoff = backoffs.get(&source)?;
        (backoff.is_binding && backoff.due > Instant::now()).then_some(backoff.due)
    }

    pub(super) fn resume(&self, source: ProblemSource, reason: &str, message: &str) {
        self.backoffs
            .lock()
            .entry(source)
            .or_insert_with(|| BackoffState::resuming(reason, message));
    }

    /// Counts and reports how an attempt ended. `blame` tells the object, and where a failure shows.
    pub(super) fn conclude(
        &self,
        source: ProblemSource,
        result: Result<Requeue, SyncError>,
        blame: impl FnOnce() -> (String, Vec<TrackedParent>),
    ) -> Requeue {
        let role = match source {
            ProblemSource::Sync(SyncKey::Metadata(Work::Parent(_))) => "parent",
            ProblemSource::Sync(SyncKey::Metadata(Work::Related(_))) => "related",
            ProblemSource::Sync(SyncKey::Conditions(_)) => "condition",
            _ => "call",
        };
        let failure = match result {
            Ok(requeue) => {
                self.metrics.count_reconcile(role, "ok");
                self.forgive(source);
                return requeue;
            }
            Err(SyncError::Outdated) => {
                self.metrics.count_reconcile(role, "conflict");
                return Requeue::Soon;
            }
            Err(SyncError::Failed(failure)) => failure,
        };
        self.metrics.count_reconcile(role, "error");
        let (problem, due) = {
            let mut backoffs = self.backoffs.lock();
            let backoff = backoffs.entry(source).or_insert_with(|| BackoffState::resuming("", ""));
            (backoff.extend(failure), backoff.due)
        };
        let (object, parents) = blame();
        let tracker = parents.first().map(|parent| &*parent.tracker);
        let (parent, object) =
            if role == "related" { (None, Some(object)) } else { (Some(object), None) };
        tracing::warn!(
            parent,
            object,
            tracker,
            cause = problem.message,
            "cannot reconcile; retrying"
        );
        for parent in &parents {
            self.status.warn(parent, &problem);
        }
        self.status
            .set(source, parents.into_iter().map(|parent| (parent, problem.clone())).collect());
        Requeue::At(due)
    }

    pub(super) fn forgive(&self, source: ProblemSource) {
        if self.backoffs.lock().remove(&source).is_some() {
            self.status.clear(source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rate_limit_adds_to_the_last_real_failure_even_after_a_restart() {
        let (mut backoff, minute) = (BackoffState::resuming("", ""), Duration::from_mins(1));
        let throttled = backoff.extend(Failure::throttled(None));
        assert!(throttled.reason == "Throttled" && throttled.message.starts_with(THROTTLED));
        let failed = backoff.extend(Failure::because("Broker", "database\n  is stopped"));
        assert_eq!((&*failed.message, backoff.is_binding), ("database is stopped", false));
        for _ in 0..2 {
            let both = backoff.extend(Failure::throttled(Some(minute)));
            assert_eq!((&*both.reason, backoff.due), ("Broker", Instant::now() + minute));
            assert!(both.message.starts_with("database is stopped; throttled until 2"));
            backoff = BackoffState::resuming(&both.reason, &both.message);
        }
        backoff.extend(Failure::throttled(Some(Duration::MAX)));
        assert_eq!(backoff.due, Instant::now() + LONGEST_PERIOD);
        assert_eq!(backoff.extend(Failure::because("not a word", "x")).reason, "ReconcileFailed");
    }
}
