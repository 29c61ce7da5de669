//! The serving certificate: read from a folder, or generated into it.

use std::{
    fmt::Display,
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_rustls::TlsAcceptor;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const AUTHORITY: &str = "ca.crt";
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// Nothing renews a generated certificate: the CA's key is never written down.
const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
const CLOCK_SKEW: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub(crate) struct CertificateError {
    path: PathBuf,
    cause: String,
}

fn at<E: Display>(path: &Path) -> impl Fn(E) -> CertificateError {
    move |cause| CertificateError { path: path.to_owned(), cause: cause.to_string() }
}

pub(crate) struct Certificate {
    folder: PathBuf,
    leaf: CertificateDer<'static>,
    pub(crate) acceptor: TlsAcceptor,
}

impl Certificate {
    /// Generates one for loopback and `hosts` only if none of the three files exists.
    pub(crate) fn load_or_generate(
        folder: &Path,
        hosts: &[String],
    ) -> Result<Self, CertificateError> {
        if [CERTIFICATE, KEY, AUTHORITY]
            .iter()
            .all(|file| folder.join(file).symlink_metadata().is_err())
        {
            generate_into(folder, hosts)?;
            tracing::info!(folder = %folder.display(), "generated a CA and a certificate");
        }
        let (chain_path, key_path) = (folder.join(CERTIFICATE), folder.join(KEY));
        let chain = read_certificates(&chain_path)?.1;
        let key = fs::read(&key_path).map_err(at(&key_path))?;
        // The parser's own message may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&key)
            .map_err(|_| at(&key_path)("has no private key in PEM form"))?;
        let leaf = chain[0].clone();
        let mut config = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .map_err(at(folder))?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => {
                at(&key_path)(format!("is not the key of {CERTIFICATE}"))
            }
            cause => at(&key_path)(format!("cannot be served with {CERTIFICATE}: {cause}")),
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { folder: folder.to_owned(), leaf, acceptor: Arc::new(config).into() })
    }

    /// The CA for a registration at `host`. A certificate for another name would fail every call,
    /// silently where the webhook fails open.
    pub(crate) fn ca_bundle_for(&self, host: &str) -> Result<Vec<u8>, CertificateError> {
        let path = self.folder.join(CERTIFICATE);
        let name = ServerName::try_from(host).map_err(at(&path))?;
        let leaf = ParsedCertificate::try_from(&self.leaf).map_err(at(&path))?;
        rustls::client::verify_server_name(&leaf, &name).map_err(|_| {
            at(&path)(format!(
                "does not name {host}; remove {CERTIFICATE}, {KEY} and {AUTHORITY} to get new ones"
            ))
        })?;
        Ok(read_certificates(&self.folder.join(AUTHORITY))?.0)
    }
}

/// The file and its certificates, of which there is at least one.
fn read_certificates(
    path: &Path,
) -> Result<(Vec<u8>, Vec<CertificateDer<'static>>), CertificateError> {
    let pem = fs::read(path).map_err(at(path))?;
    let certificates =
        CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if certificates.is_empty() {
        return Err(at(path)("has no certificate in PEM form"));
    }
    Ok((pem, certificates))
}

fn generate_into(folder: &Path, hosts: &[String]) -> Result<(), CertificateError> {
    let [authority, leaf, key] = generate(hosts).map_err(at(folder))?;
    fs::create_dir_all(folder).map_err(at(folder))?;
    for (file, pem, mode) in
        [(KEY, key, 0o600), (CERTIFICATE, leaf, 0o644), (AUTHORITY, authority, 0o644)]
    {
        let path = folder.join(file);
        let created = fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&path);
        created.and_then(|mut file| file.write_all(pem.as_bytes())).map_err(at(&path))?;
    }
    Ok(())
}

/// The CA, the leaf and the leaf's key, in PEM.
fn generate(hosts: &[String]) -> Result<[String; 3], rcgen::Error> {
    let now =
        rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let params = |common_name: &str, names: Vec<String>| {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + LIFETIME);
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = params("Lanyard CA", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority_key = KeyPair::generate()?;
    let authority_pem = authority.self_signed(&authority_key)?.pem();

    let mut names = Vec::from(LOOPBACK_NAMES.map(str::to_owned));
    names.extend(hosts.iter().filter(|host| !LOOPBACK_NAMES.contains(&host.as_str())).cloned());
    let mut leaf = params("Lanyard", names)?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok([
        authority_pem,
        leaf.signed_by(&key, &Issuer::new(authority, authority_key))?.pem(),
        key.serialize_pem(),
    ])
}
