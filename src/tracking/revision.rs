//! Revisions, which sum up a parent's inputs, and the stamps that announce a new one.

use std::sync::Arc;

use super::{
    Ask, Content, Key, ObjectId,
    digest::{FORMAT_VERSION, Hasher},
};
use crate::api::Fact;

/// What one parent asks for under one Tracker: the `v1.<key id>.<basis>.` that starts a revision.
///
/// Two revisions tell of a change in a Secret only if they have the same basis.
pub(super) struct Basis<'a> {
    key: &'a Key,
    asks: &'a [Ask],
    prefix: String,
}

impl<'a> Basis<'a> {
    pub(super) fn new(key: &'a Key, parent: ObjectId, tracker: &str, asks: &'a [Ask]) -> Self {
        let head = key.hasher("basis").field(parent.0).field(tracker);
        let basis = asks.iter().fold(head, |hasher, ask| {
            // A key cannot hold '/' or '*'.
            let keys = ask.used_keys.as_ref().map_or_else(|| "*".to_owned(), |keys| keys.join("/"));
            hasher.field(ask.id.0).field(keys)
        });
        let prefix = format!("{FORMAT_VERSION}.{}.{}.", key.id(), basis.finish());
        Self { key, asks, prefix }
    }

    pub(super) fn underlies(&self, revision: &str) -> bool {
        revision.starts_with(&self.prefix)
    }

    /// `None` unless every Secret is known to be there or not.
    pub(super) fn revision(
        &self,
        read: impl Fn(&Ask) -> Option<Fact<Arc<Content>>>,
    ) -> Option<String> {
        // All are read before any is judged, so that a caller learns of every missing fact at once.
        let secrets: Vec<_> = self.asks.iter().map(read).collect();
        let mut hasher = self.key.hasher("revision").field(&self.prefix);
        for (ask, secret) in self.asks.iter().zip(secrets) {
            hasher = match secret? {
                Fact::Found(content) => add_used_content(hasher.field("found"), ask, &content),
                Fact::Absent => hasher.field("absent"),
                Fact::Failed(_) => return None,
            };
        }
        Some(format!("{}{}", self.prefix, hasher.finish()))
    }
}

fn add_used_content(hasher: Hasher, ask: &Ask, content: &Content) -> Hasher {
    let Some(keys) = &ask.used_keys else {
        return hasher.field(content.whole());
    };
    keys.iter().fold(hasher, |hasher, key| match content.value(key) {
        Some(value) => hasher.field(value),
        None => hasher.field(""),
    })
}

/// Chained to the previous stamp, so that going back to old content still gives a new value.
pub(super) fn next_stamp(
    key: &Key,
    parent: ObjectId,
    previous: Option<&str>,
    revision: &str,
) -> String {
    let digest = key.hasher("stamp").field(previous.unwrap_or_default()).field(revision).finish();
    format!("{}{digest}", stamp_prefix(parent))
}

/// Whether Lanyard wrote this value for this parent. Other tools write the same annotation, and
/// controllers copy it from one parent to another.
pub(super) fn is_stamp_of(parent: ObjectId, value: &str) -> bool {
    value.starts_with(&stamp_prefix(parent))
}

fn stamp_prefix(parent: ObjectId) -> String {
    format!("lanyard-{:.8}-", parent.to_string())
}
