//! A replica with the real catalog, index and planning, driven one step at a time as the watches and
//! the workers would.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use parking_lot::RwLock;
use serde_json::Value;

use super::cluster::Cluster;
use crate::{
    admission::{Answer, Catalog, ClusterCache, Lookup, Lookups, Phase, ReviewInput, Submission},
    api::{Fact, ObjectKey, TypeRef, review::UserInfo},
    tracking::{
        self, Index, Key, ObjectId, Parent, ParentPatch, ParentSync, Query, QueryResult, Related,
        RelatedPatch, WatchSpec, WatchStatus, Work,
    },
};

pub(super) const TRACKERS: [&str; 2] = ["waking", "labelling"];

pub(super) struct Replica {
    key: Key,
    catalog: Arc<Catalog>,
    index: RwLock<Index>,
    watches: Vec<Watch>,
    queue: BTreeSet<Work>,
    /// What waits for its backoff.
    timers: BTreeSet<Work>,
    leads: bool,
    pub(super) is_pacing: bool,
}

struct Watch {
    /// `None` for the parents.
    spec: Option<WatchSpec>,
    /// How far it has come in the history; `None` until it has listed.
    position: Option<usize>,
    known: BTreeSet<ObjectKey>,
}

impl Watch {
    fn new(watch_spec: Option<WatchSpec>) -> Self {
        Self { spec: watch_spec, position: None, known: BTreeSet::new() }
    }
}

impl ClusterCache for Replica {
    fn key(&self) -> &Key {
        &self.key
    }

    fn own_user(&self) -> Option<&str> {
        None
    }

    fn index(&self) -> &RwLock<Index> {
        &self.index
    }

    fn answer(&self, _: &Lookup) -> Option<Answer> {
        None
    }
}

impl Replica {
    pub(super) fn start(catalog: &Arc<Catalog>) -> Self {
        let mut replica = Self {
            key: Key::new(b"shared"),
            catalog: Arc::default(),
            index: RwLock::default(),
            watches: vec![Watch::new(None)],
            queue: BTreeSet::new(),
            timers: BTreeSet::new(),
            leads: false,
            is_pacing: false,
        };
        replica.load(catalog);
        replica
    }

    pub(super) fn load(&mut self, catalog: &Arc<Catalog>) {
        if Arc::ptr_eq(&self.catalog, catalog) {
            return;
        }
        self.catalog = catalog.clone();
        let (trackers, index) = (&catalog.definitions.trackers, self.index.get_mut());
        let mut watch_specs = vec![WatchSpec::tracked(&TypeRef::new("v1", "Secret"))];
        watch_specs.extend(trackers.iter().flat_map(|tracker| tracker.watch_specs()));
        index.hold(trackers.iter().map(|tracker| tracker.name.clone()).collect());
        self.watches[0].position = None;
        for watch in self
            .watches
            .extract_if(1.., |watch| !watch_specs.contains(watch.spec.as_ref().unwrap()))
        {
            index.drop_watch(&watch.spec.unwrap());
        }
        let mut running: HashSet<_> =
            self.watches.iter().filter_map(|watch| watch.spec.clone()).collect();
        for watch_spec in
            watch_specs.into_iter().filter(|watch_spec| running.insert(watch_spec.clone()))
        {
            index.set_watch_status(&watch_spec, &WatchStatus::Unread);
            self.watches.push(Watch::new(Some(watch_spec)));
        }
    }

    pub(super) fn set_leading(&mut self, leads: bool) {
        if std::mem::replace(&mut self.leads, leads) != leads {
            self.index.get_mut().queue_everything();
        }
    }

    pub(super) fn lose_watch(&mut self, number: usize) {
        let count = self.watches.len();
        self.watches[number % count].position = None;
    }

    /// Gives one of the watches a list or its next event. False if it is current.
    pub(super) fn watch(&mut self, number: usize, cluster: &Cluster) -> bool {
        let number = number % self.watches.len();
        if let Some(position) = self.watches[number].position {
            let Some((key, object)) = cluster.history.get(position) else { return false };
            self.watches[number].position = Some(position + 1);
            self.receive(number, key, object);
            return true;
        }
        for key in self.watches[number].known.clone().iter().chain(cluster.objects.keys()) {
            self.receive(number, key, &cluster.get(key));
        }
        self.watches[number].position = Some(cluster.history.len());
        match &self.watches[number].spec {
            Some(watch_spec) => {
                self.index
                    .get_mut()
                    .set_watch_status(watch_spec, &WatchStatus::Synced { namespaced: true });
            }
            None => self.index.get_mut().hold(BTreeSet::new()),
        }
        true
    }

