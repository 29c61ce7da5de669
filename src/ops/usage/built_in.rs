//! The Trackers for Kubernetes' own kinds, which select every object.

use std::sync::{Arc, LazyLock};

use crate::{
    admission::Definition,
    api::TypeRef,
    compact::Compact,
    definitions::shipped,
    tracking::{Parent, Resolution, Tracker},
};

pub(super) static TRACKERS: LazyLock<Vec<Arc<Tracker>>> =
    LazyLock::new(|| Definition::built_in_trackers(shipped::KUBERNETES));

/// What the object names. Nothing is looked up, so every candidate is unread.
pub(in crate::ops) fn resolve(object: &Compact) -> Option<Resolution> {
    let kind = TypeRef::of(&object.header());
    let tracker = TRACKERS.iter().find(|tracker| tracker.parent == kind)?;
    let parent = Parent::of_stored(object, std::slice::from_ref(tracker), &[]);
    parent.resolve(&|_| None).pop()
}
