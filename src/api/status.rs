//! The status of a Tracker or AdmissionPolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What Lanyard made of this object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Status {
    /// `Ready` is true while this generation is in force; otherwise its message has the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
}

/// What Lanyard made of this Tracker, and of its parents.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TrackerStatus {
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    census: Census,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Census {
    /// How many parents it has. Absent while it is not in force.
    pub(crate) parents: Option<usize>,
    /// How many of them have a problem.
    pub(crate) failing_parents: Option<usize>,
    /// The first 20 by name: each parent's gravest problem, and its wake-up if that is waiting.
    pub(crate) problems: Option<Vec<Problem>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    /// `namespace/name`, or the name alone.
    pub(crate) parent: String,
    /// `Forbidden`, `Claimed`, `Malformed`, `Unreadable` or `Missing`; or, for a wake-up that is
    /// waiting, `Flapping` or `Throttled`.
    pub(crate) reason: String,
    pub(crate) message: String,
    /// When the wake-up will go ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub(crate) next_attempt_time: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_transition_time: String,
}
