//! Owns the state that every replica has, and keeps the index linked.

use std::{
    future::ready,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    ActiveProblem, Embedded, Metrics, Pacing, Watches,
    cache::{Cache, CacheEvent, Lookout},
    pacing::Pacer,
    queue::{Queue, Requeue},
    term::Term,
};
use crate::{
    api::{LONGEST_PERIOD, ObjectKey, TypeRef},
    cluster::{Error, Installation, SharedIndex},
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
    pacer: Arc<Mutex<Pacer>>,
    /// Parents to resolve again. They never wait behind an API call.
    parents: Queue<ObjectId>,
    /// Secrets and ConfigMaps, of which those without the label must be read.
    related: Queue<ObjectId>,
    lookout: Lookout,
    /// The namespaces whose Secrets or ConfigMaps must be listed for patterns.
    sweeps: Queue<ObjectId>,
    term: Mutex<Weak<Term>>,
    /// Told when a Tracker's counts or problems change, or the watches that parents select from.
    pub(crate) status_changed: Arc<Notify>,
}

impl Controller {
    pub(crate) fn new(
        installation: Arc<Installation>,
        index: SharedIndex,
        pacing: Pacing,
        embedded: Embedded,
        metrics: Metrics,
    ) -> Self {
        let cache = Arc::new(Cache::new(installation, index));
        Self {
            lookout: Lookout::new(cache.clone()),
            cache,
            embedded,
            pacer: Arc::new(Mutex::new(Pacer::new(pacing))),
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
        self.term().map(|term| term.status.of_tracker(tracker, limit)).unwrap_or_default()
    }

    /// Keeps the index current until dropped. It writes nothing to the cluster.
    pub(crate) async fn run(&self) {
        tokio::join!(
            self.distribute(),
            self.parents.run(Some(1), |id| ready(self.resolve_parent(id))),
            self.related.run(Some(CONCURRENT_READS), |id| self.read_related(id)),
            self.sweeps.run(Some(CONCURRENT_SWEEPS), |id| self.sweep(id)),
            self.lookout.run(),
            self.cache.forget_old_reads(),
        );
    }

    /// Writes to the cluster until dropped, which ends the term.
    pub(crate) async fn lead(&self) {
        let Self { cache, embedded, metrics, pacer, status_changed, .. } = self;
        let term = Arc::new(Term::new(cache, embedded, metrics, pacer, status_changed));
        *self.term.lock() = Arc::downgrade(&term);
        cache.update(Index::queue_everything);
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
                    // So that the budget is not full again when this replica takes over.
                    (None, CacheEvent::Woken) => self.pacer.lock().spend(Instant::now()),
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

    fn resolve_parent(&self, id: ObjectId) -> Requeue {
        self.cache.refresh(id);
        if let Some(term) = self.term() {
            term.sync(Work::Parent(id));
        }
        Requeue::Never
    }

    /// Lists the names for patterns, again and again: a match that admission missed has no label.
    async fn sweep(&self, id: ObjectId) -> Requeue {
        let patterns = self.cache.index().patterns_to_sweep(id);
        let Some(first) = patterns.first() else { return Requeue::Never };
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
        Requeue::SoonAfter(Instant::now() + SHORTEST_SWEEP_INTERVAL)
    }

    async fn read_related(&self, id: ObjectId) -> Requeue {
        let (unwatched, mut requeue) = (self.cache.index().named(id).cloned(), Requeue::Never);
        if let Some(key) = &unwatched {
            requeue = self.look_for(id, key).await;
        }
        if let Some(term) = self.term() {
            term.sync(Work::Related(id));
            if unwatched.is_some() {
                term.status.report_look_up(id, self.related.due_after(id, requeue));
            }
        }
        requeue
    }

    /// Reads one that the watch lacks, again and again, unless the lookout will show that it came.
    async fn look_for(&self, id: ObjectId, key: &ObjectKey) -> Requeue {
        let kind = TypeRef::new("v1", &key.kind);
        if self.cache.update(|index| index.take_absence(id)) && self.lookout.covers(&kind) {
            return Requeue::Never;
        }
        let read = self.cache.read_related(&kind, key).await;
        self.cache.update(|index| index.put_probed(id, &read.clone().into()));
        let cause = match read {
            Ok(None) if self.lookout.covers(&kind) => return Requeue::Never,
            Ok(_) => return Requeue::Soon,
            Err(cause) => cause,
        };
        self.metrics.count_reconcile("related", "error");
        tracing::warn!(
            object = key.to_string(),
            cause = cause.to_string(),
            "cannot read; retrying"
        );
        match cause {
            Error::Refused { retry_after: Some(wait), .. } => {
                Requeue::SoonAfter(Instant::now() + LONGEST_PERIOD.min(wait))
            }
            _ => Requeue::Soon,
        }
    }
}
