//! Keeping the background audit to a share of the time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Small, so that a page is brief work.
pub(super) const PAGE_SIZE: u32 = 50;
/// It rests this many times as long as it has worked.
const REST_FACTOR: u32 = 3;
/// Shorter work is added up, since the timer counts in milliseconds.
const SHORTEST_WORK: Duration = Duration::from_millis(2);
/// At most 100 pages and writes a second.
const REST_AFTER_REQUEST: Duration = Duration::from_millis(10);
/// A request that timed out is not worth minutes of rest.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// Waiting for the API server counts as work, so a busy one is asked less often.
pub(super) struct Pace {
    working_since: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { working_since: Instant::now() }
    }

    pub(super) async fn after_object(&mut self) {
        if self.working_since.elapsed() >= SHORTEST_WORK {
            self.rest(Duration::ZERO).await;
        }
    }

    pub(super) async fn after_request(&mut self) {
        self.rest(REST_AFTER_REQUEST).await;
    }

    async fn rest(&mut self, shortest: Duration) {
        sleep((self.working_since.elapsed() * REST_FACTOR).clamp(shortest, LONGEST_REST)).await;
        self.working_since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_takes_a_quarter_of_the_time_and_requests_are_spaced() {
        let (mut pace, start) = (Pace::new(), Instant::now());
        for _ in 0..100 {
            sleep(Duration::from_millis(1)).await;
            pace.after_object().await;
        }
        assert_eq!(start.elapsed(), Duration::from_millis(400));
        for _ in 0..100 {
            pace.after_request().await;
        }
        assert_eq!(start.elapsed(), Duration::from_millis(1400));
    }
}
