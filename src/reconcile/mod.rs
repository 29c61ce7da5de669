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

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

pub(crate) use self::{
    board::Notice,
    contract::Embedded,
    metrics::Metrics,
    pacing::{Pacing, Rate, parse_period},
    watches::{Wanted, Watches},
};
use self::{
    board::{Board, Topic},
    calls::{Call, Memories, Owned},
    failures::Streak,
    kinds::Kind,
    pacing::{Hold, Pacer},
    queue::{Queue, Retry},
};
pub use self::{
    contract::{Failure, Outcome, Reconciler, Request},
    wakeups::{Wakeup, wakeups},
};
use crate::{
    cluster::{Installation, SharedIndex},
    tracking::{Index, ObjectId, ProblemSummary, Reason, Work},
};

/// What a worker does with API calls alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    ManagedMetadata(Work),
    Conditions(ObjectId),
}

/// What the watches and the workers share.
pub(crate) struct Loop {
    installation: Arc<Installation>,
    index: SharedIndex,
    is_leading: AtomicBool,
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
    /// Told when a Tracker's counts or problems change, or the watches that parents select from.
    pub(crate) tallied: Notify,
}

impl Loop {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        pacing: Pacing,
        embedded: Embedded,
        metrics: Metrics,
    ) -> Arc<Self> {
        let (events, unsent_events) = mpsc::channel(events::BACKLOG);
        metrics.queue_depth.set(0);
        Arc::new(Self {
            installation,
            index,
            is_leading: false.into(),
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
    pub(crate) async fn lead(&self) {
        self.start_afresh(true);
        tokio::join!(self.do_jobs(), self.make_calls(), self.send_events());
    }

    /// Until dropped, only keeps the index current, for admission.
    pub(crate) async fn follow(&self) {
        self.start_afresh(false);
        let drop_calls = async {
            loop {
                self.calls.finish(self.calls.next().await, Retry::Never);
            }
        };
        tokio::join!(self.do_jobs(), drop_calls);
    }

    fn is_leading(&self) -> bool {
        self.is_leading.load(Ordering::Relaxed)
    }

    /// What was attempted in one term says nothing in the next: another leader came in between.
    fn start_afresh(&self, is_leading: bool) {
        self.is_leading.store(is_leading, Ordering::Relaxed);
        self.queue.resume();
        self.calls.resume();
        self.memories.lock().clear();
        self.streaks.lock().clear();
        self.delays.lock().clear();
        self.metrics.forget_delayed();
        *self.board.lock() = Board::default();
        self.update_index(Index::queue_everything);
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
        self.queue.add(changes.work.into_iter().map(Job::ManagedMetadata));
        if changes.tallies_changed || changes.watches_changed {
            self.tallied.notify_one();
        }
        for (tracker, parent, ProblemSummary { reason, message }) in
            changes.problems.into_iter().filter(|_| self.is_leading())
        {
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