    fn receive(&mut self, number: usize, key: &ObjectKey, object: &Value) {
        let (watch, index) = (&mut self.watches[number], self.index.get_mut());
        let is_member = match &watch.spec {
            None => key.kind == "Database",
            Some(watch_spec) => key.kind == "Secret" && watch_spec.selector.matches(object),
        };
        if is_member && !object.is_null() {
            watch.known.insert(key.clone());
            let (trackers, former) = (&self.catalog.definitions.trackers, TRACKERS.map(Arc::from));
            match &watch.spec {
                None => index.put_parent(Parent::read(key.clone(), object, trackers, &former)),
                Some(watch_spec) => index.put_related(watch_spec, Related::read(&self.key, object)),
            }
        } else if watch.known.remove(key) {
            match &watch.spec {
                None => index.remove_parent(ObjectId::of(key)),
                Some(watch_spec) => index.remove_related(watch_spec, key),
            }
        }
    }

    pub(super) fn fire_timers(&mut self) {
        self.queue.append(&mut self.timers);
    }

    /// Does one of the jobs that are due. False if there is none.
    pub(super) fn work(&mut self, number: usize, cluster: &mut Cluster) -> bool {
        self.queue.extend(self.index.get_mut().take_changes().work);
        let Some(work) = self.queue.iter().nth(number % self.queue.len().max(1)).copied() else {
            return false;
        };
        self.queue.remove(&work);
        let is_done = match work {
            Work::Parent(id) => self.sync_parent(id, number, cluster),
            Work::Related(id) => self.sync_related(id, cluster),
        };
        self.timers.remove(&work);
        self.timers.extend((!is_done).then_some(work));
        true
    }

    /// One wake-up in four is held back for a while, as by the breaker or the budget.
    fn sync_parent(&self, id: ObjectId, number: usize, cluster: &mut Cluster) -> bool {
        if !self.leads {
            tracking::refresh(&self.index, id);
            return true;
        }
        let Some(sync) = ParentSync::begin(&self.index, &self.key, id) else { return true };
        let is_held = self.is_pacing && number >= 48 && !sync.owed().is_empty();
        let planned = sync.finish(is_held, &[], &|query| Some(self.read(query, cluster)));
        let ParentPatch { parent, patch, .. } = planned.unwrap();
        cluster.patch(&parent.key, &parent.resource_version, &patch) && !is_held
    }

    fn sync_related(&mut self, id: ObjectId, cluster: &mut Cluster) -> bool {
        let index = self.index.get_mut();
        let unwatched = index.named(id).map(|key| cluster.objects.get(key));
        let is_watched = unwatched.is_none();
        if let Some(object) = unwatched {
            let read = object.map(|object| Arc::new(Related::read(&self.key, object)));
            index.put_probed(id, &read.map_or(Fact::Absent, Fact::Found));
        }
        match RelatedPatch::plan(index, &self.key, id) {
            Some(RelatedPatch { related, patch, is_provisional }) if self.leads => {
                cluster.patch(&related.key, &related.resource_version, &patch)
                    && is_watched
                    && !is_provisional
            }
            _ => is_watched,
        }
    }

    fn read(&self, query: &Query, cluster: &Cluster) -> Fact<QueryResult> {
        let related = |object| Arc::new(Related::read(&self.key, object));
        match query {
            Query::Object(_, key) => cluster
                .objects
                .get(key)
                .map_or(Fact::Absent, |object| Fact::Found(QueryResult::Object(related(object)))),
            Query::Selection(watch_spec, namespace) => {
                let members = cluster.objects.iter().filter(|(key, object)| {
                    key.is_of(&watch_spec.kind)
                        && key.namespace == *namespace
                        && watch_spec.selector.matches(object)
                });
                Fact::Found(QueryResult::Selection(
                    members.map(|(_, object)| related(object)).collect(),
                ))
            }
            Query::Names(_) => Fact::failed("the simulation has no patterns"),
            Query::Scope(_) => Fact::Found(QueryResult::Scope { namespaced: true }),
        }
    }

    /// The object as the mutating webhook leaves it.
    pub(super) fn admit(&self, mut object: Value, cluster: &Cluster) -> Value {
        let old_object = cluster.get(&ObjectKey::of(&object));
        let request = Submission { object: object.clone(), old_object, user: UserInfo::default() }
            .to_request("any");
        let input = ReviewInput {
            phase: Phase::Mutate,
            route: None,
            request: &request,
            now: jiff::Timestamp::UNIX_EPOCH,
            allowance: None,
        };
        let mut lookups = Lookups::default();
        loop {
            let decision = self.catalog.decide(input, self, &lookups);
            let missing = lookups.take_missing();
            if missing.is_empty() {
                json_patch::patch(&mut object, &decision.patch).unwrap();
                return object;
            }
            lookups.extend(missing.into_iter().map(|lookup| {
                let Lookup::Related(query) = &lookup else { panic!("{lookup:?}") };
                let answer = Answer::Related(self.read(query, cluster));
                (lookup, answer)
            }));
        }
    }
}
