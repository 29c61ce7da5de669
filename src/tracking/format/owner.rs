//! The metadata that says whose an Output or an attachment is.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, names, object},
    labels::{OWNER_ANNOTATION, OWNER_ID_LABEL, OWNER_PREFIX},
    tracking::{Digest, ManagedMetadata, ObjectId, Parent},
};

const ATTACHMENT: &str = "Attachment";

/// The parent and Tracker for which Lanyard created an object.
#[derive(Deserialize)]
pub(crate) struct Creator {
    #[serde(flatten)]
    pub(crate) parent: ObjectKey,
    pub(crate) uid: String,
    pub(crate) tracker: String,
    /// The Trackers that made what it was generated from.
    #[serde(default)]
    pub(in crate::tracking) via: Vec<String>,
    role: String,
    /// The attachment's own name: tools copy annotations, and a copy is not Lanyard's to delete.
    object: String,
}

impl Creator {
    /// `None` unless `object` is an attachment.
    pub(crate) fn of(object: &Value) -> Option<Self> {
        let record = object["metadata"]["annotations"][OWNER_ANNOTATION].as_str()?;
        let creator = serde_json::from_str::<Self>(record).ok()?;
        (creator.role == ATTACHMENT && creator.object == own_name(object)).then_some(creator)
    }

    pub(crate) fn parent(&self) -> ObjectId {
        ObjectId::of(&self.parent)
    }

    pub(crate) fn is(&self, parent: &Parent, tracker: &str) -> bool {
        self.names(parent, tracker) && self.uid == parent.uid
    }

    /// The same, or it was an earlier parent of this name.
    pub(crate) fn names(&self, parent: &Parent, tracker: &str) -> bool {
        self.parent == parent.key && self.tracker == tracker
    }
}

/// Marks `object` as created for `parent`.
pub(crate) fn attach(object: &mut Value, parent: &Parent, tracker: &str, via: &BTreeSet<String>) {
    let mut role = json!({"role": ATTACHMENT, "object": own_name(object)});
    if !via.is_empty() {
        role["via"] = json!(via);
    }
    let patch = ManagedMetadata::default().patch_to(&metadata(parent, tracker, role));
    json_patch::merge(object, &patch.unwrap_or_else(|| json!({})));
}

pub(in crate::tracking) fn of_output(owner: &Parent, tracker: &str) -> ManagedMetadata {
    metadata(owner, tracker, json!({"role": "Output"}))
}

/// The id in an object's owner label.
pub(in crate::tracking) fn stored_id(object: &Value) -> &str {
    object::text(&object["metadata"]["labels"][OWNER_ID_LABEL])
}

fn own_name(object: &Value) -> String {
    format!("{}/{}", object::namespace(object), object::name(object))
}

fn metadata(owner: &Parent, tracker: &str, mut record: Value) -> ManagedMetadata {
    let (key, id, mut managed) = (&owner.key, owner.id.to_string(), ManagedMetadata::default());
    managed.labels.insert(OWNER_ID_LABEL.to_owned(), id);
    for (field, value) in [
        ("group", &key.group),
        ("kind", &key.kind),
        ("namespace", &key.namespace),
        ("name", &key.name),
    ] {
        managed.labels.insert(format!("{OWNER_PREFIX}{field}"), label_value(value));
        record[field] = value.as_str().into();
    }
    (record["uid"], record["tracker"]) = (owner.uid.as_str().into(), tracker.into());
    managed.annotations.insert(OWNER_ANNOTATION.to_owned(), object::canonical_json(record));
    managed
}

/// The text itself if a label can hold it; else as much of its start as fits before a digest.
fn label_value(text: &str) -> String {
    if names::is_label_value(text) {
        return text.to_owned();
    }
    let start: String = text
        .chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c))
        .take(46)
        .collect();
    let shortened = format!("{start}-{:.16}", Digest::unkeyed(text).to_string());
    shortened.trim_start_matches(['-', '_', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_valid_and_distinct_label_value() {
        let long = "a".repeat(252);
        let names =
            ["", "orders", "system:node", ":", "-a", "é", &format!("{long}b"), &format!("{long}c")];
        let values: BTreeSet<_> = names.into_iter().map(label_value).collect();
        assert!(values.iter().all(|value| names::is_label_value(value)), "{values:?}");
        assert!(values.len() == names.len() && values.contains("orders"));
    }
}
