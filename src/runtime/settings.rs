//! A builder's options, checked and with their defaults.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use prometheus_client::registry::Registry;

use super::{Builder, Error, guest::Guest, replica::Replica};
use crate::{
    admission::OfflineCluster,
    api::names,
    audit::Schedule,
    cluster::{Client, Connection, Endpoint},
    definitions::FileSource,
    webhook::tls::{Files, Rotation, Tls},
};

/// Not the kubeconfig's namespace: that is often `default`, and Lanyard's own is exempt.
pub(crate) const DEFAULT_NAMESPACE: &str = "lanyard-system";
const WEBHOOK_PORT: u16 = 8443;
const ADMIN_PORT: u16 = 8080;

pub(super) struct Settings {
    pub(super) files: FileSource,
    pub(super) listen: SocketAddr,
    pub(super) admin_listen: SocketAddr,
    pub(super) mode: Mode,
    pub(super) shutdown_delay: Duration,
    /// `None` if the certificate comes from a Secret.
    cert_dir: Option<PathBuf>,
    /// What the API server calls this server.
    host: Option<String>,
    client_ca: Option<PathBuf>,
    client_names: Vec<String>,
}

pub(super) enum Mode {
    Standalone(OfflineCluster),
    Cluster(Box<Replica>),
    Guest(Box<Guest>),
}

/// Where the API server can reach this process from outside the cluster.
#[derive(Clone, Debug)]
pub(crate) struct PublicUrl {
    /// `https://` and the authority, with nothing after it.
    pub(crate) url: String,
    host: String,
}

/// The Service in Lanyard's namespace that leads to the replicas.
#[derive(Clone, Debug)]
pub(crate) struct Service {
    name: String,
    port: u16,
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

impl FromStr for Service {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, port) = text.split_once(':').unwrap_or((text, "443"));
        let port = port.parse().ok().filter(|port| *port > 0 && names::is_dns_label(name));
        Ok(Self {
            name: name.to_owned(),
            port: port.ok_or("expected NAME or NAME:PORT, such as lanyard:443")?,
        })
    }
}

impl Settings {
    pub(super) async fn new(options: Builder) -> Result<Self, Error> {
        let usage = |text: &str| Err(Error::Usage(text.to_owned()));
        let connection = Connection::asked_for(options.kubeconfig, options.context);
        let in_pod = matches!(connection, Some(Connection::ServiceAccount));
        let any: IpAddr =
            if in_pod { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::LOCALHOST.into() };
        if options.namespace.as_deref().is_some_and(|name| !names::is_dns_label(name)) {
            return usage(&format!("the namespace must be {}", names::DNS_LABEL_RULE));
        }
        let url = options.register_url.as_deref().map(str::parse::<PublicUrl>).transpose();
        let url = url.map_err(|cause| Error::Usage(format!("the URL to register: {cause}")))?;
        let files = FileSource::open(options.policies, options.has_default_policies)?
            .expanding_pod_templates(options.expands_pod_templates);
        let cert_dir = options
            .cert_secret
            .is_none()
            .then(|| options.cert_dir.unwrap_or_else(|| "certs".into()));
        let mut host = None;
        let mode = match connection {
            Some(_) if options.world.is_some() => {
                return usage("--with is only for serving without a cluster");
            }
            Some(connection) if options.is_guest => {
                if url.is_some()
                    || options.register_service.is_some()
                    || options.audit_interval.is_some()
                {
                    return usage(
                        "beside an installation, a program registers no webhook and audits nothing",
                    );
                } else if options.embedded.is_empty() {
                    return usage("beside an installation, a program needs a reconciler");
                }
                let client = Client::new(&connection).await?;
                let namespace =
                    options.namespace.unwrap_or_else(|| client.default_namespace().to_owned());
                let (pacing, embedded) = (options.pacing, options.embedded);
                Mode::Guest(Box::new(Guest { client, namespace, pacing, embedded }))
            }
            Some(connection) => {
                let client = Client::new(&connection).await?;
                let usual = if in_pod { client.default_namespace() } else { DEFAULT_NAMESPACE };
                let namespace = options.namespace.unwrap_or_else(|| usual.to_owned());
                let service = options.register_service.map(|Service { name, port }| {
                    (format!("{name}.{namespace}.svc"), Endpoint::Service { name, port })
                });
                let endpoint;
                (host, endpoint) =
                    service.or(url.map(|public| (public.host, Endpoint::Url(public.url)))).unzip();
                let shared = options.cert_secret.zip(host.clone());
                let shared_certificate =
                    shared.map(|((name, lifetime), host)| (name, Rotation { host, lifetime }));
                let (pacing, embedded) = (options.pacing, options.embedded);
                let audit = options.audit_interval.map(|interval| {
                    let mut exempt_namespaces = options.exemptions.exempt.clone();
                    exempt_namespaces.insert(namespace.clone());
                    Schedule { connection, interval, exempt_namespaces }
                });
                Mode::Cluster(Box::new(Replica {
                    client,
                    namespace,
                    endpoint,
                    exemptions: options.exemptions,
                    shared_certificate,
                    pacing,
                    embedded,
                    audit,
                }))
            }
            None if url.is_some()
                || options.register_service.is_some()
                || options.namespace.is_some() =>
            {
                return usage(
                    "--register-url, --register-service and --namespace need a cluster: give --kubeconfig or --context",
                );
            }
            None if options.audit_interval.is_some() => {
                return usage("--audit-interval needs a cluster: give --kubeconfig or --context");
            }
            None if options.is_guest || !options.embedded.is_empty() => {
                return usage("a reconciler needs a cluster: give a kubeconfig");
            }
            None => Mode::Standalone(options.world.unwrap_or_default()),
        };
        Ok(Self {
            files,
            listen: options.listen.unwrap_or((any, WEBHOOK_PORT).into()),
            admin_listen: options.admin_listen.unwrap_or((any, ADMIN_PORT).into()),
            mode,
            shutdown_delay: options.shutdown_delay,
            cert_dir,
            host,
            client_ca: options.client_ca,
            client_names: options.client_names,
        })
    }

    /// Whether callers must show a registered path, since no client certificate is asked of them.
    pub(super) fn needs_gate(&self) -> bool {
        let registers = matches!(&self.mode, Mode::Cluster(replica) if replica.endpoint.is_some());
        registers && self.client_ca.is_none()
    }

    pub(super) fn load_certificates(&self, registry: &mut Registry) -> Result<Arc<Tls>, Error> {
        let tls = Tls::new(self.host.clone(), self.client_names.clone(), registry);
        if let Some(path) = self.client_ca.clone() {
            Files::ClientAuthorities(path).follow(&tls)?;
        }
        if let Some(folder) = self.cert_dir.clone() {
            let endpoint = if let Mode::Cluster(replica) = &self.mode {
                replica.endpoint.as_ref()
            } else {
                None
            };
            // Behind a Service, a certificate that one replica made up would be trusted by nobody.
            if !matches!(endpoint, Some(Endpoint::Service { .. })) {
                let address = Some(self.listen.ip()).filter(|address| !address.is_unspecified());
                let mut hosts: Vec<_> = address
                    .map(|address| address.to_string())
                    .into_iter()
                    .chain(self.host.clone())
                    .collect();
                hosts.dedup();
                Files::generate_if_absent(&folder, &hosts)?;
            }
            Files::Identity { folder, with_bundle: matches!(endpoint, Some(Endpoint::Url(_))) }
                .follow(&tls)?;
        }
        Ok(tls)
    }
}
