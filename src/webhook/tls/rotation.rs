//! The content of the Secret that replicas share, and how it moves on.
//!
//! A CA is trusted before it signs, and until it expires:
//!
//! ```text
//! ca.crt   [ A ]      [ A  B ]      [ A  B ]      [ B ]
//! signer     A          A             B             B
//!                 B is made     the API server    A expires
//!                               has had B a while
//! ```

use std::{collections::BTreeMap, time::Duration};

use super::{
    AUTHORITY, CERTIFICATE, KEY,
    authority::{CLOCK_SKEW, Pair, issue, new_authority},
    certificates, names, validity,
};

const AUTHORITY_LIFETIMES: u32 = 10;
const SIGNER: [&str; 2] = ["signer.crt", "signer.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];

/// The Secret's data. Its keys are a stored format.
pub(crate) type Data = BTreeMap<String, String>;

pub(crate) struct Rotation {
    pub(crate) host: String,
    /// Of a leaf.
    pub(crate) lifetime: Duration,
}

impl Rotation {
    /// How long the API server must have had a CA before that signs. It covers a slow watch there.
    pub(crate) fn overlap(&self) -> Duration {
        (self.lifetime / 3).min(Duration::from_hours(1))
    }

    /// What the Secret should hold at `now`. `is_trusted` says that the API server has had its
    /// present `ca.crt` for the [overlap](Self::overlap). Whatever is unusable is made anew.
    pub(crate) fn advance(
        &self,
        stored: &Data,
        now: i64,
        is_trusted: bool,
    ) -> Result<Data, rcgen::Error> {
        let read = |[certificate, key]: [&str; 2]| {
            let pair = Pair {
                certificate: stored.get(certificate)?.clone(),
                key: stored.get(key)?.clone(),
            };
            (is_pair(&pair) && age(&pair.certificate, now)? < 1.0).then_some(pair)
        };
        let new = || new_authority(now, self.lifetime * AUTHORITY_LIFETIMES);
        let is_past =
            |pair: &Pair, share| age(&pair.certificate, now).is_none_or(|age| age >= share);
        let (mut leaf, mut next) = (read([CERTIFICATE, KEY]), read(NEXT));
        let signer = match read(SIGNER) {
            Some(signer) if !(is_trusted && next.is_some()) => signer,
            _ => {
                leaf = None;
                next.take().map_or_else(new, Ok)?
            }
        };
        if next.is_none() && is_past(&signer, 0.5) {
            next = Some(new()?);
        }
        let names_host = |leaf: &Pair| {
            certificates(leaf.certificate.as_bytes())
                .is_ok_and(|chain| names(&chain[0], &self.host))
        };
        let leaf = match leaf.filter(|leaf| !is_past(leaf, 2.0 / 3.0) && names_host(leaf)) {
            Some(leaf) => leaf,
            None => issue(&signer, vec![self.host.clone()], now, self.lifetime)?,
        };
        let blocks = stored.get(AUTHORITY).and_then(|text| pem::parse_many(text).ok());
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let mut bundle: Vec<_> =
            blocks.iter().flatten().map(|block| pem::encode_config(block, config)).collect();
        bundle.retain(|pem| age(pem, now).is_some_and(|age| age < 1.0));
        for authority in [&signer].into_iter().chain(&next) {
            if !bundle.contains(&authority.certificate) {
                bundle.push(authority.certificate.clone());
            }
        }
        let mut data = Data::from([(AUTHORITY.to_owned(), bundle.concat())]);
        for ([certificate, key], pair) in
            [([CERTIFICATE, KEY], leaf), (SIGNER, signer)].into_iter().chain(Some(NEXT).zip(next))
        {
            data.extend([(certificate.to_owned(), pair.certificate), (key.to_owned(), pair.key)]);
        }
        Ok(data)
    }
}

fn is_pair(pair: &Pair) -> bool {
    use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
    let parts = certificates(pair.certificate.as_bytes())
        .ok()
        .zip(PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).ok());
    parts.is_some_and(|(chain, key)| {
        rustls::sign::CertifiedKey::from_der(chain, key, &super::provider()).is_ok()
    })
}

/// The share of its life that is over.
fn age(pem: &str, now: i64) -> Option<f64> {
    let (start, end) = validity(certificates(pem.as_bytes()).ok()?.first()?)?;
    let made = start.saturating_add_unsigned(CLOCK_SKEW.as_secs());
    let since_made =
        |time: i64| Duration::from_secs(time.saturating_sub(made).try_into().unwrap_or(0));
    Some(if now >= end { 1.0 } else { since_made(now).div_duration_f64(since_made(end)) })
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore, client::verify_server_cert_signed_by_trust_anchor, pki_types::UnixTime,
        server::ParsedCertificate,
    };

    use super::*;

    const START: i64 = 1_800_000_000;
    const DAY: i64 = 86_400;

    fn rotation() -> Rotation {
        Rotation {
            host: "lanyard.lanyard-system.svc".to_owned(),
            lifetime: Duration::from_hours(30 * 24),
        }
    }

    fn trusts(bundle: &Data, served: &Data, now: i64) -> bool {
        let mut roots = RootCertStore::empty();
        let valid = certificates(bundle[AUTHORITY].as_bytes()).unwrap().into_iter();
        roots.add_parsable_certificates(valid.filter(|root| validity(root).unwrap().1 > now));
        let leaf = &certificates(served[CERTIFICATE].as_bytes()).unwrap()[0];
        let time = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
        let algorithms = super::super::provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(leaf).unwrap(),
            &roots,
            &[],
            time,
            algorithms,
        )
        .is_ok()
    }

    #[test]
    fn a_replica_or_an_api_server_that_is_one_step_behind_never_fails_a_call() {
        let mut data = rotation().advance(&Data::new(), START, false).unwrap();
        let (mut is_trusted, mut signers, mut writes) = (false, 1, 0);
        for now in (START..START + 700 * DAY).step_by(2 * 86_400) {
            let next = rotation().advance(&data, now, is_trusted).unwrap();
            assert!(
                trusts(&data, &next, now) && trusts(&next, &data, now),
                "day {}",
                (now - START) / DAY
            );
            assert!(next[AUTHORITY].matches("BEGIN").count() <= 3);
            is_trusted = next[AUTHORITY] == data[AUTHORITY];
            assert!(is_trusted || now >= START + 150 * DAY, "a new leaf needs no new bundle");
            signers += usize::from(next[SIGNER[0]] != data[SIGNER[0]]);
            writes += usize::from(next != data);
            data = next;
        }
        assert!(signers == 5 && writes < 50, "{signers} {writes}");
    }

    #[test]
    fn what_has_expired_or_is_damaged_is_made_anew() {
        let first = rotation().advance(&Data::new(), START, false).unwrap();
        let late = START + 400 * DAY;
        let renewed = rotation().advance(&first, late, false).unwrap();
        assert!(trusts(&renewed, &renewed, late));
        for key in first.keys() {
            let mut damaged = first.clone();
            damaged.insert(key.clone(), renewed[KEY].clone());
            let mended = rotation().advance(&damaged, START, false).unwrap();
            assert!(trusts(&mended, &mended, START), "{key}");
        }
    }
}
