//! Kyverno's generated rules, by which a policy on Pods also covers the controllers that make them.
//!
//! Kyverno rewrites the text of expressions, and its results follow from just what it replaces. So
//! this does the same, rather than derive a Pod. All forms of an expression go into one, which
//! chooses by kind: that way the policy stays one policy, with one name.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{super::items_mut, cel_kinds::Switch};
use crate::{
    api::{object, workload::POD_MAKERS},
    manifest::{FieldError, FieldPath},
};

/// By API group.
const CONTROLLERS: [(&str, &[&str]); 2] = [
    ("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
    ("batch", &["cronjobs", "jobs"]),
];
const TEMPLATE: &str = "spec.template";
const CRON_JOB_TEMPLATE: &str = "spec.jobTemplate.spec.template";

/// A list of the spec, and where each of its items has an expression.
type Place = (&'static str, &'static [&'static str]);

const IN_VALIDATING: &[Place] = &[
    ("matchConditions", &["expression"]),
    ("variables", &["expression"]),
    ("validations", &["expression"]),
    ("validations", &["messageExpression"]),
    ("auditAnnotations", &["valueExpression"]),
];
/// Kyverno leaves a MutatingPolicy's variables and JSON patches as they are.
const IN_MUTATING: &[Place] =
    &[("matchConditions", &["expression"]), ("mutations", &["applyConfiguration", "expression"])];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Settings {
    pod_controllers: PodControllers,
    /// These two only move the same checks into the API server.
    #[serde(rename = "validatingAdmissionPolicy")]
    _validating: Switch,
    #[serde(rename = "mutatingAdmissionPolicy")]
    _mutating: Switch,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PodControllers {
    /// `None` stands for all.
    controllers: Option<Vec<String>>,
}

impl Settings {
    pub(super) fn warnings(&self) -> Vec<FieldError> {
        let known = CONTROLLERS.map(|(_, plurals)| plurals).concat();
        let at = FieldPath::of(&["spec", "autogen", "podControllers", "controllers"]);
        let cause = format!("has no effect, since it is none of {}", known.join(", "));
        let listed = self.pod_controllers.controllers.iter().flatten().enumerate();
        let unknown = listed.filter(|(_, name)| !known.contains(&name.as_str()));
        unknown.map(|(index, _)| at.index(index).error(&cause)).collect()
    }

    /// Whether the policy's author has settled what becomes of workloads, by these rules, by their
    /// switch, or by naming workloads.
    pub(super) fn decides_on_workloads(&self, spec: &Value) -> bool {
        let rules = object::items(&spec["matchConstraints"]["resourceRules"]);
        let mut resources = rules.iter().flat_map(|rule| object::items(&rule["resources"]));
        let is_workload = |resource: &Value| {
            object::text(resource).starts_with('*')
                || POD_MAKERS.iter().any(|maker| resource == maker.plural)
        };
        self.pod_controllers.controllers.is_some()
            || is_for_pods_alone(&spec["matchConstraints"])
            || resources.any(is_workload)
    }

    /// Extends a valid `spec` for Pods alone to the controllers.
    pub(super) fn extend(&self, mutates: bool, spec: &mut Value) {
        let constraints = &mut spec["matchConstraints"];
        let operations = constraints["resourceRules"][0]["operations"].clone();
        let rules = self.rules(&operations);
        if rules.is_empty() {
            return;
        }
        let plurals = || rules.iter().flat_map(|rule| object::items(&rule["resources"]));
        let forms = Forms {
            has_cron_jobs: plurals().any(|plural| plural == "cronjobs"),
            has_others: plurals().any(|plural| plural != "cronjobs"),
        };
        if let Value::Array(own) = &mut constraints["resourceRules"] {
            own.extend(rules);
        }
        // `request` takes longer to read, but a deletion has no `object`.
        let has_object =
            object::items(&operations).iter().all(|it| it == "CREATE" || it == "UPDATE");
        let kind = if has_object { "object.kind" } else { "request.kind.kind" };
        let (places, rewrite): (_, fn(&str, &str) -> String) = if mutates {
            (IN_MUTATING, rewrite_mutating)
        } else {
            (IN_VALIDATING, rewrite_validating)
        };
        for (list, path) in places {
            for item in items_mut(spec, list) {
                let first = item.get_mut(path[0]);
                let field = first.and_then(|it| path[1..].iter().try_fold(it, Value::get_mut));
                if let Some(Value::String(source)) = field {
                    *source = forms.by_kind(kind, source, rewrite);
                }
            }
        }
    }

    fn rules(&self, operations: &Value) -> Vec<Value> {
        let chosen = self.pod_controllers.controllers.as_ref();
        let is_chosen =
            |plural: &&&str| chosen.is_none_or(|all| all.iter().any(|it| it == **plural));
        let rule = |(group, plurals): &(&str, &[&str])| {
            let resources: Vec<_> = plurals.iter().filter(is_chosen).collect();
            (!resources.is_empty()).then(|| {
                json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": operations, "resources": resources})
            })
        };
        CONTROLLERS.iter().filter_map(rule).collect()
    }
}

/// Kyverno generates nothing for a policy that matches more than all Pods, or picks among them.
pub(super) fn is_for_pods_alone(constraints: &Value) -> bool {
    let [rule] = object::items(&constraints["resourceRules"]) else {
        return false;
    };
    let selector = &constraints["objectSelector"];
    let narrowing = [
        &rule["resourceNames"],
        &constraints["excludeResourceRules"],
        &selector["matchExpressions"],
    ];
    rule["apiGroups"] == json!([""])
        && rule["apiVersions"] == json!(["v1"])
        && rule["resources"] == json!(["pods"])
        && narrowing.iter().all(|list| object::items(list).is_empty())
        && object::entries(&selector["matchLabels"]).next().is_none()
}

/// Which places of a template the chosen controllers have.
struct Forms {
    has_cron_jobs: bool,
    has_others: bool,
}

impl Forms {
    /// Each form has lines of its own, since it may end in a comment.
    fn by_kind(&self, kind: &str, source: &str, rewrite: fn(&str, &str) -> String) -> String {
        let [cron_job, other] = [CRON_JOB_TEMPLATE, TEMPLATE].map(|at| rewrite(source, at));
        if other == source {
            return other;
        }
        let [pod, cron_job, other] =
            [source, &cron_job, &other].map(|form| format!("(\n{}\n)", form.trim()));
        let controller = match (self.has_cron_jobs, self.has_others) {
            (true, true) => format!("{kind} == 'CronJob' ? {cron_job} : {other}"),
            (true, false) => cron_job,
            (false, _) => other,
        };
        format!("{kind} == 'Pod' ? {pod} : {controller}")
    }
}

/// Moves `spec` and `metadata` into the template, but for the name and the namespace.
fn rewrite_validating(source: &str, template: &str) -> String {
    static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(object|oldObject)\.(spec|metadata)(\.\??name(?:space)?(?-u:\b))?").ok()
    });
    move_into(template, PATH.as_ref(), source)
}

/// Moves `spec`, labels and annotations into the template, and with them a leading `Object{...}`.
fn rewrite_mutating(source: &str, template: &str) -> String {
    static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b)(object|oldObject|Object)\.(spec|metadata\.(?:labels|annotations)|metadata\s*\{)")
            .ok()
    });
    let moved = move_into(template, PATH.as_ref(), source);
    let Some((fields, rest)) = split_leading_object(&moved) else {
        return moved;
    };
    let (mut opening, mut name) = ("Object{".to_owned(), "Object".to_owned());
    for field in template.split('.') {
        name = format!("{name}.{field}");
        opening = format!("{opening}{field}: {name}{{");
    }
    format!("{opening}{fields}{}{rest}", "}".repeat(opening.matches('{').count()))
}

