//! The server's side of TLS. Each part can be replaced while connections are being accepted.

mod authority;
mod folder;
mod rotation;

use std::{io, sync::Arc};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::gauge::Gauge,
    registry::{Registry, Unit},
};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{net::TcpStream, sync::watch};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub(crate) use self::{
    folder::{CertificateError, Files},
    rotation::{Data, Rotation},
};

pub(crate) const CERTIFICATE: &str = "tls.crt";
pub(crate) const KEY: &str = "tls.key";
pub(crate) const AUTHORITY: &str = "ca.crt";

/// The file at fault, and what is wrong with it.
pub(crate) type Fault = (&'static str, String);

pub(crate) struct Tls {
    config: ArcSwapOption<ServerConfig>,
    parts: Mutex<Parts>,
    /// The common names that a client's certificate may have; any, if there are none.
    client_names: Vec<String>,
    /// The CAs that callers should trust, in PEM. It is told of each new certificate too.
    pub(crate) bundle: watch::Sender<Vec<u8>>,
    expiry: Gauge,
}

struct Parts {
    identity: Option<Arc<CertifiedKey>>,
    clients: Arc<dyn ClientCertVerifier>,
    /// What the API server calls this server.
    host: Option<String>,
}

fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

impl Tls {
    /// Refuses every connection until it has a certificate.
    pub(crate) fn new(
        host: Option<String>,
        client_names: Vec<String>,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let expiry = Gauge::default();
        let help = "When the certificate that is being served expires";
        registry.register_with_unit(
            "certificate_expiry_timestamp",
            help,
            Unit::Seconds,
            expiry.clone(),
        );
        let parts = Parts { identity: None, clients: WebPkiClientVerifier::no_client_auth(), host };
        Arc::new(Self {
            config: ArcSwapOption::empty(),
            parts: Mutex::new(parts),
            client_names,
            bundle: watch::Sender::default(),
            expiry,
        })
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.config.load().is_some()
    }

    /// After an error, the previous certificate stays.
    pub(crate) fn set_identity(
        &self,
        chain: &[u8],
        key: &[u8],
        bundle: Option<&[u8]>,
    ) -> Result<(), Fault> {
        let chain = certificates(chain).map_err(|cause| (CERTIFICATE, cause))?;
        // The parser's own message may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| (KEY, "has no private key in PEM form".to_owned()))?;
        let identity =
            CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| match cause {
                rustls::Error::InconsistentKeys(_) => {
                    (KEY, format!("is not the key of {CERTIFICATE}"))
                }
                cause => (KEY, format!("cannot be served with {CERTIFICATE}: {cause}")),
            })?;
        let (leaf, mut parts) = (&identity.cert[0], self.parts.lock());
        // A certificate for another name would fail every call, silently where the webhook fails open.
        if let Some(host) = parts.host.as_deref().filter(|host| !names(leaf, host)) {
            return Err((CERTIFICATE, format!("does not name {host}")));
        }
        bundle.map(certificates).transpose().map_err(|cause| (AUTHORITY, cause))?;
        self.expiry.set(validity(leaf).map_or(0, |(_, end)| end));
        parts.identity = Some(Arc::new(identity));
        self.rebuild(&parts);
        self.bundle.send_replace(bundle.unwrap_or_default().to_vec());
        Ok(())
    }

    /// From now on, a caller needs a certificate from one of these CAs.
    fn set_client_authorities(&self, pem: &[u8]) -> Result<(), String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(pem)?);
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
        let mut parts = self.parts.lock();
        parts.clients = verifier.map_err(|cause| cause.to_string())?;
        self.rebuild(&parts);
        Ok(())
    }

    fn rebuild(&self, parts: &Parts) {
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = builder.ok().zip(parts.identity.clone()).map(|(builder, identity)| {
            let mut config = builder
                .with_client_cert_verifier(parts.clients.clone())
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            Arc::new(config)
        });
        self.config.store(config);
    }

    pub(super) async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let config = self
            .config
            .load_full()
            .ok_or_else(|| io::Error::other("there is no certificate yet"))?;
        let stream = TlsAcceptor::from(config).accept(stream).await?;
        let client = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if self.client_names.is_empty()
            || client.and_then(common_name).is_some_and(|name| self.client_names.contains(&name))
        {
            Ok(stream)
        } else {
            Err(io::Error::other("the client's common name is not among --client-name"))
        }
    }
}

/// There is at least one.
fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found
        .filter(|found| !found.is_empty())
        .ok_or_else(|| "has no certificate in PEM form".to_owned())
}

fn names(leaf: &CertificateDer<'_>, host: &str) -> bool {
    let parsed = ParsedCertificate::try_from(leaf).ok().zip(ServerName::try_from(host).ok());
    parsed.is_some_and(|(leaf, name)| rustls::client::verify_server_name(&leaf, &name).is_ok())
}

/// Its start and end, in seconds of Unix time.
fn validity(certificate: &CertificateDer<'_>) -> Option<(i64, i64)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some((parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp()))
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    parsed.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}
