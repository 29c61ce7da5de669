//! Deciding without a cluster: the objects that were given are all there is.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::{
    Answer, Catalog, ClusterCache, Decision, Kinds, Lookup, Lookups, ReviewInput,
    copies::Copies,
    facts::ReviewFacts,
    phases::{Admission, Admitted, complete, with_defaults},
};
use crate::{
    api::{Fact, ObjectKey, TypeRef, object, review::Request, schema::defaults},
    cel::{AccessDecision, ResourceQuery},
    compact::{Compact, HIDDEN},
    policy::{Context, Objects, ParamSource, Params, Probe, as_looked_up},
    tracking::{
        self, Index, Key, Parent, Query, QueryResult, Related, Resolution, WatchSpec, WatchStatus,
        Work,
    },
};

/// Kubernetes puts this ConfigMap in every namespace.
const ROOT_CA: &str = "kube-root-ca.crt";
const NO_CLUSTER: &str = "there is no cluster to ask";

/// What stands in for a cluster.
#[derive(Clone, Default)]
pub(crate) struct OfflineCluster {
    pub(crate) kinds: Kinds,
    objects: BTreeMap<ObjectKey, Arc<Compact>>,
    copies: Copies,
    /// The keys that something merges into a Secret or ConfigMap.
    added_keys: HashMap<ObjectKey, Vec<String>>,
    /// The answer to every `authorizer` check. Without one, each check has an error.
    pub(crate) authorized: Option<bool>,
}

impl OfflineCluster {
    /// Replaces an object of the same name. It must have been prepared.
    pub(crate) fn add(&mut self, object: Value) {
        self.add_as_stored(defaults::applied(object));
    }

    pub(super) fn add_as_stored(&mut self, object: Value) {
        self.objects.insert(ObjectKey::of(&object), filled_in(object));
    }

    /// Adds an object that other files may have too. One from [`Self::add`] comes before them all.
    ///
    /// Only references find it, unless it `is_listed`: then params and look-ups do too.
    pub(crate) fn add_from(&mut self, file: &Path, object: Value, is_listed: bool) {
        let (key, object) = (ObjectKey::of(&object), filled_in(defaults::applied(object)));
        if self.copies.has(&key) || !self.objects.contains_key(&key) {
            self.copies.add(key.clone(), file, &object);
            if is_listed {
                self.objects.entry(key).or_insert(object);
            }
        }
    }

    pub(crate) fn add_keys(&mut self, key: ObjectKey, keys: Vec<String>) {
        self.added_keys.entry(key).or_default().extend(keys);
    }

    pub(crate) fn has(&self, key: &ObjectKey) -> bool {
        self.objects.contains_key(key) || self.copies.has(key)
    }

    /// The object as a reference in `file` finds it.
    pub(crate) fn find(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
        file: &Path,
    ) -> Option<Arc<Compact>> {
        let given = self.copies.nearest(key, file).or_else(|| self.objects.get(key));
        let object = given.cloned().or_else(|| self.implied(kind, key))?;
        let Some(keys) = self.added_keys.get(key) else { return Some(object) };
        let mut object = object.to_tree();
        let data: Value = keys.iter().map(|key| (key.as_str(), HIDDEN)).collect();
        json_patch::merge(&mut object, &json!({"data": data}));
        Some(Arc::new(Compact::of(&object)))
    }

