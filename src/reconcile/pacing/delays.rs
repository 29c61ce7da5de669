//! Holds wake-ups back, and shows in the status, the log and the metrics why they wait.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{
    FLAPPING, Pacer, Restart, THROTTLED,
    turns::{Delay, Turns},
};
use crate::{
    api::time_text,
    reconcile::{
        ActiveProblem, Metrics,
        keys::{TrackedParent, WakeKey},
        queue::Requeue,
        status::{ProblemSource, Reporter, wall_time},
    },
};

pub(in crate::reconcile) struct Delays {
    pacer: Arc<Mutex<Pacer>>,
    status: Arc<Reporter>,
    metrics: Metrics,
    turns: Mutex<Turns>,
    /// The delays that the status and the metrics show.
    shown: Mutex<HashMap<WakeKey, Delay>>,
    changed: Notify,
}

impl Delays {
    pub(in crate::reconcile) fn new(
        pacer: &Arc<Mutex<Pacer>>,
        status: &Arc<Reporter>,
        metrics: &Metrics,
    ) -> Self {
        let (turns, shown, changed) = Default::default();
        Self {
            pacer: pacer.clone(),
            status: status.clone(),
            metrics: metrics.clone(),
            turns,
            shown,
            changed,
        }
    }

    /// Asks to wake a parent under these Trackers. `None` lets it go ahead, until it is settled or
    /// its turn is given back.
    ///
    /// With none owed, only an open breaker holds. It stays on show even while a flapping value
    /// happens to be the one last acted on.
    pub(in crate::reconcile) fn hold(
        &self,
        key: WakeKey,
        owed: &[TrackedParent],
        restart: Option<Restart>,
    ) -> Option<Requeue> {
        let now = Instant::now();
        let Some(parent) = owed.first() else {
            let Delay::Flapping(until) = *self.shown.lock().get(&key)? else { return None };
            return (until > now).then_some(Requeue::At(until));
        };
        let delay = self.turns.lock().request(
            &self.pacer.lock(),
            key,
            &parent.key.namespace,
            restart,
            now,
        )?;
        self.changed.notify_one();
        self.show(key, Some(delay), owed);
        Some(match delay {
            Delay::Merging(until) | Delay::Flapping(until) => Requeue::At(until),
            Delay::Throttled(_) => Requeue::Never,
        })
    }

    /// Ends what was owed: it was `woken` under these Trackers, or is as it was, or gone.
    pub(in crate::reconcile) fn settle(&self, key: WakeKey, woken: &[TrackedParent]) {
        self.turns.lock().settle(&mut self.pacer.lock(), key, !woken.is_empty(), Instant::now());
        for parent in woken {
            self.metrics.count_wakeup(&parent.tracker);
        }
        self.changed.notify_one();
        self.show(key, None, &[]);
    }

    /// Frees the key's turn, if it has one that it did not use.
    pub(in crate::reconcile) fn give_back(&self, key: WakeKey) {
        if self.turns.lock().give_back(key) {
            self.changed.notify_one();
        }
    }

    /// Takes no turn for the key until it asks again, when it gets its place back.
    pub(in crate::reconcile) fn step_aside(&self, key: WakeKey) {
        self.turns.lock().leave_line(key);
        self.give_back(key);
    }

    /// Ends what was owed with a call that spends its turn, and that the breaker does not count.
    /// `woken` is `None` for another try of the same wake-up.
    pub(in crate::reconcile) fn settle_unflapping(
        &self,
        key: WakeKey,
        woken: Option<&TrackedParent>,
    ) {
        self.turns.lock().use_turn(&mut self.pacer.lock(), key, Instant::now());
        if let Some(parent) = woken {
            self.metrics.count_wakeup(&parent.tracker);
        }
        self.settle(key, &[]);
    }

    /// Waits for a throttled wake-up's turn to come. For one consumer.
    pub(in crate::reconcile) async fn next_turn(&self) -> WakeKey {
        loop {
            let next = self.turns.lock().next(&self.pacer.lock(), Instant::now());
            match next {
                Ok(key) => return key,
                Err(Some(at)) => _ = timeout_at(at, self.changed.notified()).await,
                Err(None) => self.changed.notified().await,
            }
        }
    }

    fn show(&self, key: WakeKey, delay: Option<Delay>, owed: &[TrackedParent]) {
        let delay = delay.filter(|delay| !matches!(delay, Delay::Merging(_)));
        let old = match delay {
            Some(delay) => self.shown.lock().insert(key, delay),
            None => self.shown.lock().remove(&key),
        };
        if old == delay {
            return;
        }
        let reason = |delay| if let Delay::Flapping(_) = delay { FLAPPING } else { THROTTLED };
        old.inspect(|old| self.metrics.count_delayed(reason(*old), -1));
        delay.inspect(|new| self.metrics.count_delayed(reason(*new), 1));
        let source = ProblemSource::Delay(key);
        let problems = |reason, message, until| {
            let problem = ActiveProblem::new(reason, message, Some(wall_time(until)));
            owed.iter().map(|parent| (parent.clone(), problem.clone())).collect()
        };
        match delay {
            Some(Delay::Flapping(until)) => {
                let parent = owed.first().map(|parent| parent.key.to_string());
                tracing::warn!(
                    parent,
                    until = time_text(wall_time(until)),
                    "the breaker is holding a wake-up"
                );
                let message =
                    "its inputs change more often than the breaker allows; the next wake-up waits";
                self.status.announce(source, problems(FLAPPING, message, until));
            }
            // The budget may hold thousands at once, and that is its job.
            Some(Delay::Throttled(until)) => {
                let message = "its wake-up waits for its turn in the cluster-wide budget";
                self.status.set(source, problems(THROTTLED, message, until));
            }
            _ => self.status.clear(source),
        }
    }
}

impl Drop for Delays {
    fn drop(&mut self) {
        self.metrics.forget_delayed();
    }
}
