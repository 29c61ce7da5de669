//! The values of `lanyard.dev/rotation`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::labels::ROTATION_ANNOTATION;

/// Whether the workloads that a Secret or ConfigMap restarts have its present content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Rotation {
    Pending,
    Complete,
    Failed,
}

impl Rotation {
    pub(in crate::tracking) fn of(object: &Value) -> Option<Self> {
        Self::deserialize(&object["metadata"]["annotations"][ROTATION_ANNOTATION]).ok()
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }
}
