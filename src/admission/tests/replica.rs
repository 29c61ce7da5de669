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
    admission::{Answer, Answers, Catalog, ClusterCache, Lookup, Phase, ReviewInput, Submission},
    api::{Fact, ObjectKey, TypeRef, review::UserInfo},
    tracking::{
        Index, Key, ObjectId, Parent, PlanMode, Query, QueryResult, Related, WatchSpec,
        WatchStatus, Work,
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
}

struct Watch {
    /// `None` for the parents.
    watch_spec: Option<WatchSpec>,
    /// How far it has come in the history; `None` until it has listed.
    position: Option<usize>,
    known: BTreeSet<ObjectKey>,
}

impl Watch {
    fn new(watch_spec: Option<WatchSpec>) -> Self {
        Self { watch_spec, position: None, known: BTreeSet::new() }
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
            .extract_if(1.., |watch| !watch_specs.contains(watch.watch_spec.as_ref().unwrap()))
        {
            index.drop_watch(&watch.watch_spec.unwrap());
        }
        let mut running: HashSet<_> =
            self.watches.iter().filter_map(|watch| watch.watch_spec.clone()).collect();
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
        match &self.watches[number].watch_spec {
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
        let is_member = match &watch.watch_spec {
            None => key.kind == "Database",
            Some(watch_spec) => key.kind == "Secret" && watch_spec.selector.matches(object),
        };
        if is_member && !object.is_null() {
            watch.known.insert(key.clone());
            let (trackers, former) = (&self.catalog.definitions.trackers, TRACKERS.map(Arc::from));
            match &watch.watch_spec {
                None => index.put_parent(Parent::read(key.clone(), object, trackers, &former)),
                Some(watch_spec) => index.put_related(watch_spec, Related::read(&self.key, object)),
            }
        } else if watch.known.remove(key) {
            match &watch.watch_spec {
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
            Work::Parent(id) => self.reconcile_parent(id, cluster),
            Work::Related(id) => self.reconcile_related(id, cluster),
        };
        self.timers.remove(&work);
        self.timers.extend((!is_done).then_some(work));
        true
    }

    fn reconcile_parent(&mut self, id: ObjectId, cluster: &mut Cluster) -> bool {
        let Some((parent, resolutions)) = self.index.get_mut().refresh(id).filter(|_| self.leads)
        else {
            return true;
        };
        let (index, marks) = (self.index.read(), parent.marks.unpack());
        let plan = |resolutions: &[_], mode| {
            parent.plan(&self.key, &marks, resolutions, mode, |name| index.is_held(name))
        };
        let mut planned = plan(&resolutions, PlanMode::Wake);
        if planned.needs_confirming(&resolutions) {
            let fresh = |query: &Query| {
                matches!(query, Query::Selection(..))
                    .then(|| index.get(query))
                    .flatten()
                    .or_else(|| Some(self.read(query, cluster)))
            };
            planned = plan(
                &parent.resolve(&fresh),
                if planned.wakes.is_empty() { PlanMode::Record } else { PlanMode::Wake },
            );
        }
        let mut patch = marks.patch_to(&planned.marks).unwrap_or_default();
        for (tracker, stamp) in &planned.wakes {
            json_patch::merge(&mut patch, &tracker.stamp().unwrap().patch(stamp));
        }
        cluster.patch(&parent.key, &parent.resource_version, &patch)
    }

    fn reconcile_related(&mut self, id: ObjectId, cluster: &mut Cluster) -> bool {
        let index = self.index.get_mut();
        let (related, is_watched) = match (index.tracked(id), index.named(id), index.selected(id)) {
            (Some(related), ..) | (None, None, Some(related)) => (Some(related.clone()), true),
            (None, Some(key), _) => {
                let read = cluster
                    .objects
                    .get(key)
                    .map(|object| Arc::new(Related::read(&self.key, object)));
                index.put_probed(id, &read.clone().map_or(Fact::Absent, Fact::Found));
                (read, false)
            }
            (None, None, None) => return true,
        };
        let Some(related) = related.filter(|_| self.leads) else { return is_watched };
        let (now, wanted, is_waiting) = index.plan_related(&self.key, &related);
        let patch = now.patch_to(&wanted).unwrap_or_default();
        cluster.patch(&related.key, &related.resource_version, &patch) && is_watched && !is_waiting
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
            Query::Scope(_) => Fact::Found(QueryResult::Scope { namespaced: true }),
        }
    }

    /// The object as the mutating webhook leaves it.
    pub(super) fn admit(&self, mut object: Value, cluster: &Cluster) -> Value {
        let old_object = cluster.get(&ObjectKey::of(&object));
        let request = Submission { object: object.clone(), old_object, user: UserInfo::default() }
            .into_request("any");
        let input = ReviewInput {
            phase: Phase::Mutate,
            route: None,
            request: &request,
            now: jiff::Timestamp::UNIX_EPOCH,
            allowance: None,
        };
        let mut fetched = Answers::new();
        loop {
            match self.catalog.decide(input, self, &fetched) {
                Ok(decision) => {
                    json_patch::patch(&mut object, &decision.patch).unwrap();
                    return object;
                }
                Err(lookups) => fetched.extend(lookups.into_iter().map(|lookup| {
                    let Lookup::Related(query) = &lookup else { panic!("{lookup:?}") };
                    let answer = Answer::Related(self.read(query, cluster));
                    (lookup, answer)
                })),
            }
        }
    }
}
