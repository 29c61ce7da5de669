//! Bounds the log lines that callers can cause.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const PERIOD: Duration = Duration::from_mins(1);
/// For each topic, so that a busy one does not hide the others.
const LINES_PER_PERIOD: u64 = 10;

/// When the period began, and how many lines each topic has asked for in it.
pub(super) struct LogLimit<Topic>(Mutex<(Instant, HashMap<Topic, u64>)>);

impl<Topic: Eq + Hash> LogLimit<Topic> {
    pub(super) fn new() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }

    /// Returns whether a line may be written. Calls `on_full` for the first in a period that may not.
    pub(super) fn has_room(&self, topic: Topic, on_full: impl FnOnce()) -> bool {
        let (start, counts) = &mut *self.0.lock();
        if start.elapsed() >= PERIOD {
            *start = Instant::now();
            counts.clear();
        }
        let count = counts.entry(topic).or_default();
        *count += 1;
        if *count == LINES_PER_PERIOD + 1 {
            on_full();
        }
        *count <= LINES_PER_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_topic_has_its_own_lines_in_each_period() {
        let limit = LogLimit::new();
        let lines = |topic| (0..100).filter(|_| limit.has_room(topic, || ())).count();
        assert_eq!(["a", "a", "b"].map(lines), [10, 0, 10]);
        tokio::time::advance(PERIOD).await;
        assert_eq!(lines("a"), 10);
    }
}
