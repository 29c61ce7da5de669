//! Events on parents. They go out behind the writes, and one that cannot be written holds nothing up.
//!
//! Each takes one server-side apply, which creates or updates it. So repeats are counted here.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use kube::api::PatchParams;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Metrics, backoff::Backoff, cache::Cache, queue::Queue, state::Notice};
use crate::{
    api::{FIELD_MANAGER, time_text},
    cluster::{Error, Resource},
    tracking::{Digest, Parent},
};

/// Each sender writes one Event in an interval, which makes 100 a second.
const SENDERS: usize = 2;
const INTERVAL: Duration = Duration::from_millis(20);
/// The same while labels or stamps are being written.
const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const MAX_UNSENT: usize = 100_000;
const MAX_MESSAGE: usize = 1024;
/// For so long after its last write, the API server keeps an Event by default.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct EventSender {
    cache: Arc<Cache>,
    /// The Events' names. Each parent has one for each Tracker and reason.
    queue: Queue<Digest>,
    backlog: Mutex<Backlog>,
    dropped: Counter,
}

#[derive(Default)]
struct Backlog {
    unsent: HashMap<Digest, Box<Occurrence>>,
    repeats: Repeats,
    /// All Events wait for it, since they all go to the same server.
    backoff: Backoff,
    has_warned: bool,
}

struct Occurrence {
    notice: Notice,
    uid: String,
    series: Series,
}

#[derive(Clone, Copy)]
struct Series {
    count: i32,
    first: Timestamp,
    last: Timestamp,
}

/// The Events of this term that the API server still has.
#[derive(Default)]
struct Repeats {
    series: HashMap<Digest, Series>,
    /// The size of `series` at which the next sweep is due.
    sweep_at: usize,
}

impl Repeats {
    fn count(&mut self, name: Digest, now: Timestamp) -> Series {
        let is_alive = |series: &Series| now.duration_since(series.last) < LIFETIME;
        if self.series.len() >= self.sweep_at {
            self.series.retain(|_, series| is_alive(series));
            self.sweep_at = 2 * self.series.len() + 1;
        }
        let series = match self.series.get(&name).copied().filter(is_alive) {
            Some(known) => Series { count: known.count.saturating_add(1), last: now, ..known },
            None => Series { count: 1, first: now, last: now },
        };
        self.series.insert(name, series);
        series
    }
}

impl EventSender {
    pub(super) fn new(cache: &Arc<Cache>, metrics: &Metrics) -> Self {
        Self {
            cache: cache.clone(),
            queue: Queue::new(Gauge::default()),
            backlog: Mutex::default(),
            dropped: metrics.events_dropped.clone(),
        }
    }

    /// A repeat takes the place of an Event that still waits.
    pub(super) fn record(&self, parent: &Parent, notice: Notice, now: Timestamp) {
        let name =
            Digest::unkeyed(&format!("{}/{}/{}", parent.uid, notice.parent.tracker, notice.reason));
        let mut backlog = self.backlog.lock();
        if backlog.unsent.len() >= MAX_UNSENT {
            self.dropped.inc();
            return;
        }
        let series = backlog.repeats.count(name, now);
        backlog
            .unsent
            .insert(name, Box::new(Occurrence { notice, uid: parent.uid.clone(), series }));
        self.queue.add([name]);
    }

    pub(super) async fn run(&self, is_busy: impl Fn() -> bool + Sync) {
        let is_busy = &is_busy;
        let send = |name| async move {
            let start = Instant::now();
            let retry = self.send(name).await;
            sleep_until(retry.unwrap_or(start + if is_busy() { BUSY_INTERVAL } else { INTERVAL }))
                .await;
        };
        self.queue.run(Some(SENDERS), send).await;
    }

    /// Returns when to go on, if the API server is in trouble.
    async fn send(&self, name: Digest) -> Option<Instant> {
        let (count, event) = self
            .backlog
            .lock()
            .unsent
            .get(&name)
            .map(|it| (it.series.count, self.event(name, it)))?;
        let client = &self.cache.installation.client;
        let sent =
            client.apply(&Resource::events(), &event, PatchParams::apply(FIELD_MANAGER)).await;
        let mut backlog = self.backlog.lock();
        match sent {
            Err(error) if error.is_transient() => {
                self.queue.add([name]);
                return Some(
                    backlog
                        .backoff
                        .extend(error.asks_to_wait().unwrap_or_default(), Instant::now()),
                );
            }
            Err(error) => self.report_refusal(&error, &mut backlog),
            Ok(_) => backlog.backoff = Backoff::default(),
        }
        if backlog.unsent.get(&name).is_some_and(|latest| latest.series.count == count) {
            backlog.unsent.remove(&name);
        }
        if backlog.unsent.is_empty() {
            backlog.unsent.shrink_to_fit();
        }
        None
    }

    fn report_refusal(&self, error: &Error, backlog: &mut Backlog) {
        self.dropped.inc();
        let cause = error.to_string();
        if !error.is_namespace_terminating() && !std::mem::replace(&mut backlog.has_warned, true) {
            tracing::warn!(cause, "cannot write an Event");
        } else {
            tracing::debug!(cause, "cannot write an Event");
        }
    }

    fn event(&self, name: Digest, Occurrence { notice, uid, series }: &Occurrence) -> Value {
        let key = &notice.parent.key;
        let message = format!("Tracker '{}': {}", notice.parent.tracker, notice.message);
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        Resource::events().object(json!({
            "metadata": {"namespace": namespace, "name": format!("lanyard.{name}")},
            "involvedObject": {
                "apiVersion": self.cache.kind_of(key).map(|kind| kind.resource.kind.api_version.clone()),
                "kind": key.kind, "namespace": key.namespace, "name": key.name, "uid": uid,
            },
            "type": if notice.is_warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": message[..message.floor_char_boundary(MAX_MESSAGE)],
            "source": {"component": FIELD_MANAGER},
            "count": series.count,
            "firstTimestamp": time_text(series.first),
            "lastTimestamp": time_text(series.last),
        }))
    }
}

impl Drop for EventSender {
    fn drop(&mut self) {
        self.dropped.inc_by(self.backlog.get_mut().unsent.len() as u64);
    }
}
