//! An object that a hook or `generate` wants: where it goes, and what differs in the stored one.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};

use crate::{
    api::{FIELD_MANAGER, ObjectKey, TypeRef, names, object},
    compact::Compact,
    labels::OWNER_ANNOTATION,
    tracking::{Digest, Key, ManagedMetadata, Parent, extract::steady::essence},
};

/// What the API server fills in, and a hook may hand back with an object that it was sent.
pub(crate) const SERVER_FIELDS: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];
/// What it fills in, such as a claim's volume, is no edit.
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const KYVERNO_PREFIX: &str = "generate.kyverno.io/";
const REFLECTOR_PREFIX: &str = "reflector.v1.k8s.emberstack.com/";

/// Not Lanyard's own, whose writes skip its webhooks: attachments are admitted like anyone's.
pub(crate) fn field_manager(tracker: &str) -> String {
    format!("{FIELD_MANAGER}-{tracker}")
}

/// Changes with every write but those of Lanyard's tracking metadata.
pub(crate) fn state(key: &Key, object: &Compact) -> Digest {
    let owner = object.view().metadata("annotations").field(OWNER_ANNOTATION).text();
    key.hasher("attachment").field(essence(object, &[])).field(owner).finish()
}

/// Checks the object's name, gives it its namespace, and leaves only what its author has a say in.
pub(crate) fn place(
    mut object: Value,
    parent: &ObjectKey,
    is_namespaced: bool,
) -> Result<Value, String> {
    let kind = TypeRef::of(&object);
    if !kind.allows_name(object::name(&object)) {
        return Err(format!("metadata.name is not a valid name for a {}", kind.kind));
    }
    let namespace = match object::namespace(&object) {
        "" if parent.is_of(&TypeRef::new("v1", "Namespace")) => &parent.name,
        "" => &parent.namespace,
        given => given,
    };
    if !parent.namespace.is_empty() && (!is_namespaced || namespace != parent.namespace) {
        return Err(format!("{} is outside the parent's namespace", ObjectKey::of(&object)));
    } else if is_namespaced && !names::is_dns_label(namespace) {
        return Err("metadata.namespace must name a namespace".to_owned());
    }
    object["metadata"]["namespace"] = json!(is_namespaced.then_some(namespace));
    clean(&mut object);
    Ok(object)
}

/// `stringData` becomes `data`, or nothing could be compared with it or pruned.
pub(crate) fn clean(object: &mut Value) {
    object::drop_nulls(object);
    object::drop_metadata(object, &SERVER_FIELDS);
    for field in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(entries)) = object.pointer_mut(field) {
            entries.retain(|key, _| !ManagedMetadata::is_reserved(key));
        }
    }
    let kind = TypeRef::of(object);
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    fields.retain(|field, _| field != "keys" || !kind.holds_data());
    let is_text =
        |given: &Value| given.as_object().is_some_and(|map| map.values().all(Value::is_string));
    if kind.is_secret() && fields.get("stringData").is_some_and(is_text) {
        let given = fields.remove("stringData").unwrap_or_default();
        let encoded = object::entries(&given).map(|(key, text)| (key, STANDARD.encode(text)));
        json_patch::merge(object, &json!({"data": encoded.collect::<Value>()}));
    }
}

/// Whether `generate` may make `stored` its own: Kyverno or Reflector made it of one of the `sources`,
/// Kyverno made it of nothing but this parent, or the Tracker's `manager` has written it before.
pub(crate) fn may_take_over(
    stored: &Value,
    parent: &Parent,
    sources: &[&Value],
    manager: &str,
) -> bool {
    let metadata = &stored["metadata"];
    let kyverno = |name: &str| &metadata["labels"][format!("{KYVERNO_PREFIX}{name}")];
    let reflects = &metadata["annotations"][format!("{REFLECTOR_PREFIX}reflects")];
    let is_copy_of = |source: &&Value| {
        let name = format!("{}/{}", object::namespace(source), object::name(source));
        *kyverno("source-uid") == object::uid(source)
            || *reflects == name && source["kind"] == stored["kind"]
    };
    let is_anothers = |owner: &Value| owner["controller"] == true && owner["uid"] != *parent.uid;
    !object::items(&metadata["ownerReferences"]).iter().any(is_anothers)
        && metadata["annotations"][OWNER_ANNOTATION].is_null()
        && (sources.iter().any(is_copy_of)
            || kyverno("source-uid").is_null() && *kyverno("trigger-uid") == *parent.uid
            || object::items(&metadata["managedFields"])
                .iter()
                .any(|entry| entry["manager"] == manager))
}

