//! From a translated policy to a ValidatingAdmissionPolicy and its binding, which need no webhook.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{Translation, items_mut, spec_of};
use crate::{
    api::object::{self, items, text},
    policy::{Dialect, Policy},
};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const COPIED: [&str; 7] = [
    "matchConstraints",
    "matchConditions",
    "variables",
    "validations",
    "auditAnnotations",
    "failurePolicy",
    "paramKind",
];
/// Lanyard has these for Kubernetes' own kinds too, but kube-apiserver 1.34 refuses them in a new policy.
const TOO_NEW: [&str; 8] = [
    ".slice(",
    ".flatten(",
    ".sort(",
    ".sortBy(",
    ".distinct(",
    ".reverse(",
    "lists.range(",
    ".includes(",
];

impl Translation {
    /// The two manifests, or what stands in their way.
    pub(crate) fn native(&self) -> Result<[Value; 2], String> {
        let manifest = self.manifest().map_err(|error| error.to_string())?;
        let own = &manifest["spec"];
        check(own)?;
        let mut spec: Value = COPIED.iter().map(|field| (*field, own[field].clone())).collect();
        if own["existingViolations"] == "Warn" {
            allow_existing_violations(&mut spec)?;
        }
        fold_conditions(&mut spec);
        for validation in items_mut(&mut spec, "validations") {
            validation.entry("reason").or_insert("Forbidden".into());
        }
        let name = &self.binding.name;
        let binding = json!({"policyName": name, "validationActions": own["validationActions"], "paramRef": own["paramRef"]});
        let mut both = [("", spec), ("Binding", binding)].map(|(suffix, spec)| {
            let kind = format!("ValidatingAdmissionPolicy{suffix}");
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": manifest["metadata"], "spec": spec})
        });
        both.iter_mut().for_each(object::drop_nulls);
        let compiled =
            spec_of(&both[0]).and_then(|spec| Policy::compile(Dialect::Validating, name, &spec));
        compiled.map_err(|error| format!("it needs more than the API server's CEL: {error}"))?;
        Ok(both)
    }
}

fn check(spec: &Value) -> Result<(), String> {
    let all = spec.to_string();
    let counts_errors = ["Kyverno", "KyvernoClassicCel"].contains(&text(&spec["compatibility"]));
    let cause = if !items(&spec["mutations"]).is_empty() {
        "it mutates"
    } else if ["resource.Get(", "resource.List(", "resource.Find("]
        .iter()
        .any(|call| all.contains(call))
    {
        "it reads other objects"
    } else if all.contains("podSecurity(") {
        "it uses podSecurity; label the namespaces for Pod Security admission instead"
    } else if all.contains("jmespath") {
        "one of its JMESPath queries has no plain form in CEL"
    } else if ["compare(", "matches(", "text("]
        .iter()
        .any(|name| all.contains(&format!("kyverno.{name}")))
    {
        "it compares values whose types are known only at run time"
    } else if counts_errors && spec["failurePolicy"] == "Ignore" {
        "under `failurePolicy: Ignore`, the API server would admit what Kyverno denies for an error"
    } else if spec["compatibility"] == "Kyverno"
        && ["bject == null", "bject != null"].iter().any(|it| all.contains(it))
    {
        "it compares an object with null, which in Kyverno none is"
    } else if let Some(call) = TOO_NEW.iter().find(|call| all.contains(**call)) {
        return Err(format!("the API server lacks `{}`", call.trim_matches(['.', '('])));
    } else {
        return Ok(());
    };
    Err(cause.to_owned())
}

/// Lets an update pass if the old object, taken as a new one, would have been denied.
fn allow_existing_violations(spec: &mut Value) -> Result<(), String> {
    let rules = items(&spec["matchConstraints"]["resourceRules"]);
    let has =
        |rule: &Value, operation: &str| items(&rule["operations"]).iter().any(|it| it == operation);
    let updated: Vec<_> = rules.iter().filter(|rule| has(rule, "UPDATE")).collect();
    if !rules.iter().any(|rule| has(rule, "CREATE")) || updated.is_empty() {
        return Ok(());
    } else if !updated.iter().all(|rule| has(rule, "CREATE")) {
        return Err("it allows existing violations for only some of its kinds".to_owned());
    }
    let of_old = |list: &str| {
        items(&spec[list])
            .iter()
            .map(|it| group(&for_old_object(text(&it["expression"]))))
            .collect::<Vec<_>>()
    };
    let tests = [
        vec!["request.operation == 'UPDATE'".to_owned()],
        of_old("matchConditions"),
        vec![format!("!{}", group(&of_old("validations").join(" &&\n")))],
    ];
    let own = items(&spec["variables"]);
    let twins = own.iter().map(|it| {
        variable(&format!("{}_before", text(&it["name"])), &for_old_object(text(&it["expression"])))
    });
    let last = variable("violated_before", &tests.concat().join(" &&\n"));
    spec["variables"] = own.iter().cloned().chain(twins).chain([last]).collect();
    rewrite_validations(spec, |source| format!("{} ||\nvariables.violated_before", group(source)));
    Ok(())
}

/// The translation wrote the expression, so its strings are plainly quoted and no local hides an input.
fn for_old_object(source: &str) -> String {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"'(?:\\.|[^'\\])*'|"[^"]*"|\.\??\w+|(?:variables\.|request\.)?\w+"#).ok()
    });
    let replace = |found: &Captures<'_>| match &found[0] {
        "object" => "oldObject".to_owned(),
        "oldObject" => "dyn(null)".to_owned(),
        "request.operation" => "'CREATE'".to_owned(),
        name if name.starts_with("variables.") => format!("{name}_before"),
        other => other.to_owned(),
    };
    TOKEN.as_ref().map_or(source.into(), |token| token.replace_all(source, replace)).into_owned()
}

/// The API server's match conditions see neither variables nor the Namespace, but its validations do.
fn fold_conditions(spec: &mut Value) {
    let needs_more = |it: &Value| {
        ["variables.", "namespaceObject"].iter().any(|name| text(&it["expression"]).contains(name))
    };
    let (folded, kept): (Vec<_>, Vec<_>) =
        items(&spec["matchConditions"]).iter().cloned().partition(needs_more);
    if folded.is_empty() {
        return;
    }
    let all: Vec<_> = folded.iter().map(|it| group(text(&it["expression"]))).collect();
    spec["matchConditions"] = kept.into();
    spec["variables"] = items(&spec["variables"])
        .iter()
        .cloned()
        .chain([variable("policy_applies", &all.join(" &&\n"))])
        .collect();
    rewrite_validations(spec, |source| {
        format!("!variables.policy_applies ? true : {}", group(source))
    });
    for annotation in items_mut(spec, "auditAnnotations") {
        if let Some(Value::String(source)) = annotation.get_mut("valueExpression") {
            *source = format!("!variables.policy_applies ? '' : {}", group(source));
        }
    }
}

fn rewrite_validations(spec: &mut Value, rewrite: impl Fn(&str) -> String) {
    for validation in items_mut(spec, "validations") {
        if let Some(Value::String(source)) = validation.get_mut("expression") {
            *source = rewrite(source);
        }
    }
}

fn variable(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// In parentheses, which get lines of their own where a comment might swallow one.
fn group(source: &str) -> String {
    if source.contains('\n') || source.contains("//") {
        format!("(\n{}\n)", source.trim_end())
    } else {
        format!("({source})")
    }
}
