//! A watched copy of a few whole objects: definitions, Namespaces and params.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;

use super::{Client, Event, Filter, Health, Name, Resource, Watch};
use crate::api::{TypeRef, object};

pub(crate) struct Mirror {
    contents: Arc<RwLock<Contents>>,
    _watch: Watch,
}

#[derive(Default)]
pub(crate) struct Contents {
    /// `None` while the kind is not installed.
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) objects: BTreeMap<Name, Arc<Value>>,
    health: Health,
    was_complete: bool,
}

impl Mirror {
    pub(crate) fn spawn(
        client: &Client,
        kind: TypeRef,
        filter: Filter,
        on_change: impl Fn() + Send + 'static,
    ) -> Self {
        let contents = Arc::<RwLock<Contents>>::default();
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
    pub(crate) fn read(&self) -> Option<RwLockReadGuard<'_, Contents>> {
        Some(self.contents.read()).filter(|contents| contents.was_complete)
    }
}

impl Contents {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Discovered(resource) => {
                // A kind that has just arrived is not listed yet.
                self.was_complete &= self.resource.is_some();
                self.resource = Some(resource);
            }
            Event::Applied(mut object) => {
                if TypeRef::of(&object).is_secret() {
                    object::drop_last_applied(&mut object);
                }
                self.objects.insert(Name::of(&object), Arc::new(object));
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
