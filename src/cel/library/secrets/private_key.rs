//! Private keys in PKCS #1, PKCS #8 and SEC 1. A policy learns a key's kind and size and whether it
//! belongs to a certificate; no part of the key itself becomes a value.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING,
    EcdsaKeyPair, Ed25519KeyPair,
};
use x509_parser::asn1_rs::{Any, Class, FromDer, Tag, oid};
use x509_parser::certificate::X509Certificate;

use super::certificate::with_certificates;
use super::{
    Cost, Invocation, Overload, function, holds, input, parser, pem, record, scan_bytes, succeeds,
};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

/// Deriving a public key takes a multiplication on the curve.
const KEY_PAIR_COST: u64 = 5_000;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Bytes, Int, String};
    let key = Type::object(
        "lanyard.PrivateKey",
        [("algorithm", String), ("size", Int), ("encoding", String)],
    );
    let mut all = parser("privateKey", &key, describe);
    all.extend(parser("isPrivateKey", &Bool, |call| succeeds(describe(call))));
    all.extend([[Bytes, Bytes], [Bytes, String], [String, Bytes], [String, String]].map(
        |inputs| {
            function("isKeyPair", inputs, Bool, |call| holds(is_key_pair(call)))
                .cost(Cost::Priced(|arguments| KEY_PAIR_COST + scan_bytes(arguments)))
        },
    ));
    all
}

fn describe<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let blocks = pem::blocks(input(call, 0)?)?;
    let (key, encoding) = PrivateKey::first_of(&blocks)?;
    let fields = [
        ("algorithm", key.public.algorithm.name().into()),
        ("size", key.public.size().into()),
        ("encoding", encoding.into()),
    ];
    record(fields, call.meter)
}

fn is_key_pair(call: &mut Invocation<'_, '_>) -> Result<bool> {
    let blocks = pem::blocks(input(call, 1)?)?;
    let (key, _) = PrivateKey::first_of(&blocks)?;
    with_certificates(call, |chain, _| Ok(key.belongs_to(&PublicKey::of(&chain[0]))))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Algorithm {
    Rsa,
    /// With the size of the NIST curve, or 0 for any other.
    Ecdsa(usize),
    Ed25519,
    Unknown,
}

impl Algorithm {
    /// From the content of an object identifier, and its parameters.
    fn identify(id: &[u8], parameters: Option<&Any<'_>>) -> Self {
        if id == oid!(raw 1.2.840.113549.1.1.1) || id == oid!(raw 1.2.840.113549.1.1.10) {
            Self::Rsa
        } else if id == oid!(raw 1.2.840.10045.2.1) {
            Self::on_curve(parameters)
        } else if id == oid!(raw 1.3.101.112) {
            Self::Ed25519
        } else {
            Self::Unknown
        }
    }

    fn on_curve(curve: Option<&Any<'_>>) -> Self {
        let sizes: [(&[u8], usize); 4] = [
            (&oid!(raw 1.3.132.0.33), 224),
            (&oid!(raw 1.2.840.10045.3.1.7), 256),
            (&oid!(raw 1.3.132.0.34), 384),
            (&oid!(raw 1.3.132.0.35), 521),
        ];
        let known = sizes.into_iter().find(|(id, _)| curve.is_some_and(|curve| curve.data == *id));
        Self::Ecdsa(known.map_or(0, |(_, size)| size))
    }

    /// The names that cert-manager uses.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rsa => "RSA",
            Self::Ecdsa(_) => "ECDSA",
            Self::Ed25519 => "Ed25519",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(PartialEq)]
pub(super) struct PublicKey<'d> {
    pub(super) algorithm: Algorithm,
    /// The modulus and the exponent, or a point; empty where a private key leaves it out.
    parts: Vec<&'d [u8]>,
}

impl<'d> PublicKey<'d> {
    pub(super) fn of(certificate: &'d X509Certificate<'_>) -> Self {
        let info = certificate.public_key();
        let algorithm =
            Algorithm::identify(info.algorithm.algorithm.as_bytes(), info.algorithm.parameters());
        let content: &[u8] = &info.subject_public_key.data;
        let parts = match algorithm {
            Algorithm::Rsa => {
                sequence(content).unwrap_or_default().iter().map(|number| number.data).collect()
            }
            _ => vec![content],
        };
        Self { algorithm, parts }
    }

    /// In bits.
    pub(super) fn size(&self) -> usize {
        match self.algorithm {
            Algorithm::Rsa => {
                let modulus = self.parts.first().copied().unwrap_or_default();
                let first = modulus.iter().position(|byte| *byte != 0);
                first.map_or(0, |first| {
                    8 * (modulus.len() - first) - modulus[first].leading_zeros() as usize
                })
            }
            Algorithm::Ecdsa(size) => size,
            Algorithm::Ed25519 => 256,
            Algorithm::Unknown => 0,
        }
    }
}

struct PrivateKey<'d> {
    public: PublicKey<'d>,
    /// The scalar or the seed of a key on a curve.
    secret: &'d [u8],
}

