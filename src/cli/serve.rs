//! `lanyard serve`

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Error, Outcome, inputs,
    logging::{self, LogLevel},
};
use crate::{
    cluster::Connection,
    reconcile::{Pacing, Rate, parse_period},
    runtime::{self, Library, Mode, PublicUrl, Settings},
};

const DEFAULT_POLICIES: &str = "policies";
const WEBHOOK_PORT: u16 = 8443;
const ADMIN_PORT: u16 = 8080;
const EXAMPLES: &str = "Examples:
  lanyard serve
  lanyard serve -p policies --kubeconfig ~/.kube/dev --register-url https://localhost:8443";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A file or folder of policies and Trackers, reloaded when it changes [default: policies]
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Where to serve reviews over TLS [default: 127.0.0.1:8443; in a pod, 0.0.0.0:8443]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:8080; in a pod, 0.0.0.0:8080]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    admin_listen: Option<SocketAddr>,
    /// The folder with tls.crt, tls.key and ca.crt; they are generated if none is there
    #[arg(long, value_name = "DIR", default_value = "certs")]
    cert_dir: PathBuf,
    /// The cluster to work on. Without it: the pod's own cluster, or none
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Lanyard's own namespace, which holds its key and is exempt from the webhooks
    /// [default: lanyard-system; in a pod, the pod's]
    #[arg(long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// Register both webhook configurations, with this URL for the API server to call
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    register_url: Option<PublicUrl>,
    /// Without a cluster: a file or folder of objects that count as existing
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// How long a wake-up waits for further changes to merge with; 0 turns merging off
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_period)]
    merge_window: Duration,
    /// The most wake-ups in a period, for all parents together
    #[arg(long, value_name = "COUNT/TIME", default_value = "300/1m")]
    wake_budget: Rate,
    /// The most wake-ups in a period, for one parent
    #[arg(long, value_name = "COUNT/TIME", default_value = "10/10m")]
    breaker: Rate,
    /// The least severe level to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    logging::start(arguments.log_level);
    let settings = arguments.into_settings()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        runtime::serve(settings, shutdown).await?;
        Ok(ExitCode::SUCCESS)
    })
}

impl Arguments {
    fn into_settings(mut self) -> Result<Settings, Error> {
        let connection = Connection::choose(self.kubeconfig);
        let in_pod = matches!(connection, Some(Connection::ServiceAccount));
        let address = |port| {
            SocketAddr::from((
                if in_pod { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST },
                port,
            ))
        };
        let mode = match connection {
            Some(_) if !self.with.is_empty() => {
                return Err("--with is only for serving without a cluster".into());
            }
            Some(connection) => Mode::Cluster {
                connection,
                namespace: self.namespace,
                register_at: self.register_url,
                pacing: Pacing {
                    merge_window: self.merge_window,
                    budget: self.wake_budget,
                    breaker: self.breaker,
                },
            },
            None if self.register_url.is_some() || self.namespace.is_some() => {
                return Err(
                    "--register-url and --namespace need a cluster: give --kubeconfig".into()
                );
            }
            None => Mode::Standalone(inputs::world(&self.with, &[], inputs::DEFAULT_NAMESPACE)?),
        };
        if self.policies.is_empty() && Path::new(DEFAULT_POLICIES).exists() {
            self.policies.push(DEFAULT_POLICIES.into());
        }
        Ok(Settings {
            library: Library::open(self.policies)?,
            listen: self.listen.unwrap_or(address(WEBHOOK_PORT)),
            admin_listen: self.admin_listen.unwrap_or(address(ADMIN_PORT)),
            cert_dir: self.cert_dir,
            mode,
        })
    }
}

/// Also takes `:8443` and `localhost:8443`, as Go programs do.
fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.parse(),
    };
    address.map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8443")
}

fn parse_url(text: &str) -> Result<PublicUrl, &'static str> {
    const EXPECTED: &str = "expected https://HOST or https://HOST:PORT, with nothing after it";
    let url = text.trim_end_matches('/');
    let authority = url
        .strip_prefix("https://")
        .filter(|authority| !authority.contains('@'))
        .ok_or(EXPECTED)?;
    let authority: http::uri::Authority = authority.parse().map_err(|_| EXPECTED)?;
    Ok(PublicUrl {
        url: url.to_owned(),
        host: authority.host().trim_matches(['[', ']']).to_owned(),
    })
}
