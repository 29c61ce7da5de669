//! Owns the state that every replica has, and keeps the index linked.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    ActiveProblem, Embedded, Metrics, Pacing, Watches,
    backoff::Backoff,
    cache::{Cache, CacheEvent, Lookout},
    queue::Queue,
    state::LeaderState,
    task::Task,
    term::Term,
};
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Error, Installation, Inventory, SharedHandover, SharedIndex},
    tracking::{Index, ObjectId, Work},
};

const CONCURRENT_READS: usize = 8;
const CONCURRENT_SWEEPS: usize = 2;
/// By then every replica knows a new pattern, and labels its matches at admission.
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Controller {
    cache: Arc<Cache>,
    embedded: Embedded,
    metrics: Metrics,
    state: Arc<Mutex<LeaderState>>,
    /// Parents to resolve again. They never wait behind an API call.
    parents: Queue<ObjectId>,
    /// Secrets and ConfigMaps, of which those without the label must be read.
    related: Queue<ObjectId>,
    lookout: Lookout,
    /// The namespaces whose Secrets or ConfigMaps must be listed for patterns.
    sweeps: Queue<ObjectId>,
    /// For what is read or listed again and again.
    backoffs: Mutex<HashMap<ObjectId, Backoff>>,
    term: Mutex<Weak<Term>>,
    /// Told when a Tracker's counts or problems change, or the watches that parents select from.
    pub(crate) status_changed: Arc<Notify>,
}

