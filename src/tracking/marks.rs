//! The labels and annotations that are Lanyard's, apart from the object that carries them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::labels::{
    self, FINGERPRINT_ANNOTATION, ID_LABEL, REFERENCE_PREFIX, REVISION_PREFIX, TRACKED_LABEL,
    TRACKER_PREFIX,
};
use crate::api::object;

type Entries = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub(super) labels: Entries,
    pub(super) annotations: Entries,
}

impl Marks {
    /// A revision counts only beside its Tracker's label. Without one it is a copy, such as a
    /// ReplicaSet has of its Deployment's, and taking it off would start a fight with the copier.
    pub(crate) fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let own = |field: &str, is_own: &dyn Fn(&str) -> bool| {
            let entries = object::entries(&metadata[field]).filter(|(key, _)| is_own(key));
            entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
        };
        let is_own_annotation = |key: &str| match key.strip_prefix(REVISION_PREFIX) {
            Some(tracker) => !metadata["labels"][labels::tracker_label(tracker)].is_null(),
            None => key == FINGERPRINT_ANNOTATION,
        };
        Self {
            labels: own("labels", &Self::is_own_label),
            annotations: own("annotations", &is_own_annotation),
        }
    }

    /// Gives `object` the fingerprint and revisions of `original`, and leaves its labels.
    pub(crate) fn restore_digests(original: &Value, object: &mut Value) {
        let now = Self::of(object);
        now.rewrite(
            &Self { labels: now.labels.clone(), annotations: Self::of(original).annotations },
            object,
        );
        if object["metadata"]["annotations"] == json!({})
            && original["metadata"]["annotations"].is_null()
        {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
        }
    }

    fn is_own_label(key: &str) -> bool {
        matches!(key, TRACKED_LABEL | ID_LABEL)
            || key.starts_with(TRACKER_PREFIX)
            || key.starts_with(REFERENCE_PREFIX)
    }

    pub(super) fn is_reserved_annotation(key: &str) -> bool {
        key == FINGERPRINT_ANNOTATION || key.starts_with(REVISION_PREFIX)
    }

    /// The Trackers whose label is among these.
    pub(super) fn trackers(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().filter_map(|key| key.strip_prefix(TRACKER_PREFIX))
    }

    pub(super) fn flag(&mut self, label: String) {
        self.labels.insert(label, "true".to_owned());
    }

    /// The JSON merge patch from these marks to `wanted`, unless they are equal.
    ///
    /// It fails with a conflict if the object has changed since `resource_version`.
    pub(crate) fn merge_patch(&self, wanted: &Self, resource_version: &str) -> Option<Value> {
        let mut metadata: Map<_, _> = self
            .changes(wanted)
            .map(|(field, changes)| (field.to_owned(), changes.into()))
            .collect();
        if metadata.is_empty() {
            return None;
        }
        metadata.insert("resourceVersion".to_owned(), resource_version.into());
        Some(json!({"metadata": metadata}))
    }

    /// These marks with no more annotations than `now` has, if `object` has no room for them.
    /// Labelling must not be the reason that a write is refused.
    pub(crate) fn fitted(mut self, now: &Self, object: &Value) -> Self {
        const MAX_ANNOTATION_BYTES: usize = 256 << 10;
        let size = |entries: &Entries| {
            entries.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
        };
        let present: usize = object::entries(&object["metadata"]["annotations"])
            .map(|(key, value)| key.len() + value.len())
            .sum();
        if present + size(&self.annotations) > MAX_ANNOTATION_BYTES + size(&now.annotations) {
            self.annotations.clone_from(&now.annotations);
        }
        self
    }

    /// Changes an object that has these marks into one that has `wanted`.
    pub(crate) fn rewrite(&self, wanted: &Self, object: &mut Value) {
        for (field, changes) in self.changes(wanted) {
            let metadata =
                object.as_object_mut().and_then(|object| object::map_mut(object, "metadata"));
            let Some(entries) = metadata.and_then(|metadata| object::map_mut(metadata, field))
            else {
                continue;
            };
            for (key, value) in changes {
                match value {
                    Value::Null => entries.remove(&key),
                    value => entries.insert(key, value),
                };
            }
        }
    }

    /// For each field of the metadata that differs: its new entries, and `null` for those that go.
    fn changes(&self, wanted: &Self) -> impl Iterator<Item = (&'static str, Map<String, Value>)> {
        let differences = |now: &Entries, wanted: &Entries| -> Map<String, Value> {
            let gone = now.keys().filter(|key| !wanted.contains_key(*key));
            let new = wanted.iter().filter(|(key, value)| now.get(*key) != Some(value));
            gone.map(|key| (key.clone(), Value::Null))
                .chain(new.map(|(key, value)| (key.clone(), value.as_str().into())))
                .collect()
        };
        [
            ("labels", differences(&self.labels, &wanted.labels)),
            ("annotations", differences(&self.annotations, &wanted.annotations)),
        ]
        .into_iter()
        .filter(|(_, changes)| !changes.is_empty())
    }
}
