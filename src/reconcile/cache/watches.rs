//! One watch for each kind of parent, and one for each watch of related objects.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use super::{Cache, CacheEvent, ParentKind, Wanted};
use crate::{
    api::TypeRef,
    cluster::{Event, Filter, Health, Name, Resource, Watch},
    compact::Compact,
    reconcile::Metrics,
    tracking::{ObjectId, Parent, Related, Tracker, WatchSpec, WatchStatus, attachment},
};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct KindTrackers {
    pub(crate) current: Vec<Arc<Tracker>>,
    /// The same before their last edits, since a parent may still have a revision from then.
    pub(crate) earlier: Vec<Arc<Tracker>>,
    /// Those that have left the kind, and may still have metadata on it.
    pub(crate) former: Vec<Arc<str>>,
}

impl KindTrackers {
    pub(in crate::reconcile) fn parent(&self, object: &Compact) -> Parent {
        Parent::of_stored(object, &self.current, &self.former)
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
    pub(super) cache: Arc<Cache>,
    metrics: Metrics,
    parents: BTreeMap<TypeRef, (KindTrackers, Running)>,
    related: BTreeMap<WatchSpec, Running>,
    /// Told when a watch finds its kind, or its health changes.
    changed: Arc<Notify>,
}

impl Watches {
    pub(in crate::reconcile) fn new(
        cache: Arc<Cache>,
        metrics: Metrics,
        changed: Arc<Notify>,
    ) -> Self {
        Self { cache, metrics, parents: BTreeMap::new(), related: BTreeMap::new(), changed }
    }

    pub(crate) fn of_parents(&self, kind: &TypeRef) -> WatchState {
        let running = self.parents.iter().find(|(watched, _)| watched.is_same_kind(kind));
        running.map(|(_, (_, running))| running.state.lock().clone()).unwrap_or_default()
    }

    pub(crate) fn of_related(&self, spec: &WatchSpec) -> Health {
        self.related
            .get(spec)
            .map(|running| running.state.lock().health.clone())
            .unwrap_or_default()
    }

    pub(crate) fn health(&self) -> impl Iterator<Item = (&TypeRef, Health)> {
        let parents = self.parents.iter().map(|(kind, (_, running))| (kind, running));
        let all = parents.chain(self.related.iter().map(|(spec, running)| (&spec.kind, running)));
        all.map(|(kind, running)| (kind, running.state.lock().health.clone()))
    }