impl Controller {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        handover: SharedHandover,
        pacing: Pacing,
        embedded: Embedded,
        metrics: Metrics,
    ) -> Self {
        let cache = Arc::new(Cache::new(installation, index, handover));
        Self {
            lookout: Lookout::new(cache.clone()),
            cache,
            embedded,
            state: Arc::new(Mutex::new(LeaderState::new(pacing))),
            backoffs: Mutex::default(),
            parents: Queue::new(metrics.queue_depth.clone()),
            related: Queue::new(metrics.queue_depth.clone()),
            sweeps: Queue::new(metrics.queue_depth.clone()),
            metrics,
            term: Mutex::default(),
            status_changed: Arc::default(),
        }
    }

    /// The watches that fill its cache. `changed` is told when one finds its kind, or its health changes.
    pub(crate) fn watches(&self, changed: Arc<Notify>) -> Watches {
        Watches::new(self.cache.clone(), self.metrics.clone(), changed)
    }

    /// How many of the Tracker's parents have a problem, and the first `limit` of them.
    pub(crate) fn problems(
        &self,
        tracker: &Arc<str>,
        limit: usize,
    ) -> (usize, Vec<(ObjectKey, ActiveProblem)>) {
        self.state.lock().problems.of_tracker(tracker, limit)
    }

    pub(crate) fn failing_parents(&self, tracker: &Arc<str>) -> usize {
        self.state.lock().problems.failing(tracker)
    }

    /// Saves the inventory, and tells the loop since when each Tracker has been in force.
    pub(crate) async fn record(&self, inventory: &mut Inventory) -> Result<(), Error> {
        let saved = inventory.save(&self.cache.installation).await;
        self.cache.update(|index| index.in_force_since = inventory.in_force_since());
        saved
    }

    /// Keeps the index current until dropped. It writes nothing to the cluster.
    pub(crate) async fn run(&self) {
        tokio::join!(
            self.distribute(),
            self.parents.run(Some(1), |id| async move { self.resolve_parent(id) }),
            self.related.run(Some(CONCURRENT_READS), |id| self.read_related(id)),
            self.sweeps.run(Some(CONCURRENT_SWEEPS), |id| self.sweep(id)),
            self.lookout.run(),
            self.cache.forget_old_reads(),
        );
    }

    /// Writes to the cluster until dropped, which ends the term.
    pub(crate) async fn lead(&self) {
        let Self { cache, state, embedded, metrics, status_changed, .. } = self;
        let term = Arc::new(Term::new(cache, state, embedded, metrics, status_changed));
        *self.term.lock() = Arc::downgrade(&term);
        cache.update(Index::queue_everything);
        let hooks = cache.attachments().hooks(..);
        for key in hooks {
            term.add(Task::Call(key));
        }
        term.run().await;
    }

    fn term(&self) -> Option<Arc<Term>> {
        self.term.lock().upgrade()
    }

    async fn distribute(&self) {
        loop {
            let (changes, events) = self.cache.changes().await;
            if changes.tallies_changed || changes.watches_changed {
                self.status_changed.notify_one();
            }
            for event in events {
                match (self.term(), event) {
                    (Some(term), event) => term.on_event(event),
                    (None, CacheEvent::Woken) => {
                        self.state.lock().count_foreign_wake_up(Instant::now());
                    }
                    (None, _) => {}
                }
            }
            self.sweeps.add(changes.sweeps);
            for work in changes.work {
                match work {
                    Work::Parent(id) => self.parents.add([id]),
                    Work::Related(id) => self.related.add([id]),
                }
            }
        }
    }

    fn resolve_parent(&self, id: ObjectId) {
        self.cache.refresh(id);
        if let Some(term) = self.term() {
            term.add(Task::Parent(id));
        }
    }

    /// Queues the object again after its backoff, and not within `wait`. `None` ends its backoff.
    fn repeat(
        &self,
        queue: &Queue<ObjectId>,
        id: ObjectId,
        wait: Option<Duration>,
    ) -> Option<Instant> {
        let mut backoffs = self.backoffs.lock();
        let mut backoff = backoffs.remove(&id).unwrap_or_default();
        let due = backoff.extend(wait?, Instant::now());
        backoffs.insert(id, backoff);
        queue.add_by(id, due);
        Some(due)
    }

    /// Lists the names for patterns, again and again: a match that admission missed has no label.
    async fn sweep(&self, id: ObjectId) {
        let patterns = self.cache.index().patterns_to_sweep(id);
        let Some(first) = patterns.first() else {
            self.repeat(&self.sweeps, id, None);
            return;
        };
        let found = match self.cache.installation.sweep(&patterns).await {
            Ok(found) => found.into_iter().map(Ok).collect(),
            Err(cause) => {
                let (kind, namespace, cause) =
                    (&first.kind.kind, &first.namespace, cause.to_string());
                tracing::warn!(kind, namespace, cause, "cannot list names; retrying");
                vec![Err(cause); patterns.len()]
            }
        };
        self.cache.update(|index| {
            patterns.iter().zip(found).for_each(|(pattern, names)| index.put_swept(pattern, names));
        });
        self.repeat(&self.sweeps, id, Some(SHORTEST_SWEEP_INTERVAL));
    }

    async fn read_related(&self, id: ObjectId) {
        let unwatched = self.cache.index().named(id).cloned();
        let wait = match &unwatched {
            Some(key) => self.look_for(id, key).await,
            None => None,
        };
        let next = self.repeat(&self.related, id, wait);
        let Some(term) = self.term() else { return };
        term.add(Task::Related(id));
        if unwatched.is_some() {
            let parents: Vec<_> = self.cache.index().naming(id).map(|parent| parent.id).collect();
            term.update(|state, now| {
                for id in parents {
                    state.report_look_up(id, next, now);
                }
            });
        }
    }

    /// Reads one that the watch lacks. Returns the least time until the next read, unless the lookout
    /// will show that it came.
    async fn look_for(&self, id: ObjectId, key: &ObjectKey) -> Option<Duration> {
        let kind = TypeRef::new("v1", &key.kind);
        if self.cache.update(|index| index.take_absence(id)) && self.lookout.covers(&kind) {
            return None;
        }
        let read = self.cache.read_related(&kind, key).await;
        self.cache.update(|index| index.put_probed(id, read.clone().into()));
        let cause = match read {
            Ok(None) if self.lookout.covers(&kind) => return None,
            Ok(_) => return Some(Duration::ZERO),
            Err(cause) => cause,
        };
        self.metrics.count_reconcile("related", "error");
        tracing::warn!(
            object = key.to_string(),
            cause = cause.to_string(),
            "cannot read; retrying"
        );
        Some(cause.asks_to_wait().unwrap_or_default())
    }
}
