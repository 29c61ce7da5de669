//! A constraint's `match`. Rules and selectors say what they can, since they narrow the webhook's
//! registration; match conditions say the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{
        LabelSelector, TypeRef, names,
        object::{self, NAMESPACE_NAME_LABEL},
        policy::{Rule, RuleOperation, Scope},
        schema::built_in,
        workload::FROM_TEMPLATE,
    },
    manifest::{FieldError, FieldPath},
};

const ANY: &str = "*";

/// The subresources for which Gatekeeper registers: the group and kind of the object that their
/// requests carry, and their own group and name.
const SUBRESOURCES: [(&str, &str, &str, &[&str]); 12] = [
    ("", "Pod", "", &["pods/ephemeralcontainers", "pods/resize"]),
    ("", "Service", "", &["services/status"]),
    ("", "Binding", "", &["pods/binding"]),
    ("policy", "Eviction", "", &["pods/eviction"]),
    ("autoscaling", "Scale", "", &["replicationcontrollers/scale"]),
    (
        "autoscaling",
        "Scale",
        "apps",
        &["deployments/scale", "replicasets/scale", "statefulsets/scale"],
    ),
    ("", "PodExecOptions", "", &["pods/exec"]),
    ("", "PodAttachOptions", "", &["pods/attach"]),
    ("", "PodPortForwardOptions", "", &["pods/portforward"]),
    ("", "PodProxyOptions", "", &["pods/proxy"]),
    ("", "ServiceProxyOptions", "", &["services/proxy"]),
    ("", "NodeProxyOptions", "", &["nodes/proxy"]),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Match {
    kinds: Vec<Kinds>,
    scope: Scope,
    namespaces: Vec<String>,
    excluded_namespaces: Vec<String>,
    label_selector: LabelSelector,
    namespace_selector: LabelSelector,
    name: String,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Kinds {
    api_groups: Vec<String>,
    kinds: Vec<String>,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
enum Source {
    #[default]
    All,
    Original,
    Generated,
}

impl Source {
    /// A Pod derived from a template stands for what an ExpansionTemplate generates.
    fn condition(&self) -> Option<String> {
        let is_generated = format!("request.?options.?{FROM_TEMPLATE}.hasValue()");
        match self {
            Self::All => None,
            Self::Original => Some(format!("!{is_generated}")),
            Self::Generated => Some(is_generated),
        }
    }
}

impl Match {
    pub(super) fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        self.label_selector.validate().map_err(|cause| at.key("labelSelector").error(cause))?;
        self.namespace_selector
            .validate()
            .map_err(|cause| at.key("namespaceSelector").error(cause))?;
        let lists =
            [("namespaces", &self.namespaces), ("excludedNamespaces", &self.excluded_namespaces)];
        let listed = lists.into_iter().flat_map(|(field, patterns)| {
            patterns.iter().enumerate().map(move |(index, it)| (at.key(field).index(index), it))
        });
        let mut patterns = listed.chain([(at.key("name"), &self.name)]);
        match patterns.find(|(_, pattern)| Pattern::of(pattern).text.contains('*')) {
            Some((at, _)) => Err(at.error("may have `*` only at its start and its end")),
            None => Ok(()),
        }
    }

    pub(super) fn warning(&self, at: &FieldPath) -> Option<FieldError> {
        let cause = "`Generated` matches only the Pods that --expand-pod-templates derives";
        (self.source == Source::Generated).then(|| at.key("source").error(cause))
    }

    /// Adds the match to the `spec` of an AdmissionPolicy.
    pub(super) fn apply(&self, operations: &[RuleOperation], spec: &mut Value) {
        let kinds = self.groups_and_kinds();
        let (mut objects, mut namespaces) =
            (self.label_selector.clone(), self.namespace_selector.clone());
        if kinds.iter().all(|kind| *kind == ("", "Namespace")) {
            // Gatekeeper selects a Namespace by its old labels too, as only an object selector does.
            objects = objects.and(&std::mem::take(&mut namespaces));
        }
        let (by_name, namespace_condition) = self.namespace_names();
        let unless_empty = |selector: LabelSelector| (!selector.is_empty()).then_some(selector);
        spec["matchConstraints"] = json!({
            "resourceRules": self.rules(&kinds, operations),
            "objectSelector": unless_empty(objects),
            "namespaceSelector": unless_empty(namespaces.and(&by_name)),
        });
        let conditions = [
            ("kinds", kind_condition(&kinds)),
            ("namespaces", namespace_condition),
            ("name", self.name_condition()),
            ("source", self.source.condition()),
        ];
        let named = conditions.into_iter().filter_map(|(field, expression)| {
            Some(json!({"name": format!("lanyard.dev/match-{field}"), "expression": expression?}))
        });
        let all: Vec<_> = named.chain(object::items(&spec["matchConditions"]).to_vec()).collect();
        spec["matchConditions"] = (!all.is_empty()).then_some(all).into();
    }

    /// Each pair that it matches. An empty list stands for `*`.
    fn groups_and_kinds(&self) -> BTreeSet<(&str, &str)> {
        fn or_any(names: &[String]) -> Vec<&str> {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            if names.is_empty() || names.contains(&ANY) { vec![ANY] } else { names }
        }
        let mut pairs = BTreeSet::from_iter(self.kinds.is_empty().then_some((ANY, ANY)));
        for Kinds { api_groups, kinds } in &self.kinds {
            for group in or_any(api_groups) {
                pairs.extend(or_any(kinds).into_iter().map(|kind| (group, kind)));
            }
        }
        // Groups and kinds multiply, and Kubernetes' own groups do not have each other's kinds.
        let known: BTreeSet<_> =
            pairs.iter().filter(|it| plural(it.0, it.1).is_some()).map(|it| it.1).collect();
        pairs.retain(|&(group, kind)| {
            let is_own = group == "extensions"
                || built_in::has_group_of(&TypeRef::in_group(group, "v1", kind));
            !is_own || !known.contains(kind) || plural(group, kind).is_some()
        });
        pairs
    }

    /// A kind that is not built in takes its whole group, since its plural could be anything.
    fn rules(&self, kinds: &BTreeSet<(&str, &str)>, operations: &[RuleOperation]) -> Vec<Rule> {
        let mut by_group = BTreeMap::<_, BTreeSet<_>>::new();
        for &(group, kind) in kinds {
            let mut is_carried = false;
            for (of_group, of_kind, parent_group, subresources) in SUBRESOURCES {
                if [ANY, of_group].contains(&group) && [ANY, of_kind].contains(&kind) {
                    by_group.entry(parent_group).or_default().extend(subresources.iter().copied());
                    is_carried |= (group, kind) == (of_group, of_kind);
                }
            }
            if let Some(resource) = plural(group, kind).or((!is_carried).then_some(ANY)) {
                by_group.entry(group).or_default().insert(resource);
            }
        }
        let rule = |(group, resources): (&str, BTreeSet<&str>)| Rule {
            api_groups: vec![group.to_owned()],
            api_versions: vec![ANY.to_owned()],
            resources: resources.into_iter().map(str::to_owned).collect(),
            operations: operations.to_vec(),
            resource_names: Vec::new(),
            scope: self.scope,
        };
        by_group.into_iter().map(rule).collect()
    }

    /// `namespaces` and `excludedNamespaces`: plain names as a selector, the others as a condition.
    /// Like a selector, they do not apply to a cluster-scoped object other than a Namespace.
    fn namespace_names(&self) -> (LabelSelector, Option<String>) {
        let (mut selector, mut terms) = (LabelSelector::default(), Vec::new());
        let any_of = |patterns: &[String]| {
            let tests =
                patterns.iter().map(|pattern| Pattern::of(pattern).test("request.namespace"));
            tests.collect::<Vec<_>>().join(" || ")
        };
        if !self.namespaces.iter().all(|name| names::is_dns_label(name)) {
            terms.push(format!("({})", any_of(&self.namespaces)));
        } else if !self.namespaces.is_empty() {
            selector = LabelSelector::among(NAMESPACE_NAME_LABEL, self.namespaces.clone());
        }
        let (plain, patterns): (Vec<_>, Vec<_>) =
            self.excluded_namespaces.iter().cloned().partition(|name| names::is_dns_label(name));
        if !plain.is_empty() {
            selector = selector.and(&LabelSelector::excluding(NAMESPACE_NAME_LABEL, plain));
        }
        if !patterns.is_empty() {
            terms.push(format!("!({})", any_of(&patterns)));
        }
        let condition = format!("!has(request.namespace) || {}", terms.join(" && "));
        (selector, (!terms.is_empty()).then_some(condition))
    }

    /// A pattern with an open end also matches the start of a name that is yet to be generated.
    fn name_condition(&self) -> Option<String> {
        let pattern = Pattern::of(&self.name);
        let fields = ["name"].into_iter().chain(pattern.has_open_end.then_some("generateName"));
        let tests = fields.map(|field| {
            pattern.test(&format!("variables.anyObject.?metadata.?{field}.orValue('')"))
        });
        (!self.name.is_empty()).then(|| tests.collect::<Vec<_>>().join(" || "))
    }
}

fn plural(group: &str, kind: &str) -> Option<&'static str> {
    built_in::kind(&TypeRef::in_group(group, "v1", kind)).map(|kind| kind.plural.as_str())
}

/// `None` where the rules match these kinds and no others.
fn kind_condition(kinds: &BTreeSet<(&str, &str)>) -> Option<String> {
    let is_exact = |&(group, kind): &(&str, &str)| kind == ANY || plural(group, kind).is_some();
    if kinds.iter().all(is_exact) || kinds.contains(&(ANY, ANY)) {
        return None;
    }
    let terms = kinds.iter().map(|&(group, kind)| {
        let named = [("group", group), ("kind", kind)].into_iter().filter(|(_, name)| *name != ANY);
        let tests = named.map(|(field, name)| format!("request.kind.{field} == {}", json!(name)));
        tests.collect::<Vec<_>>().join(" && ")
    });
    Some(terms.collect::<Vec<_>>().join(" || "))
}

/// A name that may have `*` at either end.
struct Pattern<'a> {
    text: &'a str,
    has_open_start: bool,
    has_open_end: bool,
}

impl<'a> Pattern<'a> {
    fn of(pattern: &'a str) -> Self {
        let text = pattern.strip_prefix('*').unwrap_or(pattern);
        Self {
            text: text.strip_suffix('*').unwrap_or(text),
            has_open_start: pattern.starts_with('*'),
            has_open_end: pattern.ends_with('*'),
        }
    }

    /// CEL that tells whether the value of the expression `name` matches.
    fn test(&self, name: &str) -> String {
        let text = json!(self.text);
        match (self.has_open_start, self.has_open_end) {
            (true, true) => format!("{name}.contains({text})"),
            (true, false) => format!("{name}.endsWith({text})"),
            (false, true) => format!("{name}.startsWith({text})"),
            (false, false) => format!("{name} == {text}"),
        }
    }
}
