//! Wiring: from settings to running servers, a supervisor and a loop, and their shutdown.

mod audit;
mod builder;
mod error;
mod explain;
pub(crate) mod files;
mod library;
mod status;
mod stored;
mod supervisor;

use std::{net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::builder::{Builder, StartError};
use self::supervisor::Supervisor;
pub(crate) use self::{
    audit::{Audit, Step},
    error::Error,
    explain::{AsParent, Explainer},
    library::Library,
};
use crate::{
    admission::{Catalog, Definitions, Offline, World},
    cluster::{Client, Connection, Endpoint},
    reconcile::{Embedded, Pacing},
    tracking::Key,
    webhook::{Admin, Certificate, Decider, Listener, Reviews},
};

/// Not the kubeconfig's namespace: that is often `default`, and Lanyard's own is exempt.
const DEFAULT_NAMESPACE: &str = "lanyard-system";

struct Settings {
    library: Library,
    listen: SocketAddr,
    admin_listen: SocketAddr,
    cert_dir: PathBuf,
    mode: Mode,
}

enum Mode {
    Standalone(World),
    Cluster(ClusterSettings),
}

struct ClusterSettings {
    connection: Connection,
    namespace: Option<String>,
    register_at: Option<PublicUrl>,
    pacing: Pacing,
    embedded: Embedded,
}

/// Where the API server can reach this process.
#[derive(Clone, Debug)]
pub(crate) struct PublicUrl {
    /// `https://` and the authority, with nothing after it.
    pub(crate) url: String,
    pub(crate) host: String,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected https://HOST or https://HOST:PORT, with nothing after it";
        let url = text.trim_end_matches('/');
        let authority = url.strip_prefix("https://").filter(|authority| !authority.contains('@'));
        let authority: http::uri::Authority =
            authority.ok_or(EXPECTED)?.parse().map_err(|_| EXPECTED)?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(Self { url: url.to_owned(), host })
    }
}

/// What every mode serves.
#[derive(Clone)]
struct Frontend {
    admin: Arc<Admin>,
    reviews: Arc<Reviews>,
}

/// Runs until `shutdown`, then drains.
async fn serve(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let Settings { library, listen, admin_listen, cert_dir, mode } = settings;
    let bind = async |address| {
        Listener::bind(address).await.map_err(|cause| Error::Listen(address, cause))
    };
    let (listener, admin_listener) = (bind(listen).await?, bind(admin_listen).await?);
    let certificate = Certificate::load_or_generate(&cert_dir, &host_names(listen, &mode))?;
    let admin = Admin::new();
    let reviews = Reviews::new(&mut admin.registry.lock());
    let frontend = Frontend { admin, reviews };

    tracing::info!(webhook = %listener.address, admin = %admin_listener.address, "listening");
    let (stop_reviews, stop_admin) = (CancellationToken::new(), CancellationToken::new());
    let _stop_admin = stop_admin.drop_guard_ref();
    tokio::spawn(admin_listener.serve(frontend.admin.router(), None, stop_admin.clone()));
    let tls = Some(certificate.acceptor.clone());
    let webhook =
        tokio::spawn(listener.serve(frontend.reviews.router(), tls, stop_reviews.clone()));

    let (definitions, from_files) = watch::channel(library.definitions().clone());
    let outcome = tokio::select! {
        outcome = run(mode, &certificate, from_files, frontend.clone()) => outcome,
        () = library.follow(definitions) => Ok(()),
        () = shutdown => Ok(()),
    };
    frontend.admin.set_not_ready("shutting down");
    tracing::info!("draining");
    stop_reviews.cancel();
    let _ = webhook.await;
    outcome
}

fn host_names(listen: SocketAddr, mode: &Mode) -> Vec<String> {
    let mut hosts =
        Vec::from_iter((!listen.ip().is_unspecified()).then(|| listen.ip().to_string()));
    if let Mode::Cluster(ClusterSettings { register_at: Some(public), .. }) = mode {
        hosts.push(public.host.clone());
    }
    hosts.dedup();
    hosts
}

async fn run(
    mode: Mode,
    certificate: &Certificate,
    from_files: watch::Receiver<Definitions>,
    frontend: Frontend,
) -> Result<(), Error> {
    let ClusterSettings { connection, namespace, register_at, pacing, embedded } = match mode {
        Mode::Standalone(world) => return run_standalone(&world, from_files, &frontend).await,
        Mode::Cluster(settings) => settings,
    };
    let endpoint = register_at.map(|PublicUrl { url, host }| {
        certificate.ca_bundle_for(&host).map(|ca_bundle| Endpoint { url, ca_bundle })
    });
    let endpoint = endpoint.transpose()?;
    let client = Client::new(&connection).await?;
    let namespace = namespace.unwrap_or_else(|| match connection {
        Connection::ServiceAccount => client.default_namespace().to_owned(),
        Connection::Kubeconfig(_) => DEFAULT_NAMESPACE.to_owned(),
    });
    Supervisor::start(client, &namespace, endpoint, pacing, embedded, frontend)
        .await?
        .run(from_files)
        .await;
    Ok(())
}

async fn run_standalone(
    world: &World,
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
    let Definitions { trackers, bindings } = &catalog.definitions;
    tracing::info!(trackers = trackers.len(), policies = bindings.len(), "definitions in force");
}
