//! What a parent with a pod template says about its restarts, and how its pods are doing.

use std::time::Duration;

use serde_json::Value;

use crate::{
    api::{TypeRef, object, parse_period},
    labels,
    tracking::{Rollout, Tracker, extract::references::Inputs},
};

#[derive(Debug)]
pub(crate) struct Workload {
    /// The result of `delayExpression`, or why there is none.
    pub(in crate::tracking) delay: Result<Duration, String>,
    /// By its status, which may be about an earlier generation.
    pub(crate) health: Health,
    /// Whether its status is about this generation.
    is_observed: bool,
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
        Some(Self {
            delay,
            health: health(&object["spec"], pods.as_ref(), is_ready),
            is_observed,
            has_started: pods.map_or(is_ready != Some(false), |pods| {
                is_observed && pods.available > pods.existing - pods.updated
            }),
            rollout: Rollout::parse(object::text(rollout)),
        })
    }

    pub(crate) fn delay(&self) -> Duration {
        self.delay.as_ref().copied().unwrap_or_default()
    }

    /// Whether all of its pods are ready, and of the template as it is now.
    pub(crate) fn has_finished(&self) -> bool {
        self.health == Health::Ready && self.is_observed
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
    /// As `kubectl rollout status` has it. A pod beyond those desired is an old one that must go.
    fn are_rolled_out(&self) -> bool {
        self.updated >= self.to_update
            && self.available >= self.desired
            && self.existing <= self.desired.max(self.updated)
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
