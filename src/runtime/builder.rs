//! The public way to configure and run Lanyard.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use tokio::signal::unix::{SignalKind, signal};

use super::{Error, Service, Settings};
use crate::{
    admission::OfflineCluster,
    cluster::Exemptions,
    reconcile::{Embedded, Pacing, Reconciler},
};

/// Runs the webhook and the loop inside your own program. The defaults are those of `lanyard serve`,
/// less its default policies. [`from_args`](Self::from_args) gives it all of that command's flags.
///
/// A cluster has one installation of Lanyard, so a program that embeds it either runs
/// [beside that](Self::beside_installation), or takes the place of the stock binary and serves all
/// Trackers and policies.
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
    pub(crate) context: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) register_url: Option<String>,
    pub(crate) register_service: Option<Service>,
    pub(crate) exemptions: Exemptions,
    pub(crate) has_default_policies: bool,
    pub(crate) expands_pod_templates: bool,
    /// `None` for no background audit.
    pub(crate) audit_interval: Option<Duration>,
    /// Its name, and the lifetime of a leaf.
    pub(crate) cert_secret: Option<(String, Duration)>,
    pub(crate) client_ca: Option<PathBuf>,
    pub(crate) client_names: Vec<String>,
    pub(crate) shutdown_delay: Duration,
    /// What stands in for a cluster.
    pub(crate) world: Option<OfflineCluster>,
    pub(crate) pacing: Pacing,
    pub(crate) embedded: Embedded,
    pub(crate) is_guest: bool,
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

    /// Only calls this program's reconcilers, and leaves the webhooks, the labels and the key to the
    /// cluster's installation, which must have their Trackers too.
    ///
    /// Each Tracker comes from the [files](Self::policies), or else from the cluster. Each reconciler
    /// takes the Lease `lanyard-<tracker>` in the [namespace](Self::namespace), which defaults to the
    /// pod's or the kubeconfig's.
    pub fn beside_installation(self) -> Self {
        Self { is_guest: true, ..self }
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
        let settings = Settings::new(self).await.map_err(StartError)?;
        Box::pin(super::serve(settings, shutdown)).await.map_err(StartError)
    }
}
