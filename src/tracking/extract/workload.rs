//! What a parent with a pod template says about its restarts, and how its pods are doing.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::{TypeRef, object, parse_period},
    labels,
    tracking::{
        Change, Progress, Related, Rollout, Staged, Tracker, Trial, extract::references::Inputs,
    },
};

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(crate) struct Workload {
    /// The result of `delayExpression`, or why there is none.
    pub(in crate::tracking) delay: Result<Duration, String>,
    /// By its status, which may be about an earlier generation.
    pub(crate) health: Health,
    /// Whether its status is about this generation.
    is_observed: bool,
    /// Whether all of its pods are of the current template, ready or not.
    is_updated: bool,
    /// Whether it has replaced all the pods that it is going to, and they are ready as far as its kind tells.
    is_rolled_out: bool,
    /// Whether its controller says that the rollout has passed its deadline.
    is_stuck: bool,
    /// How many of the desired pods are ready; 0 if its kind does not tell.
    ready: u32,
    /// Whether a pod of the current template may be running.
    pub(in crate::tracking) has_started: bool,
    /// The staged rollout that it is in. Empty if there is none.
    pub(crate) rollout: Rollout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// A new template replaces no pod: it is paused, scaled to zero or updated `OnDelete`.
    Idle,
    /// No pod is ready.
    Down,
    /// Some pods are not ready, or are of an older template.
    Degraded,
    Ready,
}

#[derive(Clone, Copy)]
pub(in crate::tracking) enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

/// A workload's counts of pods, in the same words for each kind.
struct Pods {
    /// How many a rollout is to replace.
    to_update: i64,
    desired: i64,
    existing: i64,
    updated: i64,
    available: i64,
}

impl Workload {
    /// `None` unless the Tracker restarts.
    pub(super) fn read(tracker: &Tracker, inputs: &Inputs<'_>) -> Option<Self> {
        let (restart, object) = (tracker.restart()?, inputs.object);
        let delay = restart.delay.as_ref().map_or(Ok(Duration::ZERO), |program| {
            match inputs.string(program)?.as_str() {
                "" => Ok(Duration::ZERO),
                text => Ok(parse_period(text)?),
            }
        });
        let pods = WorkloadKind::of(&tracker.parent).map(|kind| kind.pods(object));
        let ready_when = tracker.staged().and_then(|staged| staged.ready_when.as_ref());
        // An error is what a status that is not there yet gives.
        let is_ready = ready_when.map(|program| inputs.holds(Some(program)) == Ok(true));
        let is_observed = (object["status"]["observedGeneration"].as_i64())
            .map_or(pods.is_none(), |seen| Some(seen) >= object["metadata"]["generation"].as_i64());
        let rollout = &object["metadata"]["annotations"][labels::rollout_annotation(&tracker.name)];
        let health = health(&object["spec"], pods.as_ref(), is_ready);
        let is_stuck = |condition: &Value| condition["reason"] == "ProgressDeadlineExceeded";
        Some(Self {
            delay,
            health,
            is_rolled_out: match (health, &pods) {
                (Health::Idle, Some(pods)) => pods.existing <= pods.updated,
                (Health::Idle, None) => object["spec"]["replicas"] == 0,
                _ => health == Health::Ready || pods.is_none() && is_ready.is_none(),
            },
            is_stuck: object::items(&object["status"]["conditions"]).iter().any(is_stuck),
            is_observed,
            is_updated: pods.as_ref().is_none_or(Pods::are_updated),
            ready: pods
                .as_ref()
                .and_then(|it| it.available.min(it.desired).try_into().ok())
                .unwrap_or_default(),
            has_started: pods.map_or(is_ready != Some(false), |pods| {
                is_observed && pods.available > pods.existing - pods.updated
            }),
            rollout: Rollout::parse(object::text(rollout)),
        })
    }

    pub(crate) fn delay(&self) -> Duration {
        self.delay.as_ref().copied().unwrap_or_default()
    }

    /// Whether its pods are of the template as it is now, and as ready as before the trial.
    pub(crate) fn has_finished(&self, trial: &Trial) -> bool {
        let is_as_before =
            trial.ready.is_some_and(|before| self.is_updated && self.ready >= before);
        self.is_observed && (self.health == Health::Ready || is_as_before)
    }

    /// Whether its unfinished rollout is known to be on the present content of `input`.
    pub(in crate::tracking) fn is_on_trial_with(&self, change: &Change, input: &Related) -> bool {
        let trial = self.rollout.0.get(&change.tag);
        trial.is_some_and(|trial| trial.since.as_second() > input.written.time().as_second())
    }

