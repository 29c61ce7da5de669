//! A work queue that holds each key once, never hands it to two workers, and backs off per key.

use std::{
    collections::{BTreeSet, HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
    time::Duration,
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
const FIRST_DELAY: Duration = Duration::from_millis(200);
/// Also how long a Secret that was created without its label can go unnoticed.
pub(super) const LONGEST_DELAY: Duration = Duration::from_mins(2);

pub(super) fn next_delay(last: Duration) -> Duration {
    (last * 2).clamp(FIRST_DELAY, LONGEST_DELAY)
}

/// When a key should run again even if nothing changes.
#[derive(Clone, Copy)]
pub(super) enum Requeue {
    Never,
    /// After its backoff.
    Soon,
    /// The same, but not before then.
    SoonAfter(Instant),
    At(Instant),
}

pub(super) struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    depth: Gauge,
}

struct State<K> {
    stages: HashMap<K, Stage>,
    ready: VecDeque<K>,
    /// For each key that is backing off: the delay it last got, and when that ends.
    backoffs: HashMap<K, (Duration, Instant)>,
    timers: BTreeSet<(Instant, K)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Ready,
    Running,
    /// It changed while running, so that run may have missed something.
    RunAgain,
}

impl<K: Copy + Ord + Hash> Queue<K> {
    pub(super) fn new(depth: Gauge) -> Self {
        let state = State {
            stages: HashMap::new(),
            ready: VecDeque::new(),
            backoffs: HashMap::new(),
            timers: BTreeSet::new(),
        };
        Self { state: Mutex::new(state), changed: Notify::new(), depth }
    }

    /// A key that is backing off runs at once too: what changed may be what it was waiting for.
    pub(super) fn add(&self, keys: impl IntoIterator<Item = K>) {
        self.change(|state| keys.into_iter().for_each(|key| state.add(key)));
        self.changed.notify_one();
    }

    /// Hands the keys to `work` as they become due, up to `limit` at once. It says when to come back.
    pub(super) fn run<'a, Work>(
        &'a self,
        limit: Option<usize>,
        work: impl Fn(K) -> Work + Send + 'a,
    ) -> BoxFuture<'a, ()>
    where
        K: Send + Sync,
        Work: Future<Output = Requeue> + Send + 'a,
    {
        // Resolving may be costly and need no I/O, and other tasks must not wait for all of it.
        let keys = stream::repeat(()).then(|()| yield_now().then(|()| self.next())).boxed();
        keys.for_each_concurrent(limit, move |key| {
            work(key).map(move |next| self.finish(key, next))
        })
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

    /// When a key that is running would come back, if it ended with `requeue`.
    pub(super) fn due_after(&self, key: K, requeue: Requeue) -> Option<Instant> {
        self.state.lock().backoff_after(key, requeue).map(|(_, due)| due)
    }

    fn finish(&self, key: K, requeue: Requeue) {
        self.change(|state| state.finish(key, requeue));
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
        self.stages.len().try_into().unwrap_or(i64::MAX)
    }
}

impl<K: Copy + Ord + Hash> State<K> {
    fn add(&mut self, key: K) {
        match self.stages.entry(key) {
            Entry::Vacant(stage) => {
                stage.insert(Stage::Ready);
                self.ready.push_back(key);
            }
            Entry::Occupied(mut stage) if *stage.get() == Stage::Running => {
                _ = stage.insert(Stage::RunAgain);
            }
            Entry::Occupied(_) => {}
        }
    }

    /// The next key, or else when the next timer ends.
    fn take(&mut self, now: Instant) -> Result<K, Option<Instant>> {
        while let Some(&(due, key)) = self.timers.first()
            && due <= now
        {
            self.timers.pop_first();
            self.add(key);
        }
        let key = self.ready.pop_front().ok_or_else(|| self.timers.first().map(|(due, _)| *due))?;
        self.stages.insert(key, Stage::Running);
        Ok(key)
    }

    fn finish(&mut self, key: K, requeue: Requeue) {
        if self.stages.remove(&key) == Some(Stage::RunAgain) {
            self.add(key);
        }
        if self.stages.is_empty() {
            // A start or a relist queues everything once.
            self.stages.shrink_to(USUAL_DEPTH);
            self.ready.shrink_to(USUAL_DEPTH);
        }
        let next = self.backoff_after(key, requeue);
        if let Some((_, due)) = self.backoffs.remove(&key) {
            self.timers.remove(&(due, key));
        }
        self.backoffs.extend(next.map(|next| (key, next)));
        self.timers.extend(next.map(|(_, due)| (due, key)));
    }

    fn backoff_after(&self, key: K, requeue: Requeue) -> Option<(Duration, Instant)> {
        match (requeue, self.backoffs.get(&key).copied()) {
            (Requeue::Never, _) => None,
            (Requeue::At(due), _) => Some((Duration::ZERO, due)),
            (Requeue::SoonAfter(earliest), _) => self
                .backoff_after(key, Requeue::Soon)
                .map(|(delay, due)| (delay, due.max(earliest))),
            // Only a timer's own run lengthens the delay, or a burst of events would max it out.
            (Requeue::Soon, Some((delay, due)))
                if !delay.is_zero() && self.timers.contains(&(due, key)) =>
            {
                Some((delay, due))
            }
            (Requeue::Soon, last) => {
                let delay = next_delay(last.map_or(Duration::ZERO, |(delay, _)| delay));
                Some((delay, Instant::now() + delay))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait_for_next(queue: &Queue<u8>) -> (u8, Duration) {
        let start = Instant::now();
        (queue.next().await, start.elapsed())
    }

    #[tokio::test]
    async fn a_key_is_held_once_and_runs_again_if_it_changed_while_running() {
        let queue = Queue::new(Gauge::default());
        queue.add([1, 2, 1]);
        assert_eq!(queue.next().await, 1);
        queue.add([1, 1]);
        assert_eq!(queue.next().await, 2);
        assert_eq!(queue.next().now_or_never(), None);
        queue.finish(1, Requeue::Never);
        assert_eq!(queue.next().await, 1);
        queue.finish(1, Requeue::Never);
        queue.finish(2, Requeue::Never);
        assert_eq!((queue.next().now_or_never(), queue.depth.get()), (None, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn the_delay_doubles_up_to_a_cap_and_success_resets_it() {
        let queue = Queue::new(Gauge::default());
        queue.add([1]);
        queue.next().await;
        for doublings in 0..12 {
            queue.finish(1, Requeue::Soon);
            assert_eq!(
                wait_for_next(&queue).await,
                (1, (FIRST_DELAY * (1 << doublings)).min(LONGEST_DELAY))
            );
        }
        queue.finish(1, Requeue::Never);
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Requeue::Soon);
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_comes_back_at_its_time_or_sooner_if_it_then_fails() {
        let (queue, hour) = (Queue::new(Gauge::default()), Duration::from_hours(1));
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Requeue::At(Instant::now() + hour));
        assert_eq!(wait_for_next(&queue).await, (1, hour));
        queue.finish(1, Requeue::At(Instant::now() + hour));
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Requeue::Soon);
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_limit_lengthens_a_wait_and_never_shortens_it() {
        let queue = Queue::new(Gauge::default());
        queue.add([1]);
        queue.next().await;
        for (asked, waited) in [(1000, 1000), (0, 400), (100, 800)] {
            queue.finish(1, Requeue::SoonAfter(Instant::now() + Duration::from_millis(asked)));
            assert_eq!(wait_for_next(&queue).await, (1, Duration::from_millis(waited)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn events_skip_the_delay_without_lengthening_it() {
        let queue = Queue::new(Gauge::default());
        for _ in 0..20 {
            queue.add([1]);
            assert_eq!(wait_for_next(&queue).await, (1, Duration::ZERO));
            queue.finish(1, Requeue::Soon);
        }
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }
}
