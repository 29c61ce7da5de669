//! What the loop's queues and maps are keyed by.

use std::{ops::RangeInclusive, sync::Arc};

use crate::{
    api::ObjectKey,
    tracking::{Digest, ObjectId},
};

/// What the leader queues, paces and retries as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Task {
    Call(HookKey),
    /// A parent's metadata, with all of its stamps.
    Parent(ObjectId),
    /// The metadata of a Secret or ConfigMap.
    Related(ObjectId),
    Conditions(ObjectId),
    /// Handing out the budget's next turn.
    Turn,
}

impl Task {
    /// As the metrics spell it.
    pub(super) fn role(self) -> &'static str {
        match self {
            Self::Call(_) | Self::Turn => "call",
            Self::Parent(_) => "parent",
            Self::Related(_) => "related",
            Self::Conditions(_) => "condition",
        }
    }
}

/// The calls of one Tracker's hook or reconciler for one parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HookKey {
    pub(super) parent: ObjectId,
    /// The start of its name's digest. Many tables have a key for each parent.
    tracker: [u8; 7],
}

impl HookKey {
    pub(super) fn new(parent: ObjectId, tracker: &str) -> Self {
        let digest = Digest::unkeyed(tracker);
        Self { parent, tracker: std::array::from_fn(|at| digest.as_ref()[at]) }
    }

    pub(super) fn all_of(parent: ObjectId) -> RangeInclusive<Self> {
        let [first, last] = [0, u8::MAX].map(|byte| Self { parent, tracker: [byte; 7] });
        first..=last
    }
}

/// A parent under one Tracker, which is where a problem shows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TrackedParent {
    pub(super) tracker: Arc<str>,
    pub(super) key: ObjectKey,
}

impl TrackedParent {
    pub(super) fn new(tracker: &Arc<str>, key: &ObjectKey) -> Self {
        Self { tracker: tracker.clone(), key: key.clone() }
    }
}
