//! Deciding with a cluster behind: from the watches where they can tell, else by a live read.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Error, Filter, Installation, Name, Reflector, Resource, access, lookups::Lookups,
    schemas::Schemas,
};
use crate::{
    admission::{Answer, Catalog, ClusterCache, Lookup},
    api::{
        Fact, TypeRef,
        review::{GroupVersionResource, UserInfo},
    },
    cel::AccessCheck,
    compact::Compact,
    policy::{ParamSource, Params},
    tracking::{Index, Key},
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// Written by the loop's watches, and read by admission.
pub(crate) type SharedIndex = Arc<RwLock<Index>>;

/// A catalog, with watches on just what its policies read.
pub(crate) struct LiveCluster {
    pub(crate) catalog: Catalog,
    installation: Arc<Installation>,
    index: SharedIndex,
    schemas: Arc<Schemas>,
    namespaces: Option<Arc<Reflector<Compact>>>,
    params: HashMap<Arc<ParamSource>, Arc<Reflector<Compact>>>,
    lookups: Lookups,
}

impl LiveCluster {
    /// Knows no policy and watches nothing.
    pub(crate) fn new(installation: Arc<Installation>, index: SharedIndex) -> Self {
        Self {
            catalog: Catalog::default(),
            schemas: Schemas::new(installation.client.clone()),
            installation,
            index,
            namespaces: None,
            params: HashMap::new(),
            lookups: Lookups::default(),
        }
    }

    /// Takes over the watches that `catalog` still needs, and starts the others.
    pub(crate) fn with_catalog(&self, catalog: Catalog) -> Self {
        let reflector = |running: Option<&Arc<Reflector<Compact>>>, kind, filter| {
            running.cloned().unwrap_or_else(|| {
                Arc::new(Reflector::spawn(&self.installation.client, kind, filter, || ()))
            })
        };
        let bindings = &catalog.definitions.bindings;
        let namespaces = (bindings.iter().any(|binding| binding.needs_namespaces())).then(|| {
            reflector(self.namespaces.as_ref(), Resource::namespaces().kind, Filter::default())
        });
        let mut params = HashMap::new();
        for source in bindings.iter().filter_map(|binding| binding.param_source()) {
            let filter = param_filter(source, source.namespace.as_deref().unwrap_or_default());
            params
                .entry(source.clone())
                .or_insert_with(|| reflector(self.params.get(source), source.kind.clone(), filter));
        }
        Self {
            catalog,
            installation: self.installation.clone(),
            index: self.index.clone(),
            schemas: self.schemas.clone(),
            namespaces,
            params,
            lookups: Lookups::default(),
        }
    }

    /// A read that is not done by `deadline` counts as failed.
    pub(crate) async fn fetch(&self, lookup: Lookup, deadline: Instant) -> Answer {
        match &lookup {
            Lookup::Pause(count) => {
                let pause = FIRST_PAUSE * 2_u32.pow((*count).min(4));
                Answer::Paused { has_time_left: timeout_at(deadline, sleep(pause)).await.is_ok() }
            }
            Lookup::Schema(kind) => Answer::Schema(until(deadline, self.schemas.fetch(kind)).await),
            Lookup::Served(group) => {
                let served = timeout_at(deadline, self.installation.client.served(group)).await;
                Answer::Served(served.unwrap_or_default())
            }
            Lookup::Access(asked) => self.fetch_access(Some(&asked.0), &asked.1, deadline).await,
            Lookup::OwnAccess(check) => self.fetch_access(None, check, deadline).await,
            Lookup::Namespace(name) => {
                Answer::Object(until(deadline, self.fetch_namespace(name)).await)
            }
            Lookup::Params { source, namespace } => {
                Answer::Params(until(deadline, self.fetch_params(source, namespace)).await)
            }
            Lookup::Resources(query) => Answer::Resources(
                until(deadline, self.lookups.fetch(&self.installation.client, query)).await,
            ),
            Lookup::Related(query) => {
                Answer::Related(until(deadline, self.installation.read(query)).await)
            }
            Lookup::Metadata { resource, namespace, name } => Answer::Object(
                until(deadline, self.fetch_metadata(resource, namespace, name)).await,
            ),
            Lookup::Parent(kind, key) => Answer::Object(
                until(deadline, self.installation.read_compact(kind, key)).await.map(Arc::new),
            ),
        }
    }

    async fn fetch_access(
        &self,
        requester: Option<&UserInfo>,
        check: &AccessCheck,
        deadline: Instant,
    ) -> Answer {
        let review = access::review(&self.installation.client, requester, check);
        let reviewed = timeout_at(deadline, review).await;
        Answer::Access(reviewed.unwrap_or(Err(Error::TimedOut)).map_err(Into::into))
    }

    async fn fetch_namespace(&self, name: &str) -> Result<Option<Arc<Compact>>, Error> {
        Ok(self
            .installation
            .client
            .get_compact(&Resource::namespaces(), "", name)
            .await?
            .map(Arc::new))
    }

    /// Reads by a list, which takes the same right as the audit.
    async fn fetch_metadata(
        &self,
        wanted: &GroupVersionResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Compact>>, Error> {
        let client = &self.installation.client;
        let version = TypeRef::in_group(&wanted.group, &wanted.version, "").api_version;
        let served = client.listable(&version).await?;
        let Some(resource) = served.iter().find(|it| it.plural == wanted.resource) else {
            return Ok(None);
        };
        let filter = Filter {
            namespace: namespace.to_owned(),
            name: Some(name.to_owned()),
            metadata_only: true,
            ..Filter::default()
        };
        Ok(self.list(resource, &filter).await?.pop())
    }

    async fn list(&self, resource: &Resource, filter: &Filter) -> Result<Vec<Arc<Compact>>, Error> {
        let mut pages = self.installation.client.pages(resource, filter);
        let mut objects = Vec::new();
        while let Some(page) = pages.next().await? {
            objects.extend(page.flatten().map(Arc::new));
        }
        Ok(objects)
    }

    async fn fetch_params(
        &self,
        source: &ParamSource,
        namespace: &str,
    ) -> Result<Option<Params>, Error> {
        let client = &self.installation.client;
        let Some(resource) = client.discover(&source.kind).await? else {
            return Ok(None);
        };
        let objects = self.list(&resource, &param_filter(source, namespace)).await?;
        Ok(Some(Params { namespaced: resource.namespaced, objects }))
    }
}

async fn until<T>(
    deadline: Instant,
    read: impl Future<Output = Result<Option<T>, Error>>,
) -> Fact<T> {
    timeout_at(deadline, read).await.unwrap_or(Err(Error::TimedOut)).into()
}

fn param_filter(source: &ParamSource, namespace: &str) -> Filter {
    let labels = (!source.selector.is_empty()).then(|| source.selector.to_string());
    Filter {
        namespace: namespace.to_owned(),
        name: source.name.clone(),
        labels,
        ..Filter::default()
    }
}

impl ClusterCache for LiveCluster {
    fn key(&self) -> &Key {
        &self.installation.key
    }

    fn own_user(&self) -> Option<&str> {
        Some(&self.installation.user)
    }

    fn index(&self) -> &RwLock<Index> {
        &self.index
    }

    fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        match lookup {
            // A miss goes to the API server: the Namespace may be moments old.
            Lookup::Namespace(name) => {
                let namespace =
                    self.namespaces.as_ref()?.read()?.objects.get(&Name::new("", name))?.clone();
                Some(Answer::Object(Fact::Found(namespace)))
            }
            Lookup::Params { source, namespace } => {
                let reflector = self.params.get(source)?.read()?;
                let Some(namespaced) =
                    reflector.resource.as_ref().map(|resource| resource.namespaced)
                else {
                    return Some(Answer::Params(Fact::Absent));
                };
                let first = Name::new(if namespaced { namespace } else { "" }, "");
                let in_namespace = reflector
                    .objects
                    .range(&first..)
                    .take_while(|(name, _)| name.namespace == first.namespace);
                let objects = in_namespace.map(|(_, object)| object.clone()).collect();
                Some(Answer::Params(Fact::Found(Params { namespaced, objects })))
            }
            Lookup::Schema(kind) => {
                self.schemas.cached(kind).map(|schema| Answer::Schema(Fact::Found(schema)))
            }
            Lookup::Resources(query) => {
                self.lookups.watched(query).map(|objects| Answer::Resources(Fact::Found(objects)))
            }
            Lookup::Related(_)
            | Lookup::Parent(..)
            | Lookup::Metadata { .. }
            | Lookup::Served(_)
            | Lookup::Access(_)
            | Lookup::OwnAccess(_)
            | Lookup::Pause(_) => None,
        }
    }
}
