//! Kyverno's PolicyExceptions. Each becomes a part of the policies that it names.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    super::spec_of,
    GROUP,
    classic::{Conditions, Filter},
    filters::push,
    logic::{literal, quote},
};
use crate::{
    api::{TypeRef, object, policy::NamedExpression},
    manifest::{FieldError, FieldPath},
    policy::Probe,
};

pub(crate) struct Exception {
    name: String,
    target: Target,
}

enum Target {
    Rules(Box<ForRules>),
    Policies(ForPolicies),
}

/// One of `kyverno.io`, for the rules of ClusterPolicies and Policies.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ForRules {
    exceptions: Vec<NamedRules>,
    #[serde(rename = "match")]
    pub(super) matches: Filter,
    #[serde(default)]
    pub(super) conditions: Conditions,
    #[serde(default)]
    pub(super) pod_security: Value,
    #[serde(rename = "background")]
    _background: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NamedRules {
    /// For a Policy, with its namespace and a slash before it.
    policy_name: String,
    rule_names: Vec<String>,
}

/// One of `policies.kyverno.io`, for the CEL kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ForPolicies {
    policy_refs: Vec<PolicyRef>,
    match_conditions: Vec<NamedExpression>,
    images: Vec<String>,
    allowed_values: Vec<String>,
    expires_at: Option<String>,
    #[serde(rename = "reportResult")]
    _report_result: Option<IgnoredAny>,
    #[serde(rename = "properties")]
    _properties: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyRef {
    name: String,
    kind: String,
}

impl Exception {
    pub(super) fn read(document: &Value) -> Result<Self, FieldError> {
        let target = if TypeRef::of(document).group() == GROUP {
            let spec: ForPolicies = spec_of(document)?;
            spec.check()?;
            Target::Policies(spec)
        } else {
            Conditions::read(
                &document["spec"]["conditions"],
                &FieldPath::of(&["spec", "conditions"]),
            )?;
            Target::Rules(spec_of(document)?)
        };
        Ok(Self { name: object::name(document).to_owned(), target })
    }

    pub(super) fn for_rules(&self) -> Option<(&str, &ForRules)> {
        if let Target::Rules(spec) = &self.target { Some((&self.name, spec)) } else { None }
    }

    pub(crate) fn names(&self, policy: &Value) -> bool {
        let name = object::name(policy);
        match (&self.target, object::text(&policy["kind"])) {
            (Target::Rules(spec), "ClusterPolicy") => spec.rules_of(name).next().is_some(),
            (Target::Rules(spec), "Policy") => {
                spec.rules_of(&super::name_of(policy).replacen('.', "/", 1)).next().is_some()
            }
            (Target::Rules(_), _) => false,
            (Target::Policies(spec), kind) => {
                spec.policy_refs.iter().any(|it| it.name == name && it.kind == kind)
            }
        }
    }
}

impl ForRules {
    /// The patterns for the names of this policy's rules.
    pub(super) fn rules_of(&self, policy: &str) -> impl Iterator<Item = &str> {
        let own = self.exceptions.iter().filter(move |it| it.policy_name == policy);
        own.flat_map(|it| &it.rule_names).map(String::as_str)
    }
}

impl ForPolicies {
    /// Each condition must be an expression by itself, before it is joined to the others.
    fn check(&self) -> Result<(), FieldError> {
        let at = FieldPath::of(&["spec"]);
        if self.expires_at.as_ref().is_some_and(|time| time.parse::<jiff::Timestamp>().is_err()) {
            return Err(at.key("expiresAt").error("must be a time such as 2030-01-01T00:00:00Z"));
        }
        for (index, condition) in self.match_conditions.iter().enumerate() {
            let compiled = Probe::check_as_kyverno(&condition.expression);
            compiled.map_err(|cause| {
                at.key("matchConditions").index(index).key("expression").error(cause)
            })?;
        }
        Ok(())
    }

    /// Each condition has lines of its own, since it may end in a comment.
    fn condition(&self) -> String {
        let own = self.match_conditions.iter().map(|it| format!("(\n{}\n)", it.expression.trim()));
        let is_current =
            self.expires_at.iter().map(|time| format!("now() < timestamp({})", quote(time)));
        own.chain(is_current)
            .reduce(|all, next| format!("{all} && {next}"))
            .unwrap_or_else(|| "true".to_owned())
    }
}

/// Works the exceptions that name a policy of a CEL kind into its `spec`.
pub(super) fn apply(exceptions: &[&Exception], policy: &Value, spec: &mut Value) {
    let own = exceptions.iter().filter(|exception| exception.names(policy));
    let own = own
        .filter_map(|it| if let Target::Policies(spec) = &it.target { Some(spec) } else { None });
    let (whole, partial): (Vec<_>, Vec<_>) =
        own.partition(|it| it.images.is_empty() && it.allowed_values.is_empty());
    if let Some(any) =
        whole.iter().map(|it| it.condition()).reduce(|all, next| format!("{all} || {next}"))
    {
        push(
            &mut spec["matchConditions"],
            json!({"name": "kyverno.io/not-excepted", "expression": format!("!({any})")}),
        );
    }
    if partial.is_empty() {
        return;
    }
    let mut variables = Vec::new();
    for (field, name) in [("allowedImages", "exceptedImages"), ("allowedValues", "exceptedValues")]
    {
        let lists = partial.iter().map(|it| {
            let values = if field == "allowedImages" { &it.images } else { &it.allowed_values };
            format!("({} ? {} : [])", it.condition(), literal(&json!(values)))
        });
        variables.push(json!({"name": name, "expression": lists.collect::<Vec<_>>().join(" + ")}));
        let text =
            spec.to_string().replace(&format!("exceptions.{field}"), &format!("variables.{name}"));
        *spec = serde_json::from_str(&text).unwrap_or_default();
    }
    variables.extend(object::items(&spec["variables"]).iter().cloned());
    spec["variables"] = variables.into();
}
