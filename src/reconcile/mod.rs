//! The loop, which is the truth: it repairs whatever admission missed, and wakes parents.
//!
//! Watches write into the index, the index says which objects an event concerns, and those go into
//! one queue. A worker then plans an object's marks from the index and patches the difference.
//! Hooks and embedded reconcilers are called after that, from `calls`. What holds a parent up goes
//! on the `board`.

mod board;
mod calls;
mod conditions;
mod contract;
mod delays;
mod events;
mod failures;
mod hook;
mod kinds;
mod metrics;
mod pacing;
mod queue;
mod reports;
mod stamp;
mod wakeups;
mod watches;
mod worker;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

pub(crate) use self::{
    board::Notice,
    contract::Embedded,
    pacing::{Pacing, Rate, parse_period},
    watches::{Wanted, Watches},
};
use self::{
    board::{Board, Topic},
    calls::{Call, Memories, Owned},
    failures::Streak,
    kinds::Kind,
    metrics::Metrics,
    pacing::{Hold, Pacer},
    queue::Queue,
};
pub use self::{
    contract::{Failure, Outcome, Reconciler, Request},
    wakeups::{Wakeup, wakeups},
};
use crate::{
    cluster::{Installation, SharedIndex},
    tracking::{Index, ObjectId, Reason, Trouble, Work},
};

/// What a worker does with API calls alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    Marks(Work),
    Conditions(ObjectId),
}

/// What the watches and the workers share.
pub(crate) struct Loop {
    installation: Arc<Installation>,
    index: SharedIndex,
    kinds: Mutex<Vec<Arc<Kind>>>,
    pub(crate) embedded: Embedded,
    queue: Queue<Job>,
    /// Apart from the jobs, which must not wait for somebody's hook.
    calls: Queue<Call>,
    memories: Mutex<Memories>,
    owned: Mutex<Owned>,
    pacer: Mutex<Pacer>,
    delays: Mutex<HashMap<ObjectId, Hold>>,
    streaks: Mutex<HashMap<Topic, Streak>>,
    board: Mutex<Board>,
    events: mpsc::Sender<Value>,
    unsent_events: tokio::sync::Mutex<mpsc::Receiver<Value>>,
    metrics: Metrics,
    /// Told when a Tracker's counts or problems change, or the feeds that parents select from.
    pub(crate) tallied: Notify,
}

impl Loop {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        pacing: Pacing,
        embedded: Embedded,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let metrics = Metrics::register(registry);
        let (events, unsent_events) = mpsc::channel(events::BACKLOG);
        Arc::new(Self {
            installation,
            index,
            kinds: Mutex::default(),
            embedded,
            queue: Queue::new(metrics.queue_depth.clone()),
            calls: Queue::new(metrics.queue_depth.clone()),
            memories: Mutex::default(),
            owned: Mutex::default(),
            pacer: Mutex::new(Pacer::new(pacing)),
            delays: Mutex::default(),
            streaks: Mutex::default(),
            board: Mutex::default(),
            events,
            unsent_events: unsent_events.into(),
            metrics,
            tallied: Notify::new(),
        })
    }

    /// Works until dropped. Nothing else in the loop writes to the cluster.
    pub(crate) async fn work(&self) {
        self.queue.resume();
        self.calls.resume();
        tokio::join!(self.do_jobs(), self.make_calls(), self.send_events());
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
        self.queue.add(changes.work.into_iter().map(Job::Marks));
        if changes.tallies_changed || changes.feeds_changed {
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
