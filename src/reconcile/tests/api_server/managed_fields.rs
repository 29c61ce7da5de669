//! Who wrote which field, and when. Every list is one field, and every write an update.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::Request;

/// Gives the writer the fields that it has added or changed. Only that moves its time: a removal does not.
pub(super) fn update(old: &Value, object: &mut Value, request: &Request, now: Timestamp) {
    let mut taken = changed(old, object);
    taken.retain(|field, _| !["f:apiVersion", "f:kind"].contains(&field.as_str()));
    if let Some(Value::Object(metadata)) = taken.get_mut("f:metadata") {
        metadata.retain(|field, _| {
            ["f:labels", "f:annotations", "f:finalizers"].contains(&field.as_str())
        });
        if metadata.is_empty() {
            taken.remove("f:metadata");
        }
    }
    let taken = Value::Object(taken);
    let mut entries = old["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
    entries.retain_mut(|entry| release(&mut entry["fieldsV1"], &taken, object));
    if taken != json!({}) {
        let subresource = json!(request.is_status.then_some("status"));
        let is_own =
            |it: &mut Value| it["manager"] == request.manager() && it["subresource"] == subresource;
        let mut own = entries.extract_if(.., is_own).next().unwrap_or_default();
        let entry = json!({
            "manager": request.manager(), "operation": "Update", "subresource": subresource,
            "time": format!("{now:.0}"), "fieldsV1": taken,
        });
        json_patch::merge(&mut own, &entry);
        entries.push(own);
    }
    object["metadata"]["managedFields"] = entries.into();
}

fn changed(old: &Value, new: &Value) -> Map<String, Value> {
    let fields = new.as_object().into_iter().flatten().filter(|(key, value)| old[key] != **value);
    let claims = fields.filter_map(|(key, value)| {
        let below = changed(&old[key], value);
        (!value.is_object() || !below.is_empty()).then(|| (format!("f:{key}"), below.into()))
    });
    claims.collect()
}

/// Takes out of `fields` those that are `taken`, or gone from `value`. Returns whether any are left.
fn release(fields: &mut Value, taken: &Value, value: &Value) -> bool {
    let fields = fields.as_object_mut().unwrap();
    fields.retain(|field, below| match &value[&field[2..]] {
        Value::Null => false,
        _ if *below == json!({}) => taken[field].is_null(),
        inner => release(below, &taken[field], inner),
    });
    !fields.is_empty()
}
