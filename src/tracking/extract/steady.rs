//! An object without what Lanyard writes. Otherwise a stamp on one object would wake those that
//! refer to it, and they might wake it back.

use serde_json::{Map, Value, json};

use crate::{
    api::object,
    compact::{Compact, View},
    labels::FINALIZER_PREFIX,
    tracking::{Digest, ManagedMetadata, format::revision},
};

/// Annotations that a controller bumps because of a stamp on the pod template.
const ROLLOUT_COUNTERS: [&str; 2] =
    ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// The object without Lanyard's writes, and without what changes on every write.
pub(in crate::tracking) fn steady(object: &Compact) -> Compact {
    const KEPT: [&str; 5] = ["name", "namespace", "labels", "annotations", "ownerReferences"];
    without_own_writes(&object.with_metadata(|outline| {
        object::drop_last_applied(outline);
        if let Some(Value::Object(metadata)) = outline.get_mut("metadata") {
            metadata.retain(|field, _| KEPT.contains(&field.as_str()));
        }
    }))
}

/// Sums up all of the object but Lanyard's writes: managed metadata, finalizers and `conditions`.
pub(in crate::tracking) fn essence(object: &Compact, conditions: &[&str]) -> Digest {
    let rest = object.with_metadata(|outline| {
        object::drop_metadata(outline, &["resourceVersion", "generation", "managedFields"]);
        if let Some(Value::Array(finalizers)) = outline.pointer_mut("/metadata/finalizers") {
            finalizers.retain(|name| !object::text(name).starts_with(FINALIZER_PREFIX));
        }
        if is_empty(&outline["metadata"]["finalizers"]) {
            object::drop_metadata(outline, &["finalizers"]);
        }
    });
    let rest = rest.merged(&own_status(object.view().field("status"), conditions));
    Digest::unkeyed(&without_own_writes(&rest).view().to_json())
}

pub(in crate::tracking) fn without_own_writes(value: &Compact) -> Compact {
    let patch = own_writes(value.view());
    if patch.is_empty() { value.clone() } else { value.merged(&patch.into()) }
}

/// The merge patch that takes Lanyard's keys out of a map, and out of the maps in it.
fn own_writes(map: View<'_>) -> Map<String, Value> {
    let changes = map.entries().filter_map(|[key, value]| {
        let key = key.text();
        let inner = own_writes(value);
        let was_made_for_metadata = matches!(key, "labels" | "annotations" | "metadata")
            && value.is_map()
            && value.entries().len() == inner.values().filter(|change| change.is_null()).count();
        let is_own = was_made_for_metadata
            || ManagedMetadata::is_reserved(key)
            || ROLLOUT_COUNTERS.contains(&key)
            || value.as_str().is_some_and(revision::is_stamp);
        let change =
            if is_own { Some(Value::Null) } else { (!inner.is_empty()).then(|| inner.into()) };
        Some((key.to_owned(), change?))
    });
    changes.collect()
}

/// The merge patch that takes these conditions out of an object, with what was made to hold them.
fn own_status(status: View<'_>, conditions: &[&str]) -> Value {
    let stored = status.field("conditions");
    let is_own = |condition: &View<'_>| conditions.contains(&condition.field("type").text());
    let own = stored.items().filter(is_own).count();
    let loses_list = is_empty(&stored) || own > 0 && own == stored.items().len();
    if is_empty(&status) || loses_list && status.entries().len() == 1 {
        json!({"status": null})
    } else if loses_list {
        json!({"status": {"conditions": null}})
    } else if own > 0 {
        let others: Vec<_> = stored.items().filter(|condition| !is_own(condition)).collect();
        json!({"status": {"conditions": others}})
    } else {
        json!({})
    }
}

fn is_empty(value: &impl PartialEq<Value>) -> bool {
    *value == json!([]) || *value == json!({})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A program beside an installation stores this digest in its revisions.
    #[test]
    fn the_essence_is_the_digest_of_what_others_wrote() {
        let own = json!({"type": "Ready"});
        let finalizer = format!("{FINALIZER_PREFIX}a");
        let marks = json!({"labels": {"lanyard.dev/tracked": "true"}, "finalizers": [finalizer]});
        for (object, rest) in [
            (json!({"metadata": marks, "status": {"conditions": [own]}}), "{}"),
            (json!({"metadata": {"generation": 2, "uid": null}}), r#"{"metadata":{"uid":null}}"#),
            (json!({"status": {"conditions": [], "a": 1.5}}), r#"{"status":{"a":1.5}}"#),
            (
                json!({"status": {"conditions": [own, {"a": null}]}}),
                r#"{"status":{"conditions":[{"a":null}]}}"#,
            ),
            (
                json!({"b": {"metadata": {"labels": {}}}, "a": [{"labels": {}}], "status": {}}),
                r#"{"a":[{"labels":{}}],"b":{}}"#,
            ),
        ] {
            assert_eq!(
                essence(&Compact::of(&object), &["Ready"]),
                Digest::unkeyed(rest),
                "{object}"
            );
        }
    }
}
