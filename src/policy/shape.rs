//! What kube-apiserver refuses in a policy, short of compiling its expressions.

use super::{Dialect, matching};
use crate::{
    api::{
        names,
        policy::{PolicySpec, RuleOperation},
    },
    manifest::{FieldError, FieldPath},
};

const MAX_MATCH_CONDITIONS: usize = 64;
const MAX_AUDIT_ANNOTATIONS: usize = 20;

pub(super) fn check(dialect: Dialect, spec: &PolicySpec, at: &FieldPath) -> Result<(), FieldError> {
    check_dialect(dialect, spec, at)?;
    if spec.match_constraints.resource_rules.is_empty() {
        return Err(at
            .key("matchConstraints")
            .key("resourceRules")
            .error("needs at least one rule"));
    }
    matching::validate(&spec.match_constraints, &at.key("matchConstraints"))?;
    if spec.tracker.as_deref().is_some_and(|name| !names::is_dns_label(name)) {
        return Err(at.key("tracker").error("must be the name of a Tracker"));
    }
    if spec.lookup_namespace.as_deref().is_some_and(|name| !names::is_dns_label(name)) {
        return Err(at.key("lookupNamespace").error(format!("must be {}", names::DNS_LABEL_RULE)));
    }
    if let Some(kind) = &spec.param_kind {
        kind.validate().map_err(|(field, cause)| at.key("paramKind").key(field).error(cause))?;
    }
    if spec.validations.is_empty() && spec.audit_annotations.is_empty() && spec.mutations.is_empty()
    {
        let field = if dialect == Dialect::Mutating { "mutations" } else { "validations" };
        return Err(at.key(field).error("the policy would do nothing: it needs at least one"));
    }
    for (field, count, limit) in [
        ("matchConditions", spec.match_conditions.len(), MAX_MATCH_CONDITIONS),
        ("auditAnnotations", spec.audit_annotations.len(), MAX_AUDIT_ANNOTATIONS),
    ] {
        if count > limit {
            return Err(at.key(field).error(format!("may have at most {limit} items")));
        }
    }
    let qualified = (names::is_qualified_name as fn(&str) -> bool, names::QUALIFIED_NAME_RULE);
    let identifier = (names::is_cel_identifier as fn(&str) -> bool, "a CEL identifier");
    let unprefixed: (fn(&str) -> bool, _) = (
        |key| !key.is_empty() && names::is_label_value(key),
        "at most 63 letters, digits, '-', '_' and '.'",
    );
    check_names(
        spec.match_conditions.iter().map(|item| &item.name),
        &at.key("matchConditions"),
        "name",
        qualified,
        true,
    )?;
    // Kyverno takes any name.
    if spec.compatibility.is_none() {
        check_names(
            spec.variables.iter().map(|item| &item.name),
            &at.key("variables"),
            "name",
            identifier,
            // Kubernetes lets the last of a name win.
            dialect == Dialect::Lanyard,
        )?;
    }
    check_names(
        spec.audit_annotations.iter().map(|item| &item.key),
        &at.key("auditAnnotations"),
        "key",
        unprefixed,
        true,
    )
}

/// All three kinds are read into one spec, which has more fields than either of Kubernetes' two.
fn check_dialect(dialect: Dialect, spec: &PolicySpec, at: &FieldPath) -> Result<(), FieldError> {
    use Dialect::{Lanyard, Mutating, Validating};
    for (field, is_set, owner) in [
        ("validationActions", spec.validation_actions.is_some(), Lanyard),
        ("paramRef", spec.param_ref.is_some(), Lanyard),
        ("tracker", spec.tracker.is_some(), Lanyard),
        ("expandPodTemplates", spec.expand_pod_templates.is_some(), Lanyard),
        ("existingViolations", spec.existing_violations.is_some(), Lanyard),
        ("background", spec.background.is_some(), Lanyard),
        ("replaceAtomicFields", spec.replace_atomic_fields.is_some(), Lanyard),
        ("lookupNamespace", spec.lookup_namespace.is_some(), Lanyard),
        ("compatibility", spec.compatibility.is_some(), Lanyard),
        ("validations", !spec.validations.is_empty(), Validating),
        ("auditAnnotations", !spec.audit_annotations.is_empty(), Validating),
        ("mutations", !spec.mutations.is_empty(), Mutating),
        ("reinvocationPolicy", spec.reinvocation_policy.is_some(), Mutating),
    ] {
        if is_set && dialect != owner && dialect != Lanyard {
            return Err(at.key(field).error(format!("a {} has no such field", dialect.kind())));
        }
    }
    if dialect != Mutating {
        return Ok(());
    }
    if spec.reinvocation_policy.is_none() {
        return Err(at.key("reinvocationPolicy").error("must be `Never` or `IfNeeded`"));
    }
    let rules = &spec.match_constraints.resource_rules;
    match rules.iter().position(|rule| rule.operations.contains(&RuleOperation::Delete)) {
        Some(index) => Err(at
            .key("matchConstraints")
            .key("resourceRules")
            .index(index)
            .key("operations")
            .error("a DELETE cannot be mutated")),
        None => Ok(()),
    }
}

fn check_names<'a>(
    names: impl Iterator<Item = &'a String>,
    list: &FieldPath,
    field: &str,
    (is_valid, rule): (fn(&str) -> bool, &str),
    must_be_unique: bool,
) -> Result<(), FieldError> {
    let mut seen = std::collections::HashSet::new();
    for (index, name) in names.enumerate() {
        if !is_valid(name) {
            return Err(list.index(index).key(field).error(format!("must be {rule}")));
        }
        if must_be_unique && !seen.insert(name) {
            return Err(list
                .index(index)
                .key(field)
                .error(format!("an earlier item has the same {field}")));
        }
    }
    Ok(())
}
