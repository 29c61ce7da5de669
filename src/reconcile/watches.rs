//! One watch for each kind of parent, and one for each watch of related objects.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::Loop;
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Event, Filter, Health, Name, Resource, Watch},
    tracking::{ObjectId, Parent, Related, Tracker, WatchSpec, WatchStatus},
};

/// What must be watched.
#[derive(Default)]
pub(crate) struct Wanted {
    pub(crate) parents: BTreeMap<TypeRef, KindTrackers>,
    pub(crate) watch_specs: HashSet<WatchSpec>,
    /// Trackers that exist but are not in force. Their marks are left alone.
    pub(crate) unusable: BTreeSet<Arc<str>>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct KindTrackers {
    pub(crate) current: Vec<Arc<Tracker>>,
    /// Those that have left the kind, and may still have marks on it.
    pub(crate) former: Vec<Arc<str>>,
}

impl KindTrackers {
    pub(super) fn parent(&self, object: &Value) -> Parent {
        Parent::read(ObjectKey::of(object), object, &self.current, &self.former)
    }
}

#[derive(Clone, Default)]
pub(crate) struct WatchState {
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) health: Health,
}

struct Running {
    state: Arc<Mutex<WatchState>>,
    watch: Watch,
}

pub(crate) struct Watches {
    shared: Arc<Loop>,
    parents: BTreeMap<TypeRef, (KindTrackers, Running)>,
    watch_specs: HashMap<WatchSpec, Running>,
    /// Told when a watch finds its kind, or its health changes.
    changed: Arc<Notify>,
}

impl Watches {
    pub(crate) fn new(shared: Arc<Loop>, changed: Arc<Notify>) -> Self {
        Self { shared, parents: BTreeMap::new(), watch_specs: HashMap::new(), changed }
    }

    pub(crate) fn of_parents(&self, kind: &TypeRef) -> WatchState {
        let running = self.parents.iter().find(|(watched, _)| watched.is_same_kind(kind));
        running.map(|(_, (_, running))| running.state.lock().clone()).unwrap_or_default()
    }

    pub(crate) fn of_related(&self, watch_spec: &WatchSpec) -> Health {
        self.watch_specs
            .get(watch_spec)
            .map(|running| running.state.lock().health.clone())
            .unwrap_or_default()
    }

    pub(crate) fn health(&self) -> impl Iterator<Item = (&TypeRef, Health)> {
        let parents = self.parents.iter().map(|(kind, (_, running))| (kind, running));
        let all = parents.chain(
            self.watch_specs.iter().map(|(watch_spec, running)| (&watch_spec.kind, running)),
        );
        all.map(|(kind, running)| (kind, running.state.lock().health.clone()))
    }

    /// Watches exactly what is `wanted`. Parents are not kept, so a kind whose Trackers changed is
    /// listed again; until that is done, their marks are left alone.
    pub(crate) async fn follow(&mut self, wanted: &Wanted) {
        let outdated: Vec<_> = self
            .parents
            .extract_if(.., |kind, (trackers, _)| wanted.parents.get(kind) != Some(trackers))
            .collect();
        let incomplete =
            wanted.parents.iter().filter(|(kind, _)| !self.of_parents(kind).health.is_complete());
        let held = incomplete
            .flat_map(|(_, trackers)| &trackers.current)
            .map(|tracker| &tracker.name)
            .chain(&wanted.unusable);
        self.shared.update_index(|index| index.hold(held.cloned().collect()));

        for (kind, (_, running)) in outdated {
            running.watch.stop().await;
            if !wanted.parents.keys().any(|other| other.is_same_kind(&kind)) {
                self.forget(&kind);
            }
        }
        for (watch_spec, running) in self
            .watch_specs
            .extract_if(|watch_spec, _| !wanted.watch_specs.contains(watch_spec))
            .collect::<Vec<_>>()
        {
            running.watch.stop().await;
            self.shared.update_index(|index| index.drop_watch(&watch_spec));
            if watch_spec.is_owned() {
                self.shared.owned.lock().forget_kind(&watch_spec.kind);
            }
        }
        for watch_spec in &wanted.watch_specs {
            if !self.watch_specs.contains_key(watch_spec) {
                self.watch_specs.insert(watch_spec.clone(), self.watch_related(watch_spec.clone()));
            }
        }
        for (kind, trackers) in &wanted.parents {
            if !self.parents.contains_key(kind) {
                self.parents.insert(
                    kind.clone(),
                    (trackers.clone(), self.watch_parents(kind.clone(), trackers.clone())),
                );
            }
        }
    }

