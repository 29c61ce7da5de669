//! Failed attempts: their backoff, and what is said of them.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Failure, Loop, Notice,
    board::{Place, Topic},
    events::Tone,
    pacing::LONGEST_PERIOD,
    queue::{Retry, next_delay},
    reports::wall_time,
};
use crate::{
    api::{ObjectKey, names, time_text},
    cluster,
};

const THROTTLED: &str = "throttled until ";
const MAX_MESSAGE: usize = 800;

/// Why an attempt did not get through.
pub(super) enum Halt {
    /// An object has changed or gone since it was read, which is routine.
    Outdated,
    Failed(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Halt {
    /// For `map_err` on a call that was to `verb` the object.
    pub(super) fn of<'a>(
        verb: &'a str,
        object: &'a ObjectKey,
    ) -> impl Fn(cluster::Error) -> Self + 'a {
        move |error| match error {
            _ if error.is_outdated() => Self::Outdated,
            cluster::Error::Refused { code: 429, retry_after, .. } => {
                Failure::throttled(retry_after).into()
            }
            _ => {
                Failure::because("RequestFailed", format!("cannot {verb} {object}: {error}")).into()
            }
        }
    }
}

/// The failures in a row under one topic.
pub(super) struct Streak {
    /// The reason and message of the last one that was not a rate limit.
    cause: Option<(String, String)>,
    delay: Duration,
    due: Instant,
    /// Whether even a change must wait until it is due.
    is_binding: bool,
}

impl Streak {
    /// Takes over a cause that an earlier process left in a condition.
    pub(super) fn resuming(reason: &str, message: &str) -> Self {
        let cause = message.split(THROTTLED).next().unwrap_or_default().trim_end_matches("; ");
        let cause = (!cause.is_empty()).then(|| (reason.to_owned(), cause.to_owned()));
        Self { cause, delay: Duration::ZERO, due: Instant::now(), is_binding: false }
    }

    fn extend(&mut self, failure: Failure) -> Notice {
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
        Notice::new(reason, &message, Some(next))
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

impl Loop {
    /// When a rate limit ends, if there is one.
    pub(super) fn throttled_until(&self, topic: Topic) -> Option<Instant> {
        let streaks = self.streaks.lock();
        let streak = streaks.get(&topic)?;
        (streak.is_binding && streak.due > Instant::now()).then_some(streak.due)
    }

    /// Counts and reports how an attempt ended. `blame` tells the object, and where a failure shows.
    pub(super) fn conclude(
        &self,
        topic: Topic,
        role: &str,
        result: Result<Retry, Halt>,
        blame: impl FnOnce() -> (String, Vec<Place>),
    ) -> Retry {
        let failure = match result {
            Ok(retry) => {
                self.metrics.count_reconcile(role, "ok");
                self.forgive(topic);
                return retry;
            }
            Err(Halt::Outdated) => {
                self.metrics.count_reconcile(role, "conflict");
                return Retry::Soon;
            }
            Err(Halt::Failed(failure)) => failure,
        };
        self.metrics.count_reconcile(role, "error");
        let (notice, due) = {
            let mut streaks = self.streaks.lock();
            let streak = streaks.entry(topic).or_insert_with(|| Streak::resuming("", ""));
            (streak.extend(failure), streak.due)
        };
        let (object, places) = blame();
        let tracker = places.first().map(|(tracker, _)| &**tracker);
        let (parent, object) =
            if role == "related" { (None, Some(object)) } else { (Some(object), None) };
        tracing::warn!(
            parent,
            object,
            tracker,
            cause = notice.message,
            "cannot reconcile; retrying"
        );
        for place in &places {
            self.record_event(place, Tone::Warning, &notice.reason, &notice.message);
        }
        self.post(topic, places.into_iter().map(|place| (place, notice.clone())).collect());
        Retry::At(due)
    }

    pub(super) fn forgive(&self, topic: Topic) {
        if self.streaks.lock().remove(&topic).is_some() {
            self.clear(topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rate_limit_adds_to_the_last_real_failure_even_after_a_restart() {
        let (mut streak, minute) = (Streak::resuming("", ""), Duration::from_mins(1));
        let throttled = streak.extend(Failure::throttled(None));
        assert!(throttled.reason == "Throttled" && throttled.message.starts_with(THROTTLED));
        let failed = streak.extend(Failure::because("Broker", "database\n  is stopped"));
        assert_eq!((&*failed.message, streak.is_binding), ("database is stopped", false));
        for _ in 0..2 {
            let both = streak.extend(Failure::throttled(Some(minute)));
            assert_eq!((&*both.reason, streak.due), ("Broker", Instant::now() + minute));
            assert!(both.message.starts_with("database is stopped; throttled until 2"));
            streak = Streak::resuming(&both.reason, &both.message);
        }
        streak.extend(Failure::throttled(Some(Duration::MAX)));
        assert_eq!(streak.due, Instant::now() + LONGEST_PERIOD);
        assert_eq!(streak.extend(Failure::because("not a word", "x")).reason, "ReconcileFailed");
    }
}