    /// How the rollout of its present template stands.
    pub(crate) fn progress(&self, tracker: &Tracker, now: Timestamp) -> Progress {
        let is_overdue = self.deadline(tracker).is_some_and(|deadline| deadline <= now);
        if is_overdue || self.is_observed && self.is_stuck && !self.is_rolled_out {
            Progress::Failed
        } else if self.is_observed && self.is_rolled_out && self.rollout.0.is_empty() {
            Progress::Current
        } else {
            Progress::Rolling
        }
    }

    /// When the first of its unfinished trials times out.
    pub(crate) fn deadline(&self, tracker: &Tracker) -> Option<Timestamp> {
        let staged = tracker.staged().filter(|_| self.health != Health::Idle)?;
        self.rollout
            .0
            .values()
            .filter(|trial| !self.has_finished(trial))
            .map(|trial| trial.deadline(staged))
            .min()
    }

    /// Its rollout after a restart for these changes. One that has no pods to lose starts no trial.
    pub(crate) fn rollout_on(
        &self,
        changes: &[Change],
        staged: &Staged,
        now: Timestamp,
    ) -> Rollout {
        let mut trials = self.rollout.0.clone();
        let fresh = Trial { since: now, is_retry: false, ready: None };
        if self.health == Health::Ready {
            for trial in trials.values_mut() {
                *trial = fresh;
            }
        }
        for Change { tag, .. } in changes {
            match (trials.get_mut(tag), self.health) {
                (Some(trial), _) => {
                    trial.is_retry |= trial.deadline(staged) <= now;
                    trial.since = now;
                }
                (None, Health::Ready) => _ = trials.insert(*tag, fresh),
                (None, Health::Degraded) => {
                    _ = trials.insert(*tag, Trial { ready: Some(self.ready), ..fresh })
                }
                (None, Health::Idle | Health::Down) => {}
            }
        }
        Rollout(trials)
    }
}

fn health(spec: &Value, pods: Option<&Pods>, is_ready: Option<bool>) -> Health {
    let is_idle = spec["paused"] == true
        || spec["replicas"] == 0
        || spec["updateStrategy"]["type"] == "OnDelete"
        || pods.is_some_and(|pods| pods.to_update <= 0);
    if is_idle {
        Health::Idle
    } else if is_ready.unwrap_or_else(|| pods.is_some_and(Pods::are_rolled_out)) {
        Health::Ready
    } else if pods.is_some_and(|pods| pods.available == 0) {
        Health::Down
    } else {
        Health::Degraded
    }
}

impl Pods {
    /// As `kubectl rollout status` has it.
    fn are_rolled_out(&self) -> bool {
        self.are_updated() && self.available >= self.desired
    }

    /// A pod beyond those desired is an old one that must go.
    fn are_updated(&self) -> bool {
        self.updated >= self.to_update && self.existing <= self.desired.max(self.updated)
    }
}

impl WorkloadKind {
    pub(in crate::tracking) fn of(kind: &TypeRef) -> Option<Self> {
        match (kind.group(), kind.kind.as_str()) {
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "DaemonSet") => Some(Self::DaemonSet),
            _ => None,
        }
    }

    fn pods(self, object: &Value) -> Pods {
        let count = |value: &Value| value.as_i64().unwrap_or_default().clamp(0, i32::MAX.into());
        let (spec, status) = (&object["spec"], |field: &str| count(&object["status"][field]));
        if let Self::DaemonSet = self {
            // Until its controller has counted the nodes, it may well have some.
            let is_counted = object["status"]["observedGeneration"].is_i64();
            let desired = status("desiredNumberScheduled").max((!is_counted).into());
            return Pods {
                to_update: desired,
                desired,
                existing: status("currentNumberScheduled"),
                updated: status("updatedNumberScheduled"),
                available: status("numberAvailable"),
            };
        }
        let desired = if spec["replicas"].is_null() { 1 } else { count(&spec["replicas"]) };
        let counts_ready =
            matches!(self, Self::StatefulSet) && count(&spec["minReadySeconds"]) == 0;
        Pods {
            to_update: desired - count(&spec["updateStrategy"]["rollingUpdate"]["partition"]),
            desired,
            existing: status("replicas"),
            updated: status("updatedReplicas"),
            available: status(if counts_ready { "readyReplicas" } else { "availableReplicas" }),
        }
    }
}
