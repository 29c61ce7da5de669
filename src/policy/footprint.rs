//! The requests that a binding needs to see, in the terms of a webhook registration.
//!
//! A footprint may be wider than the binding, never narrower. It should be little wider, because
//! an outage of a fail-closed webhook blocks all that it covers.

use std::collections::BTreeSet;

use serde_json::json;

use super::matching::{ANY, lists, split_resource};
use crate::api::{
    LabelSelector,
    policy::{MatchResources, Rule, RuleOperation, Scope},
    review::Operation,
    workload::PodMaker,
};

#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// Each names one group and one resource, and no objects.
    pub(crate) rules: BTreeSet<Rule>,
    pub(crate) namespace_selector: LabelSelector,
    pub(crate) object_selector: LabelSelector,
    /// CEL for the API server, with what webhook rules cannot say: object names and exclusions.
    pub(crate) condition: Option<String>,
}

impl Footprint {
    pub(super) fn of(policy: &MatchResources, binding: &MatchResources) -> Self {
        let narrowing: Vec<_> = binding.resource_rules.iter().flat_map(split).collect();
        let mut rules = BTreeSet::new();
        for rule in policy.resource_rules.iter().flat_map(split) {
            rules.extend(narrowing.iter().filter_map(|other| intersect(&rule, other)));
            if narrowing.is_empty() {
                rules.insert(rule);
            }
        }
        let terms: Vec<_> = [policy, binding].into_iter().flat_map(condition_terms).collect();
        Self {
            rules,
            namespace_selector: policy.namespace_selector.and(&binding.namespace_selector),
            object_selector: policy.object_selector.and(&binding.object_selector),
            condition: (!terms.is_empty()).then(|| terms.join(" && ")),
        }
    }

    /// From Pods to the workloads that make them. An update counts only if it changes the template.
    pub(super) fn for_workloads(self, makers: impl Iterator<Item = &'static PodMaker>) -> Self {
        let template =
            |object| format!("{object}.spec.?jobTemplate.?spec.orValue({object}.spec).?template");
        let rules = makers.map(|maker| Rule {
            api_groups: vec![maker.group.to_owned()],
            api_versions: vec!["v1".to_owned()],
            resources: vec![maker.plural.to_owned()],
            operations: vec![RuleOperation::Create, RuleOperation::Update],
            ..Rule::default()
        });
        let is_new =
            format!("(oldObject == null || {} != {})", template("object"), template("oldObject"));
        let labels = template("object") + ".?metadata.?labels";
        let terms: Vec<_> =
            [is_new].into_iter().chain(self.object_selector.in_cel(&labels)).collect();
        Self {
            rules: rules.collect(),
            namespace_selector: self.namespace_selector,
            object_selector: LabelSelector::default(),
            condition: Some(terms.join(" && ")),
        }
    }

    /// Drops the requests that have no object to mutate.
    pub(crate) fn without_deletes(mut self) -> Self {
        use RuleOperation::{Connect, Create, Update};
        let narrow = |mut rule: Rule| {
            let covered = |wanted: &RuleOperation| {
                rule.operations.iter().any(|given| [*wanted, RuleOperation::All].contains(given))
            };
            rule.operations = [Create, Update, Connect].into_iter().filter(covered).collect();
            (!rule.operations.is_empty()).then_some(rule)
        };
        self.rules = self.rules.into_iter().filter_map(narrow).collect();
        self
    }

    pub(crate) fn touches_group(&self, group: &str) -> bool {
        self.rules.iter().any(|rule| lists(&rule.api_groups, group))
    }

    /// Whether it covers creating objects of this resource.
    pub(crate) fn covers_creating(&self, group: &str, version: &str, plural: &str) -> bool {
        self.rules.iter().any(|rule| {
            let names_it = |pattern: &String| {
                let (main, sub) = split_resource(pattern);
                [ANY, plural].contains(&main) && ["", ANY].contains(&sub)
            };
            rule.resources.iter().any(names_it)
                && lists(&rule.api_groups, group)
                && lists(&rule.api_versions, version)
                && rule.operations.iter().any(|operation| operation.covers(Operation::Create))
        })
    }

    /// Whether the two would need one resource in different versions. A webhook gets only one.
    pub(crate) fn versions_clash(&self, others: &BTreeSet<Rule>) -> bool {
        let clash = |rule: &Rule, other: &Rule| {
            let is_core = |rule: &Rule| rule.api_groups == [""];
            rule.api_versions != other.api_versions
                && intersect(rule, other).is_some_and(|both| !is_core(&both))
        };
        self.rules.iter().any(|rule| others.iter().any(|other| clash(rule, other)))
    }
}

/// One rule per group and resource. The API server refuses a wildcard beside anything else.
fn split(rule: &Rule) -> impl Iterator<Item = Rule> {
    let pairs = rule
        .api_groups
        .iter()
        .flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)));
    pairs.map(|(group, resource)| Rule {
        api_groups: vec![group.clone()],
        api_versions: canonical(&rule.api_versions, &ANY.to_owned()),
        resources: vec![resource.clone()],
        operations: canonical(&rule.operations, &RuleOperation::All),
        resource_names: Vec::new(),
        scope: rule.scope,
    })
}

