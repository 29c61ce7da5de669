//! The marks of a Secret or ConfigMap that parents refer to.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    Digest, Key, Marks, ObjectId, Parent, Related,
    digest::Content,
    labels::{self, ADDED_LABELS_ANNOTATION, OWNER_ANNOTATION, OWNER_PREFIX},
    marks::Entries,
};
use crate::api::{names, object, tracker::Role};

/// What the parents of one object, together, want on it.
#[derive(Default)]
pub(crate) struct Wants {
    pub(super) trackers: BTreeSet<Arc<str>>,
    pub(super) is_guarded: bool,
    pub(super) add_labels: Entries,
    /// The oldest parent that has it as an Output, and under which Tracker.
    pub(crate) owner: Option<(Arc<Parent>, Arc<str>)>,
}

impl Wants {
    /// The marks that `object` arrives with, and those that it should have. `old` is `null` on create.
    ///
    /// Whatever `old` has stays: this replica's view may lag, so only the loop takes marks off.
    pub(crate) fn at_admission(
        &self,
        key: &Key,
        id: ObjectId,
        object: &Value,
        old: &Value,
    ) -> (Marks, Marks) {
        let (mut incoming, mut stored) = (Marks::of(object), Marks::of(old));
        // A client that gives an added label another value has made it its own.
        let is_taken_over = |key: &String, value: &mut String| {
            !Marks::is_reserved(key)
                && !old.is_null()
                && old["metadata"]["labels"][key].as_str() != Some(value)
        };
        incoming.labels.extract_if(.., is_taken_over).for_each(drop);
        let is_users = |key: &str| {
            !object["metadata"]["labels"][key].is_null() && !incoming.labels.contains_key(key)
        };
        stored.labels.retain(|key, _| !is_users(key));
        let mut wanted = self.plan(
            id,
            &stored,
            |_| true,
            is_users,
            || Content::of_data(key, id, object).fingerprint(key),
        );
        // Both depend on the name, which `generateName` leaves for later.
        if object::name(object).is_empty() {
            wanted.labels.remove(labels::ID_LABEL);
            wanted.annotations.remove(labels::FINGERPRINT_ANNOTATION);
        }
        (incoming, wanted)
    }

    /// The marks that `related` has, and those that it should have. Everything stays while it has
    /// the label of a Tracker that `keep` accepts, since nothing says which mark is whose.
    pub(super) fn in_loop(
        &self,
        key: &Key,
        related: &Related,
        keep: impl Fn(&str) -> bool,
    ) -> (Marks, Marks) {
        let view = related.view();
        let stored = Marks::of(&view);
        let is_users = |key: &str| {
            !view["metadata"]["labels"][key].is_null() && !stored.labels.contains_key(key)
        };
        let wanted =
            self.plan(related.id, &stored, keep, is_users, || related.content.fingerprint(key));
        (stored, wanted)
    }

    /// The content is digested only if some Tracker is left.
    fn plan(
        &self,
        id: ObjectId,
        stored: &Marks,
        keep: impl Fn(&str) -> bool,
        is_users: impl Fn(&str) -> bool,
        fingerprint: impl FnOnce() -> String,
    ) -> Marks {
        let was_tracked = stored.labels.contains_key(labels::TRACKED_LABEL);
        let kept: Vec<_> = stored.trackers().filter(|name| was_tracked && keep(name)).collect();
        if kept.is_empty() && self.trackers.is_empty() {
            return Marks::default();
        }
        let mut marks = if kept.is_empty() { Marks::default() } else { stored.by_role().1 };
        for tracker in self.trackers.iter().map(AsRef::as_ref).chain(kept) {
            marks.flag(labels::tracker_label(tracker));
        }
        marks.flag(labels::TRACKED_LABEL.to_owned());
        marks.labels.insert(labels::ID_LABEL.to_owned(), id.to_string());
        marks.annotations.insert(labels::FINGERPRINT_ANNOTATION.to_owned(), fingerprint());
        if self.is_guarded {
            marks.flag(labels::GUARDED_LABEL.to_owned());
        }
        if let Some((owner, tracker)) =
            self.owner.as_ref().filter(|_| !marks.annotations.contains_key(OWNER_ANNOTATION))
        {
            add_owner(&mut marks, owner, tracker);
        }
        marks.labels.extend(self.add_labels.clone().into_iter().filter(|(key, _)| !is_users(key)));
        let added: Vec<_> = marks
            .labels
            .keys()
            .map(String::as_str)
            .filter(|key| !Marks::is_reserved(key))
            .collect();
        if added.is_empty() {
            marks.annotations.remove(ADDED_LABELS_ANNOTATION);
        } else {
            marks.annotations.insert(ADDED_LABELS_ANNOTATION.to_owned(), added.join(","));
        }
        marks
    }
}

/// The id in an object's owner label.
pub(super) fn stored_owner(object: &Value) -> &str {
    object::text(&object["metadata"]["labels"][format!("{OWNER_PREFIX}id")])
}

fn add_owner(marks: &mut Marks, owner: &Parent, tracker: &str) {
    let (key, id) = (&owner.key, owner.id.to_string());
    for (field, value) in [
        ("id", &id),
        ("group", &key.group),
        ("kind", &key.kind),
        ("namespace", &key.namespace),
        ("name", &key.name),
    ] {
        marks.labels.insert(format!("{OWNER_PREFIX}{field}"), label_value(value));
    }
    let record = json!({
        "group": key.group, "kind": key.kind, "namespace": key.namespace, "name": key.name,
        "uid": owner.uid, "tracker": tracker, "role": Role::Output,
    });
    marks.annotations.insert(OWNER_ANNOTATION.to_owned(), record.to_string());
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
