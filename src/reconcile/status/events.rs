//! Events on parents. They are a courtesy: one that cannot be written holds nothing up.
//!
//! Each takes one server-side apply, which creates or updates it. So repeats are counted here.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use kube::api::PatchParams;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::{
    api::{FIELD_MANAGER, time_text},
    cluster::Resource,
    reconcile::{cache::Cache, keys::TrackedParent},
    tracking::{Digest, ObjectId},
};

/// Events beyond these are dropped while the API server is slow.
const BACKLOG: usize = 512;
const MAX_MESSAGE: usize = 1024;
/// For so long after its last write, the API server keeps an Event by default.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy)]
pub(super) enum EventType {
    Normal,
    Warning,
}

pub(super) struct EventSender {
    cache: Arc<Cache>,
    recorded: mpsc::Sender<Occurrence>,
    unsent: Mutex<mpsc::Receiver<Occurrence>>,
}

struct Occurrence {
    name: Digest,
    time: Timestamp,
    event: Value,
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
    pub(super) fn new(cache: Arc<Cache>) -> Self {
        let (recorded, unsent) = mpsc::channel(BACKLOG);
        Self { cache, recorded, unsent: unsent.into() }
    }

    pub(super) fn record(
        &self,
        parent: &TrackedParent,
        event_type: EventType,
        reason: &str,
        message: &str,
    ) {
        let TrackedParent { tracker, key } = parent;
        let parent = self.cache.index().parent(ObjectId::of(key)).cloned();
        let Some((parent, kind)) = parent.zip(self.cache.kind_of(key)) else {
            return;
        };
        let message = format!("Tracker '{tracker}': {message}");
        // One Event for each reason, which repeats bring up to date.
        let name = Digest::unkeyed(&format!("{}/{tracker}/{reason}", parent.uid));
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let event = json!({
            "metadata": {"namespace": namespace, "name": format!("lanyard.{name}")},
            "involvedObject": {
                "apiVersion": kind.resource.kind.api_version, "kind": key.kind,
                "namespace": key.namespace, "name": key.name, "uid": parent.uid,
            },
            "type": match event_type { EventType::Normal => "Normal", EventType::Warning => "Warning" },
            "reason": reason,
            "message": message[..message.floor_char_boundary(MAX_MESSAGE)],
            "source": {"component": FIELD_MANAGER},
        });
        let _ = self.recorded.try_send(Occurrence { name, time: Timestamp::now(), event });
    }

    pub(super) async fn run(&self) {
        let (client, events) = (&self.cache.installation.client, Resource::events());
        let mut unsent = self.unsent.lock().await;
        let (mut repeats, mut was_refused) = (Repeats::default(), false);
        while let Some(Occurrence { name, time, event }) = unsent.recv().await {
            let (mut event, series) = (events.object(event), repeats.count(name, time));
            event["count"] = series.count.into();
            event["firstTimestamp"] = time_text(series.first).into();
            event["lastTimestamp"] = time_text(series.last).into();
            let applied = client.apply(&events, &event, PatchParams::apply(FIELD_MANAGER)).await;
            let Err(cause) = applied else { continue };
            // A namespace that is being deleted refuses them too.
            let cause = cause.to_string();
            if cause.contains("cannot ") && !std::mem::replace(&mut was_refused, true) {
                tracing::warn!(cause, "cannot write an Event");
            } else {
                tracing::debug!(cause, "cannot write an Event");
            }
        }
    }
}
