//! What checking a policy or a Tracker against a cluster's kinds takes and gives.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TypeRef;

pub(crate) const MAX_WARNINGS: usize = 20;

/// The resources of an API group, in all of its versions.
#[derive(Clone, Default)]
pub(crate) struct Served {
    /// Each kind with its plural.
    pub(crate) resources: Vec<(TypeRef, String)>,
    /// Whether it is sure that there are no others.
    pub(crate) is_complete: bool,
}

/// The resources and fields that the spec names and the cluster lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TypeChecking {
    /// The first 20.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) expression_warnings: Vec<ExpressionWarning>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExpressionWarning {
    /// Such as `spec.validations[0].expression`.
    pub(crate) field_ref: String,
    pub(crate) warning: String,
}

impl fmt::Display for ExpressionWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field_ref, self.warning)
    }
}