    pub(crate) fn keys_of<'a>(&'a self, kind: &'a TypeRef) -> BTreeSet<&'a ObjectKey> {
        self.of_kind(kind).map(|(key, _)| key).chain(self.copies.keys_of(kind)).collect()
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Compact> {
        self.objects.get(key).map(AsRef::as_ref)
    }

    /// What every cluster has, whether or not it was given.
    fn implied(&self, kind: &TypeRef, key: &ObjectKey) -> Option<Arc<Compact>> {
        if kind.is_namespace() {
            return Some(self.namespace(&key.name));
        }
        (*kind == TypeRef::config_map() && key.name == ROOT_CA && !self.objects.contains_key(key)).then(|| {
            let metadata = json!({"namespace": key.namespace, "name": ROOT_CA});
            Arc::new(Compact::of(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": ""}})))
        })
    }

    /// One that was not given exists all the same, with the label that every Namespace has.
    fn namespace(&self, name: &str) -> Arc<Compact> {
        let given = self.objects.get(&ObjectKey::new("", "Namespace", "", name));
        given.cloned().unwrap_or_else(|| {
            let metadata = json!({"name": name, "labels": {object::NAMESPACE_NAME_LABEL: name}});
            Arc::new(Compact::of(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "spec": {}, "status": {"phase": "Active"}})))
        })
    }

    fn of_kind(&self, kind: &TypeRef) -> impl Iterator<Item = (&ObjectKey, &Arc<Compact>)> {
        self.objects
            .range(ObjectKey::new(kind.group(), &kind.kind, "", "")..)
            .take_while(|(key, _)| key.is_of(kind))
    }

    /// An unknown kind is judged by its objects.
    pub(super) fn is_namespaced(&self, kind: &TypeRef) -> Option<bool> {
        self.kinds
            .is_namespaced(kind)
            .or_else(|| self.of_kind(kind).next().map(|(key, _)| !key.namespace.is_empty()))
    }

    fn params(&self, source: &ParamSource, namespace: &str) -> Params {
        let namespaced = self.is_namespaced(&source.kind).unwrap_or(source.namespace.is_some());
        let selected = self.of_kind(&source.kind).filter(|(key, object)| {
            (!namespaced || key.namespace == namespace) && source.selects(object.view())
        });
        Params { namespaced, objects: selected.map(|(_, object)| object.clone()).collect() }
    }

    /// It finds an object in whichever version it was given.
    fn resources(&self, query: &ResourceQuery) -> Objects {
        let group = TypeRef::new(&query.api_version, "").group().to_owned();
        if let (Some(name), "", "namespaces", "") =
            (&query.name, &*group, &*query.resource, &*query.namespace)
        {
            return [as_looked_up(self.namespace(name).to_tree())].into();
        }
        let is_asked = |key: &ObjectKey, object: &Compact| {
            key.group == group
                && (query.namespace == key.namespace
                    || query.namespace.is_empty() && query.name.is_none())
                && query.name.as_ref().is_none_or(|name| *name == key.name)
                && self.kinds.plural(&TypeRef::of(&object.header())) == query.resource
        };
        let found = self.objects.iter().filter(|(key, object)| is_asked(key, object));
        found.map(|(_, object)| as_looked_up(object.to_tree())).collect()
    }

    fn access(&self) -> AccessDecision {
        let error = self.authorized.is_none().then(|| NO_CLUSTER.to_owned());
        AccessDecision { allowed: self.authorized == Some(true), reason: String::new(), error }
    }
}

/// With the keys that Kubernetes and OpenShift add to a service account's token.
fn filled_in(mut object: Value) -> Arc<Compact> {
    if TypeRef::of(&object).is_secret() && object["type"] == "kubernetes.io/service-account-token" {
        json_patch::merge(
            &mut object,
            &json!({"data": {"token": "", "ca.crt": "", "namespace": "", "service-ca.crt": ""}}),
        );
    }
    Arc::new(Compact::of(&object).shrunk())
}

pub(crate) struct Offline {
    pub(crate) catalog: Arc<Catalog>,
    key: Arc<Key>,
    world: OfflineCluster,
    index: RwLock<Index>,
}

impl Offline {
    /// What `generate` would make for the objects of the world exists too.
    pub(crate) fn new(
        catalog: impl Into<Arc<Catalog>>,
        key: Arc<Key>,
        world: OfflineCluster,
    ) -> Self {
        let catalog = catalog.into();
        let trackers = catalog.definitions.trackers.iter().filter(|it| it.generate().is_some());
        let kinds: Vec<_> = trackers.map(|tracker| tracker.parent.clone()).collect();
        let mut offline = Self::indexed(catalog, key, world);
        // One Tracker may feed another, but none itself.
        for _ in &kinds {
            let parents = kinds.iter().flat_map(|kind| offline.world.of_kind(kind));
            let generations = parents.flat_map(|(_, parent)| offline.generate(parent));
            let objects = generations.filter_map(|it| it.objects.ok()).flatten();
            let new: Vec<_> =
                objects.filter(|it| offline.world.get(&ObjectKey::of(it)).is_none()).collect();
            if new.is_empty() {
                break;
            }
            for object in new {
                offline.world.add(object);
            }
            offline = Self::indexed(offline.catalog, offline.key, offline.world);
        }
        offline
    }

    pub(super) fn world(&self) -> &OfflineCluster {
        &self.world
    }

    pub(super) fn related(&self, query: &Query) -> Fact<QueryResult> {
        match query {
            Query::Object(kind, key) if let Some(object) = self.world.implied(kind, key) => {
                Fact::Found(QueryResult::Object(Related::of_stored(&self.key, &object).into()))
            }
            _ => self.index.read().get(query).unwrap_or(Fact::Absent),
        }
    }

