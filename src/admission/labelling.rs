//! Trackers at mutating admission: marking parents, Secrets and ConfigMaps.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::facts::ReviewFacts;
use crate::{
    api::review::Request,
    compact::{Compact, View},
    tracking::{Arrears, ManagedMetadata, ObjectId, Parent, PlanMode, Terms, Tracker, parts},
};

/// The merge patch that gives `object` the metadata that it should have; `None` if it has that already.
///
/// Managed metadata that comes with it counts for nothing, since tools copy it. And only the loop
/// takes a Tracker's metadata off, since this replica's view may lag.
pub(super) fn label(
    trackers: &[Arc<Tracker>],
    request: &Request,
    object: View<'_>,
    facts: &ReviewFacts<'_>,
    now: Timestamp,
) -> Option<Value> {
    let (key, old) = (request.key_of(object), request.old_object.view());
    let [marks, old_marks] = [object, old].map(|object| parts::marks(object, trackers));
    let (mut incoming, mut wanted) = (ManagedMetadata::default(), ManagedMetadata::default());
    if request.kind.type_ref().holds_data() {
        let desired = facts.view.index().read().desired(&key, &marks);
        let id = ObjectId::of(&key);
        let change = desired.plan_for_admission(facts.view.key(), id, object, &old_marks);
        (incoming, wanted) = (change.current, change.desired);
    }
    if !trackers.is_empty() {
        let parent = facts.parent(key, object, trackers);
        let write = Write { trackers, parent: &parent, object, facts, now };
        wanted.merge(write.plan(old, parent.inherited_metadata(&old_marks)));
        incoming.merge(parent.managed.unpack().without_added_labels());
    }
    incoming.patch_to(&wanted.fitted(&incoming, &marks))
}

/// A write of a parent.
struct Write<'a> {
    trackers: &'a [Arc<Tracker>],
    parent: &'a Parent,
    object: View<'a>,
    facts: &'a ReviewFacts<'a>,
    now: Timestamp,
}

impl Write<'_> {
    fn plan(&self, old: View<'_>, mut stored: ManagedMetadata) -> ManagedMetadata {
        let Self { parent, object, facts, .. } = *self;
        let mut arrears = Arrears::default();
        let orphan = old
            .is_null()
            .then(|| parent.adopt_orphan(object, &mut stored, &mut arrears, &|it| facts.live(it)));
        let orphan = orphan.flatten().map(|orphan| Compact::of(&orphan));
        let released = parent.released(object, orphan.as_ref().map_or(old, Compact::view));
        let key = facts.view.key();
        if released.is_empty() && !parent.has_left_restarts(&stored) {
            let resolutions = facts.resolve(parent, &|query| facts.cached(query));
            let terms = Terms { key, stored: &stored, mode: PlanMode::Record, arrears: &arrears };
            let plan = parent.plan(terms, &resolutions, |_| true);
            // Most updates change no reference, and need no read.
            if !plan.needs_revision && resolutions.iter().all(|resolution| resolution.is_enumerated)
            {
                return plan.managed;
            }
        }
        // A revision from a stale cache would wake the parent for a change that came before it.
        let resolve = |parent: &Parent| facts.resolve(parent, &|query| facts.fresh(query));
        let trackers = if old.is_null() { &[] } else { self.trackers };
        let old = &facts.parent(parent.key.clone(), old, trackers);
        if !trackers.is_empty() {
            arrears = parent.arrears_from(key, old, resolve);
        }
        let mode = if released.is_empty() {
            PlanMode::Record
        } else {
            PlanMode::Release { trackers: &released, old, now: self.now }
        };
        parent
            .plan(Terms { key, stored: &stored, mode, arrears: &arrears }, &resolve(parent), |_| {
                true
            })
            .managed
    }
}
