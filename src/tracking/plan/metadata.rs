//! The labels and annotations that are Lanyard's, apart from the object that carries them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    api::object,
    labels::{
        self, ADDED_LABELS_ANNOTATION, CAUSE_PREFIX, CONDITION_PREFIX, FINGERPRINT_ANNOTATION,
        GUARDED_LABEL, HANDLED_PREFIX, ID_LABEL, INPUTS_PREFIX, OWNER_ANNOTATION, OWNER_PREFIX,
        REFERENCE_PREFIX, RESTART_PREFIX, REVISION_PREFIX, ROLLOUT_PREFIX, ROTATION_ANNOTATION,
        TRACKED_LABEL, TRACKER_PREFIX,
    },
    tracking::{
        Key,
        format::{inputs::InputRecord, owner::Creator},
    },
};

/// The annotations that a Tracker keeps on a parent, each followed by the Tracker's name.
const PARENT_PREFIXES: [&str; 4] =
    [REVISION_PREFIX, INPUTS_PREFIX, ROLLOUT_PREFIX, CONDITION_PREFIX];

pub(in crate::tracking) type Entries = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ManagedMetadata {
    pub(in crate::tracking) labels: Entries,
    pub(in crate::tracking) annotations: Entries,
    /// By the fields that lead to each.
    pub(in crate::tracking) stamps: BTreeMap<Vec<String>, String>,
}

pub(in crate::tracking) struct ByRole {
    pub(in crate::tracking) as_parent: ManagedMetadata,
    pub(in crate::tracking) as_related: ManagedMetadata,
}

/// Managed metadata as text, in a fifth of the memory: a map takes half a kilobyte however little it holds.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PackedMetadata(Box<str>);

impl PackedMetadata {
    pub(crate) fn unpack(&self) -> ManagedMetadata {
        let (labels, annotations, stamps): (_, _, Vec<_>) =
            serde_json::from_str(&self.0).unwrap_or_default();
        ManagedMetadata { labels, annotations, stamps: stamps.into_iter().collect() }
    }
}

