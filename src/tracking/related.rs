//! The marks of a Secret that parents refer to.

use std::sync::Arc;

use serde_json::Value;

use super::{Content, Key, Marks, ObjectId, labels};
use crate::api::{ObjectKey, object};

/// A Secret as the loop remembers it. Reading one is the last that Lanyard sees of its values.
#[derive(Debug)]
pub(crate) struct Related {
    pub(crate) id: ObjectId,
    pub(crate) key: ObjectKey,
    pub(crate) resource_version: String,
    pub(crate) marks: Marks,
    pub(crate) content: Arc<Content>,
}

impl Related {
    pub(crate) fn read(digest_key: &Key, secret: &Value) -> Self {
        let key = ObjectKey::secret(object::namespace(secret), object::name(secret));
        let id = ObjectId::of(&key);
        Self {
            id,
            key,
            resource_version: object::resource_version(secret).to_owned(),
            marks: Marks::of(secret),
            content: Arc::new(Content::of_secret(digest_key, id, secret)),
        }
    }
}

/// The marks that a Secret should have.
///
/// `wanting` are the Trackers with a parent that refers to it. Of the Trackers in `stored`, those
/// that `keep` accepts stay as well. The content is digested only if some Tracker is left.
pub(crate) fn plan_related(
    key: &Key,
    id: ObjectId,
    stored: &Marks,
    wanting: &[Arc<str>],
    keep: impl Fn(&str) -> bool,
    content: impl FnOnce() -> Arc<Content>,
) -> Marks {
    let mut marks = Marks::default();
    for tracker in
        wanting.iter().map(AsRef::as_ref).chain(stored.trackers().filter(|name| keep(name)))
    {
        marks.flag(labels::tracker_label(tracker));
    }
    if !marks.labels.is_empty() {
        marks.flag(labels::TRACKED_LABEL.to_owned());
        marks.labels.insert(labels::ID_LABEL.to_owned(), id.to_string());
        marks
            .annotations
            .insert(labels::FINGERPRINT_ANNOTATION.to_owned(), content().fingerprint(key));
    }
    marks
}
