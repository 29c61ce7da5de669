//! Live reads of related objects, digested at once.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{Error, Filter, Installation, Resource};
use crate::{
    api::{Fact, ObjectKey, TypeRef},
    tracking::{Parent, Query, QueryResult, Related, Resolution, WatchSpec},
};

const CONCURRENT_READS: usize = 4;

/// What has been read so far.
pub(crate) type Reads = HashMap<Query, Fact<QueryResult>>;

impl Filter {
    pub(crate) fn of(watch_spec: &WatchSpec) -> Self {
        let labels = (!watch_spec.selector.is_empty()).then(|| watch_spec.selector.to_string());
        Self {
            namespace: watch_spec.namespace.clone(),
            name: None,
            labels,
            any_version: watch_spec.takes_any_version(),
        }
    }
}

impl Installation {
    /// `None` if the kind is not installed.
    pub(crate) async fn resource(&self, kind: &TypeRef) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(known) = self.resources.lock().get(kind) {
            return Ok(Some(known.clone()));
        }
        let found = self.client.discover(kind).await?.map(Arc::new);
        self.resources.lock().extend(found.clone().map(|resource| (kind.clone(), resource)));
        Ok(found)
    }

    pub(crate) async fn read_object(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<serde_json::Value>, Error> {
        match self.resource(kind).await? {
            Some(resource) => self.client.get(&resource, &key.namespace, &key.name).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn read_related(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Arc<Related>>, Error> {
        Ok(self
            .read_object(kind, key)
            .await?
            .map(|object| Arc::new(Related::read(&self.key, &object))))
    }

    pub(super) async fn read(&self, query: &Query) -> Result<Option<QueryResult>, Error> {
        match query {
            Query::Scope(kind) => Ok(self
                .resource(kind)
                .await?
                .map(|resource| QueryResult::Scope { namespaced: resource.namespaced })),
            Query::Object(kind, key) => {
                Ok(self.read_related(kind, key).await?.map(QueryResult::Object))
            }
            Query::Selection(watch_spec, namespace) => {
                let resource = match self.resource(&watch_spec.kind).await? {
                    None if watch_spec.takes_any_version() => {
                        self.client.discover_in_any_version(&watch_spec.kind).await?.map(Arc::new)
                    }
                    found => found,
                };
                let Some(resource) = resource else {
                    return Ok(None);
                };
                let (filter, mut members) =
                    (Filter { namespace: namespace.clone(), ..Filter::of(watch_spec) }, Vec::new());
                let each = |object: Result<_, _>| {
                    members
                        .extend(object.map(|object| Arc::new(Related::read(&self.key, &object))));
                };
                self.client.list(&resource, &filter, each).await?;
                Ok(Some(QueryResult::Selection(members)))
            }
        }
    }

    /// Resolves with what `known` can tell, then with `reads`, and reads the rest into those.
    pub(crate) async fn resolve(
        &self,
        parent: &Parent,
        known: impl Fn(&Query) -> Option<Fact<QueryResult>>,
        reads: &mut Reads,
    ) -> Vec<Resolution> {
        loop {
            let missing = {
                let missing = RefCell::new(HashSet::new());
                let resolutions = parent.resolve(&|query| {
                    let fact = known(query).or_else(|| reads.get(query).cloned());
                    missing.borrow_mut().extend(fact.is_none().then(|| query.clone()));
                    fact
                });
                if missing.borrow().is_empty() {
                    return resolutions;
                }
                missing.into_inner()
            };
            let fetches = stream::iter(missing).map(|query| async move {
                let fact = self.read(&query).await.into();
                (query, fact)
            });
            reads.extend(fetches.buffer_unordered(CONCURRENT_READS).collect::<Vec<_>>().await);
        }
    }
}
