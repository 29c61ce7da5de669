//! One watch for each kind that has parents, or marks left to clean up.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Loop;
use crate::{
    api::{ObjectKey, TypeRef},
    cluster::{Event, Filter, Health, Name, Resource, Watch},
    tracking::{ObjectId, Parent, Tracker},
};

pub(crate) struct ParentWatches {
    shared: Arc<Loop>,
    running: BTreeMap<TypeRef, Running>,
    /// Told when a watch finds its kind, or its health changes.
    changed: Arc<Notify>,
}

struct Running {
    trackers: Vec<Arc<Tracker>>,
    state: Arc<Mutex<KindState>>,
    watch: Watch,
}

#[derive(Clone, Default)]
pub(crate) struct KindState {
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) health: Health,
}

impl ParentWatches {
    pub(crate) fn new(shared: Arc<Loop>, changed: Arc<Notify>) -> Self {
        Self { shared, running: BTreeMap::new(), changed }
    }

    pub(crate) fn state(&self, kind: &TypeRef) -> KindState {
        let running = self.running.iter().find(|(watched, _)| watched.is_same_kind(kind));
        running.map(|(_, running)| running.state.lock().clone()).unwrap_or_default()
    }

    /// Watches exactly the `wanted` kinds. The marks of the `unusable` Trackers are left alone, and
    /// so are those of any Tracker whose parents are not all known.
    ///
    /// Parents are not kept, so a kind whose Trackers changed is listed again.
    pub(crate) async fn follow(
        &mut self,
        wanted: &BTreeMap<TypeRef, Vec<Arc<Tracker>>>,
        unusable: &BTreeSet<Arc<str>>,
    ) {
        let is_outdated =
            |kind: &TypeRef, running: &mut Running| wanted.get(kind) != Some(&running.trackers);
        let outdated: Vec<_> = self.running.extract_if(.., is_outdated).collect();
        let is_complete = |kind| {
            self.running.get(kind).is_some_and(|running| running.state.lock().health.is_complete())
        };
        let incomplete = wanted
            .iter()
            .filter(|(kind, _)| !is_complete(*kind))
            .flat_map(|(_, trackers)| trackers);
        let held = incomplete
            .map(|tracker| tracker.name.clone())
            .chain(unusable.iter().cloned())
            .collect();
        self.shared.update_index(|index| index.hold(held));

        for (kind, running) in outdated {
            running.watch.stop().await;
            if !wanted.keys().any(|other| other.is_same_kind(&kind)) {
                self.forget(&kind);
            }
        }
        for (kind, trackers) in wanted {
            if !self.running.contains_key(kind) {
                self.running.insert(kind.clone(), self.start(kind, trackers));
            }
        }
    }

    fn forget(&self, kind: &TypeRef) {
        self.shared.update_index(|index| {
            let ids: Vec<_> = index.parents_of_kind(kind).map(|parent| parent.id).collect();
            ids.into_iter().flat_map(|id| index.remove_parent(id)).collect()
        });
    }

    fn start(&self, kind: &TypeRef, trackers: &[Arc<Tracker>]) -> Running {
        let name_of = |parent: &Parent| Name::new(&parent.key.namespace, &parent.key.name);
        let known = self.shared.index.read().parents_of_kind(kind).map(name_of).collect();
        let state = Arc::<Mutex<KindState>>::default();
        let receiver = Receiver {
            shared: self.shared.clone(),
            kind: kind.clone(),
            trackers: trackers.to_vec(),
            state: state.clone(),
            changed: self.changed.clone(),
        };
        let client = self.shared.installation.client.clone();
        let filter = Filter { any_version: trackers.is_empty(), ..Filter::default() };
        let watch = Watch::spawn(client, kind.clone(), filter, known, move |event| {
            receiver.receive(event);
        });
        Running { trackers: trackers.to_vec(), state, watch }
    }
}

struct Receiver {
    shared: Arc<Loop>,
    kind: TypeRef,
    trackers: Vec<Arc<Tracker>>,
    state: Arc<Mutex<KindState>>,
    changed: Arc<Notify>,
}

impl Receiver {
    fn receive(&self, event: Event) {
        let (group, kind) = (self.kind.group(), self.kind.kind.as_str());
        match event {
            Event::Applied(object) => {
                let parent = Parent::read(ObjectKey::of(&object), &object, &self.trackers);
                self.shared.on_event(kind, |index| index.put_parent(parent));
            }
            Event::Gone(name) => {
                self.shared.on_event(kind, |index| {
                    index.remove_parent(ObjectId::new(group, kind, &name.namespace, &name.name))
                });
            }
            Event::Discovered(resource) => {
                self.shared
                    .resources
                    .lock()
                    .insert((group.to_owned(), kind.to_owned()), resource.clone());
                self.state.lock().resource = Some(resource);
                self.changed.notify_one();
            }
            Event::Health(health) => {
                self.state.lock().health = health;
                self.changed.notify_one();
            }
        }
    }
}
