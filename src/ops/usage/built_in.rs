//! The Trackers for Kubernetes' own kinds, which select every object.

use std::sync::{Arc, LazyLock};

use crate::{
    admission::Definition,
    api::TypeRef,
    compact::Compact,
    tracking::{Parent, Resolution, Tracker},
};

pub(super) static TRACKERS: LazyLock<Vec<Arc<Tracker>>> =
    LazyLock::new(|| Definition::built_in_trackers(include_str!("built_in.yaml")));

/// What the object names. Nothing is looked up, so every candidate is unread.
pub(in crate::ops) fn resolve(object: &Compact) -> Option<Resolution> {
    let kind = TypeRef::of(&object.header());
    let tracker = TRACKERS.iter().find(|tracker| tracker.parent == kind)?;
    let parent = Parent::of_stored(object, std::slice::from_ref(tracker), &[]);
    parent.resolve(&|_| None).pop()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_document_is_a_valid_tracker() {
        let written = include_str!("built_in.yaml").matches("kind: Tracker").count();
        assert_eq!(super::TRACKERS.len(), written);
    }
}
