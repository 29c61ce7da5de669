//! The status of a Tracker or AdmissionPolicy.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::type_checking::TypeChecking;

/// What Lanyard made of this object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// The generation that the conditions are about, or -1 until Lanyard has seen the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    /// `Ready` is false while something keeps this generation out of force, and its message has the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
    /// What stays in force if a later version is invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_valid: Option<LastValid>,
}

// A stored format: a later release reads it at start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LastValid {
    pub(crate) generation: i64,
    /// The spec of that generation, as JSON text.
    pub(crate) spec: String,
}

impl LastValid {
    /// The one in the object's status, and the object with that spec.
    pub(crate) fn of(object: &Value) -> Option<(Self, Value)> {
        let stored = Self::deserialize(&object["status"]["lastValid"]).ok()?;
        let mut earlier = object.clone();
        earlier["spec"] = serde_json::from_str(&stored.spec).ok()?;
        Some((stored, earlier))
    }
}

/// What Lanyard made of this Tracker, and of its parents.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TrackerStatus {
    #[serde(flatten)]
    status: Status,
    type_checking: Option<TypeChecking>,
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
    /// The first 20 of those, by name.
    pub(crate) problems: Option<Vec<Problem>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    /// `namespace/name`, or the name alone.
    pub(crate) parent: String,
    /// The gravest problem, in one word such as `Missing` or `HookFailed`.
    pub(crate) reason: String,
    /// Its cause, then whatever else holds the parent up.
    pub(crate) message: String,
    /// When Lanyard last tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_attempt_time: Option<String>,
    /// When it will try again, unless a change comes first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub(crate) next_attempt_time: Option<String>,
}

/// What Lanyard made of this policy, and of the objects that the cluster holds.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PolicyStatus {
    #[serde(flatten)]
    status: Status,
    type_checking: Option<TypeChecking>,
    audit: Option<AuditStatus>,
}

/// What the last background audit found. Objects that it could not judge keep their earlier results.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AuditStatus {
    /// How many objects break the policy and are not excused. Absent if there are problems and none is known.
    pub(crate) violations: Option<usize>,
    /// When the audit ended.
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_audit_time: Option<String>,
    /// The generation of the policy that it judged by.
    pub(crate) observed_generation: Option<i64>,
    /// How many of those objects each kind has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) kinds: Vec<KindViolations>,
    /// The first 20 of those objects, by namespace, kind and name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) objects: Vec<Violation>,
    /// What the audit could not read or judge, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KindViolations {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) violations: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Violation {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) api_version: String,
    /// The first thing that the policy says of the object.
    pub(crate) message: String,
}

impl Violation {
    pub(crate) fn is_about_same_object(&self, other: &Self) -> bool {
        (&self.name, &self.namespace, &self.kind, &self.api_version)
            == (&other.name, &other.namespace, &other.kind, &other.api_version)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    #[serde(default)]
    pub(crate) observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_transition_time: String,
}

impl Condition {
    /// The longest message that Kubernetes' own condition type takes.
    const MAX_MESSAGE: usize = 32 << 10;

    /// Its transition time is that of `before`, unless the status differs.
    pub(crate) fn new(
        name: &str,
        (holds, reason, message): (bool, &str, &str),
        observed_generation: i64,
        before: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let status = if holds { "True" } else { "False" };
        let steady = before.filter(|before| before.status == status);
        Self {
            name: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message[..message.floor_char_boundary(Self::MAX_MESSAGE)].to_owned(),
            observed_generation,
            last_transition_time: steady
                .map_or_else(|| time_text(now), |before| before.last_transition_time.clone()),
        }
    }
}

/// In whole seconds, as Kubernetes writes times.
pub(crate) fn time_text(time: Timestamp) -> String {
    format!("{time:.0}")
}
