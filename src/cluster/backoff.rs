//! Waiting longer after each failure in a row.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::Timestamp;

const FIRST_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Backoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub(crate) fn up_to(longest: Duration) -> Self {
        Self::seeded(longest, Timestamp::now())
    }

    /// Its jitter follows from `now`.
    pub(super) fn seeded(longest: Duration, now: Timestamp) -> Self {
        // The jitter adds up to as much again.
        let builder = (ExponentialBuilder::new().without_max_times())
            .with_min_delay(FIRST_DELAY)
            .with_max_delay(longest / 2)
            .with_jitter()
            .with_jitter_seed(now.subsec_nanosecond().unsigned_abs().into());
        Self { builder, delays: builder.build() }
    }

    /// Has no jitter: each delay is `factor` times the one before.
    pub(crate) fn growing(first: Duration, factor: u8, longest: Duration) -> Self {
        let builder = (ExponentialBuilder::new().without_max_times())
            .with_min_delay(first.min(longest))
            .with_factor(factor.into())
            .with_max_delay(longest);
        Self { builder, delays: builder.build() }
    }

    pub(crate) fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or_default()
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub(crate) fn reset(&mut self) {
        self.delays = self.builder.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_by_the_factor_up_to_the_longest_and_start_over() {
        let mut backoff = Backoff::growing(Duration::from_secs(2), 4, Duration::from_mins(1));
        for _ in 0..2 {
            assert_eq!([(); 5].map(|()| backoff.next_delay().as_secs()), [2, 8, 32, 60, 60]);
            backoff.reset();
        }
    }
}
