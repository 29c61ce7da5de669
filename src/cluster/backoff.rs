//! Waiting longer after each failure in a row.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Backoff {
    longest: Duration,
    delays: ExponentialBackoff,
}

impl Backoff {
    pub(crate) fn up_to(longest: Duration) -> Self {
        // The jitter adds up to as much again.
        let builder =
            ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(longest / 2);
        let seed = jiff::Timestamp::now().subsec_nanosecond().unsigned_abs().into();
        Self {
            longest,
            delays: builder.with_jitter().with_jitter_seed(seed).without_max_times().build(),
        }
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.delays.next().unwrap_or(self.longest)).await;
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::up_to(self.longest);
    }
}
