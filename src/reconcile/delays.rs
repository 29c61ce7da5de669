//! The wake-ups that the breaker or the budget is holding, for the status, the log and the metrics.

use tokio::time::Instant;

use super::{
    Loop, Notice,
    board::{Place, Topic},
    pacing::{Cause, Hold},
    reports::wall_time,
};
use crate::{api::time_text, tracking::ObjectId};

impl Loop {
    /// Returns when to come back, if the wake-up that is owed at `places` must wait. `id` is what
    /// the breaker counts for.
    pub(super) fn hold_wake_up(&self, id: ObjectId, places: &[Place]) -> Option<Instant> {
        let hold = self.pacer.lock().hold(id, Instant::now())?;
        self.set_delay(id, (hold.cause != Cause::Merging).then_some(hold), places);
        Some(hold.until)
    }

    /// When the open breaker closes. It stays on show until then, even at the moments when a
    /// flapping value happens to be the one last acted on.
    pub(super) fn breaker_closes(&self, id: ObjectId) -> Option<Instant> {
        let hold = *self.delays.lock().get(&id)?;
        (hold.cause == Cause::Flapping && hold.until > Instant::now()).then_some(hold.until)
    }

    pub(super) fn settle_wake_up(&self, id: ObjectId, was_woken: bool) {
        self.pacer.lock().settle(id, was_woken, Instant::now());
        self.set_delay(id, None, &[]);
    }

    fn set_delay(&self, id: ObjectId, hold: Option<Hold>, places: &[Place]) {
        let old = match hold {
            Some(hold) => self.delays.lock().insert(id, hold),
            None => self.delays.lock().remove(&id),
        };
        if old == hold {
            return;
        }
        let reason = |hold: Hold| format!("{:?}", hold.cause);
        if let Some(old) = old {
            self.metrics.count_delayed(&reason(old), -1);
        }
        let Some(hold) = hold else {
            return self.clear(Topic::Delay(id));
        };
        self.metrics.count_delayed(&reason(hold), 1);
        let until = wall_time(hold.until);
        let notices = |message| {
            let notice = Notice::new(&reason(hold), message, Some(until));
            places.iter().map(|place| (place.clone(), notice.clone())).collect()
        };
        if hold.cause == Cause::Flapping {
            let parent = places.first().map(|(_, parent)| parent.to_string());
            tracing::warn!(parent, until = time_text(until), "the breaker is holding a wake-up");
            let message =
                "its inputs change more often than the breaker allows; the next wake-up waits";
            self.announce(Topic::Delay(id), notices(message));
        } else {
            // The budget may hold thousands at once, and that is its job.
            let message = "its wake-up waits for its turn in the cluster-wide budget";
            self.post(Topic::Delay(id), notices(message));
        }
    }
}
