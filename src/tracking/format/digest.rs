//! Keyed digests, which stand in for Secret values everywhere outside a review.
//!
//! What goes into each digest is a stored format: changing it without a new version prefix would
//! wake every parent on upgrade. The tests pin it.

use aws_lc_rs::{hmac, rand::SecureRandom};
use serde_json::Value;

use crate::{
    api::{ObjectKey, object},
    labels::Digest,
    tracking::ObjectId,
};

pub(in crate::tracking) const FORMAT_VERSION: &str = "v1";

impl ObjectId {
    pub(crate) fn of(key: &ObjectKey) -> Self {
        Self::new(&key.group, &key.kind, &key.namespace, &key.name)
    }
}

/// The installation's HMAC key.
#[derive(Clone)]
pub(crate) struct Key {
    hmac: hmac::Key,
    id: String,
}

impl Key {
    pub(crate) const LENGTH: usize = 32;

    pub(crate) fn new(material: &[u8]) -> Self {
        let mut key = Self { hmac: hmac::Key::new(hmac::HMAC_SHA256, material), id: String::new() };
        key.id = key.hasher("key id").finish().to_string();
        key.id.truncate(8);
        key
    }

    /// For digests that are never stored.
    pub(crate) fn throwaway() -> Result<Self, &'static str> {
        Self::random_material().map(|material| Self::new(&material))
    }

    pub(crate) fn random_material() -> Result<[u8; Self::LENGTH], &'static str> {
        let mut material = [0; Self::LENGTH];
        let filled = aws_lc_rs::rand::SystemRandom::new().fill(&mut material);
        filled.map(|()| material).map_err(|_| "the system has no source of randomness")
    }

    /// Tells digests under different keys apart, so that a new key is not taken for new content.
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// Digests for different purposes never agree.
    pub(crate) fn digest(&self, purpose: &str, fields: &[&str]) -> Digest {
        fields.iter().fold(self.hasher(purpose), Hasher::field).finish()
    }

    pub(in crate::tracking) fn hasher(&self, purpose: &str) -> Hasher {
        Hasher(hmac::Context::with_key(&self.hmac)).field(purpose)
    }
}

/// An HMAC over length-prefixed fields, so that no two lists of fields read alike.
pub(in crate::tracking) struct Hasher(hmac::Context);

impl Hasher {
    pub(in crate::tracking) fn field(mut self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        self.0.update(&(field.len() as u64).to_be_bytes());
        self.0.update(field);
        self
    }

    /// The same as a field for each, in one step.
    pub(super) fn digests(mut self, digests: &[Digest]) -> Self {
        let mut fields =
            Vec::with_capacity(digests.len() * (size_of::<u64>() + size_of::<Digest>()));
        for digest in digests.iter().map(Digest::as_ref) {
            fields.extend_from_slice(&(digest.len() as u64).to_be_bytes());
            fields.extend_from_slice(digest);
        }
        self.0.update(&fields);
        self
    }

    pub(in crate::tracking) fn finish(self) -> Digest {
        Digest::truncate(self.0.sign().as_ref())
    }
}

/// All that Lanyard keeps of an object's content: its keys, and digests in place of values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Content {
    /// Sorted by key.
    values: Vec<(String, Digest)>,
    whole: Digest,
}

impl Content {
    pub(crate) fn of_data(key: &Key, id: ObjectId, object: &Value) -> Self {
        let digest = |name: &str, value: &str| {
            key.hasher("value").field(id.0).field(name).field(value).finish()
        };
        let mut values: Vec<_> = object::entries(&object["data"])
            .chain(object::entries(&object["binaryData"]))
            .map(|(name, value)| (name.to_owned(), digest(name, value)))
            .collect();
        values.sort_unstable();
        values.shrink_to_fit();
        let head = key.hasher("fingerprint").field(id.0).field(object::text(&object["type"]));
        let whole = values.iter().fold(head, |hasher, (_, value)| hasher.field(value)).finish();
        Self { values, whole }
    }

    /// For a kind that has no keys.
    pub(in crate::tracking) fn of_other(key: &Key, id: ObjectId, essence: Value) -> Self {
        Self {
            values: Vec::new(),
            whole: key
                .hasher("essence")
                .field(id.0)
                .field(object::canonical_json(essence))
                .finish(),
        }
    }

    pub(in crate::tracking) fn keys(&self) -> Vec<&str> {
        self.values.iter().map(|(key, _)| key.as_str()).collect()
    }

    pub(in crate::tracking) fn fingerprint(&self, key: &Key) -> String {
        format!("{FORMAT_VERSION}.{}.{}", key.id(), self.whole)
    }

    /// Whether both have the same in these keys, or else in all.
    pub(in crate::tracking) fn agrees_with(&self, other: &Self, keys: Option<&[String]>) -> bool {
        keys.map_or(self.whole == other.whole, |keys| {
            keys.iter().all(|key| self.value(key) == other.value(key))
        })
    }

    pub(in crate::tracking) fn whole(&self) -> Digest {
        self.whole
    }

    pub(in crate::tracking) fn value(&self, name: &str) -> Option<Digest> {
        let found = self.values.binary_search_by(|(candidate, _)| candidate.as_str().cmp(name));
        found.ok().map(|index| self.values[index].1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tracking::tests::key;

    fn fingerprint(name: &str, secret: &Value) -> String {
        Content::of_data(&key(), ObjectId::new("", "Secret", "shop", name), secret)
            .fingerprint(&key())
    }

    #[test]
    fn ids_are_what_anyone_can_compute() {
        let id = ObjectId::new("", "Namespace", "", "shop");
        assert_eq!(id.to_string(), "c60c27324291bb23a4b13db77db54f4a");
    }

    #[test]
    fn the_stored_fingerprint_format_is_stable() {
        let secret = json!({"type": "Opaque", "data": {"password": "b25l", "user": "YXBw"}});
        assert_eq!(fingerprint("db", &secret), "v1.74b0eaea.5303556ea690923480d67b55ce61eed0");
    }

    #[test]
    fn a_fingerprint_covers_place_type_and_data_and_nothing_else() {
        let base = fingerprint("db", &json!({"type": "Opaque", "data": {"ab": "c", "e": ""}}));
        let relabelled = json!({"metadata": {"labels": {"a": "b"}}, "type": "Opaque", "data": {"ab": "c", "e": null}});
        assert_eq!(fingerprint("db", &relabelled), base);
        assert_ne!(fingerprint("copy", &relabelled), base);
        for changed in [
            json!({"type": "other", "data": {"ab": "c", "e": ""}}),
            json!({"type": "Opaque", "data": {"a": "bc", "e": ""}}),
            json!({"type": "Opaque", "data": {"ab": "c"}}),
        ] {
            assert_ne!(fingerprint("db", &changed), base, "{changed}");
        }
    }

    #[test]
    fn a_guess_cannot_be_tested_without_the_key() {
        let (id, secret) =
            (ObjectId::new("", "Secret", "shop", "db"), json!({"data": {"pin": "MTIzNA=="}}));
        let under = |key: &Key| Content::of_data(key, id, &secret).whole();
        assert_ne!(under(&key()), under(&Key::new(b"another key")));
    }
}
