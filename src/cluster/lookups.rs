//! Answers `resource.Get` and `resource.List`.
//!
//! A query that a policy spells out is read live once, and watched from then on.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Client, Error, Filter, Health, Reflector, Resource};
use crate::{
    api::TypeRef,
    cel::{ResourceQuery, classic::weight},
    compact::Compact,
    policy::{Objects, as_looked_up, lacking_right},
};

const MAX_OBJECTS: usize = 10_000;
/// About 16 MiB of JSON.
const MAX_WEIGHT: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Lookups {
    /// By apiVersion and plural.
    resources: Mutex<HashMap<[String; 2], Arc<Resource>>>,
    watches: Mutex<HashMap<ResourceQuery, Arc<Watched>>>,
}

struct Watched {
    reflector: Reflector<Compact>,
    /// The reflector's objects as look-ups show them, until the next change.
    shown: Arc<Mutex<Option<Objects>>>,
}

impl Lookups {
    /// `None` unless a sound watch has found something. What it lacks may be moments old.
    pub(super) fn watched(&self, query: &ResourceQuery) -> Option<Objects> {
        let watched = self.watches.lock().get(query)?.clone();
        if watched.reflector.health() != Health::Synced {
            return None;
        }
        let mut shown = watched.shown.lock();
        if shown.is_none() {
            let contents = watched.reflector.read().filter(|it| it.objects.len() <= MAX_OBJECTS)?;
            *shown = Some(contents.objects.values().map(|it| as_looked_up(it.to_tree())).collect());
        }
        shown.clone().filter(|objects| query.name.is_none() || !objects.is_empty())
    }

    /// `None` if the cluster has no such resource.
    pub(super) async fn fetch(
        &self,
        client: &Client,
        query: &ResourceQuery,
    ) -> Result<Option<Objects>, Error> {
        let Some(resource) = self.discover(client, query).await? else {
            return Ok(None);
        };
        if !resource.namespaced && !query.namespace.is_empty() {
            return Err(Error::Unusable("it is cluster-scoped, and so in no namespace".to_owned()));
        } else if resource.namespaced && query.namespace.is_empty() && query.name.is_some() {
            return Err(Error::Unusable("an object of this kind needs its namespace".to_owned()));
        }
        let filter = Filter {
            namespace: query.namespace.clone(),
            name: query.name.clone(),
            ..Filter::default()
        };
        let read = match &query.name {
            Some(name) => (client.get(&resource, &query.namespace, name).await)
                .map(|found| found.into_iter().map(as_looked_up).collect()),
            None => list(client, &resource, &filter).await,
        };
        let objects = read.map_err(|error| with_advice(error, query))?;
        // A watch would keep the values of all those Secrets in memory.
        if query.is_watched && (query.name.is_some() || !resource.kind.is_secret()) {
            self.watches.lock().entry(query.clone()).or_insert_with(|| {
                let shown = Arc::<Mutex<Option<Objects>>>::default();
                let outdated = shown.clone();
                let on_change = move || *outdated.lock() = None;
                let reflector = Reflector::spawn(client, resource.kind.clone(), filter, on_change);
                Arc::new(Watched { reflector, shown })
            });
        }
        Ok(Some(objects))
    }

    async fn discover(
        &self,
        client: &Client,
        query: &ResourceQuery,
    ) -> Result<Option<Arc<Resource>>, Error> {
        let key = [query.api_version.clone(), query.resource.clone()];
        if let Some(known) = self.resources.lock().get(&key) {
            return Ok(Some(known.clone()));
        }
        let served = client.listable(&query.api_version).await?;
        let found = served.into_iter().find(|it| it.plural == query.resource).map(Arc::new);
        self.resources.lock().extend(found.clone().map(|resource| (key, resource)));
        Ok(found)
    }
}

/// Stops at the first page that is over a limit.
async fn list(client: &Client, resource: &Resource, filter: &Filter) -> Result<Objects, Error> {
    let mut pages = client.pages(resource, filter);
    let mut objects = Vec::new();
    let mut total_weight = 0;
    while let Some(page) = pages.next().await? {
        for object in page {
            let object =
                object.map_err(|_| Error::Unusable("an object cannot be read".to_owned()))?;
            let object = object.to_tree();
            total_weight += weight(&object);
            objects.push(as_looked_up(object));
        }
        if objects.len() > MAX_OBJECTS || total_weight > MAX_WEIGHT {
            return Err(Error::Unusable(format!(
                "a list may have up to {MAX_OBJECTS} objects and 16 MiB"
            )));
        }
    }
    Ok(objects.into())
}

fn with_advice(mut error: Error, query: &ResourceQuery) -> Error {
    if let Error::Refused { code: 403, message, .. } = &mut error {
        *message = lacking_right(TypeRef::new(&query.api_version, "").group(), &query.resource);
    }
    error
}