impl<'d> PrivateKey<'d> {
    /// The first key and the name of its encoding. Like Go, it goes by the content, not the label.
    fn first_of(blocks: &'d [pem::Block<'_>]) -> Result<(Self, &'static str)> {
        let block = blocks.iter().find(|block| block.label.ends_with("PRIVATE KEY"));
        let der = &block.ok_or_else(|| EvalError::new("no private key found"))?.der;
        (Self::pkcs8(der).map(|key| (key, "PKCS8")))
            .or_else(|| Self::pkcs1(der).map(|key| (key, "PKCS1")))
            .or_else(|| Self::sec1(der, None).map(|key| (key, "SEC1")))
            .ok_or_else(|| {
                EvalError::new("the private key is malformed, encrypted or of an unknown kind")
            })
    }

    fn pkcs8(der: &'d [u8]) -> Option<Self> {
        let fields = sequence(der)?;
        let [_version, identifier, key, ..] = fields.as_slice() else {
            return None;
        };
        let identifier = elements(content(identifier, Tag::Sequence)?)?;
        let key = content(key, Tag::OctetString)?;
        match Algorithm::identify(content(identifier.first()?, Tag::Oid)?, identifier.get(1)) {
            Algorithm::Rsa => Self::pkcs1(key),
            curve @ Algorithm::Ecdsa(_) => Self::sec1(key, Some(curve)),
            algorithm @ Algorithm::Ed25519 => Some(Self {
                public: PublicKey { algorithm, parts: Vec::new() },
                secret: content(elements(key)?.first()?, Tag::OctetString)
                    .filter(|seed| seed.len() == 32)?,
            }),
            Algorithm::Unknown => None,
        }
    }

    fn pkcs1(der: &'d [u8]) -> Option<Self> {
        let fields = sequence(der)?;
        // The version, the two public numbers and the six private ones.
        let numbers = fields.get(..9)?.iter().map(|field| content(field, Tag::Integer));
        let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
        Some(Self {
            public: PublicKey { algorithm: Algorithm::Rsa, parts: numbers[1..3].to_vec() },
            secret: &[],
        })
    }

    fn sec1(der: &'d [u8], curve: Option<Algorithm>) -> Option<Self> {
        let fields = sequence(der)?;
        let tagged = |number| {
            let is_wanted = |field: &&Any<'_>| {
                field.class() == Class::ContextSpecific && field.tag() == Tag(number)
            };
            elements(fields.iter().find(is_wanted)?.data)?.pop()
        };
        // A bit string starts with the number of bits that it leaves unused.
        let point = tagged(1).and_then(|point| content(&point, Tag::BitString)?.get(1..));
        Some(Self {
            public: PublicKey {
                algorithm: curve.or_else(|| Some(Algorithm::on_curve(Some(&tagged(0)?))))?,
                parts: point.into_iter().collect(),
            },
            secret: content(fields.get(1)?, Tag::OctetString)?,
        })
    }

    /// Derives the public key on the usual curves; otherwise compares the one stored with the key.
    fn belongs_to(&self, public: &PublicKey<'_>) -> bool {
        let point = public.parts.first().copied().unwrap_or_default();
        let derives = |signing, length: usize| {
            let padding = vec![0; length.saturating_sub(self.secret.len())];
            let scalar = [&padding, self.secret].concat();
            EcdsaKeyPair::from_private_key_and_public_key(signing, &scalar, point).is_ok()
        };
        match self.public.algorithm {
            algorithm if algorithm != public.algorithm => false,
            Algorithm::Ecdsa(256) => derives(&ECDSA_P256_SHA256_ASN1_SIGNING, 32),
            Algorithm::Ecdsa(384) => derives(&ECDSA_P384_SHA384_ASN1_SIGNING, 48),
            Algorithm::Ecdsa(521) => derives(&ECDSA_P521_SHA512_ASN1_SIGNING, 66),
            Algorithm::Ed25519 => {
                Ed25519KeyPair::from_seed_and_public_key(self.secret, point).is_ok()
            }
            _ => self.public == *public,
        }
    }
}

/// The members of `der`, which is one sequence.
fn sequence(der: &[u8]) -> Option<Vec<Any<'_>>> {
    match elements(der)?.as_slice() {
        [only] => elements(content(only, Tag::Sequence)?),
        _ => None,
    }
}

/// The DER elements that follow each other in `der`. No structure of a key has more than ten.
fn elements(mut der: &[u8]) -> Option<Vec<Any<'_>>> {
    let mut elements = Vec::new();
    while !der.is_empty() && elements.len() < 10 {
        let (rest, element) = Any::from_der(der).ok()?;
        elements.push(element);
        der = rest;
    }
    der.is_empty().then_some(elements)
}

fn content<'d>(element: &Any<'d>, tag: Tag) -> Option<&'d [u8]> {
    (element.class() == Class::Universal && element.tag() == tag).then_some(element.data)
}
