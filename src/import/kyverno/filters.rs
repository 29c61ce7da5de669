//! The requests that a Kyverno installation keeps from all of its policies.

use serde_json::{Value, json};

use super::{
    super::items_mut,
    kinds::{Kind, or_any},
    logic::Logic,
};
use crate::{
    api::{TypeRef, object},
    cel::classic::{has_wildcard, is_like},
    manifest::{FieldError, FieldPath},
};

pub(super) const NAMESPACE: &str = "request.?namespace.orValue('')";
pub(super) const USER: &str = "request.userInfo.?username.orValue('')";
pub(super) const GROUPS: &str = "request.userInfo.?groups.orValue([])";

/// Those of Kyverno's chart, but for the filters that name Kyverno's own objects.
const DEFAULT_RESOURCES: &str = "[Event] [*/*,kube-system] [*/*,kube-public] [*/*,kube-node-lease] \
    [Node] [Node/?*] [APIService] [APIService/?*] [Binding] [Pod/binding] [ReplicaSet] [ReplicaSet/?*]";
const DEFAULT_GROUPS: &str = "system:nodes";

#[derive(Default)]
pub(crate) struct Filters {
    /// Each with the patterns for the namespace and the name.
    resources: Vec<(Kind, String, String)>,
    /// Patterns. One that starts with `!` overrides the others.
    groups: Vec<String>,
    users: Vec<String>,
}

impl Filters {
    pub(crate) fn of_default_installation() -> Self {
        let data = json!({"resourceFilters": DEFAULT_RESOURCES, "excludeGroups": DEFAULT_GROUPS});
        Self::read(&json!({"data": data})).unwrap_or_default()
    }

    pub(super) fn claims(object: &Value) -> bool {
        TypeRef::of(object) == TypeRef::config_map()
            && object["data"]["resourceFilters"].is_string()
    }

    pub(super) fn read(config_map: &Value) -> Result<Self, FieldError> {
        let data = &config_map["data"];
        let at = |key| FieldPath::of(&["data", key]);
        let listed = |key: &str| {
            let names = object::text(&data[key]).split(',').map(str::trim);
            names.filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>()
        };
        if let Some(key) =
            ["excludeRoles", "excludeClusterRoles"].into_iter().find(|key| !listed(key).is_empty())
        {
            return Err(at(key).error("is not supported: name the groups or the users"));
        } else if data.get("defaultRegistry").is_some_and(|registry| registry != "docker.io") {
            return Err(at("defaultRegistry").error("only docker.io is supported"));
        }
        let filters =
            object::text(&data["resourceFilters"]).split('[').filter_map(|it| it.split_once(']'));
        let resources = filters.map(|(filter, _)| {
            let mut parts = filter.split(',').map(str::trim);
            let kind = Kind::parse(parts.next().unwrap_or_default());
            let [namespace, name] = [(); 2].map(|()| parts.next().unwrap_or("*").to_owned());
            Ok((kind.map_err(|cause| at("resourceFilters").error(cause))?, namespace, name))
        });
        Ok(Self {
            resources: resources.collect::<Result<_, _>>()?,
            groups: listed("excludeGroups"),
            users: listed("excludeUsernames"),
        })
    }

    /// Narrows an AdmissionPolicy's `spec`. Returns the resources that it names in vain.
    pub(super) fn apply(&self, spec: &mut Value) -> Vec<String> {
        let mut skipped = vec![self.is_excluded_user()];
        let mut namespaces = Vec::new();
        let mut in_vain = Vec::new();
        for (kind, namespace, name) in &self.resources {
            let is_any_kind =
                kind.name == "*" && kind.group == "*" && ["", "*"].contains(&&*kind.subresource);
            if is_any_kind && name == "*" && !has_wildcard(namespace) {
                namespaces.push(namespace.as_str());
            } else if !may_match(&spec["matchConstraints"], kind) {
            } else if namespace == "*" && name == "*" && kind.has_plural() {
                in_vain.extend(exclude(&mut spec["matchConstraints"], kind));
            } else {
                let place = Logic::like_any(NAMESPACE, [namespace.as_str()]);
                let name = Logic::like_any("request.?name.orValue('')", [name.as_str()]);
                skipped.push(Logic::all([kind.test(true), place, name]));
            }
        }
        select_namespaces(spec, "NotIn", &namespaces);
        add_condition(spec, "kyverno.io/not-filtered", &!Logic::any(skipped));
        in_vain
    }