fn canonical<T: Clone + Ord>(items: &[T], any: &T) -> Vec<T> {
    if items.contains(any) {
        return vec![any.clone()];
    }
    BTreeSet::from_iter(items).into_iter().cloned().collect()
}

/// What two split rules both match, in the versions of the first.
fn intersect(rule: &Rule, other: &Rule) -> Option<Rule> {
    let group = narrower(rule.api_groups.first()?.as_str(), other.api_groups.first()?, ANY)?;
    let (main, sub) = split_resource(rule.resources.first()?);
    let (other_main, other_sub) = split_resource(other.resources.first()?);
    let resource = match (narrower(main, other_main, ANY)?, narrower(sub, other_sub, ANY)?) {
        (main, "") => main.to_owned(),
        (main, sub) => format!("{main}/{sub}"),
    };
    let pairs =
        rule.operations.iter().flat_map(|one| other.operations.iter().map(move |two| (*one, *two)));
    let operations: Vec<_> =
        pairs.filter_map(|(one, two)| narrower(one, two, RuleOperation::All)).collect();
    let scope = narrower(rule.scope, other.scope, Scope::All)?;
    (!operations.is_empty()).then(|| Rule {
        api_groups: vec![group.to_owned()],
        resources: vec![resource],
        operations,
        scope,
        ..rule.clone()
    })
}

fn narrower<T: Copy + PartialEq>(one: T, two: T, any: T) -> Option<T> {
    if one == any { Some(two) } else { (two == any || one == two).then_some(one) }
}

fn condition_terms(resources: &MatchResources) -> Vec<String> {
    let mut terms = Vec::new();
    if resources.resource_rules.iter().any(|rule| !rule.resource_names.is_empty()) {
        let rules: Vec<_> =
            resources.resource_rules.iter().map(|rule| rule_in_cel(rule, false)).collect();
        let unnamed = if resources.matches_generated_names { " || !has(request.name)" } else { "" };
        terms.push(format!("({}{unnamed})", rules.join(" || ")));
    }
    terms.extend(
        resources
            .exclude_resource_rules
            .iter()
            .map(|rule| format!("!({})", rule_in_cel(rule, true))),
    );
    terms
}

/// Versions count only in an exclusion: either way, the webhook is called in case of doubt.
fn rule_in_cel(rule: &Rule, with_versions: bool) -> String {
    // A JSON string or list of strings is also a CEL literal.
    let one_of = |field: &str, values: &[String]| {
        (!values.is_empty() && !lists(values, ANY)).then(|| format!("{field} in {}", json!(values)))
    };
    let equals = |field: &str, value: &str| {
        if value == ANY { "true".to_owned() } else { format!("{field} == {}", json!(value)) }
    };
    let resources = rule.resources.iter().map(|pattern| {
        let (main, sub) = split_resource(pattern);
        format!(
            "{} && {}",
            equals("request.resource.resource", main),
            equals("request.?subResource.orValue('')", sub)
        )
    });
    let namespaced = "(has(request.namespace) && (request.resource.group != '' || request.resource.resource != 'namespaces'))";
    let terms = [
        one_of("request.resource.group", &rule.api_groups),
        if with_versions {
            one_of("request.requestResource.version", &rule.api_versions)
        } else {
            None
        },
        Some(format!("({})", resources.collect::<Vec<_>>().join(" || "))),
        (!rule.operations.contains(&RuleOperation::All))
            .then(|| format!("request.operation in {}", json!(rule.operations))),
        // Here `*` is a name like any other.
        (!rule.resource_names.is_empty())
            .then(|| format!("request.?name.orValue('') in {}", json!(rule.resource_names))),
        (rule.scope != Scope::All)
            .then(|| format!("{namespaced} == {}", rule.scope == Scope::Namespaced)),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(" && ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources(
        group: &str,
        version: &str,
        resources: &[&str],
        operation: &str,
    ) -> MatchResources {
        let rule = json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": [operation]});
        serde_json::from_value(json!({"resourceRules": [rule]})).unwrap()
    }

    #[test]
    fn a_binding_narrows_the_rules_of_its_policy() {
        let policy = resources("*", "v1", &["*", "pods/*"], "*");
        let footprint =
            Footprint::of(&policy, &resources("", "*", &["secrets", "*/exec"], "CREATE"));
        let expected = resources("", "v1", &["pods/exec", "secrets"], "CREATE");
        assert_eq!(footprint.rules, split(&expected.resource_rules[0]).collect());
        assert_eq!(footprint.condition, None);
    }

    #[test]
    fn only_different_versions_of_one_resource_clash() {
        let of = |group, version, resource| {
            Footprint::of(&resources(group, version, &[resource], "*"), &MatchResources::default())
        };
        let scalers = of("autoscaling", "v1", "horizontalpodautoscalers");
        assert!(scalers.versions_clash(&of("autoscaling", "v2", "*").rules));
        assert!(!scalers.versions_clash(&of("*", "v1", "*").rules));
        assert!(!scalers.versions_clash(&of("example.com", "v2", "*").rules));
        assert!(!of("", "v1", "pods").versions_clash(&of("*", "*", "*").rules));
    }
}