impl ManagedMetadata {
    /// A revision counts only beside its Tracker's label. Without one it is a copy, such as a
    /// ReplicaSet has of its Deployment's, and taking it off would start a fight with the copier.
    ///
    /// An attachment's owner is not among them: that is applied with the attachment.
    pub(crate) fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let own = |field: &str, is_own: &dyn Fn(&str) -> bool| {
            let entries = object::entries(&metadata[field]).filter(|(key, _)| is_own(key));
            entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
        };
        let added: BTreeSet<_> = object::text(&metadata["annotations"][ADDED_LABELS_ANNOTATION])
            .split_terminator(',')
            .collect();
        let is_attachment = Creator::of(object).is_some();
        let is_own_label = |key: &str| {
            Self::is_reserved(key) && !(is_attachment && key.starts_with(OWNER_PREFIX))
                || added.contains(key)
        };
        let is_own_annotation = |key: &str| match annotating_tracker(key) {
            Some(tracker) => !metadata["labels"][labels::tracker_label(tracker)].is_null(),
            None if key == OWNER_ANNOTATION => !is_attachment,
            None => matches!(
                key,
                FINGERPRINT_ANNOTATION | ROTATION_ANNOTATION | ADDED_LABELS_ANNOTATION
            ),
        };
        Self {
            labels: own("labels", &is_own_label),
            annotations: own("annotations", &is_own_annotation),
            stamps: BTreeMap::new(),
        }
    }

    /// With the revisions of the `trackers` of its kind, labelled or not, and what stands at `stamps`.
    pub(in crate::tracking) fn of_parent<'a>(
        object: &Value,
        trackers: impl Iterator<Item = &'a Arc<str>>,
        stamps: impl Iterator<Item = &'a [String]>,
    ) -> Self {
        let mut managed = Self::of(object);
        for annotation in trackers.flat_map(|tracker| parent_annotations(tracker)) {
            let value = object["metadata"]["annotations"][&annotation].as_str();
            managed.annotations.extend(value.map(|value| (annotation, value.to_owned())));
        }
        managed.stamps.extend(stamps.filter_map(|path| {
            Some((path.to_vec(), object::at(object, path).as_str()?.to_owned()))
        }));
        managed
    }

    pub(in crate::tracking) fn pack(&self) -> PackedMetadata {
        let parts = (&self.labels, &self.annotations, Vec::from_iter(&self.stamps));
        // A copy, since the writer's own buffer would shrink in place and leave a gap.
        PackedMetadata(serde_json::to_string(&parts).unwrap_or_default().as_str().into())
    }

    /// The labels that others gave the object, in an object of their own.
    pub(in crate::tracking) fn without_own_labels(object: &Value) -> Value {
        let own = Self::of(object).labels;
        let others = object::entries(&object["metadata"]["labels"])
            .filter(|(key, _)| !own.contains_key(*key));
        json!({"metadata": {"labels": others.collect::<BTreeMap<_, _>>()}})
    }

    pub(crate) fn is_reserved(key: &str) -> bool {
        const KEYS: [&str; 7] = [
            TRACKED_LABEL,
            ID_LABEL,
            GUARDED_LABEL,
            FINGERPRINT_ANNOTATION,
            ADDED_LABELS_ANNOTATION,
            OWNER_ANNOTATION,
            ROTATION_ANNOTATION,
        ];
        const PREFIXES: [&str; 6] = [
            TRACKER_PREFIX,
            REFERENCE_PREFIX,
            RESTART_PREFIX,
            CAUSE_PREFIX,
            OWNER_PREFIX,
            HANDLED_PREFIX,
        ];
        KEYS.contains(&key)
            || PREFIXES.iter().chain(&PARENT_PREFIXES).any(|prefix| key.starts_with(prefix))
    }

    /// The Trackers whose label or revision is among these. One may come twice.
    pub(crate) fn trackers(&self) -> impl Iterator<Item = &str> {
        let labelled = self.labels.keys().filter_map(|key| key.strip_prefix(TRACKER_PREFIX));
        labelled.chain(self.annotations.keys().filter_map(|key| annotating_tracker(key)))
    }

    /// The types of the conditions that Lanyard keeps in the parent's status.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &str> {
        let records = self.annotations.iter().filter(|(key, _)| key.starts_with(CONDITION_PREFIX));
        records.map(|(_, name)| name.as_str())
    }

    /// The revision that `tracker` last acted on.
    pub(in crate::tracking) fn revision(&self, tracker: &str) -> Option<&String> {
        self.annotations.get(&labels::revision_annotation(tracker))
    }

    /// The record of inputs that fits the Tracker's revision.
    pub(in crate::tracking) fn inputs(&self, key: &Key, tracker: &str) -> Option<InputRecord> {
        InputRecord::parse(
            key,
            self.revision(tracker)?,
            self.annotations.get(&labels::inputs_annotation(tracker))?,
        )
    }

    /// All that the records of any Tracker tell of the inputs. Where they differ, that of `tracker` holds.
    pub(in crate::tracking) fn known_inputs(&self, key: &Key, tracker: &str) -> InputRecord {
        let records =
            [tracker].into_iter().chain(self.trackers()).filter_map(|name| self.inputs(key, name));
        records.fold(InputRecord::default(), InputRecord::or)
    }

    pub(in crate::tracking) fn flag(&mut self, label: String) {
        self.labels.insert(label, "true".to_owned());
    }

    /// Those that an object has as a parent, and those that it has as a related object: a ConfigMap
    /// can be both. The Trackers' labels belong to either, and are left out.
    pub(in crate::tracking) fn by_role(&self) -> ByRole {
        let split = |entries: &Entries| -> (Entries, Entries) {
            let entries =
                entries.clone().into_iter().filter(|(key, _)| !key.starts_with(TRACKER_PREFIX));
            entries.partition(|(key, _)| {
                key.starts_with(REFERENCE_PREFIX) || annotating_tracker(key).is_some()
            })
        };
        let (labels, annotations) = (split(&self.labels), split(&self.annotations));
        ByRole {
            as_parent: Self {
                labels: labels.0,
                annotations: annotations.0,
                stamps: self.stamps.clone(),
            },
            as_related: Self {
                labels: labels.1,
                annotations: annotations.1,
                stamps: BTreeMap::new(),
            },
        }
    }

    /// Those of the `trackers`' labels that are among these.
    pub(in crate::tracking) fn tracker_labels<'a>(
        &self,
        trackers: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut found = Self::default();
        let labels = trackers.map(labels::tracker_label);
        labels.filter(|label| self.labels.contains_key(label)).for_each(|label| found.flag(label));
        found
    }

    /// Whether an added label is still Lanyard's depends on the old object too.
    pub(crate) fn without_added_labels(mut self) -> Self {
        self.labels.retain(|key, _| Self::is_reserved(key));
        self
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.labels.extend(other.labels);
        self.annotations.extend(other.annotations);
        self.stamps.extend(other.stamps);
    }

    /// This metadata with no more annotations than `now` has, if `object` has no room for them.
    /// Labelling must not be the reason that a write is refused.
    pub(crate) fn fitted(mut self, now: &Self, object: &Value) -> Self {
        const MAX_ANNOTATION_BYTES: usize = 256 << 10;
        let size = |managed: &Self| {
            let stamps =
                managed.stamps.iter().filter_map(|(path, value)| Some((path.last()?, value)));
            managed
                .annotations
                .iter()
                .chain(stamps)
                .map(|(key, value)| key.len() + value.len())
                .sum::<usize>()
        };
        let present: usize = object::entries(&object["metadata"]["annotations"])
            .map(|(key, value)| key.len() + value.len())
            .sum();
        if present + size(&self) > MAX_ANNOTATION_BYTES + size(now) {
            (self.annotations, self.stamps) = (now.annotations.clone(), now.stamps.clone());
            // An added label that is not on record could never be taken off.
            self.labels.retain(|key, _| Self::is_reserved(key) || now.labels.contains_key(key));
        }
        self
    }

    /// Gives `object` the keyed digests of `original`, and what follows from them.
    pub(crate) fn restore_digests(original: &Value, object: &mut Value) {
        let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else {
            return;
        };
        let is_digest = |key: &str| {
            [FINGERPRINT_ANNOTATION, ROTATION_ANNOTATION].contains(&key)
                || key.starts_with(REVISION_PREFIX)
                || key.starts_with(INPUTS_PREFIX)
        };
        let before = &original["metadata"]["annotations"];
        annotations.retain(|key, _| !is_digest(key));
        annotations.extend(
            object::entries(before)
                .filter(|(key, _)| is_digest(key))
                .map(|(key, value)| (key.to_owned(), value.into())),
        );
        if annotations.is_empty() && before.is_null() {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
        }
    }

    /// The JSON merge patch from this metadata to `wanted`, unless they are equal.
    pub(crate) fn patch_to(&self, wanted: &Self) -> Option<Value> {
        let mut patch = Value::Null;
        for (field, now, wanted) in [
            ("labels", &self.labels, &wanted.labels),
            ("annotations", &self.annotations, &wanted.annotations),
        ] {
            for (key, value) in differences(now, wanted) {
                patch["metadata"][field][key] = value;
            }
        }
        for (path, value) in differences(&self.stamps, &wanted.stamps) {
            *path.iter().fold(&mut patch, |parent, field| &mut parent[field]) = value;
        }
        (!patch.is_null()).then_some(patch)
    }
}

/// The Tracker whose annotation on a parent this is.
pub(in crate::tracking) fn annotating_tracker(key: &str) -> Option<&str> {
    PARENT_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix))
}

pub(super) fn parent_annotations(tracker: &str) -> [String; 4] {
    PARENT_PREFIXES.map(|prefix| format!("{prefix}{tracker}"))
}

/// The entries that are new, and `null` for those that go.
fn differences<'a, K: Ord>(
    now: &'a BTreeMap<K, String>,
    wanted: &'a BTreeMap<K, String>,
) -> impl Iterator<Item = (&'a K, Value)> {
    let gone = now.keys().filter(|key| !wanted.contains_key(key)).map(|key| (key, Value::Null));
    gone.chain(
        wanted
            .iter()
            .filter(|(key, value)| now.get(key) != Some(value))
            .map(|(key, value)| (key, json!(value))),
    )
}
