//! A related object as Lanyard remembers it. Reading one is the last that it sees of any values.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, TypeRef, object},
    tracking::{
        Digest, Key, ManagedMetadata, ObjectId,
        extract::parent::essence,
        format::{digest::Content, revision},
    },
};

/// Annotations that a controller bumps because of a stamp on the pod template.
const ROLLOUT_COUNTERS: [&str; 2] =
    ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

#[derive(Debug)]
pub(crate) struct Related {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    pub(in crate::tracking) content: Content,
    /// As text, which takes a fraction of a tree's memory, and without what the other fields hold.
    view: Box<str>,
    view_digest: OnceLock<Digest>,
}

impl Related {
    /// No real object can have this key. One that stands in for unknown content has every key.
    pub(crate) const ANY_KEY: &str = "*";

    pub(in crate::tracking) fn has_key(&self, key: &str) -> bool {
        [key, Self::ANY_KEY].iter().any(|key| self.content.value(key).is_some())
    }

    pub(crate) fn read(digest_key: &Key, object: &Value) -> Self {
        let key = ObjectKey::of(object);
        let id = ObjectId::of(&key);
        let (content, mut view) = if TypeRef::of(object).holds_data() {
            let content = Content::of_data(digest_key, id, object);
            let view = json!({"metadata": object["metadata"], "type": object::text(&object["type"]), "keys": content.keys()});
            (content, view)
        } else {
            let steady = steady(object);
            let essence = json!([
                steady["metadata"]["labels"],
                steady["metadata"]["annotations"],
                steady["spec"]
            ]);
            (Content::of_other(digest_key, id, essence), object.clone())
        };
        object::drop_last_applied(&mut view);
        drop_copies_of_values(object, &mut view);
        object::drop_metadata(
            &mut view,
            &["managedFields", "name", "namespace", "resourceVersion"],
        );
        let resource_version = object::resource_version(object).to_owned();
        let view = view.to_string().as_str().into();
        Self { id, key, resource_version, content, view, view_digest: OnceLock::new() }
    }

    /// Changes with all of the view that Lanyard does not write itself. It has no Secret's values.
    pub(in crate::tracking) fn view_digest(&self) -> Digest {
        *self.view_digest.get_or_init(|| essence(&self.view(), &[]))
    }

    /// What expressions see: of a Secret or ConfigMap its `metadata`, `type` and `keys`, and of
    /// any other kind the whole object.
    pub(crate) fn view(&self) -> Value {
        let mut view: Value = serde_json::from_str(&self.view).unwrap_or_default();
        if let Some(Value::Object(metadata)) = view.get_mut("metadata") {
            let held = [
                ("name", &self.key.name),
                ("namespace", &self.key.namespace),
                ("resourceVersion", &self.resource_version),
            ];
            let present = held.into_iter().filter(|(_, text)| !text.is_empty());
            metadata.extend(present.map(|(field, text)| (field.to_owned(), json!(text))));
        }
        view
    }
}

/// kubectl is not alone in keeping a Secret's values in an annotation: kapp keeps the manifest, and
/// OpenShift a token.
fn drop_copies_of_values(secret: &Value, view: &mut Value) {
    /// A shorter value is likely to be in an annotation by chance, as a user name is.
    const SHORTEST: usize = 8;
    /// Past this many bytes of searching, annotations are dropped unseen.
    const MOST_WORK: usize = 16 << 20;
    let Some(Value::Object(annotations)) = view.pointer_mut("/metadata/annotations") else {
        return;
    };
    if !TypeRef::of(secret).is_secret()
        || annotations.keys().all(|key| ManagedMetadata::is_reserved(key))
    {
        return;
    }
    let mut values = Vec::new();
    for (_, encoded) in object::entries(&secret["data"]) {
        let decoded =
            object::decode_base64(encoded).and_then(|bytes| String::from_utf8(bytes).ok());
        values.extend(
            decoded.map(|text| text.trim().to_owned()).into_iter().chain([encoded.to_owned()]),
        );
    }
    let mut work = 0;
    annotations.retain(|key, text| {
        let text = object::text(text);
        work += (text.len() + 16) * values.len();
        let is_copy = |value: &String| {
            if value.len() < SHORTEST {
                !value.is_empty() && text == value
            } else {
                text.contains(value)
            }
        };
        // A switch such as `lanyard.dev/restart` must not depend on the Secret's own switches.
        ManagedMetadata::is_reserved(key)
            || matches!(text, "true" | "false")
            || !(work > MOST_WORK || object::is_manifest_copy(text) || values.iter().any(is_copy))
    });
}

/// The object without what changes on every write, and without what Lanyard writes. Otherwise a
/// stamp on one object would wake those that refer to it, and they might wake it back.
pub(in crate::tracking) fn steady(object: &Value) -> Value {
    let mut steady = object.clone();
    object::drop_last_applied(&mut steady);
    if let Some(metadata) = steady.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| {
            matches!(
                field.as_str(),
                "name" | "namespace" | "labels" | "annotations" | "ownerReferences"
            )
        });
    }
    drop_own_writes(&mut steady);
    steady
}

pub(in crate::tracking) fn drop_own_writes(value: &mut Value) {
    let Some(map) = value.as_object_mut() else {
        return;
    };
    map.retain(|key, value| {
        drop_own_writes(value);
        let was_made_for_metadata =
            matches!(key.as_str(), "labels" | "annotations" | "metadata") && *value == json!({});
        !(was_made_for_metadata
            || ManagedMetadata::is_reserved(key)
            || ROLLOUT_COUNTERS.contains(&key.as_str())
            || value.as_str().is_some_and(revision::is_stamp))
    });
}