    fn indexed(catalog: Arc<Catalog>, key: Arc<Key>, world: OfflineCluster) -> Self {
        let mut index = Index::exhaustive();
        let watch_specs: HashSet<_> =
            catalog.definitions.trackers.iter().flat_map(|tracker| tracker.watch_specs()).collect();
        for watch_spec in &watch_specs {
            index.set_watch_status(
                watch_spec,
                &WatchStatus::Synced {
                    namespaced: world.is_namespaced(&watch_spec.kind).unwrap_or(true),
                },
            );
            // With no loop to label them, all that exist count as tracked.
            let is_member = |key: &ObjectKey, object: &Compact| {
                watch_spec.is_tracked()
                    || watch_spec.reaches(key) && watch_spec.selector.matches_view(object.view())
            };
            for (_, object) in
                world.of_kind(&watch_spec.kind).filter(|(key, object)| is_member(key, object))
            {
                index.put_related(watch_spec, Related::of_stored(&key, object));
            }
        }
        let namespaces: HashSet<_> = world
            .objects
            .keys()
            .map(|key| key.namespace.as_str())
            .filter(|name| !name.is_empty())
            .collect();
        if watch_specs.contains(&WatchSpec::namespaces()) {
            for name in namespaces {
                index.put_related(
                    &WatchSpec::namespaces(),
                    Related::of_stored(&key, &world.namespace(name)),
                );
            }
        }
        for (kind, trackers) in &catalog.tracked {
            for (_, object) in
                world.of_kind(kind).filter(|(_, object)| TypeRef::of(&object.header()) == *kind)
            {
                index.put_parent(Parent::of_stored(object, trackers, &[]));
            }
        }
        index.set_listed(catalog.definitions.trackers.clone());
        let (work, index) = (index.take_changes().work, RwLock::new(index));
        for work in work {
            if let Work::Parent(id) = work {
                tracking::refresh(&index, id);
            }
        }
        Self { catalog, key, world, index }
    }

    pub(crate) fn decide(&self, input: ReviewInput<'_>) -> Decision {
        self.catalog.decide(input, self, &Lookups::default())
    }

    pub(crate) fn admit(&self, written: &Request, now: Timestamp) -> Admitted {
        Admission { catalog: &self.catalog, view: self, now }.admit(written)
    }

    /// What each Tracker of its kind finds for `object`.
    pub(crate) fn resolve(&self, request: &Request, object: &Value) -> Vec<Resolution> {
        let (lookups, user) = (&Lookups::default(), &request.user_info);
        let facts = ReviewFacts { view: self, trackers: &[], lookups, user, allowance: None };
        let trackers = self.catalog.trackers_for(request);
        Parent::read(request.key_of(Compact::of(object).view()), object, trackers, &[])
            .resolve(&|query| facts.live(query))
    }

    pub(crate) fn eval(
        &self,
        probe: &Probe,
        request: &Request,
        params: Value,
        now: Timestamp,
    ) -> Result<Value, String> {
        let (lookups, user) = (&Lookups::default(), &request.user_info);
        let facts = ReviewFacts { view: self, trackers: &[], lookups, user, allowance: None };
        let mut request = with_defaults(request);
        let object = request.object.to_tree();
        complete(&mut request, object);
        let params = Arc::new(Compact::of(&defaults::applied(params)));
        probe.eval(&Context::new(&request, &facts, now), Some(&params))
    }
}

impl ClusterCache for Offline {
    fn key(&self) -> &Key {
        &self.key
    }

    fn own_user(&self) -> Option<&str> {
        None
    }

    fn index(&self) -> &RwLock<Index> {
        &self.index
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        let world = &self.world;
        Some(match lookup {
            Lookup::Namespace(name) => Answer::Object(Fact::Found(world.namespace(name))),
            Lookup::Params { source, namespace } => {
                Answer::Params(Fact::Found(world.params(source, namespace)))
            }
            Lookup::Related(query) => Answer::Related(self.related(query)),
            Lookup::Parent(_, key) => {
                Answer::Object(world.objects.get(key).cloned().map_or(Fact::Absent, Fact::Found))
            }
            Lookup::Metadata { .. } => Answer::Object(Fact::failed(NO_CLUSTER)),
            Lookup::Resources(query) => Answer::Resources(Fact::Found(world.resources(query))),
            Lookup::Schema(kind) => {
                Answer::Schema(world.kinds.schema(kind).map_or(Fact::Absent, Fact::Found))
            }
            Lookup::Served(group) => Answer::Served(world.kinds.served(group)),
            Lookup::Pause(_) => Answer::Paused { has_time_left: false },
            Lookup::OwnAccess(_) => {
                Answer::Access(Ok(AccessDecision { allowed: true, ..AccessDecision::default() }))
            }
            Lookup::Access(_) => Answer::Access(Ok(world.access())),
        })
    }
}
