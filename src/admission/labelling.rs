//! Trackers at admission: marking parents and Secrets, and warning of broken references.

use std::sync::Arc;

use serde_json::Value;

use super::facts::Attempt;
use crate::{
    api::{
        FIELD_MANAGER, ObjectKey, object,
        review::{Operation, Request},
    },
    policy::{Effect, Verdict},
    tracking::{self, Ask, Content, Duty, Marks, ObjectId, Parent, Tracker},
};

/// `object` with the marks that it should have; `None` if it has them already.
///
/// Marks that arrive with the object count for nothing, since tools copy them. And only the loop
/// takes a Tracker's marks off, since this replica's view may lag.
pub(super) fn label(
    trackers: &[Arc<Tracker>],
    request: &Request,
    object: &Value,
    facts: &Attempt<'_>,
) -> Option<Value> {
    if !is_tracked_write(request, facts) {
        return None;
    }
    let (key, digest_key) = (key_of(request, object), facts.view.key());
    let (incoming, wanted) = if request.is_about_secret() {
        let id = ObjectId::of(&key);
        let content = || Arc::new(Content::of_secret(digest_key, id, object));
        let (stored, wanting) = (Marks::of(&request.old_object), facts.view.trackers_wanting(id));
        (
            Marks::of(object),
            tracking::plan_related(digest_key, id, &stored, &wanting, |_| true, content),
        )
    } else if trackers.is_empty() {
        return None;
    } else {
        let parent = Parent::read(key, object, trackers);
        // A revision from a stale cache would wake the parent for a change that came before it.
        let read = |ask: &Ask| Some(facts.secret(&ask.key));
        let plan = parent.plan(
            digest_key,
            &parent.inherited_marks(&request.old_object),
            Duty::Record,
            |_| true,
            read,
        );
        (parent.marks, plan.marks)
    };
    let wanted = wanted.fitted(&incoming, object);
    (incoming != wanted).then(|| {
        let mut labelled = object.clone();
        incoming.rewrite(&wanted, &mut labelled);
        labelled
    })
}

pub(super) fn check(
    trackers: &[Arc<Tracker>],
    request: &Request,
    facts: &Attempt<'_>,
    verdict: &mut Verdict,
) {
    if trackers.is_empty() || !is_tracked_write(request, facts) {
        return;
    }
    let read = |object| Parent::read(key_of(request, object), object, trackers);
    let parent = read(&request.object);
    // Controllers keep writing finalizers and annotations; a warning there reaches nobody.
    let generation = |object: &Value| object["metadata"]["generation"].as_i64();
    if request.operation == Operation::Update
        && generation(&request.object) == generation(&request.old_object)
        && parent.uses == read(&request.old_object).uses
    {
        return;
    }
    for used in &parent.uses {
        let required = used.asks.iter().filter(|ask| ask.is_required());
        let shortfalls = required.filter_map(|ask| {
            // The cache may not have caught up with a key that was just added.
            let is_satisfied = facts
                .view
                .cached_secret(ask.id)
                .is_some_and(|cached| ask.shortfall(&cached).is_none());
            if is_satisfied { None } else { ask.shortfall(&facts.secret(&ask.key)) }
        });
        for problem in used.faults.iter().cloned().chain(shortfalls) {
            let name = &used.tracker.name;
            verdict.add(name, Effect::Warn, format!("Tracker '{name}': {problem}"));
        }
    }
}

/// The registration says the same. This holds for callers that go by another one.
fn is_tracked_write(request: &Request, facts: &Attempt<'_>) -> bool {
    let is_own = facts.view.own_user() == Some(&request.user_info.username)
        && request.options["fieldManager"] == FIELD_MANAGER;
    matches!(request.operation, Operation::Create | Operation::Update)
        && request.sub_resource.is_empty()
        && request.object.is_object()
        && !object::is_terminating(&request.object)
        && !is_own
}

fn key_of(request: &Request, object: &Value) -> ObjectKey {
    ObjectKey::new(
        &request.kind.group,
        &request.kind.kind,
        request.object_namespace(),
        object::name(object),
    )
}
