//! Kyverno's GeneratingPolicy, and its namespaced twin.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    super::{
        Installation, Translated, exception,
        filters::{self, push},
        logic::Logic,
    },
    Draft, Settings, check_operations,
    known::{KnownKinds, is_namespaced},
    template::Template,
};
use crate::{
    api::{
        TypeRef, object,
        policy::{MatchResources, NamedExpression, Rule, RuleOperation, Scope},
    },
    cel::classic::is_like,
    manifest::{FieldError, FieldPath, spec_of},
};

/// The fields that start with `_` have no effect here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    match_constraints: MatchResources,
    #[serde(default)]
    match_conditions: Vec<NamedExpression>,
    #[serde(default)]
    variables: Vec<NamedExpression>,
    generate: Vec<Generation>,
    #[serde(default)]
    evaluation: Evaluation,
    #[serde(rename = "webhookConfiguration")]
    _webhook: Option<IgnoredAny>,
    #[serde(rename = "auditAnnotations")]
    _audit_annotations: Option<IgnoredAny>,
    #[serde(rename = "useServerSideApply")]
    _server_side_apply: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Generation {
    expression: Option<String>,
    template: Option<Template>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Evaluation {
    admission: Switch,
    synchronize: Switch,
    generate_existing: Switch,
    skip_background_requests: Option<bool>,
    #[serde(rename = "orphanDownstreamOnPolicyDelete")]
    _orphan: Switch,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: Option<bool>,
}

pub(in crate::import::kyverno) fn translate(
    policy: &Value,
    installation: &Installation<'_>,
) -> Result<Translated, FieldError> {
    // Read as it was written first, since the exceptions rely on the types of its fields.
    spec_of::<Spec>(policy)?;
    let mut excepted = policy.clone();
    exception::apply(installation.exceptions, policy, &mut excepted["spec"]);
    let spec: Spec = spec_of(&excepted)?;
    let at = FieldPath::of(&["spec"]);
    let Evaluation { admission, synchronize, generate_existing, skip_background_requests, .. } =
        &spec.evaluation;
    let settings = Settings {
        synchronizes: synchronize.enabled == Some(true),
        covers_existing: generate_existing.enabled == Some(true),
        skips_generated: *skip_background_requests != Some(false),
    };
    let mut translated = Translated::default();
    if admission.enabled == Some(false) && !settings.covers_existing {
        let at = at.key("evaluation").key("admission");
        translated
            .warnings
            .push(at.error("with this off and without generateExisting, the policy has no effect"));
        return Ok(translated);
    }
    let kinds = KnownKinds::read(policy)?;
    let at_constraints = at.key("matchConstraints");
    for (index, (kind, matches)) in
        triggers(&spec.match_constraints, &kinds)?.into_iter().enumerate()
    {
        let draft = Draft::new(policy, &kinds, &kind, settings, installation.filters);
        let Some(mut draft) = draft.map_err(|cause| at_constraints.error(cause))? else {
            translated.warnings.push(at_constraints.error(filters::warning(&kind.kind)));
            continue;
        };
        draft
            .select(&spec.match_constraints, matches)
            .map_err(|cause| at_constraints.error(cause))?;
        draft.fill(&spec, &at)?;
        let suffix = Vec::from_iter((index > 0).then_some(kind.kind.as_str()));
        let generator = draft.finish(&suffix);
        translated
            .generators
            .push(generator.map_err(|error| at.error(format!("as a Tracker: {error}")))?);
    }
    Ok(translated)
}

/// Each kind that the rules name, with their condition on its objects.
fn triggers(
    constraints: &MatchResources,
    kinds: &KnownKinds,
) -> Result<Vec<(TypeRef, Logic)>, FieldError> {
    let at = FieldPath::of(&["spec", "matchConstraints", "resourceRules"]);
    let mut triggers: Vec<(TypeRef, Logic)> = Vec::new();
    for (index, rule) in constraints.resource_rules.iter().enumerate() {
        let at = at.index(index);
        for plural in &rule.resources {
            let found =
                kinds_in(rule, plural, kinds).map_err(|cause| at.key("resources").error(cause))?;
            for kind in found {
                let takes = takes(rule, &kind);
                match triggers.iter_mut().find(|(known, _)| known.is_same_kind(&kind)) {
                    Some((_, known)) => *known = known.clone().or(takes),
                    None => triggers.push((kind, takes)),
                }
            }
        }
        check_operations(&rule.operations).map_err(|cause| at.key("operations").error(cause))?;
    }
    if triggers.is_empty() { Err(at.error("needs at least one resource")) } else { Ok(triggers) }
}

/// A rule may list groups and versions that have no such resource, if one has it.
fn kinds_in(rule: &Rule, plural: &str, kinds: &KnownKinds) -> Result<Vec<TypeRef>, String> {
    let places = rule
        .api_groups
        .iter()
        .flat_map(|group| rule.api_versions.iter().map(move |it| (group, it)));
    let all: Vec<_> =
        places.map(|(group, version)| kinds.with_plural(group, version, plural)).collect();
    if all.iter().any(Result::is_ok) {
        Ok(all.into_iter().flatten().collect())
    } else {
        all.into_iter().collect()
    }
}

/// Whether an object of a kind that the rule names meets its `scope` and its `resourceNames`.
fn takes(rule: &Rule, kind: &TypeRef) -> Logic {
    let has_namespace = is_namespaced(kind)
        .map_or_else(|| Logic::call("has(object.metadata.namespace)".to_owned()), Logic::Fixed);
    let names = rule.resource_names.iter().map(String::as_str);
    let is_named = Logic::Fixed(rule.resource_names.is_empty())
        .or(Logic::like_any("object.metadata.name", names));
    is_named.and(match rule.scope {
        Scope::All => Logic::Fixed(true),
        Scope::Namespaced => has_namespace,
        Scope::Cluster => !has_namespace,
    })
}

impl Draft<'_> {
    fn select(&mut self, constraints: &MatchResources, matches: Logic) -> Result<(), String> {
        let parent = &self.parent;
        let is_about_it = |rule: &&Rule| {
            let is_parent = |plural: &String| {
                plural == "*"
                    || self.kinds.with_plural(parent.group(), parent.version(), plural).as_ref()
                        == Ok(parent)
            };
            rule.api_groups.iter().any(|it| is_like(it, parent.group()))
                && rule.resources.iter().any(is_parent)
                && [RuleOperation::All, RuleOperation::Create]
                    .iter()
                    .any(|it| rule.operations.contains(it))
        };
        let excluded = Logic::any(
            constraints
                .exclude_resource_rules
                .iter()
                .filter(is_about_it)
                .map(|it| takes(it, parent)),
        );
        [self.selector, self.namespace_selector] =
            [&constraints.object_selector, &constraints.namespace_selector]
                .map(|selector| if selector.is_empty() { Value::Null } else { json!(selector) });
        // A Namespace meets a `namespaceSelector` by its own labels.
        if self.parent.is_namespace() {
            let more = self.namespace_selector.take();
            let labels = object::entries(&more["matchLabels"])
                .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
            for requirement in
                labels.chain(object::items(&more["matchExpressions"]).iter().cloned())
            {
                push(&mut self.selector["matchExpressions"], requirement);
            }
        }
        self.require(&matches.and(!excluded).to_string())
    }

    fn fill(&mut self, spec: &Spec, at: &FieldPath) -> Result<(), FieldError> {
        let failed = |list: &str, index, field: &str, cause| {
            at.key(list).index(index).key(field).error(cause)
        };
        for (index, NamedExpression { name, expression }) in spec.variables.iter().enumerate() {
            self.define(name, expression)
                .map_err(|it| failed("variables", index, "expression", it))?;
        }
        for (index, condition) in spec.match_conditions.iter().enumerate() {
            self.require(&condition.expression)
                .map_err(|it| failed("matchConditions", index, "expression", it))?;
        }
        for (index, generation) in spec.generate.iter().enumerate() {
            let (field, expressions) = match (&generation.expression, &generation.template) {
                (Some(expression), None) => ("expression", Ok(vec![expression.clone()])),
                (None, Some(template)) => ("template", template.expressions()),
                _ => {
                    return Err(at
                        .key("generate")
                        .index(index)
                        .error("needs exactly one of `expression` and `template`"));
                }
            };
            let added =
                expressions.and_then(|all| all.iter().try_for_each(|it| self.add_applies(it)));
            added.map_err(|cause| failed("generate", index, field, cause))?;
        }
        Ok(())
    }
}
