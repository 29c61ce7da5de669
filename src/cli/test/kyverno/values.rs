//! The values of a Kyverno test, which stand in for what a rule would read from a cluster.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::object;

/// By dotted names, such as `dictionary.data.env`.
type Dotted = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Values {
    #[serde(rename = "globalValues")]
    global: Dotted,
    policies: Vec<OfPolicy>,
    namespace_selector: Vec<Value>,
    namespaces: Vec<Value>,
    subresources: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OfPolicy {
    name: String,
    rules: Vec<Named>,
    resources: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    name: String,
    values: Dotted,
    foreach_values: Dotted,
}

impl Values {
    pub(super) fn namespaces(&self) -> impl Iterator<Item = Value> {
        let metadata =
            self.namespace_selector.iter().chain(self.namespaces.iter().map(|it| &it["metadata"]));
        metadata
            .map(|metadata| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    }

    /// The resource and subresource, such as `pods/exec`, that an object of this kind stands for.
    pub(super) fn subresource(&self, object: &Value) -> Option<(&Value, &str, &str)> {
        let known =
            self.subresources.iter().find(|it| it["subresource"]["kind"] == object["kind"])?;
        let (resource, subresource) =
            object::text(&known["subresource"]["name"]).split_once('/')?;
        Some((&known["parentResource"], resource, subresource))
    }

    /// Those for one policy and one resource, as a tree.
    pub(super) fn tree(&self, policy: &str, resource: &str) -> Value {
        let own = self.of(policy).flat_map(|it| &it.resources).filter(|it| it.name == resource);
        let mut tree = json!({});
        for (name, value) in self.global.iter().chain(own.flat_map(|it| &it.values)) {
            insert(&mut tree, name, value);
        }
        tree
    }

    fn of(&self, policy: &str) -> impl Iterator<Item = &OfPolicy> {
        self.policies.iter().filter(move |it| it.name == policy)
    }

    /// The policy with the values as variables of its rules. A look-up without a value finds nothing,
    /// unless the test `has_cluster`.
    pub(super) fn applied_to(
        &self,
        policy: &Value,
        resource: &str,
        has_cluster: bool,
        has_user: bool,
    ) -> Value {
        let name = object::name(policy);
        let mut policy = policy.clone();
        for rule in
            policy.pointer_mut("/spec/rules").and_then(Value::as_array_mut).into_iter().flatten()
        {
            let mut tree = self.tree(name, resource);
            for own in self.of(name).flat_map(|it| &it.rules).filter(|it| rule["name"] == *it.name)
            {
                let firsts = own.foreach_values.iter().map(|(name, list)| (name, &list[0]));
                own.values
                    .iter()
                    .chain(firsts)
                    .for_each(|(name, value)| insert(&mut tree, name, value));
            }
            let request = tree.as_object_mut().and_then(|tree| tree.remove("request"));
            // These change what the rule reads, and not the request that it matches.
            for (field, value) in request.iter().filter_map(Value::as_object).flatten() {
                if !["object", "oldObject", "operation"].contains(&field.as_str())
                    && rule["validate"]["cel"].is_null()
                {
                    let text = rule
                        .to_string()
                        .replace(&format!("request.{field}"), &format!("given_{field}"));
                    *rule = serde_json::from_str(&text).unwrap_or_default();
                    tree[format!("given_{field}")] = value.clone();
                }
            }
            replace_lookups(rule, &tree, has_cluster);
            rule.get_mut("match").filter(|_| !has_user).into_iter().for_each(forget_users);
            let given =
                tree.as_object().into_iter().flatten().map(|(name, value)| variable(name, value));
            let context: Value =
                given.chain(object::items(&rule["context"]).iter().cloned()).collect();
            rule.as_object_mut().map(|rule| rule.insert("context".to_owned(), context));
        }
        policy
    }
}

/// Without a user, Kyverno's command matches a rule whichever users it names.
fn forget_users(filter: &mut Value) {
    match filter {
        Value::Object(fields) => {
            fields.retain(|key, _| !["subjects", "roles", "clusterRoles"].contains(&key.as_str()));
            fields.values_mut().filter(|it| it.is_array()).for_each(forget_users);
        }
        Value::Array(items) => items.iter_mut().for_each(forget_users),
        _ => {}
    }
}

fn variable(name: &str, value: &Value) -> Value {
    json!({"name": name, "variable": {"value": value}})
}

fn replace_lookups(part: &mut Value, tree: &Value, has_cluster: bool) {
    let is_lookup = part.get("configMap").or(part.get("apiCall")).is_some();
    match part {
        Value::Object(entry) if is_lookup => {
            let name = entry.get("name").map_or("", object::text);
            if let Some(value) = tree.get(name).cloned().or((!has_cluster).then(|| json!({}))) {
                *part = variable(name, &value);
            }
        }
        Value::Object(fields) => (fields.iter_mut())
            .filter(|(key, _)| {
                ["context", "validate", "mutate", "generate", "foreach"].contains(&key.as_str())
            })
            .for_each(|(_, inner)| replace_lookups(inner, tree, has_cluster)),
        Value::Array(items) => {
            for item in items {
                replace_lookups(item, tree, has_cluster);
            }
        }
        _ => {}
    }
}

/// A part of the name that has dots of its own is in double quotes.
fn insert(tree: &mut Value, name: &str, value: &Value) {
    let pieces = name.split('"').enumerate();
    let keys: Vec<_> = pieces
        .flat_map(|(index, piece)| piece.split(move |mark| mark == '.' && index % 2 == 0))
        .collect();
    let keys = keys.into_iter().filter(|key| !key.is_empty()).take(32).collect::<Vec<_>>();
    if !keys.is_empty() {
        json_patch::merge(
            tree,
            &keys.into_iter().rfold(value.clone(), |inner, key| json!({key: inner})),
        );
    }
}
