//! Objects that differ from a suite's resources in a few places.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::import::{items, text};

/// What tells an object apart, and stays.
const FIXED: [&str; 5] =
    ["/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"];

/// One of the `resources` with up to three edits. New values come from the others and the `policy`.
pub(super) fn vary(random: &mut Rng, resources: &[Value], policy: &Value) -> Value {
    let mut object = random.choice(resources).unwrap().clone();
    let known: Vec<_> = resources.iter().chain([&policy["spec"]]).flat_map(places).collect();
    for _ in 0..random.usize(1..=3) {
        let own: Vec<_> =
            places(&object).into_iter().filter(|it| !FIXED.contains(&&*it.0)).collect();
        let Some((path, old)) = random.choice(own) else { break };
        let key = |path: &str| {
            path.rsplit('/').find(|it| it.parse::<usize>().is_err()).map(str::to_owned)
        };
        let namesakes: Vec<_> = (known.iter())
            .filter(|(other, value)| key(other) == key(&path) && value.is_array() == old.is_array())
            .collect();
        let edit = match (random.u8(..8), random.choice(namesakes), random.choice(&known)) {
            (0 | 1, ..) => json!({"op": "remove", "path": path}),
            (2 | 3, Some((_, value)), _) => json!({"op": "replace", "path": path, "value": value}),
            // This one also inserts into a list.
            (4 | 5, _, Some((path, value))) if !FIXED.contains(&path.as_str()) => {
                json!({"op": "add", "path": path, "value": value})
            }
            _ => json!({"op": "replace", "path": path, "value": changed(random, old)}),
        };
        // An edit whose parent is missing changes nothing.
        let edits: json_patch::Patch = serde_json::from_value(json!([edit])).unwrap();
        json_patch::patch(&mut object, &edits).ok();
    }
    object
}

/// Emptied, altered, or of another type.
fn changed(random: &mut Rng, value: &Value) -> Value {
    let choices = match value {
        Value::Bool(value) => json!([!value, !value, value.to_string()]),
        Value::Number(number) => json!([0, 1, 65535, number.to_string(), "50%"]),
        Value::String(text) => {
            json!([
                "",
                format!("{text}-x"),
                format!("x{text}"),
                text.to_uppercase(),
                "*",
                "true",
                "0",
                1
            ])
        }
        Value::Array(list) => json!([[], list.iter().rev().collect::<Vec<_>>(), list.first()]),
        _ => json!([{}, {}, null, [value]]),
    };
    random.choice(items(&choices)).unwrap().clone()
}

/// Every value below the root, with its JSON pointer.
fn places(root: &Value) -> Vec<(String, &Value)> {
    let listed = items(root).iter().enumerate().map(|(index, item)| (index.to_string(), item));
    let named = root.as_object().into_iter().flatten();
    let named = named.map(|(key, value)| (key.replace('~', "~0").replace('/', "~1"), value));
    let mut all = Vec::new();
    for (step, value) in listed.chain(named) {
        all.push((format!("/{step}"), value));
        all.extend(
            places(value).into_iter().map(|(path, inner)| (format!("/{step}{path}"), inner)),
        );
    }
    all
}

pub(super) fn is_cluster_scoped(object: &Value) -> bool {
    let kind = text(&object["kind"]);
    kind.starts_with("Cluster") || ["Namespace", "PersistentVolume", "StorageClass"].contains(&kind)
}
