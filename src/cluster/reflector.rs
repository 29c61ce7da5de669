//! A watched copy of a few whole objects: definitions, Namespaces and params.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::Notify;

use super::{Client, Event, Filter, Health, Name, Resource, Watch};
use crate::{
    api::{TypeRef, object},
    compact::Compact,
};

/// A form in which a reflector keeps its objects.
pub(crate) trait Form: Default + Send + Sync + 'static {
    fn of(object: &Compact) -> Self;
}

impl Form for Value {
    fn of(object: &Compact) -> Self {
        object.to_tree()
    }
}

/// For what CEL reads.
impl Form for Compact {
    fn of(object: &Compact) -> Self {
        object.shrunk()
    }
}

pub(crate) struct Reflector<Object = Value> {
    contents: Arc<RwLock<Contents<Object>>>,
    _watch: Watch,
}

#[derive(Default)]
pub(crate) struct Contents<Object> {
    /// `None` while the kind is not installed.
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) objects: BTreeMap<Name, Arc<Object>>,
    health: Health,
    was_complete: bool,
}

impl<Object: Form> Reflector<Object> {
    pub(crate) fn spawn(
        client: &Client,
        kind: TypeRef,
        filter: Filter,
        on_change: impl Fn() + Send + 'static,
    ) -> Self {
        let contents = Arc::<RwLock<Contents<Object>>>::default();
        let shared = contents.clone();
        let watch = Watch::spawn(client.clone(), kind, filter, HashSet::new(), move |event| {
            shared.write().apply(event);
            on_change();
        });
        Self { contents, _watch: watch }
    }

    pub(crate) fn health(&self) -> Health {
        self.contents.read().health.clone()
    }

    /// `None` until it has been complete once. After that it serves what it has, as informers do.
    pub(crate) fn read(&self) -> Option<RwLockReadGuard<'_, Contents<Object>>> {
        Some(self.contents.read()).filter(|contents| contents.was_complete)
    }
}

/// A reflector of one object.
pub(crate) struct Single {
    reflector: Reflector,
    changed: Arc<Notify>,
}

impl Single {
    pub(crate) fn watch(client: &Client, resource: &Resource, namespace: &str, name: &str) -> Self {
        Self::notifying(client, resource, Name::new(namespace, name), Arc::default())
    }

    pub(super) fn notifying(
        client: &Client,
        resource: &Resource,
        name: Name,
        changed: Arc<Notify>,
    ) -> Self {
        let filter =
            Filter { namespace: name.namespace, name: Some(name.name), ..Filter::default() };
        let notifier = changed.clone();
        let reflector =
            Reflector::spawn(client, resource.kind.clone(), filter, move || notifier.notify_one());
        Self { reflector, changed }
    }

    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    pub(crate) fn health(&self) -> Health {
        self.reflector.health()
    }

    /// `null` if it does not exist, and `None` if that is not known.
    pub(crate) fn get(&self) -> Option<Value> {
        let contents = self.reflector.read()?;
        Some(
            contents.objects.values().next().map(|object| Value::clone(object)).unwrap_or_default(),
        )
    }
}

impl<Object: Form> Contents<Object> {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Discovered(resource) => {
                // A kind that has just arrived is not listed yet.
                self.was_complete &= self.resource.is_some();
                self.resource = Some(resource);
            }
            Event::Applied(mut object) => {
                let header = object.header();
                if TypeRef::of(&header).is_secret() {
                    object = object.with_metadata(object::drop_last_applied);
                }
                self.objects.insert(Name::of(&header), Arc::new(Object::of(&object)));
            }
            Event::Gone(name) => _ = self.objects.remove(&name),
            Event::Health(health) => {
                self.was_complete |= health.is_complete();
                if health == Health::NotInstalled {
                    self.resource = None;
                }
                self.health = health;
            }
        }
    }
}
