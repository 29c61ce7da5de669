//! Wiring: from settings to running servers, a supervisor and a loop, and their shutdown.

mod builder;
mod error;
mod gauges;
mod guest;
mod replica;
mod settings;
mod shared_certificate;
mod supervisor;

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::builder::{Builder, StartError};
use self::settings::{Mode, Settings};
pub(crate) use self::{
    error::Error,
    settings::{DEFAULT_NAMESPACE, PublicUrl, Service},
};
use crate::{
    admission::{Catalog, Definitions, Offline, OfflineCluster},
    cluster::Gate,
    tracking::Key,
    webhook::{Admin, Decider, Listener, Reviews, tls::Tls},
};

/// How long shutdown waits to hand the Lease over.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);

/// The longest wait before something that failed is tried again.
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// What every mode serves.
#[derive(Clone)]
struct Frontend {
    admin: Arc<Admin>,
    reviews: Arc<Reviews>,
    /// `None` if every caller is answered, or TLS tells who may call.
    gate: Option<Arc<Gate>>,
    tls: Arc<Tls>,
    /// Cancelled when shutdown begins.
    leaving: CancellationToken,
    /// The tasks that have something to finish then.
    farewells: TaskTracker,
}

/// Runs until `shutdown`, then drains.
async fn serve(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    if let Mode::Guest(guest) = &settings.mode {
        return guest.serve(settings.files, settings.admin_listen, shutdown).await;
    }
    let bind = |address| Listener::bind(address).map_err(|cause| Error::Listen(address, cause));
    let (listener, admin_listener) = (bind(settings.listen)?, bind(settings.admin_listen)?);
    let leaving = CancellationToken::new();
    let _leave = leaving.clone().drop_guard();
    let admin = Admin::new(leaving.clone());
    let gate = settings.needs_gate().then(|| Arc::new(Gate::new()));
    let reviews = Reviews::new(gate.clone(), &mut admin.registry.lock());
    let tls = settings.load_certificates(&mut admin.registry.lock())?;
    let frontend = Frontend { admin, reviews, gate, tls, leaving, farewells: TaskTracker::new() };

    tracing::info!(webhook = %listener.address, admin = %admin_listener.address, "listening");
    let (stop_reviews, stop_admin) = (CancellationToken::new(), CancellationToken::new());
    let _stop = (stop_reviews.drop_guard_ref(), stop_admin.drop_guard_ref());
    tokio::spawn(admin_listener.serve(frontend.admin.router(), None, stop_admin.clone()));
    let tls = Some(frontend.tls.clone());
    let webhook =
        tokio::spawn(listener.serve(frontend.reviews.router(), tls, stop_reviews.clone()));

    let (definitions, from_files) = watch::channel(settings.files.definitions().clone());
    let running = pin!(async {
        match settings.mode {
            Mode::Standalone(world) => run_standalone(&world, from_files, &frontend).await,
            Mode::Guest(_) => unreachable!("it serves no webhook"),
            Mode::Cluster(replica) => {
                Ok(Box::pin(replica.run(frontend.clone(), from_files)).await?)
            }
        }
    });
    let stopping = async {
        shutdown.await;
        tracing::info!("draining");
        frontend.leaving.cancel();
        // A Service goes on sending reviews here until it has heard of the shutdown.
        frontend.reviews.turn_callers_away();
        sleep(settings.shutdown_delay).await;
    };
    let outcome = tokio::select! {
        outcome = running => outcome,
        () = settings.files.follow(definitions) => Ok(()),
        () = stopping => Ok(()),
    };
    frontend.leaving.cancel();
    stop_reviews.cancel();
    frontend.farewells.close();
    let _ = tokio::join!(webhook, timeout(FAREWELL_TIMEOUT, frontend.farewells.wait()));
    outcome
}

async fn run_standalone(
    world: &OfflineCluster,
    mut from_files: watch::Receiver<Definitions>,
    frontend: &Frontend,
) -> Result<(), Error> {
    tracing::info!("no cluster: serving standalone");
    let key = Arc::new(Key::throwaway().map_err(Error::System)?);
    loop {
        let catalog = Catalog::new(from_files.borrow_and_update().clone());
        log_catalog(&catalog);
        frontend.reviews.decide_with(Decider::Standalone(Box::new(Offline::new(
            catalog,
            key.clone(),
            world.clone(),
        ))));
        frontend.admin.set_ready();
        if from_files.changed().await.is_err() {
            return Ok(());
        }
    }
}

fn log_catalog(catalog: &Catalog) {
    let Definitions { trackers, bindings, .. } = &catalog.definitions;
    tracing::info!(trackers = trackers.len(), policies = bindings.len(), "definitions in force");
}
