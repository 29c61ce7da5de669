//! Running only a program's reconcilers, beside the cluster's installation.
//!
//! Each has a Lease, watches and a loop of its own. The installation writes the labels that those
//! watches go by, and the rest of what a Tracker does.

use std::{net::SocketAddr, sync::Arc};

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Error, FAREWELL_TIMEOUT, supervisor::lead_each_term};
use crate::{
    admission::{Definition, Definitions},
    api::{self, LastValid, TypeRef, object},
    cluster::{Client, Election, Filter, Health, Installation, Reflector, SharedIndex},
    definitions::FileSource,
    reconcile::{Controller, Embedded, Metrics, Pacing, Wanted},
    tracking::Tracker,
    webhook::{Admin, Listener},
};

pub(super) struct Guest {
    pub(super) client: Client,
    /// Holds the Leases.
    pub(super) namespace: String,
    pub(super) pacing: Pacing,
    pub(super) embedded: Embedded,
}

/// What the loops share.
struct Shared {
    from_files: watch::Receiver<Definitions>,
    metrics: Metrics,
    /// Why each loop is not ready.
    obstacles: watch::Sender<Vec<Option<String>>>,
    leaving: CancellationToken,
    farewells: TaskTracker,
}

impl Guest {
    pub(super) async fn serve(
        &self,
        files: FileSource,
        address: SocketAddr,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let listener = Listener::bind(address).map_err(|cause| Error::Listen(address, cause))?;
        tracing::info!(admin = %listener.address, "listening");
        let leaving = CancellationToken::new();
        let (admin, _leave) = (Admin::new(leaving.clone()), leaving.clone().drop_guard());
        tokio::spawn(listener.serve(admin.router(), None, leaving.clone()));
        let (definitions, from_files) = watch::channel(files.definitions().clone());
        let (obstacles, mut seen) =
            watch::channel(vec![Some("starting".to_owned()); self.embedded.len()]);
        let metrics = Metrics::register(&mut admin.registry.lock());
        let shared =
            Shared { from_files, metrics, obstacles, leaving, farewells: TaskTracker::new() };
        let readiness = async {
            while seen.changed().await.is_ok() {
                match seen.borrow_and_update().iter().flatten().next() {
                    Some(obstacle) => admin.set_not_ready(obstacle),
                    None => admin.set_ready(),
                }
            }
        };
        let loops =
            self.embedded.keys().enumerate().map(|(index, name)| self.run(index, name, &shared));
        let outcome = tokio::select! {
            outcome = try_join_all(loops) => outcome.map(drop),
            () = readiness => Ok(()),
            () = files.follow(definitions) => Ok(()),
            () = shutdown => Ok(()),
        };
        shared.leaving.cancel();
        shared.farewells.close();
        let _ = tokio::time::timeout(FAREWELL_TIMEOUT, shared.farewells.wait()).await;
        outcome
    }

    async fn run(&self, index: usize, name: &str, shared: &Shared) -> Result<(), Error> {
        let installation = Arc::new(Installation::guest(self.client.clone(), name)?);
        let (embedded, metrics) = (self.embedded.clone(), shared.metrics.clone());
        let (election, role) = Election::new(&self.client, &self.namespace, Some(name));
        let handover = election.handover.clone();
        let controller = Controller::new(
            installation,
            SharedIndex::default(),
            handover,
            self.pacing,
            embedded,
            metrics,
        );
        shared.farewells.spawn(election.run(shared.leaving.clone()));
        let following = async {
            let (changed, mut from_files) = (Arc::<Notify>::default(), shared.from_files.clone());
            let mut watches = controller.watches(changed.clone());
            let (mut stored, mut reported) = (None, None);
            loop {
                let in_files = from_files
                    .borrow_and_update()
                    .trackers
                    .iter()
                    .find(|it| *it.name == *name)
                    .cloned();
                let tracker = match in_files {
                    Some(tracker) => Ok(tracker),
                    None => stored
                        .get_or_insert_with(|| StoredTracker::watch(&self.client, name, &changed))
                        .get(),
                };
                let tracker = tracker.and_then(|tracker| {
                    tracker
                        .has_reconciler()
                        .then_some(tracker)
                        .ok_or_else(|| "its action is not `reconciler`".to_owned())
                });
                let mut wanted = Wanted::default();
                if let Ok(tracker) = &tracker {
                    wanted.add(tracker);
                }
                watches.follow(&wanted).await;
                let obstacle = tracker
                    .err()
                    .or_else(|| watches.health().find_map(|(_, health)| obstacle_in(health)));
                let obstacle = obstacle.map(|cause| format!("Tracker {name}: {cause}"));
                if std::mem::replace(&mut reported, obstacle.clone()) != obstacle
                    && let Some(cause) = &obstacle
                {
                    tracing::info!(cause, "a reconciler waits");
                }
                shared.obstacles.send_modify(|all| all[index] = obstacle);
                tokio::select! {
                    () = changed.notified() => {}
                    Ok(()) = from_files.changed() => {}
                }
            }
        };
        tokio::join!(controller.run(), lead_each_term(&controller, role.clone(), role), following).2
    }
}

fn obstacle_in(health: Health) -> Option<String> {
    match health {
        Health::Starting => Some("waiting for the first sync".to_owned()),
        Health::Failed(cause) => Some(cause),
        Health::Synced | Health::NotInstalled => None,
    }
}

/// One Tracker of the cluster's.
struct StoredTracker {
    reflector: Reflector,
    /// The uid and generation that were last compiled.
    version: Option<(String, Value)>,
    last_good: Result<Arc<Tracker>, String>,
}

impl StoredTracker {
    fn watch(client: &Client, name: &str, changed: &Arc<Notify>) -> Self {
        let (kind, changed) = (TypeRef::new(api::API_VERSION, api::tracker::KIND), changed.clone());
        let filter = Filter { name: Some(name.to_owned()), ..Filter::default() };
        let reflector = Reflector::spawn(client, kind, filter, move || changed.notify_one());
        Self { reflector, version: None, last_good: Err(String::new()) }
    }

    fn get(&mut self) -> Result<Arc<Tracker>, String> {
        let stored = self.reflector.read().and_then(|it| it.objects.values().next().cloned());
        let Some(object) = stored else {
            let absent = || "neither the files nor the cluster have it".to_owned();
            return Err(obstacle_in(self.reflector.health()).unwrap_or_else(absent));
        };
        let version =
            Some((object::uid(&object).to_owned(), object["metadata"]["generation"].clone()));
        if std::mem::replace(&mut self.version, version.clone()) != version {
            let read = Definition::read(&object).or_else(|error| {
                let earlier = LastValid::of(&object).filter(|_| self.last_good.is_err());
                earlier.and_then(|(_, earlier)| Definition::read(&earlier).ok()).ok_or(error)
            });
            match read {
                Ok(Some(Definition::Tracker(tracker))) => self.last_good = Ok(tracker),
                Err(error) if self.last_good.is_err() => self.last_good = Err(error.to_string()),
                _ => {}
            }
        }
        self.last_good.clone()
    }
}
