//! A work queue that holds each key once, never hands it to two workers, and backs off per key.

use std::{
    collections::{BTreeSet, HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

const USUAL_DEPTH: usize = 64;
const FIRST_DELAY: Duration = Duration::from_millis(200);
/// Also how long a Secret that was created without its label can go unnoticed.
const LONGEST_DELAY: Duration = Duration::from_mins(2);

pub(super) fn next_delay(last: Duration) -> Duration {
    (last * 2).clamp(FIRST_DELAY, LONGEST_DELAY)
}

/// When a key should run again even if nothing changes.
#[derive(Clone, Copy)]
pub(super) enum Retry {
    Never,
    /// After its backoff.
    Soon,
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

    /// For one consumer. Every key that it returns must be given back to [`Self::finish`].
    pub(super) async fn next(&self) -> K {
        loop {
            match self.change(|state| state.take(Instant::now())) {
                Ok(key) => return key,
                Err(Some(timer)) => _ = timeout_at(timer, self.changed.notified()).await,
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// Returns when the key's timer ends, if it has one.
    pub(super) fn finish(&self, key: K, retry: Retry) -> Option<Instant> {
        let due = self.change(|state| {
            state.finish(key, retry);
            state.backoffs.get(&key).map(|(_, due)| *due)
        });
        self.changed.notify_one();
        due
    }

    /// Takes back the keys of a consumer that was dropped before it finished them.
    pub(super) fn resume(&self) {
        self.change(|state| {
            for (key, stage) in state.stages.iter_mut().filter(|(_, stage)| **stage != Stage::Ready)
            {
                *stage = Stage::Ready;
                state.ready.push_back(*key);
            }
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State<K>) -> T) -> T {
        let mut state = self.state.lock();
        let depth = |state: &State<K>| i64::try_from(state.stages.len()).unwrap_or(i64::MAX);
        let before = depth(&state);
        let result = change(&mut state);
        // Queues may share a gauge.
        self.depth.inc_by(depth(&state) - before);
        result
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

    fn finish(&mut self, key: K, retry: Retry) {
        if self.stages.remove(&key) == Some(Stage::RunAgain) {
            self.add(key);
        }
        if self.stages.is_empty() {
            // A start or a relist queues everything once.
            self.stages.shrink_to(USUAL_DEPTH);
            self.ready.shrink_to(USUAL_DEPTH);
        }
        let backoff = self.backoffs.remove(&key);
        let was_waiting = backoff.is_some_and(|(_, due)| self.timers.remove(&(due, key)));
        let (delay, due) = match (retry, backoff) {
            (Retry::Never, _) => return,
            (Retry::At(due), _) => (Duration::ZERO, due),
            // Only a timer's own run lengthens the delay, or a burst of events would max it out.
            (Retry::Soon, Some((delay, due))) if was_waiting && !delay.is_zero() => (delay, due),
            (Retry::Soon, _) => {
                let delay = next_delay(backoff.map_or(Duration::ZERO, |(delay, _)| delay));
                (delay, Instant::now() + delay)
            }
        };
        self.backoffs.insert(key, (delay, due));
        self.timers.insert((due, key));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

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
        queue.finish(1, Retry::Never);
        assert_eq!(queue.next().await, 1);
        queue.finish(1, Retry::Never);
        queue.finish(2, Retry::Never);
        assert_eq!((queue.next().now_or_never(), queue.depth.get()), (None, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn the_delay_doubles_up_to_a_cap_and_success_resets_it() {
        let queue = Queue::new(Gauge::default());
        queue.add([1]);
        queue.next().await;
        for doublings in 0..12 {
            queue.finish(1, Retry::Soon);
            assert_eq!(
                wait_for_next(&queue).await,
                (1, (FIRST_DELAY * (1 << doublings)).min(LONGEST_DELAY))
            );
        }
        queue.finish(1, Retry::Never);
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Retry::Soon);
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_comes_back_at_its_time_or_sooner_if_it_then_fails() {
        let (queue, hour) = (Queue::new(Gauge::default()), Duration::from_hours(1));
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Retry::At(Instant::now() + hour));
        assert_eq!(wait_for_next(&queue).await, (1, hour));
        queue.finish(1, Retry::At(Instant::now() + hour));
        queue.add([1]);
        queue.next().await;
        queue.finish(1, Retry::Soon);
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }

    #[tokio::test(start_paused = true)]
    async fn events_skip_the_delay_without_lengthening_it() {
        let queue = Queue::new(Gauge::default());
        for _ in 0..20 {
            queue.add([1]);
            assert_eq!(wait_for_next(&queue).await, (1, Duration::ZERO));
            queue.finish(1, Retry::Soon);
        }
        assert_eq!(wait_for_next(&queue).await, (1, FIRST_DELAY));
    }
}