/// Puts `template` between the first two groups of each match, unless a third names the object.
fn move_into(template: &str, path: Option<&Regex>, source: &str) -> String {
    let moved = |found: &Captures<'_>| match found.get(3) {
        Some(_) if &found[2] == "metadata" => found[0].to_owned(),
        rest => {
            format!("{}.{template}.{}{}", &found[1], &found[2], rest.map_or("", |it| it.as_str()))
        }
    };
    path.map_or(source.into(), |path| path.replace_all(source, moved)).into_owned()
}

/// What is between the braces of a leading `Object{...}`, and what follows them.
fn split_leading_object(source: &str) -> Option<(&str, &str)> {
    let inside = source.trim().strip_prefix("Object")?.trim_start().strip_prefix('{')?;
    let mut depth = 1;
    let end = inside.find(|mark| {
        depth += i32::from(mark == '{') - i32::from(mark == '}');
        depth == 0
    })?;
    (end > 0).then(|| (&inside[..end], &inside[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_validation_moves_into_the_template_but_for_the_names() {
        let source = "object.spec.a + oldObject.metadata.name + object.metadata.namespace \
            + object.metadata.namespaces + namespaceObject.metadata.name + object.?spec";
        assert_eq!(
            rewrite_validating(source, TEMPLATE),
            "object.spec.template.spec.a + oldObject.metadata.name + object.metadata.namespace \
            + object.spec.template.metadata.namespaces + namespaceObject.metadata.name + object.?spec"
        );
    }

    #[test]
    fn a_leading_object_is_wrapped_in_the_template() {
        assert_eq!(
            rewrite_mutating(" Object {spec: Object.spec{a: object.metadata.name}} // b", TEMPLATE),
            "Object{spec: Object.spec{template: Object.spec.template{\
            spec: Object.spec.template.spec{a: object.metadata.name}}}} // b"
        );
        assert_eq!(rewrite_mutating("Object{}", TEMPLATE), "Object{}");
    }
}
