//! One backoff for each task, and the failure behind it.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{ActiveProblem, Now};
use crate::{
    api::{names, time_text},
    reconcile::{Failure, backoff::Backoff, task::Task},
};

/// It is parsed back out of stored conditions.
const THROTTLED: &str = "throttled until ";
const MAX_MESSAGE: usize = 800;

#[derive(Default)]
pub(super) struct Retries(HashMap<Task, Retry>);

#[derive(Default)]
struct Retry {
    backoff: Backoff,
    /// False while it has only met conflicts, or left something for later.
    is_failing: bool,
    /// The reason and message of the last failure that was not a rate limit.
    cause: Option<(String, String)>,
    /// Whether even a change must wait until it is due.
    is_binding: bool,
}

impl Retries {
    pub(super) fn is_failing(&self, task: Task) -> bool {
        self.0.get(&task).is_some_and(|retry| retry.is_failing)
    }

    /// When its rate limit ends, if it has one.
    pub(super) fn limited_until(&self, task: Task, now: Instant) -> Option<Instant> {
        self.0.get(&task).filter(|retry| retry.is_binding)?.backoff.due.filter(|due| *due > now)
    }

    /// Takes over a cause that an earlier process left in a condition.
    pub(super) fn resume(&mut self, task: Task, reason: &str, message: &str) {
        let cause = message.split(THROTTLED).next().unwrap_or_default().trim_end_matches("; ");
        let cause = (!cause.is_empty()).then(|| (reason.to_owned(), cause.to_owned()));
        self.0.entry(task).or_insert(Retry { is_failing: true, cause, ..Retry::default() });
    }

    pub(super) fn reset(&mut self, task: Task) {
        self.0.remove(&task);
    }

    /// For an attempt that did not fail, but needs another. Returns when that is due.
    pub(super) fn repeat(&mut self, task: Task, now: Instant) -> Instant {
        let retry = self.0.entry(task).or_default();
        retry.is_binding = false;
        retry.backoff.extend(Duration::ZERO, now)
    }

    /// Returns what to show, and when to try again.
    pub(super) fn fail(
        &mut self,
        task: Task,
        failure: Failure,
        now: Now,
    ) -> (ActiveProblem, Instant) {
        let retry = self.0.entry(task).or_default();
        let is_throttled = failure.message.is_none();
        retry.is_failing = true;
        retry.is_binding = is_throttled || failure.retry_after.is_some();
        if let Some(message) = failure.message {
            let is_valid = names::is_reason(&failure.reason);
            let reason = if is_valid { &failure.reason } else { Failure::DEFAULT_REASON };
            retry.cause = Some((reason.to_owned(), one_line(&message)));
        }
        let due = retry.backoff.extend(failure.retry_after.unwrap_or_default(), now.instant);
        let throttled = format!("{THROTTLED}{}", time_text(now.wall_time(due)));
        let (reason, message) = match &retry.cause {
            Some((reason, cause)) if is_throttled => (reason, format!("{cause}; {throttled}")),
            Some((reason, cause)) => (reason, cause.clone()),
            None => (&failure.reason, throttled),
        };
        (ActiveProblem::new(reason, message, Some(due), now), due)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_adds_to_the_last_real_failure_even_after_a_restart() {
        let now = Now { instant: Instant::now(), wall: jiff::Timestamp::UNIX_EPOCH };
        let minute = Duration::from_mins(1);
        let mut retries = Retries::default();
        let (throttled, _) = retries.fail(Task::Turn, Failure::throttled(None), now);
        assert!(throttled.reason == "Throttled" && throttled.message.starts_with(THROTTLED));
        let (failed, _) =
            retries.fail(Task::Turn, Failure::because("Broker", "database\n  is stopped"), now);
        assert_eq!(failed.message, "database is stopped");
        assert_eq!(retries.limited_until(Task::Turn, now.instant), None);
        for _ in 0..2 {
            let (both, _) = retries.fail(Task::Turn, Failure::throttled(Some(minute)), now);
            assert_eq!(both.reason, "Broker");
            assert_eq!(both.message, "database is stopped; throttled until 1970-01-01T00:01:00Z");
            assert_eq!(retries.limited_until(Task::Turn, now.instant), Some(now.instant + minute));
            retries = Retries::default();
            retries.resume(Task::Turn, &both.reason, &both.message);
        }
        let (odd, _) = retries.fail(Task::Turn, Failure::because("not a word", "x"), now);
        assert_eq!(odd.reason, "ReconcileFailed");
    }
}
