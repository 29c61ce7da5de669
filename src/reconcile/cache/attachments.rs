//! Which attachments each hook has. Only their names and digests are kept.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::RangeBounds,
};

use serde_json::Value;

use crate::{
    api::{ObjectKey, TypeRef, object},
    reconcile::task::HookKey,
    tracking::{Digest, ObjectId, Tracker, owner::Creator},
};

/// The `attachment::state` of each attachment.
#[derive(Clone, Default)]
pub(in crate::reconcile) struct Versions(pub(in crate::reconcile) BTreeMap<ObjectKey, Digest>);

#[derive(Default)]
pub(in crate::reconcile) struct Attachments {
    /// Sorted lists, since a map takes over a kilobyte for the one entry that most have.
    by_hook: BTreeMap<HookKey, Vec<(ObjectKey, Digest)>>,
    hooks: HashMap<ObjectId, HookKey>,
    /// The latest resourceVersion that each kind's watch has shown.
    watched: HashMap<TypeRef, u64>,
    /// Those whose last write no watch has shown yet.
    unwatched: BTreeSet<ObjectKey>,
}

impl Attachments {
    /// Returns the hooks that this concerns.
    pub(super) fn put_watched(
        &mut self,
        kind: &TypeRef,
        object: &Value,
        state: Digest,
    ) -> Vec<HookKey> {
        let latest = self.watched.entry(kind.clone()).or_default();
        *latest = object::version(object).unwrap_or_default().max(*latest);
        self.put(object, state)
    }

    /// A watch can overtake the reply to a write, and may then have shown an edit or a deletion since.
    pub(in crate::reconcile) fn put_written(&mut self, object: &Value, state: Digest) {
        let version = object::version(object).unwrap_or_default();
        if self.watched.get(&TypeRef::of(object)).is_none_or(|latest| *latest < version) {
            self.put(object, state);
            self.unwatched.insert(ObjectKey::of(object));
        }
    }

    /// Has those that a new list lacked read again, and returns their hooks. No event tells of one that
    /// came and went between two lists.
    pub(super) fn doubt_unwatched(&mut self, kind: &TypeRef) -> Vec<HookKey> {
        let doubted = self.unwatched.extract_if(.., |key| key.is_of(kind)).filter_map(|key| {
            let hook = *self.hooks.get(&ObjectId::of(&key))?;
            let (_, state) = self.by_hook.get_mut(&hook)?.iter_mut().find(|(it, _)| *it == key)?;
            *state = Digest::unkeyed("");
            Some(hook)
        });
        doubted.collect()
    }

    fn put(&mut self, object: &Value, state: Digest) -> Vec<HookKey> {
        let key = ObjectKey::of(object);
        let mut hooks = Vec::from_iter(self.remove(&key));
        if let Some(creator) = Creator::of(object) {
            let hook = HookKey::new(creator.parent(), &creator.tracker);
            let list = self.by_hook.entry(hook).or_insert_with(|| Vec::with_capacity(1));
            list.insert(list.partition_point(|(it, _)| *it < key), (key.clone(), state));
            self.hooks.insert(ObjectId::of(&key), hook);
            hooks.push(hook);
        }
        hooks
    }

    pub(in crate::reconcile) fn remove(&mut self, key: &ObjectKey) -> Option<HookKey> {
        self.unwatched.remove(key);
        let hook = self.hooks.remove(&ObjectId::of(key))?;
        let list = self.by_hook.get_mut(&hook)?;
        list.remove(list.binary_search_by(|(it, _)| it.cmp(key)).ok()?);
        if list.is_empty() {
            self.by_hook.remove(&hook);
        }
        Some(hook)
    }

    pub(super) fn forget_kind(&mut self, kind: &TypeRef) {
        self.watched.remove(kind);
        let keys = self.by_hook.values().flatten().map(|(key, _)| key);
        for key in keys.filter(|key| key.is_of(kind)).cloned().collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    pub(in crate::reconcile) fn has(&self, hook: HookKey) -> bool {
        self.by_hook.contains_key(&hook)
    }

    /// Those in the range that have any.
    pub(in crate::reconcile) fn hooks(&self, range: impl RangeBounds<HookKey>) -> Vec<HookKey> {
        self.by_hook.range(range).map(|(key, _)| *key).collect()
    }

    /// Those of the kinds that `tracker` declares.
    pub(in crate::reconcile) fn of(&self, hook: HookKey, tracker: &Tracker) -> Versions {
        let declared = self.by_hook.get(&hook).into_iter().flatten().filter(|(key, _)| {
            tracker.attachments().iter().any(|owned| key.is_of(&owned.type_ref()))
        });
        Versions(declared.cloned().collect())
    }
}

impl Versions {
    pub(in crate::reconcile) fn digest(&self) -> Digest {
        Digest::unkeyed(&format!("{:?}", self.0))
    }
}
