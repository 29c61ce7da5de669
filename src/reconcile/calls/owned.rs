//! Which attachments each call has. Only their names and versions are kept.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::Call;
use crate::{
    api::{ObjectKey, TypeRef, object},
    tracking::{Digest, Tracker, owner::Creator},
};

/// The resource version of each attachment.
pub(super) type Versions = BTreeMap<ObjectKey, String>;

#[derive(Default)]
pub(in crate::reconcile) struct Owned {
    by_call: HashMap<Call, Versions>,
    calls: HashMap<ObjectKey, Call>,
}

impl Owned {
    /// Returns the calls that this concerns.
    pub(in crate::reconcile) fn put(&mut self, object: &Value) -> Vec<Call> {
        let key = ObjectKey::of(object);
        let mut calls = Vec::from_iter(self.remove(&key));
        if let Some(creator) = Creator::of(object) {
            let call = Call::new(creator.parent(), &creator.tracker);
            let version = object::resource_version(object).to_owned();
            self.by_call.entry(call).or_default().insert(key.clone(), version);
            self.calls.insert(key, call);
            calls.push(call);
        }
        calls
    }

    pub(in crate::reconcile) fn remove(&mut self, key: &ObjectKey) -> Option<Call> {
        let call = self.calls.remove(key)?;
        let versions = self.by_call.get_mut(&call)?;
        versions.remove(key);
        if versions.is_empty() {
            self.by_call.remove(&call);
        }
        Some(call)
    }

    pub(in crate::reconcile) fn forget_kind(&mut self, kind: &TypeRef) {
        for key in self.calls.keys().filter(|key| key.is_of(kind)).cloned().collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    /// Those of the kinds that `tracker` declares.
    pub(super) fn of(&self, call: Call, tracker: &Tracker) -> Versions {
        let mut versions = self.by_call.get(&call).cloned().unwrap_or_default();
        versions.retain(|key, _| {
            tracker.attachments().iter().any(|owned| key.is_of(&owned.type_ref()))
        });
        versions
    }
}

pub(super) fn digest(versions: &Versions) -> Digest {
    Digest::unkeyed(&format!("{versions:?}"))
}
