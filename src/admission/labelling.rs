//! Trackers at mutating admission: marking parents, Secrets and ConfigMaps.

use std::sync::Arc;

use serde_json::Value;

use super::facts::ReviewFacts;
use crate::{
    api::review::Request,
    compact::View,
    tracking::{ManagedMetadata, ObjectId, Parent, PlanMode, Tracker, parts},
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
        wanted.merge(plan_parent(&parent, &old_marks, &parent.released(object, old), facts));
        if old.is_null() {
            parent.adopt_stamps(object, &mut wanted, &|query| facts.live(query));
        }
        incoming.merge(parent.managed.unpack().without_added_labels());
    }
    incoming.patch_to(&wanted.fitted(&incoming, &marks))
}

fn plan_parent(
    parent: &Parent,
    old: &Value,
    released: &[Arc<str>],
    facts: &ReviewFacts<'_>,
) -> ManagedMetadata {
    let (key, stored) = (facts.view.key(), parent.inherited_metadata(old));
    if released.is_empty() {
        let resolutions = facts.resolve(parent, &|query| facts.cached(query));
        let plan = parent.plan(key, &stored, &resolutions, PlanMode::Record, |_| true);
        // Most updates change no reference, and need no read.
        if !plan.needs_revision && resolutions.iter().all(|resolution| resolution.is_enumerated) {
            return plan.managed;
        }
    }
    // A revision from a stale cache would wake the parent for a change that came before it.
    let resolutions = facts.resolve(parent, &|query| facts.fresh(query));
    parent.plan(key, &stored, &resolutions, PlanMode::Release(released), |_| true).managed
}
