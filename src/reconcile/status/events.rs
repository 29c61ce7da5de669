//! Events on parents. They are a courtesy: one that cannot be written holds nothing up.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::{
    api::{FIELD_MANAGER, object, time_text},
    cluster::{Error, Resource},
    reconcile::{cache::Cache, keys::TrackedParent},
    tracking::{Digest, ObjectId},
};

/// Events beyond these are dropped while the API server is slow.
const BACKLOG: usize = 512;
const MAX_MESSAGE: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum EventType {
    Normal,
    Warning,
}

pub(super) struct EventSender {
    cache: Arc<Cache>,
    recorded: mpsc::Sender<Value>,
    unsent: Mutex<mpsc::Receiver<Value>>,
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
        let now = time_text(jiff::Timestamp::now());
        let _ = self.recorded.try_send(json!({
            "metadata": {"namespace": namespace, "name": format!("lanyard.{name}")},
            "involvedObject": {
                "apiVersion": kind.resource.kind.api_version, "kind": key.kind,
                "namespace": key.namespace, "name": key.name, "uid": parent.uid,
            },
            "type": match event_type { EventType::Normal => "Normal", EventType::Warning => "Warning" },
            "reason": reason,
            "message": message[..message.floor_char_boundary(MAX_MESSAGE)],
            "source": {"component": FIELD_MANAGER},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }));
    }

    pub(super) async fn run(&self) {
        let mut unsent = self.unsent.lock().await;
        let mut was_refused = false;
        while let Some(event) = unsent.recv().await {
            let Err(cause) = self.send(event).await else { continue };
            // A namespace that is being deleted refuses them too.
            let cause = cause.to_string();
            if cause.contains("cannot ") && !std::mem::replace(&mut was_refused, true) {
                tracing::warn!(cause, "cannot write an Event");
            } else {
                tracing::debug!(cause, "cannot write an Event");
            }
        }
    }

    async fn send(&self, event: Value) -> Result<Value, Error> {
        let (client, events) = (&self.cache.installation.client, Resource::events());
        let (namespace, name) = (object::namespace(&event), object::name(&event));
        let Some(earlier) = client.get(&events, namespace, name).await? else {
            return client.create(&events, namespace, &events.object(event.clone())).await;
        };
        let count = earlier["count"].as_i64().unwrap_or_default().saturating_add(1);
        let patch = json!({"count": count, "message": event["message"], "lastTimestamp": event["lastTimestamp"]});
        client.merge(&events, namespace, name, &patch).await
    }
}
