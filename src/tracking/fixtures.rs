//! Objects for tests: Databases in the namespace `shop` that list Secrets in `spec.secrets`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Content, Key, Parent, Related, Tracker};
use crate::api::{Fact, ObjectKey};

pub(crate) const STAMP: &str = "example.com/wake";

pub(crate) fn key() -> Key {
    Key::new(b"a key for tests")
}

pub(crate) fn tracker(name: &str) -> Arc<Tracker> {
    let spec = json!({
        "parent": {"apiVersion": "example.com/v1", "kind": "Database"},
        "references": [{"name": "login", "paths": ["$.spec.secrets[*]"]}],
        "onChange": {"setAnnotation": {"key": STAMP}},
    });
    Arc::new(Tracker::compile(name, serde_json::from_value(spec).unwrap()).unwrap())
}

pub(crate) fn database(name: &str, secrets: &Value) -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"secrets": secrets},
    })
}

pub(crate) fn parent(object: &Value) -> Parent {
    Parent::read(ObjectKey::of(object), object, &[tracker("t")])
}

pub(crate) fn related(name: &str, data: &Value) -> Related {
    Related::read(&key(), &json!({"metadata": {"namespace": "shop", "name": name}, "data": data}))
}

pub(crate) fn content(name: &str, data: &Value) -> Fact<Arc<Content>> {
    Fact::Found(related(name, data).content)
}
