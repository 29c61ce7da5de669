//! Deciding without a cluster: the objects that were given are all there is.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{Answer, Answers, Catalog, Decision, Lookup, Phase, View};
use crate::{
    api::{Fact, ObjectKey, TypeRef, object, review::Request},
    policy::{ParamSource, Params},
    tracking::{Content, Index, Key, ObjectId, Parent, Related},
};

pub(crate) struct Offline {
    catalog: Catalog,
    key: Arc<Key>,
    objects: BTreeMap<ObjectKey, Arc<Value>>,
    index: Index,
}

impl Offline {
    pub(crate) fn new(catalog: Catalog, key: Arc<Key>, given: &[Arc<Value>]) -> Self {
        let objects: BTreeMap<_, _> = given
            .iter()
            .map(|object| (ObjectKey::of(object), object.clone()))
            .collect();
        let mut index = Index::default();
        for (object_key, object) in &objects {
            let kind = TypeRef::of(object);
            if let Some(trackers) = catalog.tracked.get(&kind) {
                index.put_parent(Parent::read(object_key.clone(), object, trackers));
            } else if kind.is_secret() {
                index.put_watched(Related::read(&key, object));
            }
        }
        Self {
            catalog,
            key,
            objects,
            index,
        }
    }

    pub(crate) fn decide(&self, phase: Phase, lane: Option<&str>, request: &Request) -> Decision {
        let decision = self
            .catalog
            .decide(phase, lane, request, self, &Answers::new());
        decision.unwrap_or_else(|_| unreachable!("`answer` leaves no look-up open"))
    }

    /// One that was not given exists all the same, with the label that every Namespace has.
    fn namespace(&self, name: &str) -> Arc<Value> {
        let given = self.objects.get(&ObjectKey::new("", "Namespace", "", name));
        given.cloned().unwrap_or_else(|| {
            let metadata = json!({"name": name, "labels": {object::NAMESPACE_NAME_LABEL: name}});
            Arc::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "spec": {}, "status": {"phase": "Active"}}))
        })
    }

    fn params(&self, source: &ParamSource, namespace: &str) -> Params {
        let first = ObjectKey::new(source.kind.group(), &source.kind.kind, "", "");
        let of_kind = self
            .objects
            .range(&first..)
            .take_while(|(key, _)| key.group == first.group && key.kind == first.kind);
        let namespaced = of_kind
            .clone()
            .next()
            .map_or(source.namespace.is_some(), |(key, _)| {
                !key.namespace.is_empty()
            });
        let selected = of_kind.filter(|(key, object)| {
            (!namespaced || key.namespace == namespace) && source.selects(object)
        });
        Params {
            namespaced,
            objects: selected.map(|(_, object)| object.clone()).collect(),
        }
    }
}

impl View for Offline {
    fn key(&self) -> &Key {
        &self.key
    }

    fn own_user(&self) -> Option<&str> {
        None
    }

    fn trackers_wanting(&self, secret: ObjectId) -> Vec<Arc<str>> {
        self.index.trackers_wanting(secret)
    }

    fn cached_secret(&self, secret: ObjectId) -> Option<Fact<Arc<Content>>> {
        self.index.content(secret)
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        Some(match lookup {
            Lookup::Namespace(name) => Answer::Namespace(Fact::Found(self.namespace(name))),
            Lookup::Params { source, namespace } => {
                Answer::Params(Fact::Found(self.params(source, namespace)))
            }
            Lookup::Secret(key) => Answer::Secret(
                self.index
                    .content(ObjectId::of(key))
                    .unwrap_or(Fact::Absent),
            ),
        })
    }
}
