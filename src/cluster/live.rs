//! Live reads of related objects, digested at once.

use std::{future::ready, sync::Arc};

use super::{Error, Filter, Installation, Resource, until_answered};
use crate::{
    api::{Fact, LookupRecorder, ObjectKey, TypeRef, object},
    compact::Compact,
    tracking::{NamePattern, Query, QueryResult, Related, Source, WatchSpec},
};

/// What has been read so far.
pub(crate) type Reads = LookupRecorder<Query, Fact<QueryResult>>;

impl Filter {
    pub(crate) fn of(watch_spec: &WatchSpec) -> Self {
        let labels = (!watch_spec.selector.is_empty()).then(|| watch_spec.selector.to_string());
        Self {
            namespace: watch_spec.namespace.clone(),
            labels,
            any_version: watch_spec.takes_any_version(),
            ..Self::default()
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

    /// Has the next live read discover the kind again, unless it is built in.
    pub(crate) fn forget_resource(&self, kind: &TypeRef) {
        if !kind.group().is_empty() {
            self.resources.lock().remove(kind);
        }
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

    /// The same for an object that may be large, without its managedFields.
    pub(crate) async fn read_compact(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Compact>, Error> {
        match self.resource(kind).await? {
            Some(resource) => self.client.get_compact(&resource, &key.namespace, &key.name).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn read_related(
        &self,
        kind: &TypeRef,
        key: &ObjectKey,
    ) -> Result<Option<Arc<Related>>, Error> {
        let Some(resource) = self.resource(kind).await? else { return Ok(None) };
        let object = self.client.get_dated(&resource, &key.namespace, &key.name).await?;
        Ok(object.map(|object| Arc::new(Related::of_stored(&self.key, &object))))
    }

    pub(crate) async fn read(&self, query: &Query) -> Result<Option<QueryResult>, Error> {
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
                let filter = Filter { namespace: namespace.clone(), ..Filter::of(watch_spec) };
                let mut pages = self.client.pages(&resource, &filter);
                let mut members = Vec::new();
                while let Some(page) = pages.next().await? {
                    let read = |object| Arc::new(Related::of_stored(&self.key, &object));
                    members.extend(page.flatten().map(read));
                }
                Ok(Some(QueryResult::Selection(members.into_iter().collect())))
            }
            Query::Names(pattern) => {
                Ok(self.sweep(std::slice::from_ref(pattern)).await?.pop().map(QueryResult::Names))
            }
        }
    }

    /// The sorted names that each pattern matches. All must be of one kind and namespace.
    pub(crate) async fn sweep(
        &self,
        patterns: &[Arc<NamePattern>],
    ) -> Result<Vec<Vec<String>>, Error> {
        let mut found: Vec<_> = patterns.iter().map(|one| (one.matcher(), Vec::new())).collect();
        if let Some(first) = patterns.first()
            && let Some(resource) = Resource::holding_data(&first.kind)
        {
            let filter = Filter {
                namespace: first.namespace.clone(),
                metadata_only: true,
                ..Filter::default()
            };
            let each = |object: Result<serde_json::Value, _>| {
                let Ok(name) = object.as_ref().map(object::name) else { return };
                for (_, names) in found.iter_mut().filter(|(is_match, _)| is_match(name)) {
                    names.push(name.to_owned());
                }
            };
            self.client.list(&resource, &filter, each).await?;
        }
        Ok(found.into_iter().map(|(_, names)| names).collect())
    }

    /// Runs `attempt` with a source of live reads. It adds to `reads`, and repeats none of those.
    pub(crate) async fn with_live_reads<T>(
        &self,
        reads: &mut Reads,
        attempt: impl Fn(Source<'_>) -> T,
    ) -> T {
        let attempt = |reads: Reads| ready((attempt(&|query| reads.get(query)), reads));
        let read = |query| async move { self.read(&query).await.into() };
        let result;
        (result, *reads) = until_answered(std::mem::take(reads), attempt, read).await;
        result
    }
}
