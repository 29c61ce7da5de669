//! The webhooks for Trackers: labels, references, the guard, and Lanyard's own kinds.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::json;

use crate::{
    admission::{Phase, Route},
    api::{
        self, LabelSelector, TypeRef,
        policy::{
            Rule,
            RuleOperation::{self, Create, Delete, Update},
        },
        review::CLEANERS,
        tracker::Severity,
    },
    cluster::Resource,
    labels,
    policy::Footprint,
    tracking::{Reference, Tracker},
};

/// Only a delete, or an update that removes a key, can take anything away.
const TAKES_AWAY: &str = "(request.operation == 'DELETE' \
    || oldObject.?data.orValue({}).exists(key, !(key in object.?data.orValue({}))) \
    || oldObject.?binaryData.orValue({}).exists(key, !(key in object.?binaryData.orValue({}))))";
/// The items of a deleted collection have no name, and the garbage collector insists on a uid. These
/// tell a namespace's and an owner's deletion even where the controllers run under other names.
const IS_NO_CLEAN_UP: &str = "!(request.operation == 'DELETE' && (!has(request.name) \
    || has(oldObject.metadata.ownerReferences) && request.options.?preconditions.?uid.hasValue()))";

pub(super) struct Builtin {
    pub(super) route: Route,
    pub(super) footprint: Footprint,
}

/// `parents` are the tracked kinds that the cluster serves.
pub(super) fn of(phase: Phase, trackers: &[&Tracker], parents: &[Arc<Resource>]) -> Vec<Builtin> {
    let served = trackers.iter().filter_map(|tracker| {
        Some((tracker, parents.iter().find(|resource| resource.kind == tracker.parent)?))
    });
    let references = || served.clone().flat_map(|(tracker, _)| &tracker.references);
    let writes = |resource: &Resource| rule(&resource.kind, &resource.plural, [Create, Update]);
    let mut tracking: BTreeSet<_> = served.clone().map(|(_, resource)| writes(resource)).collect();
    let check = |route, footprint| Builtin { route, footprint };
    let mut builtin = Vec::new();
    if phase == Phase::Mutate {
        tracking.extend(
            served
                .clone()
                .flat_map(|(tracker, _)| tracker.labelled_kinds())
                .filter_map(|kind| Resource::holding_data(&kind))
                .map(|resource| writes(&resource)),
        );
    } else {
        for (tracker, resource) in served.clone().filter(|(tracker, _)| tracker.denies_parents()) {
            let selectors = (tracker.selector.clone(), tracker.namespace_selector.clone());
            let mut footprint = living("object", [writes(resource)].into(), &[]);
            (footprint.object_selector, footprint.namespace_selector) = selectors;
            builtin.push(check(Route::references_of(&tracker.name), footprint));
        }
        builtin.push(check(Route::Guard, guard(references(), Severity::Warn)));
        builtin.push(check(Route::GuardClosed, guard(references(), Severity::Deny)));
        let own = rule(&TypeRef::new(api::API_VERSION, ""), "*", [Create, Update]);
        builtin.push(check(
            Route::Definitions,
            Footprint { rules: [own].into(), ..Footprint::default() },
        ));
    }
    builtin.push(check(Route::Tracking, living("object", tracking, &[])));
    builtin.retain(|check| !check.footprint.rules.is_empty());
    builtin
}

fn guard<'a>(references: impl Iterator<Item = &'a Reference>, at_least: Severity) -> Footprint {
    let guarded = references.filter(|reference| reference.when_deleted() >= at_least);
    let resources = guarded.filter_map(|reference| Resource::holding_data(&reference.kind));
    let rules = resources
        .map(|resource| rule(&resource.kind, &resource.plural, [Update, Delete]))
        .collect();
    let is_not_allowed = format!(
        "![object, oldObject].exists(it, it != null && it.metadata.?annotations[?'{}'].orValue('') == 'true')",
        labels::ALLOW_DELETE_ANNOTATION
    );
    let (label, conditions) = match at_least {
        Severity::Deny => {
            (labels::GUARDED_LABEL, &[TAKES_AWAY, IS_NO_CLEAN_UP, &is_not_allowed][..])
        }
        _ => (labels::TRACKED_LABEL, &[TAKES_AWAY][..]),
    };
    Footprint {
        object_selector: LabelSelector::equal(label, "true"),
        ..living("oldObject", rules, conditions)
    }
}

/// Leaves out terminating objects, and what the namespace and garbage controllers do.
fn living(object: &str, rules: BTreeSet<Rule>, conditions: &[&str]) -> Footprint {
    let exemptions = format!(
        "!has({object}.metadata.deletionTimestamp) && !(request.userInfo.username in {})",
        json!(CLEANERS)
    );
    Footprint {
        rules,
        condition: Some([&[exemptions.as_str()], conditions].concat().join(" && ")),
        ..Footprint::default()
    }
}

fn rule(kind: &TypeRef, plural: &str, operations: [RuleOperation; 2]) -> Rule {
    Rule {
        api_groups: vec![kind.group().to_owned()],
        api_versions: vec![kind.version().to_owned()],
        resources: vec![plural.to_owned()],
        operations: operations.into(),
        ..Rule::default()
    }
}
