//! A CA of Lanyard's own.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};

/// Certificates are valid from this long before they are made.
pub(super) const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// `now` is in seconds of Unix time.
pub(super) fn new_authority(now: i64, lifetime: Duration) -> Result<Pair, Error> {
    let key = KeyPair::generate()?;
    let certificate = valid(authority(), now, lifetime).self_signed(&key)?.pem();
    Ok(Pair { certificate, key: key.serialize_pem() })
}

pub(super) fn issue(
    signer: &Pair,
    hosts: Vec<String>,
    now: i64,
    lifetime: Duration,
) -> Result<Pair, Error> {
    let mut leaf = valid(CertificateParams::new(hosts)?, now, lifetime);
    leaf.distinguished_name.push(DnType::CommonName, "Lanyard");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let (key, issuer) =
        (KeyPair::generate()?, Issuer::new(authority(), KeyPair::from_pem(&signer.key)?));
    Ok(Pair { certificate: leaf.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// The name is a stored format: leaves are signed in it, for CAs that earlier releases made.
fn authority() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Lanyard CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn valid(mut params: CertificateParams, now: i64, lifetime: Duration) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now.unsigned_abs());
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime);
    params
}
