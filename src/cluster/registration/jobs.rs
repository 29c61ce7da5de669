//! The webhooks for Trackers: labels, references, the guard, and Lanyard's own kinds.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::json;

use crate::{
    admission::{
        CLEANERS, Catalog, DEFINITIONS_LANE, GUARD_LANE, Phase, REFERENCES_LANE, TRACKING_LANE,
    },
    api::{
        self, LabelSelector, TypeRef,
        policy::{
            Rule,
            RuleOperation::{self, Create, Delete, Update},
        },
        tracker::Severity,
    },
    cluster::Resource,
    labels,
    policy::Footprint,
    tracking::{Digest, Reference},
};

/// Only a delete, or an update that removes a key, can take anything away.
const TAKES_AWAY: &str = "(request.operation == 'DELETE' \
    || oldObject.?data.orValue({}).exists(key, !(key in object.?data.orValue({}))) \
    || oldObject.?binaryData.orValue({}).exists(key, !(key in object.?binaryData.orValue({}))))";
/// The items of a deleted collection have no name, and the garbage collector insists on a uid. These
/// tell a namespace's and an owner's deletion even where the controllers run under other names.
const IS_NO_CLEAN_UP: &str = "!(request.operation == 'DELETE' && (!has(request.name) \
    || has(oldObject.metadata.ownerReferences) && request.options.?preconditions.?uid.hasValue()))";

pub(super) struct Job {
    pub(super) lane: String,
    pub(super) fail_closed: bool,
    pub(super) footprint: Footprint,
}

/// `parents` are the tracked kinds that the cluster serves.
pub(super) fn of(phase: Phase, catalog: &Catalog, parents: &[Arc<Resource>]) -> Vec<Job> {
    let trackers = catalog.definitions.trackers.iter();
    let served = trackers.filter_map(|tracker| {
        Some((tracker, parents.iter().find(|resource| resource.kind == tracker.parent)?))
    });
    let references = || served.clone().flat_map(|(tracker, _)| &tracker.references);
    let writes = |resource: &Resource| rule(&resource.kind, &resource.plural, [Create, Update]);
    let mut tracking: BTreeSet<_> = parents.iter().map(|resource| writes(resource)).collect();
    let job =
        |lane: &str, fail_closed, footprint| Job { lane: lane.to_owned(), fail_closed, footprint };
    let mut jobs = Vec::new();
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
            let lane =
                format!("{REFERENCES_LANE}{:.12}", Digest::unkeyed(&tracker.name).to_string());
            let selectors = (tracker.selector.clone(), tracker.namespace_selector.clone());
            let mut footprint = living("object", [writes(resource)].into(), &[]);
            (footprint.object_selector, footprint.namespace_selector) = selectors;
            jobs.push(job(&lane, true, footprint));
        }
        jobs.push(job(GUARD_LANE, false, guard(references(), Severity::Warn)));
        jobs.push(job(&format!("{GUARD_LANE}-closed"), true, guard(references(), Severity::Deny)));
        let own = rule(&TypeRef::new(api::API_VERSION, ""), "*", [Create, Update]);
        jobs.push(job(
            DEFINITIONS_LANE,
            false,
            Footprint { rules: [own].into(), ..Footprint::default() },
        ));
    }
    jobs.push(job(TRACKING_LANE, false, living("object", tracking, &[])));
    jobs.retain(|job| !job.footprint.rules.is_empty());
    jobs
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
