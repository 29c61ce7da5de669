//! A model of the API server's storage: versions, conflicts, and a history to watch.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::{ObjectKey, object};

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) objects: BTreeMap<ObjectKey, Value>,
    /// Every write; `null` for a delete.
    pub(super) history: Vec<(ObjectKey, Value)>,
}

impl Cluster {
    pub(super) fn get(&self, key: &ObjectKey) -> Value {
        self.objects.get(key).cloned().unwrap_or_default()
    }

    pub(super) fn put(&mut self, mut object: Value) {
        let key = ObjectKey::of(&object);
        let (old, version) = (self.get(&key), Value::from(self.history.len().to_string()));
        object["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        object["metadata"]["uid"] = old["metadata"].get("uid").unwrap_or(&version).clone();
        if object != old {
            object["metadata"]["resourceVersion"] = version;
            self.objects.insert(key.clone(), object.clone());
            self.history.push((key, object));
        }
    }

    pub(super) fn delete(&mut self, key: &ObjectKey) {
        if self.objects.remove(key).is_some() {
            self.history.push((key.clone(), Value::Null));
        }
    }

    /// False for a conflict.
    pub(super) fn patch(&mut self, key: &ObjectKey, version: &str, patch: &Value) -> bool {
        let mut object = self.get(key);
        let is_current = object::resource_version(&object) == version;
        if is_current && !patch.is_null() {
            json_patch::merge(&mut object, patch);
            self.put(object);
        }
        is_current || patch.is_null()
    }
}
