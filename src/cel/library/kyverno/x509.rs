//! `x509.decode`: a certificate, or a request for one, with an RSA key, in the shape of Go's JSON.
//! So bytes are in base64, numbers are doubles, and an empty list is null.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use x509_parser::asn1_rs::Oid;
use x509_parser::num_bigint::BigUint;
use x509_parser::prelude::{
    DistributionPointName, FromDer, GeneralName, GeneralSubtree, ParsedCriAttribute,
    ParsedExtension, SubjectPublicKeyInfo, X509Certificate, X509CertificationRequest,
    X509Extension, X509Name,
};
use x509_parser::public_key::PublicKey;

use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::Overload;
use crate::cel::library::secrets::{input, json, parser, pem};
use crate::cel::types::Type;
use crate::cel::value::Value;

/// Writing a modulus in decimal takes more than linear time. No real key is longer.
const MAX_MODULUS_BYTES: usize = 2049;

pub(super) fn overloads() -> Vec<Overload> {
    parser("x509.decode", &Type::Dyn, |call| decode(input(call, 0)?, call.meter))
}

pub(super) fn decode<'a>(text: &[u8], meter: &mut Meter) -> Result<Value<'a>> {
    let block = pem::blocks(text)?.swap_remove(0);
    let decoded = match block.label {
        "CERTIFICATE" => certificate(&block.der),
        "CERTIFICATE REQUEST" => request(&block.der),
        _ => None,
    };
    let cause = "x509.decode needs a certificate or a request for one, with an RSA key";
    let decoded = decoded.ok_or_else(|| EvalError::new(cause))?;
    json::parse_with_doubles(decoded.to_string().as_bytes(), meter)
}

/// Kyverno leaves out its subject, but for the raw one.
fn certificate(der: &[u8]) -> Option<Json> {
    let ([], it) = X509Certificate::from_der(der).ok()? else { return None };
    let time = |time: x509_parser::time::ASN1Time| {
        let (date, time) = (time.to_datetime().date(), time.to_datetime().time());
        format!("{date}T{:02}:{:02}:{:02}Z", time.hour(), time.minute(), time.second())
    };
    let constraints = it.basic_constraints().ok()?.map(|extension| extension.value);
    let path_length = constraints.map(|it| it.path_len_constraint.map_or(-1, i64::from));
    let mut all = shared_fields(it.subject(), it.public_key(), it.extensions())?;
    all["Raw"] = base64(der);
    all["RawTBSCertificate"] = base64(it.tbs_certificate.as_ref());
    all["RawIssuer"] = base64(it.issuer().as_raw());
    all["Signature"] = base64(&it.signature_value.data);
    all["SerialNumber"] = it.serial.iter_u64_digits().next().unwrap_or(0).cast_signed().into();
    all["Issuer"] = name(it.issuer());
    all["NotBefore"] = time(it.validity().not_before).into();
    all["NotAfter"] = time(it.validity().not_after).into();
    all["KeyUsage"] = it.key_usage().ok()?.map_or(0, |usage| usage.value.flags).into();
    all["BasicConstraintsValid"] = constraints.is_some().into();
    all["IsCA"] = it.is_ca().into();
    all["MaxPathLen"] = path_length.unwrap_or(0).into();
    all["MaxPathLenZero"] = (path_length == Some(0)).into();
    add_purposes(&mut all, it.extensions());
    let limits = it.name_constraints().ok()?;
    all["PermittedDNSDomainsCritical"] = limits.as_ref().is_some_and(|it| it.critical).into();
    let limits = limits.map(|extension| extension.value);
    add_subtrees(&mut all, "Permitted", limits.and_then(|it| it.permitted_subtrees.as_deref()));
    add_subtrees(&mut all, "Excluded", limits.and_then(|it| it.excluded_subtrees.as_deref()));
    Some(all)
}

fn request(der: &[u8]) -> Option<Json> {
    let ([], it) = X509CertificationRequest::from_der(der).ok()? else { return None };
    let info = &it.certification_request_info;
    let extensions = info.iter_attributes().find_map(|it| match it.parsed_attribute() {
        ParsedCriAttribute::ExtensionRequest(wanted) => Some(&wanted.extensions[..]),
        _ => None,
    });
    let mut all = shared_fields(&info.subject, &info.subject_pki, extensions.unwrap_or_default())?;
    all["Raw"] = base64(der);
    all["RawTBSCertificateRequest"] = base64(info.raw);
    all["Signature"] = base64(&it.signature_value.data);
    all["Version"] = info.version.0.into();
    all["Subject"] = name(&info.subject);
    Some(all)
}

