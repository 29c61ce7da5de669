//! Which requests a policy or binding applies to.

use super::{Context, Doubt};
use crate::{
    api::{
        LabelSelector,
        policy::{MatchPolicy, MatchResources, Rule, Scope},
        review::{GroupVersionResource, Operation, Request},
    },
    compact::View,
    manifest::{FieldError, FieldPath},
};

pub(super) const ANY: &str = "*";

/// What a rule's versions mean under `matchPolicy: Equivalent`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Versions {
    /// The object must be in one of them, because the expressions are written for it. The
    /// registration has the API server convert it.
    OfObject,
    /// They only name the resource, which is the same in every version.
    Any,
}

pub(super) fn validate(resources: &MatchResources, at: &FieldPath) -> Result<(), FieldError> {
    for (field, selector) in [
        ("namespaceSelector", &resources.namespace_selector),
        ("objectSelector", &resources.object_selector),
    ] {
        selector.validate().map_err(|cause| at.key(field).error(cause))?;
    }
    for (field, rules) in [
        ("resourceRules", &resources.resource_rules),
        ("excludeResourceRules", &resources.exclude_resource_rules),
    ] {
        for (index, rule) in rules.iter().enumerate() {
            validate_rule(rule)
                .map_err(|(part, cause)| at.key(field).index(index).key(part).error(cause))?;
        }
    }
    Ok(())
}

fn validate_rule(rule: &Rule) -> Result<(), (&'static str, &'static str)> {
    if rule.operations.is_empty() {
        return Err(("operations", "needs at least one item"));
    }
    for (field, items) in [
        ("apiGroups", &rule.api_groups),
        ("apiVersions", &rule.api_versions),
        ("resources", &rule.resources),
    ] {
        if items.is_empty() {
            return Err((field, "needs at least one item"));
        }
        if field != "apiGroups" && items.iter().any(String::is_empty) {
            return Err((field, "must not have an empty item"));
        }
    }
    Ok(())
}

/// Whether the request passes the rules and both selectors. It fails if its Namespace is needed
/// and cannot be read.
pub(super) fn matches(
    resources: &MatchResources,
    versions: Versions,
    context: &Context<'_>,
    object: View<'_>,
) -> Result<bool, String> {
    let request = context.request;
    let is_named = |name: &String| {
        *name == request.name
            || resources.matches_generated_names
                && request.name.is_empty()
                && object.metadata("generateName").text().starts_with(name)
    };
    let matches = |rule: &Rule, versions| {
        rule_matches(rule, resources.match_policy, versions, request)
            && (rule.resource_names.is_empty() || rule.resource_names.iter().any(is_named))
    };
    let included = resources.resource_rules.is_empty()
        || resources.resource_rules.iter().any(|rule| matches(rule, versions));
    if !included || resources.exclude_resource_rules.iter().any(|rule| matches(rule, Versions::Any))
    {
        return Ok(false);
    }
    let selects = |object: View<'_>| {
        object.field("metadata").is_map()
            && is_selected(&resources.object_selector, context, object)
    };
    if !resources.object_selector.is_empty()
        && !selects(object)
        && !selects(request.old_object.view())
    {
        return Ok(false);
    }
    namespace_matches(resources, context, object)
}

fn namespace_matches(
    resources: &MatchResources,
    context: &Context<'_>,
    object: View<'_>,
) -> Result<bool, String> {
    let (request, selector) = (context.request, &resources.namespace_selector);
    if selector.is_empty() {
        return Ok(true);
    }
    if request.resource.is_core("namespaces") {
        // A Namespace is judged by its own labels: the incoming ones, if this request sets them.
        let is_written = request.sub_resource.is_empty()
            && matches!(request.operation, Operation::Create | Operation::Update);
        let namespace = if is_written { object } else { request.old_object.view() };
        return Ok(is_selected(selector, context, namespace));
    }
    Ok(context
        .namespace()?
        .is_none_or(|namespace| is_selected(selector, context, namespace.view())))
}

fn is_selected(selector: &LabelSelector, context: &Context<'_>, object: View<'_>) -> bool {
    if context.facts.lacks_values() {
        selector
            .matches_manifest(object)
            .unwrap_or_else(|| context.facts.guess(Doubt::WhetherItApplies))
    } else {
        selector.matches_view(object)
    }
}

fn rule_matches(rule: &Rule, policy: MatchPolicy, versions: Versions, request: &Request) -> bool {
    let original = request.request_resource.as_ref().unwrap_or(&request.resource);
    let GroupVersionResource { group, version, resource } =
        if policy == MatchPolicy::Exact { original } else { &request.resource };
    // The core group has one version, so naming another one names nothing.
    let any_version =
        policy == MatchPolicy::Equivalent && versions == Versions::Any && !group.is_empty();
    let in_scope = match rule.scope {
        Scope::All => true,
        Scope::Cluster => request.object_namespace().is_empty(),
        Scope::Namespaced => !request.object_namespace().is_empty(),
    };
    let names_resource = |pattern: &String| {
        let (main, sub) = split_resource(pattern);
        covers(main, resource) && covers(sub, &request.sub_resource)
    };
    rule.resources.iter().any(names_resource)
        && lists(&rule.api_groups, group)
        && (any_version || lists(&rule.api_versions, version))
        && rule.operations.iter().any(|operation| operation.covers(request.operation))
        && in_scope
}

/// `pods/exec` into resource and subresource; the latter is empty for plain `pods`.
pub(super) fn split_resource(pattern: &str) -> (&str, &str) {
    pattern.split_once('/').unwrap_or((pattern, ""))
}

fn covers(pattern: &str, value: &str) -> bool {
    pattern == ANY || pattern == value
}

pub(super) fn lists(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| covers(pattern, value))
}
