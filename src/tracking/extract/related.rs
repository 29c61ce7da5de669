//! A related object as Lanyard remembers it. Reading one is the last that it sees of any values.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, TypeRef, object},
    compact::{Compact, HIDDEN},
    labels::FINGERPRINT_ANNOTATION,
    tracking::{
        Digest, Key, ManagedMetadata, Moment, ObjectId, Rotation,
        extract::steady::{essence, steady},
        format::digest::Content,
    },
};

/// So many are enough to tell what an object held when its exemption was lifted, or pods started.
const MAX_EARLIER: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Related {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    pub(in crate::tracking) content: Content,
    /// As text, which takes a fraction of a tree's memory, and without what the other fields hold.
    view: Box<str>,
    view_digest: OnceLock<Digest>,
    /// When it got its content.
    pub(crate) written: Moment,
    pub(crate) rotation: Option<Rotation>,
    /// Its last version under each of the labels and annotations that it has had, the latest first.
    /// If it restarts workloads, also that with each content.
    pub(in crate::tracking) earlier: Box<[Arc<Self>]>,
}

impl Related {
    /// No real object can have this key. One that stands in for unknown content has every key.
    pub(crate) const ANY_KEY: &str = "*";

    pub(in crate::tracking) fn has_key(&self, key: &str) -> bool {
        [key, Self::ANY_KEY].iter().any(|key| self.content.value(key).is_some())
            || key.contains(HIDDEN)
    }

    pub(crate) fn read(digest_key: &Key, object: &Value) -> Self {
        if TypeRef::of(object).holds_data() {
            Self::of_data(digest_key, object)
        } else {
            Self::of_other(digest_key, &Compact::of(object))
        }
    }

    pub(crate) fn of_stored(digest_key: &Key, object: &Compact) -> Self {
        if TypeRef::of(&object.header()).holds_data() {
            // Its values are strings in one map, so the tree is not much larger.
            Self::of_data(digest_key, &object.to_tree())
        } else {
            Self::of_other(digest_key, object)
        }
    }

    fn of_data(digest_key: &Key, object: &Value) -> Self {
        let content = Content::of_data(digest_key, ObjectId::of(&ObjectKey::of(object)), object);
        let mut view = json!({"metadata": object["metadata"], "type": object::text(&object["type"]), "keys": content.keys()});
        trim_metadata(&mut view);
        drop_copies_of_values(object, &mut view);
        let written = Moment::of_write(object, &["/f:data", "/f:binaryData", "/f:stringData"]);
        Self::new(object, content, written, &view.to_string())
    }

    fn of_other(digest_key: &Key, object: &Compact) -> Self {
        let header = object.outline();
        let steady = steady(object);
        let steady = steady.view();
        let essence =
            [steady.metadata("labels"), steady.metadata("annotations"), steady.field("spec")];
        let content =
            Content::of_other(digest_key, ObjectId::of(&ObjectKey::of(&header)), json!(essence));
        let view = object.with_metadata(trim_metadata).view().to_json();
        Self::new(&header, content, Moment::of_write(&header, &[""]), &view)
    }

    fn new(header: &Value, content: Content, written: Moment, view: &str) -> Self {
        let key = ObjectKey::of(header);
        Self {
            id: ObjectId::of(&key),
            key,
            resource_version: object::resource_version(header).to_owned(),
            content,
            view: view.into(),
            view_digest: OnceLock::new(),
            written,
            rotation: Rotation::of(header),
            earlier: Box::default(),
        }
    }

    /// Adds what only the version before can tell.
    pub(in crate::tracking) fn succeeding(self: Arc<Self>, before: Option<Arc<Self>>) -> Arc<Self> {
        let Some(before) = before else { return self };
        let is_same = before.content == self.content;
        if is_same && before.resource_version == self.resource_version {
            return before;
        }
        let is_relabelled = TypeRef::new("v1", &self.key.kind).holds_data()
            && before.view_digest() != self.view_digest();
        let last = (is_relabelled || !is_same && before.rotation.is_some())
            .then(|| Arc::new(Self { earlier: Box::default(), ..Self::clone(&before) }));
        let earlier =
            last.into_iter().chain(before.earlier.iter().cloned()).take(MAX_EARLIER).collect();
        let written = if is_same { before.written } else { self.written };
        Arc::new(Self { written, earlier, ..Arc::unwrap_or_clone(self) })
    }

    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        self.content == other.content
    }

    /// Whether some workload may have yet to take its content.
    pub(crate) fn is_rotating(&self, key: &Key) -> bool {
        self.rotation
            .is_some_and(|it| it != Rotation::Complete || !self.has_current_fingerprint(key))
    }

    /// False after a write that the webhook missed, until the loop has caught up.
    pub(crate) fn has_current_fingerprint(&self, key: &Key) -> bool {
        self.view()["metadata"]["annotations"][FINGERPRINT_ANNOTATION]
            == self.content.fingerprint(key)
    }

    /// Changes with all of the view that Lanyard does not write itself. It has no Secret's values.
    pub(in crate::tracking) fn view_digest(&self) -> Digest {
        *self.view_digest.get_or_init(|| essence(&Compact::of(&self.view()), &[]))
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

/// Drops what no expression sees, and what other fields hold.
fn trim_metadata(view: &mut Value) {
    object::drop_last_applied(view);
    object::drop_metadata(view, &["managedFields", "name", "namespace", "resourceVersion"]);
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