    fn forget(&self, kind: &TypeRef) {
        self.shared.update_index(|index| {
            for id in index.parents_of_kind(kind).map(|parent| parent.id).collect::<Vec<_>>() {
                index.remove_parent(id);
            }
        });
    }

    fn watch_parents(&self, kind: TypeRef, trackers: KindTrackers) -> Running {
        let name_of = |parent: &Parent| Name::new(&parent.key.namespace, &parent.key.name);
        let known = self.shared.index.read().parents_of_kind(&kind).map(name_of).collect();
        let filter = Filter { any_version: trackers.current.is_empty(), ..Filter::default() };
        self.spawn(kind.clone(), filter, known, move |shared, event, _| match event {
            Event::Applied(object) => {
                let parent = trackers.parent(object);
                let before = shared.index.read().parent(parent.id).cloned();
                if let Some(before) = before {
                    shared.report_reverts(&parent, &before);
                }
                shared.on_event(&kind.kind, |index| index.put_parent(parent));
            }
            Event::Gone(name) => shared.on_event(&kind.kind, |index| {
                index.remove_parent(ObjectId::of(&name.in_kind(&kind)));
            }),
            Event::Discovered(resource) => shared.put_kind(resource, &trackers),
            Event::Health(_) => {}
        })
    }

    fn watch_related(&self, watch_spec: WatchSpec) -> Running {
        self.shared.update_index(|index| index.set_watch_status(&watch_spec, &WatchStatus::Unread));
        let is_owned = watch_spec.is_owned();
        self.spawn(
            watch_spec.kind.clone(),
            Filter::of(&watch_spec),
            HashSet::new(),
            move |shared, event, state| match event {
                Event::Applied(object) if is_owned => {
                    let calls = shared.owned.lock().put(object);
                    shared.calls.add(calls);
                }
                Event::Gone(name) if is_owned => {
                    let call = shared.owned.lock().remove(&name.in_kind(&watch_spec.kind));
                    shared.calls.add(call);
                }
                Event::Applied(object) => {
                    let related = Related::read(&shared.installation.key, object);
                    shared.on_event(&watch_spec.kind.kind, |index| {
                        index.put_related(&watch_spec, related)
                    });
                }
                Event::Gone(name) => shared.on_event(&watch_spec.kind.kind, |index| {
                    index.remove_related(&watch_spec, &name.in_kind(&watch_spec.kind));
                }),
                Event::Health(health) => {
                    let state = match health {
                        Health::Starting => WatchStatus::Unread,
                        Health::Synced => WatchStatus::Synced {
                            namespaced: state
                                .resource
                                .as_ref()
                                .is_some_and(|resource| resource.namespaced),
                        },
                        Health::NotInstalled => WatchStatus::NotInstalled,
                        Health::Failed(cause) => WatchStatus::Failed(cause.clone()),
                    };
                    shared.update_index(|index| index.set_watch_status(&watch_spec, &state));
                }
                Event::Discovered(_) => {}
            },
        )
    }

    fn spawn(
        &self,
        kind: TypeRef,
        filter: Filter,
        known: HashSet<Name>,
        receive: impl Fn(&Loop, &Event, &WatchState) + Send + 'static,
    ) -> Running {
        let state = Arc::<Mutex<WatchState>>::default();
        let (shared, changed, published) =
            (self.shared.clone(), self.changed.clone(), state.clone());
        let mut own = WatchState::default();
        let watch =
            Watch::spawn(shared.installation.client.clone(), kind, filter, known, move |event| {
                receive(&shared, &event, &own);
                match event {
                    Event::Discovered(resource) => own.resource = Some(resource),
                    Event::Health(health) => own.health = health,
                    Event::Applied(_) | Event::Gone(_) => return,
                }
                published.lock().clone_from(&own);
                changed.notify_one();
            });
        Running { state, watch }
    }
}
