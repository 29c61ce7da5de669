//! Why a wake-up waits, in the words that the status, the Events and the gauge use.

use std::time::Duration;

use tokio::time::Instant;

use super::{ActiveProblem, Now, stages::Blocked, turns::Delay};
use crate::{
    api::{ObjectKey, time_text},
    tracking::{Change, Suspension},
};

/// A wait of up to this long is not shown. The default quiet period is within it.
pub(in crate::reconcile) const BRIEF: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitReason {
    Suspended,
    Delayed,
    Flapping,
    Throttled,
    HeldBack,
    Staged,
    Halted,
}

impl WaitReason {
    pub(crate) const ALL: [Self; 7] = [
        Self::Suspended,
        Self::Delayed,
        Self::Flapping,
        Self::Throttled,
        Self::HeldBack,
        Self::Staged,
        Self::Halted,
    ];

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }
}

pub(in crate::reconcile) struct Wait {
    pub(in crate::reconcile) reason: WaitReason,
    pub(in crate::reconcile) message: String,
    /// When it ends, as far as that is known.
    pub(in crate::reconcile) until: Option<Instant>,
    /// Whether a user has asked for it, so that it is no failure.
    pub(in crate::reconcile) is_intended: bool,
}

impl Wait {
    pub(super) fn paced(delay: Delay, now: Now) -> Self {
        let (reason, message, until) = match delay {
            Delay::Merging(until) => {
                let time = time_text(now.wall_time(until));
                (
                    WaitReason::Delayed,
                    format!("its wake-up waits for further changes, until {time}"),
                    until,
                )
            }
            Delay::Flapping(until) => {
                let message =
                    "its inputs change more often than the breaker allows; the next wake-up waits";
                (WaitReason::Flapping, message.to_owned(), until)
            }
            Delay::Throttled(until) => {
                let message = "its wake-up waits for its turn in the cluster-wide budget";
                (WaitReason::Throttled, message.to_owned(), until)
            }
        };
        Self { reason, message, until: Some(until), is_intended: reason == WaitReason::Delayed }
    }

    /// `viewer` is the workload that waits. It learns no name from another namespace.
    pub(super) fn staged(blocked: &Blocked, viewer: &ObjectKey, now: Now) -> Self {
        let cause = Change::describe(std::slice::from_ref(&blocked.input), viewer);
        let (reason, message) = match blocked.failed.as_ref().map(|it| it.as_seen_by(viewer)) {
            None => (
                WaitReason::Staged,
                format!("{cause}; the restart waits for other workloads to finish their rollouts"),
            ),
            Some(failed) => (
                WaitReason::Halted,
                format!(
                    "{cause}, and {failed} has not finished its rollout in time; this workload keeps its pods"
                ),
            ),
        };
        Self {
            reason,
            message,
            until: blocked.until.map(|time| now.instant_of(time)),
            is_intended: false,
        }
    }

    pub(in crate::reconcile) fn suspended(suspension: &Suspension) -> Self {
        let message = suspension.message.clone();
        Self {
            reason: WaitReason::Suspended,
            message,
            until: None,
            is_intended: !suspension.is_fault,
        }
    }

    pub(super) fn problem(&self, now: Now) -> ActiveProblem {
        let problem =
            ActiveProblem::new(&self.reason.name(), self.message.clone(), self.until, now);
        ActiveProblem { wait: Some(self.reason), is_intended: self.is_intended, ..problem }
    }
}