fn shared_fields(
    subject: &X509Name<'_>,
    key: &SubjectPublicKeyInfo<'_>,
    extensions: &[X509Extension<'_>],
) -> Option<Json> {
    let PublicKey::RSA(rsa) = key.parsed().ok()? else { return None };
    let modulus = Some(rsa.modulus).filter(|bytes| bytes.len() <= MAX_MODULUS_BYTES)?;
    let describe = |it: &X509Extension<'_>| json!({"Id": arcs(&it.oid), "Critical": it.critical, "Value": base64(it.value)});
    let mut all = json!({
        "RawSubject": base64(subject.as_raw()),
        "RawSubjectPublicKeyInfo": base64(key.raw),
        "PublicKeyAlgorithm": 1,
        "PublicKey": {"N": BigUint::from_bytes_be(modulus).to_string(), "E": rsa.try_exponent().ok()?},
        "Extensions": list(extensions.iter().map(describe)),
        "ExtraExtensions": null,
        "DNSNames": null,
        "EmailAddresses": null,
        "IPAddresses": null,
    });
    for extension in extensions {
        let ParsedExtension::SubjectAlternativeName(names) = extension.parsed_extension() else {
            continue;
        };
        for name in &names.general_names {
            match *name {
                GeneralName::DNSName(text) => push(&mut all["DNSNames"], text),
                GeneralName::RFC822Name(text) => push(&mut all["EmailAddresses"], text),
                GeneralName::IPAddress(octets) => push(&mut all["IPAddresses"], address(octets)?),
                _ => {}
            }
        }
    }
    Some(all)
}

/// What a certificate is for, and where to ask about it.
fn add_purposes(all: &mut Json, extensions: &[X509Extension<'_>]) {
    let [mut usages, mut key_id, mut ocsp, mut issuers, mut crls, mut policies] =
        [const { Json::Null }; 6];
    for extension in extensions {
        match extension.parsed_extension() {
            ParsedExtension::ExtendedKeyUsage(it) => {
                let numbered = [
                    (0, it.any),
                    (1, it.server_auth),
                    (2, it.client_auth),
                    (3, it.code_signing),
                    (4, it.email_protection),
                    (8, it.time_stamping),
                    (9, it.ocsp_signing),
                ];
                usages = list(numbered.into_iter().filter(|it| it.1).map(|it| it.0));
            }
            ParsedExtension::AuthorityKeyIdentifier(it) => {
                key_id = it.key_identifier.as_ref().map(|id| base64(id.0)).into();
            }
            ParsedExtension::AuthorityInfoAccess(access) => {
                let by = |method| {
                    let all = access.iter().filter(|it| it.access_method.to_id_string() == method);
                    list(all.filter_map(|it| uri(&it.access_location)))
                };
                (ocsp, issuers) = (by("1.3.6.1.5.5.7.48.1"), by("1.3.6.1.5.5.7.48.2"));
            }
            ParsedExtension::CRLDistributionPoints(points) => {
                let names = points.iter().filter_map(|it| match &it.distribution_point {
                    Some(DistributionPointName::FullName(names)) => Some(names),
                    _ => None,
                });
                crls = list(names.flatten().filter_map(uri));
            }
            ParsedExtension::CertificatePolicies(listed) => {
                policies = list(listed.iter().map(|it| arcs(&it.policy_id)));
            }
            _ => {}
        }
    }
    all["ExtKeyUsage"] = usages;
    all["AuthorityKeyId"] = key_id;
    all["OCSPServer"] = ocsp;
    all["IssuingCertificateURL"] = issuers;
    all["CRLDistributionPoints"] = crls;
    all["PolicyIdentifiers"] = policies;
}

fn add_subtrees(all: &mut Json, prefix: &str, subtrees: Option<&[GeneralSubtree<'_>]>) {
    let [mut domains, mut ranges, mut emails, mut uris] = [const { Json::Null }; 4];
    for subtree in subtrees.unwrap_or_default() {
        match subtree.base {
            GeneralName::DNSName(text) => push(&mut domains, text),
            GeneralName::RFC822Name(text) => push(&mut emails, text),
            GeneralName::URI(text) => push(&mut uris, text),
            GeneralName::IPAddress(octets) => {
                let (ip, mask) = octets.split_at(octets.len() / 2);
                push(&mut ranges, json!({"IP": address(ip), "Mask": base64(mask)}));
            }
            _ => {}
        }
    }
    all[format!("{prefix}DNSDomains")] = domains;
    all[format!("{prefix}IPRanges")] = ranges;
    all[format!("{prefix}EmailAddresses")] = emails;
    all[format!("{prefix}URIDomains")] = uris;
}

fn name(name: &X509Name<'_>) -> Json {
    let of = |arc: u8| {
        let id = format!("2.5.4.{arc}");
        let all = name.iter_attributes().filter(move |it| it.attr_type().to_id_string() == id);
        all.filter_map(|it| it.as_str().ok())
    };
    let attributes = name.iter_attributes();
    json!({
        "CommonName": of(3).last().unwrap_or_default(),
        "SerialNumber": of(5).last().unwrap_or_default(),
        "Country": list(of(6)),
        "Locality": list(of(7)),
        "Province": list(of(8)),
        "StreetAddress": list(of(9)),
        "Organization": list(of(10)),
        "OrganizationalUnit": list(of(11)),
        "PostalCode": list(of(17)),
        "Names": list(attributes.map(|it| json!({"Type": arcs(it.attr_type()), "Value": it.as_str().ok()}))),
        "ExtraNames": null,
    })
}

fn uri<'n>(name: &GeneralName<'n>) -> Option<&'n str> {
    if let GeneralName::URI(text) = name { Some(text) } else { None }
}

fn address(octets: &[u8]) -> Option<String> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    let either = v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
    either.ok().map(|ip| ip.to_canonical().to_string())
}

fn arcs(oid: &Oid<'_>) -> Json {
    list(oid.iter().into_iter().flatten())
}

fn base64(bytes: &[u8]) -> Json {
    BASE64_STANDARD.encode(bytes).into()
}

fn list(items: impl Iterator<Item = impl Into<Json>>) -> Json {
    let items: Vec<Json> = items.map(Into::into).collect();
    if items.is_empty() { Json::Null } else { items.into() }
}

fn push(list: &mut Json, item: impl Into<Json>) {
    match list {
        Json::Array(items) => items.push(item.into()),
        empty => *empty = vec![item.into()].into(),
    }
}
