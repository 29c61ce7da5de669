//! X.509 certificates. They are described, not verified: no signature is checked.

use std::net::IpAddr;

use aws_lc_rs::digest::{SHA256, digest};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::prelude::FromDer;
use x509_parser::time::ASN1Time;
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use super::private_key::PublicKey;
use super::{Invocation, Overload, PARSE_COST, holds, input, parser, pem, record, succeeds};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::string_format::hex;
use crate::cel::types::Type;
use crate::cel::value::{Timestamp, Value};

pub(super) fn overloads() -> Vec<Overload> {
    let certificate = certificate_type();
    let functions = [
        parser("certificate", &certificate, |call| Ok(certificates(call)?.swap_remove(0))),
        parser("certificates", &Type::list(certificate), |call| {
            Value::list(certificates(call)?, call.meter)
        }),
        parser("isCertificate", &Type::Bool, |call| succeeds(certificates(call))),
        parser("isOrderedChain", &Type::Bool, |call| {
            holds(with_certificates(call, |chain, _| {
                Ok(chain.windows(2).all(|pair| is_issuer(&pair[1], &pair[0])))
            }))
        }),
    ];
    functions.into_iter().flatten().collect()
}

fn certificate_type() -> Type {
    use Type::{Bool, Int, String, Timestamp};
    let strings = || Type::list(String);
    let name = Type::object(
        "lanyard.DistinguishedName",
        [
            ("commonName", String),
            ("organizations", strings()),
            ("organizationalUnits", strings()),
            ("text", String),
        ],
    );
    Type::object(
        "lanyard.Certificate",
        [
            ("subject", name.clone()),
            ("issuer", name),
            ("serialNumber", String),
            ("fingerprint", String),
            ("dnsNames", strings()),
            ("ipAddresses", strings()),
            ("emailAddresses", strings()),
            ("uris", strings()),
            ("notBefore", Timestamp),
            ("notAfter", Timestamp),
            ("isCA", Bool),
            ("isSelfIssued", Bool),
            ("keyAlgorithm", String),
            ("keySize", Int),
        ],
    )
}

/// Parses the certificates in the first argument, of which there must be at least one.
pub(super) fn with_certificates<T>(
    call: &mut Invocation<'_, '_>,
    then: impl FnOnce(&[X509Certificate<'_>], &mut Meter) -> Result<T>,
) -> Result<T> {
    parse(input(call, 0)?, call.meter, then)
}

fn parse<T>(
    text: &[u8],
    meter: &mut Meter,
    then: impl FnOnce(&[X509Certificate<'_>], &mut Meter) -> Result<T>,
) -> Result<T> {
    let blocks = pem::blocks(text)?;
    let mut certificates = Vec::new();
    for block in blocks.iter().filter(|block| block.label == "CERTIFICATE") {
        meter.charge(PARSE_COST)?;
        let Ok(([], certificate)) = X509Certificate::from_der(&block.der) else {
            let number = certificates.len() + 1;
            return Err(EvalError::new(format!("certificate {number} is malformed")));
        };
        certificates.push(certificate);
    }
    if certificates.is_empty() {
        return Err(EvalError::new("no certificate found"));
    }
    then(&certificates, meter)
}

/// The earliest `notAfter`, in Unix seconds.
pub(super) fn expiry(text: &[u8], meter: &mut Meter) -> Option<i64> {
    let end = |certificate: &X509Certificate<'_>| certificate.validity().not_after.timestamp();
    parse(text, meter, |all, _| Ok(all.iter().map(end).min())).ok()?
}

fn certificates<'a>(call: &mut Invocation<'_, 'a>) -> Result<Vec<Value<'a>>> {
    with_certificates(call, |all, meter| {
        all.iter().map(|certificate| describe(certificate, meter)).collect()
    })
}

fn describe<'a>(certificate: &X509Certificate<'_>, meter: &mut Meter) -> Result<Value<'a>> {
    let extension = certificate.subject_alternative_name();
    let extension =
        extension.map_err(|_| EvalError::new("a certificate's alternative names are malformed"))?;
    let [mut dns_names, mut ip_addresses, mut email_addresses, mut uris] =
        [const { Vec::new() }; 4];
    for name in extension.iter().flat_map(|extension| &extension.value.general_names) {
        match *name {
            GeneralName::DNSName(name) => dns_names.push(name.to_owned()),
            GeneralName::IPAddress(octets) => {
                ip_addresses.extend(ip_address(octets).map(|ip| ip.to_string()));
            }
            GeneralName::RFC822Name(address) => email_addresses.push(address.to_owned()),
            GeneralName::URI(uri) => uris.push(uri.to_owned()),
            _ => {}
        }
    }
    let time = |time: ASN1Time| Timestamp::from_seconds(time.timestamp()).map(Value::Timestamp);
    let key = PublicKey::of(certificate);
    let fields = [
        ("subject", distinguished_name(certificate.subject(), meter)?),
        ("issuer", distinguished_name(certificate.issuer(), meter)?),
        ("serialNumber", format!("{:x}", certificate.serial).into()),
        ("fingerprint", hex(digest(&SHA256, certificate.as_raw()).as_ref()).into()),
        ("dnsNames", strings(dns_names, meter)?),
        ("ipAddresses", strings(ip_addresses, meter)?),
        ("emailAddresses", strings(email_addresses, meter)?),
        ("uris", strings(uris, meter)?),
        ("notBefore", time(certificate.validity().not_before)?),
        ("notAfter", time(certificate.validity().not_after)?),
        ("isCA", certificate.is_ca().into()),
        ("isSelfIssued", is_issuer(certificate, certificate).into()),
        ("keyAlgorithm", key.algorithm.name().into()),
        ("keySize", key.size().into()),
    ];
    record(fields, meter)
}

fn distinguished_name<'a>(name: &X509Name<'_>, meter: &mut Meter) -> Result<Value<'a>> {
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(str::to_owned);
    let common_name = name.iter_common_name().filter_map(text).last();
    let fields = [
        ("commonName", common_name.unwrap_or_default().into()),
        ("organizations", strings(name.iter_organization().filter_map(text).collect(), meter)?),
        (
            "organizationalUnits",
            strings(name.iter_organizational_unit().filter_map(text).collect(), meter)?,
        ),
        ("text", name.to_string().into()),
    ];
    record(fields, meter)
}

fn strings<'a>(texts: Vec<String>, meter: &mut Meter) -> Result<Value<'a>> {
    meter.allocate(texts.iter().map(String::len).sum())?;
    Value::list(texts.into_iter().map(Value::from).collect(), meter)
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// Whether `certificate` names `issuer`: by its subject and, where both say, by its key's id.
fn is_issuer(issuer: &X509Certificate<'_>, certificate: &X509Certificate<'_>) -> bool {
    let wanted =
        certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::AuthorityKeyIdentifier(authority) => authority.key_identifier.as_ref(),
            _ => None,
        });
    let actual =
        issuer.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id),
            _ => None,
        });
    certificate.issuer().as_raw() == issuer.subject().as_raw()
        && wanted.zip(actual).is_none_or(|(wanted, actual)| wanted.0 == actual.0)
}
