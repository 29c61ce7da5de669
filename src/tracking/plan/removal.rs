//! Taking all that is Lanyard's off an object, whichever Trackers put it there.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::object,
    labels::{FINALIZER_PREFIX, HANDLED_PREFIX},
    tracking::{ManagedMetadata, plan::metadata::annotating_tracker},
};

/// Stamps stay: removing one would wake the operator, or roll the pods.
pub(crate) struct Traces {
    /// The status without Lanyard's conditions, if it has any.
    pub(crate) status: Option<Value>,
    /// A JSON merge patch for the labels, annotations and finalizers.
    pub(crate) patch: Value,
}

impl Traces {
    /// `None` if it has none.
    pub(crate) fn of(object: &Value) -> Option<Self> {
        let annotations = object::entries(&object["metadata"]["annotations"]);
        let trackers: Vec<Arc<str>> =
            annotations.filter_map(|(key, _)| Some(annotating_tracker(key)?.into())).collect();
        let managed = ManagedMetadata::of_parent(object, trackers.iter(), std::iter::empty());
        let mut patch = managed.patch_to(&ManagedMetadata::default()).unwrap_or_default();
        let annotations = object::entries(&object["metadata"]["annotations"]);
        for (key, _) in annotations.filter(|(key, _)| key.starts_with(HANDLED_PREFIX)) {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
        let (own, others): (Vec<_>, Vec<_>) =
            object::finalizers(object).partition(|name| name.starts_with(FINALIZER_PREFIX));
        if !own.is_empty() {
            patch["metadata"]["finalizers"] = json!(others);
        }
        let is_own =
            |condition: &&Value| managed.conditions().any(|name| condition["type"] == name);
        let (own, others): (Vec<_>, Vec<_>) =
            object::items(&object["status"]["conditions"]).iter().partition(is_own);
        let status = (!own.is_empty()).then(|| {
            let mut status = object["status"].clone();
            status["conditions"] = json!(others);
            status
        });
        (!patch.is_null()).then_some(Self { status, patch })
    }
}
