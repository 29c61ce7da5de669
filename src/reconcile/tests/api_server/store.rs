//! The objects, and the history that watches follow. Both are text, so that many fit in memory.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Request;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) plural: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

struct Object {
    text: String,
    version: usize,
    /// Each as `,key=value`, and a last comma.
    labels: String,
}

pub(crate) struct Write {
    pub(crate) address: Address,
    pub(crate) manager: String,
    pub(crate) is_reviewed: bool,
    pub(crate) time: Timestamp,
    old: Option<Arc<Object>>,
    new: Option<Arc<Object>>,
}

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<Address, Arc<Object>>,
    pub(super) history: Vec<Arc<Write>>,
    /// The version and the rest of each list that has more pages.
    lists: Vec<(usize, VecDeque<Arc<Object>>)>,
}

fn tree(object: Option<&Arc<Object>>) -> Value {
    object.map_or(Value::Null, |object| serde_json::from_str(&object.text).unwrap())
}

impl Write {
    /// `null` for a delete.
    pub(crate) fn object(&self) -> Value {
        tree(self.new.as_ref())
    }

    /// An object that leaves the selector is deleted, as it was before but with the new version.
    pub(super) fn event(&self, request: &Request, version: usize) -> Option<String> {
        let [old, new] = [&self.old, &self.new]
            .map(|object| object.as_ref().filter(|object| selects(request, &self.address, object)));
        let (kind, text) = match (old, new) {
            (None, None) => return None,
            (None, Some(new)) => ("ADDED", new.text.clone()),
            (Some(_), Some(new)) => ("MODIFIED", new.text.clone()),
            (Some(_), None) => {
                let mut last = tree(old);
                last["metadata"]["resourceVersion"] = version.to_string().into();
                ("DELETED", last.to_string())
            }
        };
        Some(format!("{{\"type\":\"{kind}\",\"object\":{text}}}\n"))
    }
}

fn selects(request: &Request, address: &Address, object: &Object) -> bool {
    let has = |label: String| object.labels.contains(&label);
    let holds = |term: &str| match term.split_once("!=") {
        Some((key, value)) => !has(format!(",{key}={value},")),
        None if term.contains('=') => has(format!(",{term},")),
        None => has(format!(",{term}=")),
    };
    let name = request.option("fieldSelector").strip_prefix("metadata.name=");
    address.plural == request.address.plural
        && ["", &address.namespace].contains(&&*request.address.namespace)
        && name.is_none_or(|name| name == address.name)
        && request.option("labelSelector").split_terminator(',').all(holds)
}

impl Store {
    pub(super) fn text(&self, address: &Address) -> Option<String> {
        self.objects.get(address).map(|object| object.text.clone())
    }

    pub(super) fn tree(&self, address: &Address) -> Value {
        tree(self.objects.get(address))
    }

    pub(super) fn version_of(&self, address: &Address) -> Value {
        json!(self.objects.get(address).map(|object| object.version.to_string()))
    }

    /// All pages are of the moment of the first.
    pub(super) fn list(&mut self, request: &Request) -> String {
        let token = request.option("continue").parse().unwrap_or_else(|_| {
            let selected = self.objects.iter().filter(|(at, object)| selects(request, at, object));
            let all = selected.map(|(_, object)| object.clone()).collect();
            self.lists.push((self.history.len(), all));
            self.lists.len() - 1
        });
        let (version, rest) = &mut self.lists[token];
        let count = request.option("limit").parse().unwrap_or(usize::MAX).min(rest.len());
        let items: Vec<_> = rest.drain(..count).map(|object| object.text.clone()).collect();
        let more = (!rest.is_empty()).then(|| token.to_string());
        let metadata = json!({"resourceVersion": version.to_string(), "continue": more});
        format!("{{\"metadata\":{metadata},\"items\":[{}]}}", items.join(","))
    }

    pub(super) fn commit(
        &mut self,
        address: &Address,
        mut object: Value,
        manager: &str,
        is_reviewed: bool,
        time: Timestamp,
    ) {
        let version = self.history.len() + 1;
        let new = (!object.is_null()).then(|| {
            object["metadata"]["resourceVersion"] = version.to_string().into();
            let mut labels = ",".to_owned();
            for (key, value) in object["metadata"]["labels"].as_object().into_iter().flatten() {
                labels.extend([key, "=", value.as_str().unwrap(), ","]);
            }
            Arc::new(Object { text: object.to_string(), version, labels })
        });
        let old = match &new {
            Some(new) => self.objects.insert(address.clone(), new.clone()),
            None => self.objects.remove(address),
        };
        let address = address.clone();
        let write = Write { address, manager: manager.to_owned(), is_reviewed, time, old, new };
        self.history.push(Arc::new(write));
    }
}

/// Fills in what the server decides. The object keeps the old version, so that a no-op equals `old`.
pub(super) fn complete(
    object: &mut Value,
    old: &Value,
    address: &Address,
    uid: usize,
    now: Timestamp,
) {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    if !address.namespace.is_empty() {
        metadata.insert("namespace".to_owned(), json!(address.namespace));
    }
    for (field, first) in [
        ("uid", uid.to_string()),
        ("creationTimestamp", format!("{now:.0}")),
        ("resourceVersion", String::new()),
    ] {
        metadata
            .insert(field.to_owned(), old["metadata"].get(field).cloned().unwrap_or(first.into()));
    }
    if object["apiVersion"] != "v1" {
        let differs = |pointer| object.pointer(pointer) != old.pointer(pointer);
        let is_new =
            differs("/spec") || object["kind"] == "Deployment" && differs("/metadata/annotations");
        let generation = old["metadata"]["generation"].as_i64().unwrap_or_default();
        object["metadata"]["generation"] = (generation + i64::from(is_new || old.is_null())).into();
    }
}