    /// Watches exactly what is `wanted`. Parents are not kept, so a kind whose Trackers changed is
    /// listed again; until that is done, their metadata is left alone.
    pub(crate) async fn follow(&mut self, wanted: &Wanted) {
        let outdated: Vec<_> = self
            .parents
            .extract_if(.., |kind, (trackers, _)| wanted.parents.get(kind) != Some(trackers))
            .collect();
        let (mut listed, mut held) = (Vec::new(), wanted.unusable.clone());
        for (kind, KindTrackers { current, .. }) in &wanted.parents {
            if self.of_parents(kind).health.is_complete() {
                listed.extend(current.iter().cloned());
            } else {
                held.extend(current.iter().map(|tracker| tracker.name.clone()));
            }
        }
        self.cache.update(|index| {
            index.set_listed(listed);
            index.hold(held);
        });

        for (kind, (_, running)) in outdated {
            running.watch.stop().await;
            if !wanted.parents.keys().any(|other| other.is_same_kind(&kind)) {
                self.forget(&kind);
            }
        }
        for (spec, running) in self
            .related
            .extract_if(.., |spec, _| !wanted.related.contains(spec))
            .collect::<Vec<_>>()
        {
            running.watch.stop().await;
            self.cache.update(|index| index.drop_watch(&spec));
            if spec.is_owned() {
                self.cache.attachments().forget_kind(&spec.kind);
            }
        }
        for spec in &wanted.related {
            if !self.related.contains_key(spec) {
                self.related.insert(spec.clone(), self.watch_related(spec.clone()));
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
        self.cache.update(|index| {
            for id in index.parents_of_kind(kind).map(|parent| parent.id).collect::<Vec<_>>() {
                index.remove_parent(id);
            }
        });
    }

    fn watch_parents(&self, kind: TypeRef, trackers: KindTrackers) -> Running {
        let name_of = |parent: &Parent| Name::new(&parent.key.namespace, &parent.key.name);
        let known = self.cache.index().parents_of_kind(&kind).map(name_of).collect();
        let filter = Filter {
            any_version: trackers.current.is_empty(),
            is_dated: true,
            ..Filter::default()
        };
        let events = self.metrics.watch_events(&kind.kind);
        self.spawn(kind.clone(), filter, known, events, move |cache, event, state| match event {
            Event::Applied(object) => {
                cache.put_parent(&trackers, object, state.health == Health::Synced);
            }
            Event::Gone(name) => {
                cache.update(|index| index.remove_parent(ObjectId::of(&name.in_kind(&kind))));
            }
            Event::Discovered(resource) => {
                cache.put_kind(ParentKind {
                    resource: resource.clone(),
                    trackers: trackers.clone(),
                });
            }
            Event::Health(_) => {}
        })
    }

    fn watch_related(&self, spec: WatchSpec) -> Running {
        self.cache.update(|index| index.set_watch_status(&spec, &WatchStatus::Unread));
        let (kind, mut filter, is_owned) = (spec.kind.clone(), Filter::of(&spec), spec.is_owned());
        filter.is_dated = !is_owned;
        if spec.is_tracked() {
            filter.labels = Some(format!("{}=true", self.cache.tracked_label()));
        }
        let events =
            if is_owned { Counter::default() } else { self.metrics.watch_events(&kind.kind) };
        self.spawn(kind, filter, HashSet::new(), events, move |cache, event, state| match event {
            Event::Applied(object) if is_owned => {
                let state = attachment::state(&cache.installation.key, object);
                let hooks = cache.attachments().put_watched(&spec.kind, &object.outline(), state);
                cache.announce(hooks.into_iter().map(CacheEvent::AttachmentChanged));
            }
            Event::Gone(name) if is_owned => {
                let hook = cache.attachments().remove(&name.in_kind(&spec.kind));
                cache.announce(hook.map(CacheEvent::AttachmentChanged));
            }
            Event::Applied(object) => {
                let related = Related::of_stored(&cache.installation.key, object);
                cache.update(|index| index.put_related(&spec, related));
            }
            Event::Gone(name) => {
                cache.update(|index| index.remove_related(&spec, &name.in_kind(&spec.kind)));
            }
            Event::Health(health) => {
                let namespaced =
                    state.resource.as_ref().is_some_and(|resource| resource.namespaced);
                let status = match health {
                    // During a relist, the index answers with what it has.
                    Health::Starting => return,
                    Health::Synced => WatchStatus::Synced { namespaced },
                    Health::NotInstalled => WatchStatus::NotInstalled,
                    Health::Failed(cause) => WatchStatus::Failed(cause.clone()),
                };
                cache.update(|index| index.set_watch_status(&spec, &status));
                if is_owned && *health == Health::Synced {
                    let hooks = cache.attachments().doubt_unwatched(&spec.kind);
                    cache.announce(hooks.into_iter().map(CacheEvent::AttachmentChanged));
                }
            }
            Event::Discovered(_) => {}
        })
    }

    fn spawn(
        &self,
        kind: TypeRef,
        filter: Filter,
        known: HashSet<Name>,
        events: Counter,
        receive: impl Fn(&Cache, &Event, &WatchState) + Send + 'static,
    ) -> Running {
        let (state, mut own) = (Arc::<Mutex<WatchState>>::default(), WatchState::default());
        let (cache, changed, published) = (self.cache.clone(), self.changed.clone(), state.clone());
        let watch = Watch::spawn(
            cache.installation.client.clone(),
            kind.clone(),
            filter,
            known,
            move |event| {
                // Live reads address the kind as its watch last found it.
                if matches!(event, Event::Discovered(_) | Event::Health(Health::NotInstalled)) {
                    cache.installation.forget_resource(&kind);
                }
                receive(&cache, &event, &own);
                match event {
                    Event::Discovered(resource) => own.resource = Some(resource),
                    Event::Health(health) => own.health = health,
                    Event::Applied(_) | Event::Gone(_) => {
                        events.inc();
                        return;
                    }
                }
                published.lock().clone_from(&own);
                changed.notify_one();
            },
        );
        Running { state, watch }
    }
}
