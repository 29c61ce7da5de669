//! Waiting longer after each attempt that leaves something to do.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::LONGEST_PERIOD;

const FIRST_DELAY: Duration = Duration::from_millis(200);
/// Also how long a Secret that was created without its label can go unnoticed.
pub(super) const LONGEST_DELAY: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Default)]
pub(super) struct Backoff {
    attempts: u32,
    pub(super) due: Option<Instant>,
}

impl Backoff {
    /// Returns when to try again, which is not within `at_least`.
    pub(super) fn extend(&mut self, at_least: Duration, now: Instant) -> Instant {
        // Only a timer's own run lengthens the delay, or a burst of events would max it out.
        if self.due.is_none_or(|due| due <= now) {
            self.attempts = self.attempts.saturating_add(1);
        }
        *self.due.insert(now + at_least.clamp(delay_after(self.attempts), LONGEST_PERIOD))
    }
}

pub(super) fn delay_after(attempts: u32) -> Duration {
    let double = |delay: Duration, _| (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
    (0..attempts.min(16)).fold(Duration::ZERO, double)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_cap_but_not_for_attempts_that_come_early() {
        let mut backoff = Backoff::default();
        let mut now = Instant::now();
        for doublings in 0..12 {
            let due = now + (FIRST_DELAY * (1 << doublings)).min(LONGEST_DELAY);
            assert_eq!([(); 3].map(|()| backoff.extend(Duration::ZERO, now)), [due; 3]);
            now = due;
        }
        assert_eq!(backoff.extend(Duration::from_hours(1), now), now + Duration::from_hours(1));
        assert_eq!(backoff.extend(Duration::MAX, now), now + LONGEST_PERIOD);
    }
}
