//! Following one kind for ever: discover, list, watch, and start over when that breaks.
//!
//! kube's watcher is not used, because it needs the kind to exist, reports no deletions after a
//! relist, and lets one undecodable object fail a whole list.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Backoff, Client, Error, Filter, Resource,
    client::{Header, Position, WATCH_SECONDS, decode, decode_object},
};
use crate::{
    api::{ObjectKey, TypeRef, object},
    compact::Compact,
};

/// Also how long a newly installed CRD can go unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For so long, a first list that fails in passing is still being waited for. Readiness and the
/// registration would otherwise go ahead without the kind.
const START_GRACE: Duration = Duration::from_mins(1);
/// Bookmarks come about once a minute, so a longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(100);
/// With so many keys and values, an object's tree may take 5 MB.
const LARGE_OBJECT: usize = 16_000;

/// A receiver may build a tree, so all watches take turns with their large objects.
static LARGE_TURN: Mutex<()> = Mutex::const_new(());

/// An object's name within its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Name {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Name {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(object::namespace(object), object::name(object))
    }

    pub(crate) fn in_kind(&self, kind: &TypeRef) -> ObjectKey {
        ObjectKey::new(kind.group(), &kind.kind, &self.namespace, &self.name)
    }

    /// In half the memory, for a set of every object's name.
    pub(super) fn pack(&self) -> Box<str> {
        [&self.namespace, "/", &self.name].concat().into()
    }

    fn unpack(packed: &str) -> Self {
        let (namespace, name) = packed.split_once('/').unwrap_or_default();
        Self::new(namespace, name)
    }

    /// Works at any depth of nesting, since skipping JSON needs no stack.
    pub(super) fn from_raw(object: &RawValue) -> Self {
        decode::<Header<Self>>(object.get()).map(|header| header.metadata).unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    /// It is being listed, for the first time or because events were missed.
    #[default]
    Starting,
    /// Every object has been reported, and changes follow.
    Synced,
    /// The cluster has no such kind, and so no such objects.
    NotInstalled,
    /// What was reported may be incomplete or stale.
    Failed(String),
}

impl Health {
    /// Whether an object that was not reported does not exist.
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self, Self::Synced | Self::NotInstalled)
    }
}

pub(crate) enum Event {
    /// Comes before any object of the kind.
    Discovered(Arc<Resource>),
    Applied(Compact),
    /// The object was deleted, or no longer passes the filter.
    Gone(Name),
    /// Sent only when it changes.
    Health(Health),
}

/// Stops when dropped.
pub(crate) struct Watch(AbortOnDropHandle<()>);

impl Watch {
    /// `known` are the objects that the receiver has from an earlier watch.
    pub(crate) fn spawn(
        client: Client,
        kind: TypeRef,
        filter: Filter,
        known: HashSet<Name>,
        receiver: impl FnMut(Event) + Send + 'static,
    ) -> Self {
        let known = known.into_iter().map(|name| (name.pack(), false)).collect();
        let known = (!filter.metadata_only).then_some(known);
        let reporter =
            Reporter { kind, known, health: Health::Starting, receiver: Box::new(receiver) };
        let backoff = Backoff::seeded(LONGEST_PAUSE, client.now());
        let follower = Follower { client, filter, reporter, backoff };
        Self(AbortOnDropHandle::new(tokio::spawn(follower.run())))
    }

    /// Returns once no further event can arrive.
    pub(crate) async fn stop(self) {
        self.0.abort();
        let _ = self.0.await;
    }
}

struct Follower {
    client: Client,
    filter: Filter,
    reporter: Reporter,
    backoff: Backoff,
}

/// How one watch request ended.
enum End {
    Resume,
    Relist,
}

impl Follower {
    async fn run(mut self) {
        let (started, mut restarts) = (Instant::now(), self.client.restarts.subscribe());
        loop {
            match self.list().await {
                Ok(Some((resource, version))) => {
                    tokio::select! {
                        biased;
                        _ = restarts.changed() => {}
                        () = self.follow(&resource, version) => {}
                    }
                    self.reporter.health(Health::Starting);
                }
                Ok(None) => {
                    self.reporter.begin_list();
                    self.reporter.end_list();
                    self.reporter.health(Health::NotInstalled);
                }
                Err(error)
                    if error.is_transient()
                        && self.reporter.health == Health::Starting
                        && started.elapsed() < START_GRACE =>
                {
                    tracing::debug!(kind = %self.reporter.kind, cause = error.to_string(), "cannot list yet");
                }
                Err(error) => self.reporter.health(Health::Failed(error.to_string())),
            }
            self.backoff.wait().await;
        }
    }

    async fn list(&mut self) -> Result<Option<(Arc<Resource>, String)>, Error> {
        let Some(resource) = self.discover().await?.map(Arc::new) else {
            return Ok(None);
        };
        (self.reporter.receiver)(Event::Discovered(resource.clone()));
        self.reporter.begin_list();
        let mut pages = self.client.pages(&resource, &self.filter);
        while let Some(page) = pages.next().await? {
            for object in page {
                self.reporter.applied(object).await;
            }
        }
        let version = pages.version;
        self.reporter.end_list();
        Ok(Some((resource, version)))
    }

