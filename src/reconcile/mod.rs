//! The loop, which is the truth: it repairs whatever admission missed, and wakes parents.
//!
//! Watches write into the index, the index says which objects an event concerns, and those go into
//! one queue. A worker then plans an object's marks from the index and patches the difference.

mod kinds;
mod metrics;
mod queue;
mod worker;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

pub(crate) use self::kinds::ParentWatches;
use self::{metrics::Metrics, queue::Queue};
use crate::{
    cluster::{Event, Filter, Health, Installation, Resource, SharedIndex, Watch},
    tracking::{Index, ObjectId, Related, Work, labels},
};

/// What the watches and the workers share.
pub(crate) struct Loop {
    installation: Arc<Installation>,
    index: SharedIndex,
    queue: Queue<Work>,
    /// Where to patch a parent, by group and kind.
    resources: Mutex<HashMap<(String, String), Arc<Resource>>>,
    metrics: Metrics,
}

impl Loop {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let metrics = Metrics::register(registry);
        let queue = Queue::new(metrics.queue_depth.clone());
        Arc::new(Self { installation, index, queue, resources: Mutex::default(), metrics })
    }

    /// Watches the tracked Secrets, reporting to `health`, and works the queue until dropped. The work
    /// waits until they are all known; before that, every one of them would cost a read.
    pub(crate) async fn run(self: Arc<Self>, health: watch::Sender<Health>) {
        let filter =
            Filter { labels: Some(format!("{}=true", labels::TRACKED_LABEL)), ..Filter::default() };
        let (this, mut changes) = (self.clone(), health.subscribe());
        let receiver = move |event| match event {
            Event::Applied(secret) => {
                let secret = Related::read(&this.installation.key, &secret);
                this.on_event("Secret", |index| index.put_watched(secret));
            }
            Event::Gone(name) => {
                this.on_event("Secret", |index| {
                    index.remove_watched(ObjectId::new("", "Secret", &name.namespace, &name.name))
                });
            }
            Event::Health(now) => _ = health.send_replace(now),
            Event::Discovered(_) => {}
        };
        let client = self.installation.client.clone();
        let _watch =
            Watch::spawn(client, Resource::secrets().kind, filter, HashSet::new(), receiver);
        if changes.wait_for(Health::is_complete).await.is_ok() {
            worker::work(&self).await;
        }
    }

    fn on_event(&self, kind: &str, change: impl FnOnce(&mut Index) -> Vec<Work>) {
        self.update_index(change);
        self.metrics.count_event(kind);
    }

    fn update_index(&self, change: impl FnOnce(&mut Index) -> Vec<Work>) {
        let work = change(&mut self.index.write());
        self.queue.add(work);
    }
}
