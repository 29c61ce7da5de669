//! The scope rule: which objects a parent may refer to.

use crate::api::ObjectKey;

/// A candidate out of reach is never looked up or labelled, so that whoever may create a parent
/// learns nothing about other namespaces.
pub(super) fn in_reach(parent: &ObjectKey, candidate: &ObjectKey) -> bool {
    parent.namespace.is_empty() || parent.namespace == candidate.namespace
}