    /// A version that is not served says nothing about whether the objects exist.
    async fn discover(&mut self) -> Result<Option<Resource>, Error> {
        let kind = &self.reporter.kind;
        if let Some(resource) = self.client.discover(kind).await? {
            return Ok(Some(resource));
        }
        match self.client.discover_in_any_version(kind).await? {
            Some(other) if other.kind != *kind && !self.filter.any_version => {
                Err(Error::Unusable(format!("the cluster serves {}, but not {kind}", other.kind)))
            }
            found => Ok(found),
        }
    }

    /// Returns when the watch cannot go on from where it is.
    async fn follow(&mut self, resource: &Resource, mut version: String) {
        let mut was_cut_short = false;
        loop {
            let started = Instant::now();
            let watched = async {
                // A CRD that is replaced ends its watches, and may come back with another scope.
                if was_cut_short && self.discover().await?.as_ref() != Some(resource) {
                    return Ok(End::Relist);
                }
                self.read_events(resource, &mut version).await
            };
            match watched.await {
                Ok(End::Resume) => {}
                Ok(End::Relist) | Err(Error::Refused { code: 404 | 410, .. }) => return,
                Err(error) => self.reporter.health(Health::Failed(error.to_string())),
            }
            was_cut_short = started.elapsed().as_secs() < WATCH_SECONDS.into();
            if started.elapsed() > LONGEST_PAUSE {
                self.backoff.reset();
            } else {
                self.backoff.wait().await;
            }
        }
    }

    async fn read_events(
        &mut self,
        resource: &Resource,
        version: &mut String,
    ) -> Result<End, Error> {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let mut stream = pin!(self.client.watch(resource, &self.filter, version).await?);
        self.reporter.health(Health::Synced);
        loop {
            let mut text = String::new();
            let read = timeout(SILENCE, stream.read_line(&mut text)).await;
            if !matches!(read, Ok(Ok(_))) || !text.ends_with('\n') {
                return Ok(End::Resume);
            }
            let Ok(Line { r#type, object }) = decode(&text) else {
                return Ok(End::Relist);
            };
            match r#type {
                "ADDED" | "MODIFIED" => {
                    self.reporter.applied(decode_object(resource, &self.filter, object)).await;
                }
                "DELETED" => self.reporter.gone(Name::from_raw(object)),
                "BOOKMARK" => {}
                _ => return Ok(End::Relist),
            }
            match decode::<Header<Position>>(object.get()) {
                Ok(header) => *version = header.metadata.resource_version,
                Err(_) => return Ok(End::Relist),
            }
        }
    }
}

/// Passes events on, and remembers the names so that a relist can tell what went missing.
struct Reporter {
    kind: TypeRef,
    /// Each with whether it has been reported since the last list began.
    known: Option<HashMap<Box<str>, bool>>,
    health: Health,
    receiver: Box<dyn FnMut(Event) + Send>,
}

impl Reporter {
    async fn applied(&mut self, object: Result<Compact, Name>) {
        let name = match object {
            Ok(object) => {
                let metadata = |field| object.view().metadata(field).text();
                let name = Name::new(metadata("namespace"), metadata("name"));
                let _turn = if object.len() < LARGE_OBJECT {
                    None
                } else {
                    // A page of these would keep the thread from reviews.
                    tokio::task::yield_now().await;
                    Some(LARGE_TURN.lock().await)
                };
                (self.receiver)(Event::Applied(object));
                name
            }
            Err(name) => {
                tracing::warn!(kind = %self.kind, object = %name, "skipping an object that is nested too deeply to read");
                name
            }
        };
        if let Some(known) = &mut self.known {
            known.insert(name.pack(), true);
        }
    }

    fn gone(&mut self, name: Name) {
        if let Some(known) = &mut self.known {
            known.remove(&name.pack());
        }
        (self.receiver)(Event::Gone(name));
    }

    fn begin_list(&mut self) {
        for is_reported in self.known.iter_mut().flat_map(HashMap::values_mut) {
            *is_reported = false;
        }
    }

    fn end_list(&mut self) {
        let Some(known) = &mut self.known else { return };
        for (name, _) in known.extract_if(|_, is_reported| !*is_reported) {
            (self.receiver)(Event::Gone(Name::unpack(&name)));
        }
    }

    fn health(&mut self, health: Health) {
        if health == self.health {
            return;
        }
        let kind = &self.kind;
        match (&self.health, &health) {
            (_, Health::Failed(cause)) => tracing::warn!(%kind, cause, "cannot watch; retrying"),
            (_, Health::NotInstalled) => tracing::info!(%kind, "not installed; waiting for it"),
            (_, Health::Starting) => tracing::debug!(%kind, "listing again"),
            (Health::Starting, _) => tracing::debug!(%kind, "watching"),
            _ => tracing::info!(%kind, "watching"),
        }
        self.health = health.clone();
        (self.receiver)(Event::Health(health));
    }
}