/// The merge patch that makes `stored` what is `wanted`; empty if it is.
///
/// It removes what the `manager` set before, whatever others have added inside the top-level fields
/// of `wanted`, and the marks of the tools that made a copy. Other labels and annotations stay.
pub(crate) fn repair(wanted: &Value, stored: &Value, manager: &str) -> Map<String, Value> {
    let mut claims = json!({".": {}});
    for entry in object::items(&stored["metadata"]["managedFields"]) {
        let is_edit = entry["subresource"].is_null() && entry["manager"] != CONTROLLER_MANAGER;
        for (field, below) in entry["fieldsV1"].as_object().into_iter().flatten() {
            let is_wanted = field
                .strip_prefix("f:")
                .is_some_and(|it| it != "metadata" && wanted.get(it).is_some());
            if entry["manager"] == manager || is_edit && is_wanted {
                json_patch::merge(&mut claims[field], below);
                claims[field]["."] = json!({});
            }
        }
    }
    let own_metadata = claims["f:metadata"].take();
    let mut patch = changes(wanted, stored, &claims);
    for field in ["labels", "annotations"] {
        let wanted = &wanted["metadata"][field];
        let claims = &own_metadata[format!("f:{field}")];
        let is_left_over = |(key, value): &(&str, &str)| {
            let is_foreign_mark = key.starts_with(KYVERNO_PREFIX)
                || key.starts_with(REFLECTOR_PREFIX)
                || (*key, *value) == ("app.kubernetes.io/managed-by", "kyverno");
            wanted.get(key).is_none()
                && (is_foreign_mark
                    || claims.get(format!("f:{key}")).is_some()
                        && !ManagedMetadata::is_reserved(key))
        };
        for (key, _) in object::entries(&stored["metadata"][field]).filter(is_left_over) {
            patch.entry("metadata").or_insert(Value::Null)[field][key] = Value::Null;
        }
    }
    patch
}

/// What differs, with `null` for each field that is not wanted and is among the `claims`. Claims with
/// no entry are of an atomic map, such as a selector, and cover all that is in it.
fn changes(wanted: &Value, stored: &Value, claims: &Value) -> Map<String, Value> {
    let is_atomic = claims.as_object().is_some_and(Map::is_empty);
    let claims_of = |key: &str| if is_atomic { claims } else { &claims[format!("f:{key}")] };
    let mut patch = Map::new();
    for (key, value) in wanted.as_object().into_iter().flatten() {
        // The API server does not store these when they are empty.
        let is_map = stored[key].is_object()
            || ["data", "binaryData", "labels", "annotations"].contains(&&**key);
        if value.is_object() && is_map {
            let below = changes(value, &stored[key], claims_of(key));
            patch.extend((!below.is_empty()).then(|| (key.clone(), below.into())));
        } else if *value != stored[key] {
            patch.insert(key.clone(), value.clone());
        }
    }
    let keys = stored.as_object().into_iter().flat_map(Map::keys);
    let unwanted = keys.filter(|key| wanted.get(key).is_none() && !claims_of(key).is_null());
    patch.extend(unwanted.map(|key| (key.clone(), Value::Null)));
    patch
}

/// The path of a field that `part` has, and that is absent or different in `whole`.
pub(crate) fn first_difference(part: &Value, whole: &Value) -> Option<String> {
    let below = |step: String, part, whole| Some(step + &first_difference(part, whole)?);
    match (part, whole) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().find_map(|(key, value)| below(format!(".{key}"), value, &whole[key]))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| below(format!("[{at}]"), item, &others[at])),
        _ => (part != whole && (*part != json!([]) || !whole.is_null())).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repair_removes_edits_and_spares_what_controllers_and_the_server_fill_in() {
        let entry = |manager, fields| json!({"manager": manager, "fieldsV1": fields});
        let own = json!({"f:metadata": {"f:labels": {"f:old": {}}}, "f:gone": {}, "f:spec": {"f:selector": {}}});
        let edit = json!({"f:metadata": {"f:labels": {"f:theirs": {}}}, "f:other": {}, "f:spec": {"f:added": {}}});
        let managers = [
            entry("own", own),
            entry("kubectl", edit),
            entry(CONTROLLER_MANAGER, json!({"f:spec": {"f:volumeName": {}}})),
            json!({"manager": "hpa", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}}),
        ];
        let stored = json!({
            "metadata": {"name": "a", "labels": {"old": "a", "theirs": "a"}, "managedFields": managers},
            "gone": 1, "other": 1,
            "spec": {"selector": {"match": {"a": "a", "b": "b"}}, "added": 1, "volumeName": "a", "replicas": 1, "default": 1},
        });
        let wanted = json!({"metadata": {"name": "a"}, "data": {}, "spec": {"selector": {"match": {"a": "a"}}}});
        let expected = json!({
            "metadata": {"labels": {"old": null}}, "gone": null,
            "spec": {"selector": {"match": {"b": null}}, "added": null},
        });
        assert_eq!(Value::Object(repair(&wanted, &stored, "own")), expected);
    }
}
