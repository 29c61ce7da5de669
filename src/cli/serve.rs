//! `lanyard serve`

use std::{
    collections::BTreeSet, net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration,
};

use clap::{Parser, builder::NonEmptyStringValueParser};

use super::{
    Error, Outcome, UNUSABLE, inputs,
    logging::{self, LogFormat, LogLevel},
    terminal,
};
use crate::{
    api::{names, parse_duration, parse_period},
    cluster::Exemptions,
    reconcile::{Pacing, Rate},
    runtime::{Builder, PublicUrl, Service},
};

const EXAMPLES: &str = "Examples:
  lanyard serve
  lanyard serve -p policies --kubeconfig ~/.kube/dev --register-url https://localhost:8443";

#[derive(Parser)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A file or folder of policies and Trackers, reloaded when it changes
    /// [default: policies, or else the built-in ones]
    #[arg(short, long = "policies", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Load no policies from files unless -p names them
    #[arg(long)]
    no_default_policies: bool,
    /// Where to serve reviews over TLS [default: 127.0.0.1:8443; in a pod, :8443]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:8080; in a pod, :8080]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    admin_listen: Option<SocketAddr>,
    /// The folder with tls.crt, tls.key and ca.crt, reloaded when they change; generated if none is there
    #[arg(long, value_name = "DIR", default_value = "certs")]
    cert_dir: PathBuf,
    /// Instead, keep a CA and a certificate in this Secret, which the replicas share, and rotate them
    #[arg(long, value_name = "NAME", conflicts_with = "cert_dir", requires = "registration", value_parser = parse_name)]
    cert_secret: Option<String>,
    /// How long a certificate in that Secret lasts. Its CA lasts ten times as long
    #[arg(long, value_name = "TIME", default_value = "720h", requires = "cert_secret", value_parser = parse_lifetime)]
    cert_lifetime: Duration,
    /// Require a client certificate from one of the CAs in this file, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// A common name that the client certificate may have [default: any]
    #[arg(long = "client-name", value_name = "NAME", requires = "client_ca")]
    client_names: Vec<String>,
    /// The cluster to work on. Without it or --context: the pod's own cluster, or none
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use, from --kubeconfig or else from where kubectl looks
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Lanyard's own namespace, which holds its key and is exempt from the webhooks
    /// [default: lanyard-system; in a pod, the pod's]
    #[arg(long, value_name = "NS", value_parser = inputs::parse_namespace)]
    namespace: Option<String>,
    /// Register both webhook configurations, with this URL for the API server to call
    #[arg(long, value_name = "URL", group = "registration")]
    register_url: Option<PublicUrl>,
    /// Keep the rules of the installed webhook configurations in step, for this Service to be called
    #[arg(long, value_name = "NAME:PORT", group = "registration")]
    register_service: Option<Service>,
    /// Namespaces whose writes are never sent to the webhooks, besides Lanyard's own
    #[arg(long, value_name = "NS,...", requires = "registration", value_parser = parse_namespaces)]
    exempt_namespaces: Option<BTreeSet<String>>,
    /// Namespaces whose writes are judged, but pass while Lanyard is down; empty for none
    /// [default: kube-system]
    #[arg(long, value_name = "NS,...", requires = "registration", value_parser = parse_namespaces)]
    fail_open_namespaces: Option<BTreeSet<String>>,
    /// Without a cluster: a file or folder of objects that count as existing
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Have every policy on Pods also judge the Pod that a workload would make
    #[arg(long)]
    expand_pod_templates: bool,
    /// Judge what the cluster holds this often, and when a policy or exception changes; 0 turns this off
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_period)]
    audit_interval: Duration,
    /// How long a wake-up waits for further changes to merge with; 0 turns merging off
    #[arg(long, value_name = "TIME", default_value = Pacing::MERGE_WINDOW, value_parser = parse_period)]
    merge_window: Duration,
    /// How long a workload's inputs must stay as they are before it restarts; 0 turns this off
    #[arg(long, value_name = "TIME", default_value = Pacing::QUIET_PERIOD, value_parser = parse_period)]
    quiet_period: Duration,
    /// The most wake-ups in a period, for all parents together
    #[arg(long, value_name = "COUNT/TIME", default_value = Pacing::BUDGET)]
    wake_budget: Rate,
    /// The most wake-ups in a period, for one parent
    #[arg(long, value_name = "COUNT/TIME", default_value = Pacing::BREAKER)]
    breaker: Rate,
    /// The least severe level to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// The format of the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// How long to go on serving after SIGTERM, while a Service stops sending reviews here
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_period)]
    shutdown_delay: Duration,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let builder = arguments.into_builder()?;
    // Two cores answer tens of thousands of reviews a second, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(builder.run())?;
    Ok(ExitCode::SUCCESS)
}

impl Builder {
    /// Takes the flags of `lanyard serve` from this process's arguments, and logs as it does unless
    /// a `tracing` subscriber is set. On wrong usage it says so and exits with 2.
    pub fn from_args() -> Self {
        Arguments::parse().into_builder().unwrap_or_else(|error| {
            terminal::print_error(error);
            std::process::exit(UNUSABLE.into())
        })
    }
}

impl Arguments {
    fn into_builder(self) -> Result<Builder, Error> {
        logging::start(self.log_level, self.log_format);
        let world = (!self.with.is_empty())
            .then(|| inputs::world(&self.with, &[], inputs::DEFAULT_NAMESPACE));
        Ok(Builder {
            policies: self.policies,
            listen: self.listen,
            admin_listen: self.admin_listen,
            cert_dir: Some(self.cert_dir),
            kubeconfig: self.kubeconfig,
            context: self.context,
            namespace: self.namespace,
            register_url: self.register_url.map(|public| public.url),
            register_service: self.register_service,
            exemptions: Exemptions {
                exempt: self.exempt_namespaces.unwrap_or_default(),
                fail_open: self.fail_open_namespaces.unwrap_or(Exemptions::default().fail_open),
            },
            has_default_policies: !self.no_default_policies,
            expands_pod_templates: self.expand_pod_templates,
            audit_interval: (!self.audit_interval.is_zero()).then_some(self.audit_interval),
            cert_secret: self.cert_secret.zip(Some(self.cert_lifetime)),
            client_ca: self.client_ca,
            client_names: self.client_names,
            shutdown_delay: self.shutdown_delay,
            world: world.transpose()?,
            pacing: Pacing {
                merge_window: self.merge_window,
                quiet_period: self.quiet_period,
                budget: self.wake_budget,
                breaker: self.breaker,
            },
            ..Builder::default()
        })
    }
}

/// Also takes `:8443` and `localhost:8443`, as Go programs do.
fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.rsplit_once(':') {
        Some(("", port)) => format!("[::]:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.parse(),
    };
    address.map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8443")
}

fn parse_name(text: &str) -> Result<String, String> {
    let rule = || format!("must be {}", names::DNS_SUBDOMAIN_RULE);
    names::is_dns_subdomain(text).then(|| text.to_owned()).ok_or_else(rule)
}

fn parse_namespaces(text: &str) -> Result<BTreeSet<String>, String> {
    text.split_terminator(',').map(inputs::parse_namespace).collect()
}

fn parse_lifetime(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(5)..=Duration::from_hours(10 * 365 * 24);
    parse_duration(text)
        .filter(|time| allowed.contains(time))
        .ok_or("expected a time from 5s to 87600h, such as 720h")
}
