//! The wake-ups that the breaker or the budget is holding, for the status, the log and the metrics.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Loop,
    pacing::{Cause, Hold},
};
use crate::{
    api::ObjectKey,
    tracking::{ObjectId, Parent},
};

pub(super) type Delays = BTreeMap<ObjectId, Delay>;

#[derive(Clone)]
pub(crate) struct Delay {
    pub(crate) parent: ObjectKey,
    pub(crate) until: Timestamp,
    trackers: Vec<Arc<str>>,
    hold: Hold,
}

impl Delay {
    pub(crate) fn reason(&self) -> String {
        format!("{:?}", self.hold.cause)
    }

    pub(crate) fn message(&self) -> &'static str {
        match self.hold.cause {
            Cause::Flapping => {
                "its inputs change more often than the breaker allows; the next wake-up waits"
            }
            Cause::Throttled | Cause::Merging => {
                "its wake-up waits for its turn in the cluster-wide budget"
            }
        }
    }
}

impl Loop {
    pub(crate) fn delays_of(&self, tracker: &str) -> Vec<Delay> {
        let delays = self.delays.lock();
        delays
            .values()
            .filter(|delay| delay.trackers.iter().any(|name| **name == *tracker))
            .cloned()
            .collect()
    }

    /// Returns when to come back, if the wake-up that `trackers` owe the parent must wait.
    pub(super) fn hold_wake_up(&self, parent: &Parent, trackers: &[Arc<str>]) -> Option<Instant> {
        let now = Instant::now();
        let hold = self.pacer.lock().hold(parent.id, now)?;
        let delay = (hold.cause != Cause::Merging).then(|| {
            let until = Timestamp::now().checked_add(hold.until - now).unwrap_or(Timestamp::MAX);
            Delay { parent: parent.key.clone(), until, trackers: trackers.to_vec(), hold }
        });
        self.set_delay(parent.id, delay);
        Some(hold.until)
    }

    /// When the parent's open breaker closes. It stays on show until then, even at the moments when
    /// a flapping value happens to be the one last acted on.
    pub(super) fn breaker_closes(&self, parent: ObjectId) -> Option<Instant> {
        let hold = self.delays.lock().get(&parent)?.hold;
        (hold.cause == Cause::Flapping && hold.until > Instant::now()).then_some(hold.until)
    }

    pub(super) fn settle_wake_up(&self, parent: ObjectId, was_woken: bool) {
        self.pacer.lock().settle(parent, was_woken, Instant::now());
        self.set_delay(parent, None);
    }

    fn set_delay(&self, parent: ObjectId, delay: Option<Delay>) {
        let mut delays = self.delays.lock();
        if delays.get(&parent).map(|known| known.hold) == delay.as_ref().map(|delay| delay.hold) {
            return;
        }
        if let Some(old) = delays.remove(&parent) {
            self.metrics.count_delayed(&old.reason(), -1);
        }
        if let Some(delay) = delay {
            // The budget may hold thousands at once, and that is its job.
            if delay.hold.cause == Cause::Flapping {
                tracing::warn!(
                    parent = delay.parent.to_string(),
                    until = format!("{:.0}", delay.until),
                    "the breaker is holding a wake-up"
                );
            }
            self.metrics.count_delayed(&delay.reason(), 1);
            delays.insert(parent, delay);
        }
        self.tallied.notify_one();
    }
}
