//! Keeping Lanyard's metadata out of `managedFields`.
//!
//! The API server makes the loop the manager of whatever it patches. A server-side apply of an older
//! export would then conflict on a revision, fingerprint or stamp, before admission could discard it.

use serde_json::{Map, Value};

use crate::{
    api::FIELD_MANAGER,
    compact::View,
    tracking::{ManagedMetadata, format::revision},
};

/// The object's `managedFields` without Lanyard's claims to its metadata; `None` if it has no such.
pub(crate) fn without_claims(object: View<'_>) -> Option<Value> {
    let before = object.metadata("managedFields");
    let mut entries: Vec<_> = before.items().map(View::to_tree).collect();
    entries.retain_mut(|entry| {
        let is_own = entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update";
        match entry.get_mut("fieldsV1") {
            Some(Value::Object(fields)) if is_own => drop_claims(fields, object),
            _ => true,
        }
    });
    // An empty list would bring the old one back.
    (!entries.is_empty()).then(|| entries.into()).filter(|entries| before != *entries)
}

/// Returns whether the set of `fields`, which describes `value`, still claims anything.
fn drop_claims(fields: &mut Map<String, Value>, value: View<'_>) -> bool {
    let count = fields.len();
    fields.retain(|field, below| {
        let (Some(key), Value::Object(below)) = (field.strip_prefix("f:"), below) else {
            return true;
        };
        let is_managed = ManagedMetadata::is_reserved(key)
            || value.field(key).as_str().is_some_and(revision::is_stamp);
        !is_managed && drop_claims(below, value.field(key))
    });
    // `.` claims only that the map exists, as it must for a mark to stand in it.
    fields.len() == count || fields.keys().any(|field| field != ".")
}
