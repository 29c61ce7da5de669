//! Bounds the calls of one Tracker.

use tokio::sync::Semaphore;

const CONCURRENT_CALLS: usize = 16;

/// Parents whose last attempt failed have permits of their own, so that those which hang keep no
/// others waiting.
pub(super) struct ConcurrencyLimit {
    sound: Semaphore,
    failing: Semaphore,
}

impl ConcurrencyLimit {
    pub(super) fn new() -> Self {
        Self { sound: Semaphore::new(CONCURRENT_CALLS), failing: Semaphore::new(CONCURRENT_CALLS) }
    }

    pub(super) fn permits(&self, is_failing: bool) -> &Semaphore {
        if is_failing { &self.failing } else { &self.sound }
    }
}
