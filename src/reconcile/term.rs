//! What only the leader runs: the workers, and the one lock around its state.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    Embedded, Metrics,
    cache::{Cache, CacheEvent},
    events::EventSender,
    hooks::Callers,
    queue::Queue,
    reconciler::SyncError,
    state::{Attempt, LeaderState, Notice, Now},
    suspension::Namespaces,
    task::{Task, TrackedParent},
};
use crate::tracking::ObjectId;

const WORKERS: usize = 8;
/// By then this term has looked at the parents that earlier ones owed a wake-up.
const CATCHING_UP: Duration = Duration::from_mins(10);

/// It ends when it is dropped.
pub(super) struct Term {
    pub(super) cache: Arc<Cache>,
    pub(super) embedded: Embedded,
    pub(super) callers: Callers,
    pub(super) namespaces: Namespaces,
    /// The staged Trackers whose rollouts have been taken over from earlier leaders.
    pub(super) adopted: tokio::sync::Mutex<Vec<Arc<str>>>,
    state: Arc<Mutex<LeaderState>>,
    writes: Queue<Task>,
    /// Apart from the writes, which must not wait for somebody's hook.
    calls: Queue<Task>,
    events: EventSender,
    metrics: Metrics,
    status_changed: Arc<Notify>,
}

impl Term {
    pub(super) fn new(
        cache: &Arc<Cache>,
        state: &Arc<Mutex<LeaderState>>,
        embedded: &Embedded,
        metrics: &Metrics,
        status_changed: &Arc<Notify>,
    ) -> Self {
        Self {
            cache: cache.clone(),
            embedded: embedded.clone(),
            callers: Callers::default(),
            namespaces: Namespaces::default(),
            adopted: tokio::sync::Mutex::default(),
            state: state.clone(),
            writes: Queue::new(metrics.queue_depth.clone()),
            calls: Queue::new(metrics.queue_depth.clone()),
            events: EventSender::new(cache, metrics),
            metrics: metrics.clone(),
            status_changed: status_changed.clone(),
        }
    }

    pub(super) async fn run(&self) {
        let catching_up = async {
            sleep(CATCHING_UP).await;
            self.cache.handover.lock().forget_earlier_terms();
        };
        tokio::join!(
            catching_up,
            self.writes.run(Some(WORKERS), |task| self.sync(task)),
            self.calls.run(None, |task| self.call_if_due(task)),
            self.events.run(|| self.writes.is_busy()),
        );
    }

    /// For the lines that only `--log-level debug` shows. The others name their object themselves.
    pub(super) fn span(&self, task: Task, id: ObjectId) -> tracing::Span {
        let name = || {
            let index = self.cache.index();
            let parent = index.parent(id).map(|parent| parent.key.to_string());
            parent.or_else(|| Some(index.related(id)?.key.to_string()))
        };
        tracing::debug_span!("reconcile", role = task.role(), object = name())
    }

    fn queue(&self, task: Task) -> &Queue<Task> {
        if matches!(task, Task::Call(_) | Task::Turn) { &self.calls } else { &self.writes }
    }

    pub(super) fn add(&self, task: Task) {
        self.queue(task).add([task]);
    }

    /// Runs `change` on the state, and then carries out its effects. It must not touch the index.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut LeaderState, Now) -> T) -> T {
        let now = Now { instant: Instant::now(), wall: self.cache.installation.client.now() };
        let (result, effects) = {
            let mut state = self.state.lock();
            (change(&mut state, now), state.take_effects(now))
        };
        for (task, due) in effects.due {
            if due <= now.instant { self.add(task) } else { self.queue(task).add_by(task, due) }
        }
        for notice in effects.notices {
            // A problem also ends when its parent does.
            let parent = self.cache.index().parent(ObjectId::of(&notice.parent.key)).cloned();
            if let Some(parent) =
                parent.filter(|it| !it.is_terminating || notice.reason != Notice::RECOVERED)
            {
                self.events.record(&parent, notice, now.wall);
            }
        }
        effects.restated.into_iter().for_each(|id| self.queue_conditions(id));
        effects
            .waits
            .into_iter()
            .for_each(|(reason, change)| self.metrics.count_delayed(reason, change));
        effects.woken.iter().for_each(|parent| self.metrics.count_wakeup(&parent.tracker));
        if effects.has_news {
            self.status_changed.notify_one();
        }
        result
    }

    /// Counts and ends an attempt. Returns when the next is due, if it needs one.
    pub(super) fn finish(&self, task: Task, attempt: Attempt) -> Option<Instant> {
        let result = match attempt {
            Attempt::Done | Attempt::Unfinished => "ok",
            Attempt::Failed(SyncError::Outdated, ..) => "conflict",
            Attempt::Failed(..) => "error",
        };
        self.metrics.count_reconcile(task.role(), result);
        self.update(|state, now| state.finish(task, attempt, now))
    }

    pub(super) fn on_event(&self, event: CacheEvent) {
        match event {
            CacheEvent::AttachmentChanged(key) => self.add(Task::Call(key)),
            CacheEvent::Reverted(parents) => {
                self.update(|state, now| state.report_reverts(parents, now));
            }
            CacheEvent::SuspensionChanged(namespace) => {
                self.update(|state, now| state.reconsider(&namespace, now));
            }
            CacheEvent::Woken => {}
        }
    }

    pub(super) fn queue_conditions(&self, id: ObjectId) {
        let task = Task::Conditions(id);
        let keeps_one = (self.cache.index().parent(id)).is_some_and(|parent| {
            parent.trackers().any(|tracker| tracker.status_condition().is_some())
        });
        // Running it once more is what withdraws its failure.
        if keeps_one || self.state.lock().is_failing(task) {
            self.add(task);
        }
    }

    pub(super) fn report_references(&self, id: ObjectId) {
        let found = (self.cache.index().problems(id))
            .map(|(tracker, parent, summary)| {
                (TrackedParent::new(tracker, parent), summary.clone())
            })
            .collect();
        let is_guest = self.cache.installation.guest_for.is_some();
        self.update(|state, now| state.report_references(id, found, is_guest, now));
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.update(|state, _| state.end_term());
        self.cache.handover.lock().end_term();
    }
}
