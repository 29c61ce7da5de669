//! Bounds the open connections. At the limit the one that has been idle longest makes room, so that
//! idle callers cannot lock the API server out.

use std::{
    fmt::Display,
    net::SocketAddr,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(super) struct OpenConnections {
    /// Those that have ended stay until the list is full.
    all: Vec<Weak<Activity>>,
    has_warned: bool,
}

/// Lives as long as its connection.
pub(super) struct Activity {
    pub(super) closed: CancellationToken,
    requests: Mutex<Requests>,
}

struct Requests {
    in_flight: usize,
    last_ended: Instant,
}

/// A request in flight.
pub(super) struct Busy(Arc<Activity>);

impl OpenConnections {
    /// `None` if there is no room, because every connection is busy.
    pub(super) fn admit(&mut self, limit: usize, address: SocketAddr) -> Option<Arc<Activity>> {
        if self.all.len() >= limit {
            self.all.retain(|activity| activity.strong_count() > 0);
            self.has_warned &= self.all.len() > limit / 2;
        }
        if self.all.len() >= limit {
            self.warn_once(address, &format_args!("{limit} are open"));
            if !self.close_longest_idle() {
                return None;
            }
        }
        let requests = Mutex::new(Requests { in_flight: 0, last_ended: Instant::now() });
        let activity = Arc::new(Activity { closed: CancellationToken::new(), requests });
        self.all.push(Arc::downgrade(&activity));
        Some(activity)
    }

    /// False if none is idle.
    pub(super) fn close_longest_idle(&mut self) -> bool {
        let idle = self.all.iter().enumerate().filter_map(|(position, activity)| {
            let activity = activity.upgrade()?;
            let Requests { in_flight, last_ended } = *activity.requests.lock();
            (in_flight == 0).then_some((last_ended, position, activity))
        });
        let Some((_, position, activity)) = idle.min_by_key(|(since, ..)| *since) else {
            return false;
        };
        activity.closed.cancel();
        self.all.remove(position);
        true
    }

    pub(super) fn warn_once(&mut self, address: SocketAddr, cause: &dyn Display) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(%address, %cause, "no room for a connection; closing idle ones");
        }
    }
}

impl Activity {
    pub(super) fn begin_request(self: &Arc<Self>) -> Busy {
        self.requests.lock().in_flight += 1;
        Busy(self.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut requests = self.0.requests.lock();
        *requests = Requests { in_flight: requests.in_flight - 1, last_ended: Instant::now() };
    }
}
