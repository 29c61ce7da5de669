//! The loop, which is the truth: it repairs whatever admission missed, and wakes parents.
//!
//! Watches write into the index, the index says which objects an event concerns, and those go into
//! one queue. A worker then plans an object's marks from the index and patches the difference.

mod delays;
mod metrics;
mod pacing;
mod queue;
mod watches;
mod worker;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

pub(crate) use self::{
    delays::Delay,
    pacing::{Pacing, Rate, parse_period},
    watches::{Wanted, Watches},
};
use self::{delays::Delays, metrics::Metrics, pacing::Pacer, queue::Queue};
use crate::{
    cluster::{Installation, Resource, SharedIndex},
    tracking::{Index, Reason, Trouble, Work},
};

/// What the watches and the workers share.
pub(crate) struct Loop {
    installation: Arc<Installation>,
    index: SharedIndex,
    queue: Queue<Work>,
    pacer: Mutex<Pacer>,
    delays: Mutex<Delays>,
    /// Where to patch a parent, by group and kind.
    resources: Mutex<HashMap<(String, String), Arc<Resource>>>,
    metrics: Metrics,
    /// Told when a Tracker's counts or problems change.
    pub(crate) tallied: Notify,
}

impl Loop {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        pacing: Pacing,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let metrics = Metrics::register(registry);
        let queue = Queue::new(metrics.queue_depth.clone());
        Arc::new(Self {
            installation,
            index,
            queue,
            pacer: Mutex::new(Pacer::new(pacing)),
            delays: Mutex::default(),
            resources: Mutex::default(),
            metrics,
            tallied: Notify::new(),
        })
    }

    fn on_event(&self, kind: &str, change: impl FnOnce(&mut Index)) {
        self.update_index(change);
        self.metrics.count_event(kind);
    }

    fn update_index<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let (result, changes) = {
            let mut index = self.index.write();
            (change(&mut index), index.take_changes())
        };
        self.queue.add(changes.work);
        if changes.tallies_changed {
            self.tallied.notify_one();
        }
        for (tracker, parent, Trouble { reason, message }) in changes.troubles {
            let (tracker, parent) = (&*tracker, parent.to_string());
            match reason {
                // Objects come in any order, and a failed read is logged where it fails.
                Reason::Missing | Reason::Unreadable => {
                    tracing::info!(tracker, parent, cause = message, "a parent is waiting");
                }
                _ => {
                    tracing::warn!(tracker, parent, cause = message, "a reference is not followed");
                }
            }
        }
        result
    }
}
