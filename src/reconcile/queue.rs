//! A work queue that holds each key once, and never hands it to two workers.

use std::{
    collections::{BTreeSet, HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{Instant, timeout_at},
};

const USUAL_DEPTH: usize = 64;

pub(super) struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    depth: Gauge,
}

struct State<K> {
    phases: HashMap<K, Phase>,
    ready: VecDeque<K>,
    /// The same timers, by key and by time.
    due: HashMap<K, Instant>,
    timers: BTreeSet<(Instant, K)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Ready,
    Running,
    /// It changed while running, so that run may have missed something.
    RunAgain,
}

impl<K: Copy + Ord + Hash> Queue<K> {
    pub(super) fn new(depth: Gauge) -> Self {
        let (phases, ready, due, timers) = Default::default();
        Self {
            state: Mutex::new(State { phases, ready, due, timers }),
            changed: Notify::new(),
            depth,
        }
    }

    pub(super) fn add(&self, keys: impl IntoIterator<Item = K>) {
        self.change(|state| keys.into_iter().for_each(|key| state.add(key)));
        self.changed.notify_one();
    }

    /// Has the key run by this time. Any run that starts before then takes the place of that one.
    pub(super) fn add_by(&self, key: K, due: Instant) {
        self.change(|state| {
            let due = state.cancel(key).map_or(due, |earlier| earlier.min(due));
            state.due.insert(key, due);
            state.timers.insert((due, key));
        });
        self.changed.notify_one();
    }

    /// Whether some key is due or running.
    pub(super) fn is_busy(&self) -> bool {
        !self.state.lock().phases.is_empty()
    }

    /// Hands the keys to `work` as they become due, up to `limit` at once.
    pub(super) fn run<'a, Work>(
        &'a self,
        limit: Option<usize>,
        work: impl Fn(K) -> Work + Send + 'a,
    ) -> BoxFuture<'a, ()>
    where
        K: Send + Sync,
        Work: Future<Output = ()> + Send + 'a,
    {
        // Resolving may be costly and need no I/O, and other tasks must not wait for all of it.
        let keys = stream::repeat(()).then(|()| yield_now().then(|()| self.next())).boxed();
        keys.for_each_concurrent(limit, move |key| work(key).map(move |()| self.finish(key)))
            .boxed()
    }

    async fn next(&self) -> K {
        loop {
            match self.change(|state| state.take(Instant::now())) {
                Ok(key) => return key,
                Err(Some(timer)) => _ = timeout_at(timer, self.changed.notified()).await,
                Err(None) => self.changed.notified().await,
            }
        }
    }

    fn finish(&self, key: K) {
        self.change(|state| state.finish(key));
        self.changed.notify_one();
    }

    fn change<T>(&self, change: impl FnOnce(&mut State<K>) -> T) -> T {
        let mut state = self.state.lock();
        let before = state.depth();
        let result = change(&mut state);
        // Queues may share a gauge.
        self.depth.inc_by(state.depth() - before);
        result
    }
}

impl<K> Drop for Queue<K> {
    fn drop(&mut self) {
        self.depth.dec_by(self.state.get_mut().depth());
    }
}

impl<K> State<K> {
    fn depth(&self) -> i64 {
        self.phases.len().try_into().unwrap_or(i64::MAX)
    }
}

impl<K: Copy + Ord + Hash> State<K> {
    fn add(&mut self, key: K) {
        match self.phases.entry(key) {
            Entry::Vacant(phase) => {
                phase.insert(Phase::Ready);
                self.ready.push_back(key);
            }
            Entry::Occupied(mut phase) if *phase.get() == Phase::Running => {
                _ = phase.insert(Phase::RunAgain);
            }
            Entry::Occupied(_) => {}
        }
    }

    fn cancel(&mut self, key: K) -> Option<Instant> {
        self.due.remove(&key).inspect(|due| _ = self.timers.remove(&(*due, key)))
    }

    /// The next key, or else when the next timer ends.
    fn take(&mut self, now: Instant) -> Result<K, Option<Instant>> {
        while let Some(&(due, key)) = self.timers.first()
            && due <= now
        {
            self.cancel(key);
            self.add(key);
        }
        let key = self.ready.pop_front().ok_or_else(|| self.timers.first().map(|(due, _)| *due))?;
        self.cancel(key);
        self.phases.insert(key, Phase::Running);
        Ok(key)
    }

    fn finish(&mut self, key: K) {
        if self.phases.remove(&key) == Some(Phase::RunAgain) {
            self.add(key);
        }
        if self.phases.is_empty() {
            // A start or a relist queues everything once.
            self.phases.shrink_to(USUAL_DEPTH);
            self.ready.shrink_to(USUAL_DEPTH);
            self.due.shrink_to(USUAL_DEPTH.max(2 * self.due.len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_key_is_held_once_and_runs_again_if_it_changed_while_running() {
        let queue = Queue::new(Gauge::default());
        queue.add([1, 2, 1]);
        assert_eq!(queue.next().await, 1);
        queue.add([1, 1]);
        assert_eq!(queue.next().await, 2);
        assert_eq!(queue.next().now_or_never(), None);
        queue.finish(1);
        assert_eq!(queue.next().await, 1);
        queue.finish(1);
        queue.finish(2);
        assert_eq!((queue.next().now_or_never(), queue.depth.get()), (None, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_runs_at_its_earliest_time_unless_it_has_run_since() {
        let queue = Queue::new(Gauge::default());
        let start = Instant::now();
        for (key, minutes) in [(1, 3), (1, 2), (1, 4), (2, 1)] {
            queue.add_by(key, start + Duration::from_mins(minutes));
        }
        queue.add([2]);
        queue.finish(queue.next().await);
        assert_eq!((queue.next().await, start.elapsed()), (1, Duration::from_mins(2)));
        assert!(queue.state.lock().timers.is_empty());
    }
}
