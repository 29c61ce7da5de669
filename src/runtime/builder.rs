//! The public way to configure and run Lanyard.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use tokio::signal::unix::{SignalKind, signal};

use super::{ClusterSettings, Error, Library, Mode, PublicUrl, Settings};
use crate::{
    admission::World,
    api::names,
    cluster::Connection,
    reconcile::{Embedded, Pacing, Reconciler},
};

const WEBHOOK_PORT: u16 = 8443;
const ADMIN_PORT: u16 = 8080;

/// Runs the webhook and the loop inside your own program. The defaults are those of `lanyard serve`.
///
/// A cluster has one installation of Lanyard, so a program that embeds it takes the place of the
/// stock binary, and serves all Trackers and policies.
///
/// ```no_run
/// use lanyard::{Builder, Failure, Outcome, Reconciler, Request};
///
/// struct Greeter;
///
/// impl Reconciler for Greeter {
///     async fn reconcile(&self, _: &Request) -> Result<Outcome, Failure> {
///         Ok(Outcome::new().annotation("example.com/greeting", Some("hello")))
///     }
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), lanyard::StartError> {
///     Builder::new().policies("tracker.yaml").reconciler("greetings", Greeter).run().await
/// }
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    pub(crate) policies: Vec<PathBuf>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) admin_listen: Option<SocketAddr>,
    pub(crate) cert_dir: Option<PathBuf>,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) namespace: Option<String>,
    pub(crate) register_url: Option<String>,
    /// What stands in for a cluster.
    pub(crate) world: Option<World>,
    pub(crate) pacing: Pacing,
    pub(crate) embedded: Embedded,
}

/// Why Lanyard could not start.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Error);

impl Builder {
    /// In a pod it uses the service account. It never picks up an ambient kubeconfig.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `reconciler` for the parents of the Tracker named `tracker`, whose action must be
    /// `onChange.reconciler`.
    pub fn reconciler(mut self, tracker: &str, reconciler: impl Reconciler) -> Self {
        self.embedded.insert(tracker.to_owned(), Arc::new(reconciler));
        self
    }

    /// Adds a file or folder of Trackers and policies, besides those in the cluster.
    pub fn policies(mut self, path: impl Into<PathBuf>) -> Self {
        self.policies.push(path.into());
        self
    }

    /// The cluster to work on, from outside it.
    pub fn kubeconfig(self, path: impl Into<PathBuf>) -> Self {
        Self { kubeconfig: Some(path.into()), ..self }
    }

    /// Lanyard's own namespace, which holds its key and is exempt from the webhooks.
    pub fn namespace(self, name: &str) -> Self {
        Self { namespace: Some(name.to_owned()), ..self }
    }

    /// Where to serve reviews over TLS, and probes and metrics in plain HTTP.
    pub fn listen(self, webhook: SocketAddr, admin: SocketAddr) -> Self {
        Self { listen: Some(webhook), admin_listen: Some(admin), ..self }
    }

    /// The folder with `tls.crt`, `tls.key` and `ca.crt`, which are generated if none is there.
    pub fn cert_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { cert_dir: Some(path.into()), ..self }
    }

    /// Registers both webhook configurations, with this `https://HOST[:PORT]` for the API server
    /// to call.
    pub fn register_url(self, url: &str) -> Self {
        Self { register_url: Some(url.to_owned()), ..self }
    }

    /// Runs until SIGTERM or SIGINT, then finishes the reviews in flight.
    ///
    /// # Errors
    ///
    /// As [`run_until`](Self::run_until).
    pub async fn run(self) -> Result<(), StartError> {
        let listen =
            |kind| signal(kind).map_err(|_| StartError(Error::System("cannot listen for signals")));
        let mut terminate = listen(SignalKind::terminate())?;
        let mut interrupt = listen(SignalKind::interrupt())?;
        self.run_until(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
        .await
    }

    /// Runs until `shutdown` completes, then finishes the reviews in flight.
    ///
    /// # Errors
    ///
    /// If a setting, file or address is unusable, or the API server refuses Lanyard at start. Later
    /// failures are logged through `tracing` and retried.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), StartError> {
        let settings = self.into_settings().map_err(StartError)?;
        Box::pin(super::serve(settings, shutdown)).await.map_err(StartError)
    }

    fn into_settings(self) -> Result<Settings, Error> {
        let usage = |text: &str| Err(Error::Usage(text.to_owned()));
        let connection = Connection::choose(self.kubeconfig);
        let in_pod = matches!(connection, Some(Connection::ServiceAccount));
        let host = if in_pod { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
        if self.namespace.as_deref().is_some_and(|name| !names::is_dns_label(name)) {
            return usage(&format!("the namespace must be {}", names::DNS_LABEL_RULE));
        }
        let register_at = self.register_url.as_deref().map(str::parse::<PublicUrl>).transpose();
        let register_at =
            register_at.map_err(|cause| Error::Usage(format!("the URL to register: {cause}")))?;
        let mode = match connection {
            Some(_) if self.world.is_some() => {
                return usage("--with is only for serving without a cluster");
            }
            Some(connection) => Mode::Cluster(ClusterSettings {
                connection,
                namespace: self.namespace,
                register_at,
                pacing: self.pacing,
                embedded: self.embedded,
            }),
            None if register_at.is_some() || self.namespace.is_some() => {
                return usage("--register-url and --namespace need a cluster: give --kubeconfig");
            }
            None if !self.embedded.is_empty() => {
                return usage("a reconciler needs a cluster: give a kubeconfig");
            }
            None => Mode::Standalone(self.world.unwrap_or_default()),
        };
        Ok(Settings {
            library: Library::open(self.policies)?,
            listen: self.listen.unwrap_or((host, WEBHOOK_PORT).into()),
            admin_listen: self.admin_listen.unwrap_or((host, ADMIN_PORT).into()),
            cert_dir: self.cert_dir.unwrap_or_else(|| "certs".into()),
            mode,
        })
    }
}