    /// Whether they skip an object of this kind, whoever writes it.
    pub(super) fn skips(&self, kind: &TypeRef, has_namespace: bool) -> Logic {
        let own = self.resources.iter().filter(|(it, ..)| it.covers(kind));
        let (whole, named): (Vec<_>, Vec<_>) = own.partition(|(.., name)| name == "*");
        let is_in = |patterns: Vec<&str>| {
            if has_namespace {
                Logic::like_any(NAMESPACE, patterns)
            } else {
                Logic::Fixed(patterns.iter().any(|pattern| is_like(pattern, "")))
            }
        };
        let named = named.iter().map(|(_, namespace, name)| {
            is_in(vec![namespace]).and(Logic::like_any("request.name", [name.as_str()]))
        });
        is_in(whole.iter().map(|it| it.1.as_str()).collect()).or(Logic::any(named))
    }

    fn is_excluded_user(&self) -> Logic {
        let is_listed = |overrides: bool| {
            let patterns = |all: &'_ [String]| -> Vec<String> {
                let chosen = all.iter().filter(|pattern| pattern.starts_with('!') == overrides);
                chosen.map(|pattern| pattern.trim_start_matches(['!', ' ']).to_owned()).collect()
            };
            let group = Logic::like_any("group", patterns(&self.groups).iter().map(String::as_str));
            Logic::like_any(USER, patterns(&self.users).iter().map(String::as_str))
                .or(Logic::each(false, GROUPS, "group", group))
        };
        is_listed(false).and(!is_listed(true))
    }
}

/// For a policy that names what is filtered.
pub(super) fn warning(skipped: &str) -> String {
    format!(
        "has no effect on {skipped}, which Kyverno's resourceFilters skip; to change that, give Kyverno's ConfigMap too"
    )
}

fn may_match(constraints: &Value, kind: &Kind) -> bool {
    let overlap = |one: &str, other: &str| is_like(one, other) || is_like(other, one);
    let names_it = |listed: &Value| {
        let (plural, subresource) =
            object::text(listed).split_once('/').unwrap_or((object::text(listed), ""));
        kind.plurals().iter().any(|own| overlap(own, plural))
            && overlap(&kind.subresource, subresource)
    };
    object::items(&constraints["resourceRules"]).iter().any(|rule| {
        object::items(&rule["apiGroups"])
            .iter()
            .any(|group| overlap(&kind.group, object::text(group)))
            && object::items(&rule["resources"]).iter().any(names_it)
    })
}

/// Returns those of the kind's resources that the first rule names. Later ones may be generated.
fn exclude(constraints: &mut Value, kind: &Kind) -> Vec<String> {
    let resources = kind.resources();
    let named = object::items(&constraints["resourceRules"][0]["resources"]);
    let in_vain = resources.iter().filter(|it| named.contains(&json!(it))).cloned().collect();
    // Where a later rule just lists it among others, it is struck from that list.
    for rule in items_mut(constraints, "resourceRules").skip(1).filter(|_| kind.group == "*") {
        if let Some(Value::Array(listed)) = rule.get_mut("resources")
            && listed.len() > resources.len()
        {
            listed.retain(|it| !resources.iter().any(|own| it == own));
        }
    }
    if !may_match(constraints, kind) {
        return in_vain;
    }
    let rule = json!({
        "apiGroups": [or_any(&kind.group)], "apiVersions": ["*"], "operations": ["*"], "resources": resources,
    });
    push(&mut constraints["excludeResourceRules"], rule);
    in_vain
}

/// Adds a requirement on the namespace's name, unless there are no `names`.
pub(super) fn select_namespaces(spec: &mut Value, operator: &str, names: &[&str]) {
    if !names.is_empty() {
        let requirement =
            json!({"key": object::NAMESPACE_NAME_LABEL, "operator": operator, "values": names});
        push(&mut spec["matchConstraints"]["namespaceSelector"]["matchExpressions"], requirement);
    }
}

pub(super) fn add_condition(spec: &mut Value, name: &str, condition: &Logic) {
    if *condition != Logic::Fixed(true) {
        push(
            &mut spec["matchConditions"],
            json!({"name": name, "expression": condition.to_string()}),
        );
    }
}

pub(super) fn push(list: &mut Value, item: Value) {
    *list = object::items(list).iter().cloned().chain([item]).collect();
}
