//! What each Tracker's calls share: a connection, and a bound on how many run at once.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

use super::{generate::Sources, http::HttpHook};
use crate::{
    reconcile::{cache::Cache, task::HookKey},
    tracking::Tracker,
};

const CONCURRENT_CALLS: usize = 16;
/// One source can make thousands of `generate`'s calls due, and each takes kilobytes while it waits.
const LINE_LENGTH: usize = 4 * CONCURRENT_CALLS;

#[derive(Default)]
pub(in crate::reconcile) struct Callers {
    by_tracker: Mutex<HashMap<Arc<str>, Caller>>,
    sources: Mutex<Weak<Sources>>,
}

#[derive(Clone)]
pub(super) struct Caller {
    tracker: Arc<Tracker>,
    pub(super) hook: Option<Arc<HttpHook>>,
    /// For sound parents and for failing ones, so that those which hang keep no others waiting.
    /// They outlast the Tracker's edits, as the calls in flight do.
    permits: Arc<[Semaphore; 2]>,
    line: Arc<Semaphore>,
}

impl Caller {
    pub(super) fn permits(&self, is_failing: bool) -> &Semaphore {
        &self.permits[usize::from(is_failing)]
    }
}

impl Callers {
    pub(super) fn of(&self, tracker: &Arc<Tracker>, cache: &Cache) -> Caller {
        let mut callers = self.by_tracker.lock();
        let permits = match callers.get(&tracker.name) {
            Some(known) if known.tracker == *tracker => return known.clone(),
            Some(known) => known.permits.clone(),
            None => Arc::new([(); 2].map(|()| Semaphore::new(CONCURRENT_CALLS))),
        };
        let hook = tracker
            .hook()
            .map(|hook| Arc::new(HttpHook::new(tracker, hook, &cache.installation.client)));
        let line = Arc::new(Semaphore::new(LINE_LENGTH));
        let caller = Caller { tracker: tracker.clone(), hook, permits, line };
        callers.insert(tracker.name.clone(), caller.clone());
        caller
    }

    /// A place among those of `generate`'s calls that may be prepared, and wait for a permit.
    pub(super) fn line_up(
        &self,
        key: HookKey,
        cache: &Cache,
    ) -> Option<impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>> + use<>> {
        let tracker = cache.tracker_of(key).filter(|it| it.generate().is_some())?;
        Some(self.of(&tracker, cache).line.acquire_owned())
    }

    /// For a call of `generate` to hold from before it waits for its permit.
    pub(super) fn sources(&self) -> Arc<Sources> {
        let mut shared = self.sources.lock();
        let sources = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&sources);
        sources
    }

    /// Forgets the Trackers that have no parent and no call in flight.
    pub(super) fn forget_idle(&self, cache: &Cache) {
        self.by_tracker.lock().retain(|name, caller| {
            Arc::strong_count(&caller.permits) > 1 || cache.index().tally(name).is_some()
        });
    }
}
