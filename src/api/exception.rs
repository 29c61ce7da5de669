//! The PolicyException as people write it. The doc comments become the CRD's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::LabelSelector;

pub(crate) const KIND: &str = "PolicyException";

/// Excuses some objects from some policies.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ExceptionSpec {
    /// The names of the policies, of any kind.
    #[schemars(length(min = 1))]
    pub(crate) policies: Vec<String>,
    /// The objects. They must meet all that is given, and at least one field must be.
    #[serde(rename = "match")]
    pub(crate) objects: ObjectMatch,
    /// Why they are excused. Reports show it.
    #[schemars(length(min = 1))]
    pub(crate) reason: String,
    /// When it stops excusing them, such as `2030-01-01T00:00:00Z`.
    #[schemars(extend("format" = "date-time"))]
    pub(crate) expires: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub(crate) struct ObjectMatch {
    /// One of these. A final `*` stands for any text.
    #[serde(default)]
    pub(crate) namespaces: Vec<String>,
    /// One of these, such as `Deployment`. A workload's pods are excused with it.
    #[serde(default)]
    pub(crate) kinds: Vec<String>,
    /// One of these. A final `*` stands for any text.
    #[serde(default)]
    pub(crate) names: Vec<String>,
    /// The labels that the object must have.
    #[serde(default)]
    #[schemars(skip_serializing_if = "LabelSelector::is_empty")]
    pub(crate) selector: LabelSelector,
}
