//! What the loop's queues and maps are keyed by.

use std::{ops::RangeInclusive, sync::Arc};

use crate::{
    api::ObjectKey,
    tracking::{Digest, ObjectId, Work},
};

/// A write that takes only API calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum SyncKey {
    Metadata(Work),
    Conditions(ObjectId),
}

/// The calls of one Tracker's hook or reconciler for one parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HookKey {
    pub(super) parent: ObjectId,
    tracker: Digest,
}

impl HookKey {
    pub(super) fn new(parent: ObjectId, tracker: &str) -> Self {
        Self { parent, tracker: Digest::unkeyed(tracker) }
    }

    pub(super) fn all_of(parent: ObjectId) -> RangeInclusive<Self> {
        let [first, last] =
            [0, u8::MAX].map(|byte| Self { parent, tracker: Digest::truncate(&[byte; 16]) });
        first..=last
    }
}

/// What is paced as one: all the stamps of a parent, or the calls of one hook for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum WakeKey {
    Stamp(ObjectId),
    Hook(HookKey),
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
