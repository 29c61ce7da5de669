//! What Lanyard shows a hook to prove who it is. Each call reads the Secrets anew, so none is stale.

use http::HeaderValue;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::{
    api::{
        ObjectKey,
        hook::{Authorization, ClientTls, SecretKeyRef},
        object,
    },
    cluster::{Client, Resource},
};

/// A shorter token may be part of a name by chance.
const SHORTEST_IN_NAME: usize = 16;

/// The tokens of a hook's URLs, read once for a call, or why one could not be.
#[derive(Default)]
pub(in crate::reconcile) struct Tokens(Vec<(Authorization, Result<Token, String>)>);

struct Token {
    header: HeaderValue,
    /// A Secret with no other key.
    secret: Value,
}

pub(super) struct Identity {
    /// The uid and resource version of its Secret.
    pub(super) version: String,
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) key: PrivateKeyDer<'static>,
}

impl Tokens {
    pub(super) async fn add(&mut self, cluster: &Client, spec: &Authorization) {
        if self.0.iter().all(|(known, _)| known != spec) {
            self.0.push((spec.clone(), Token::read(cluster, spec).await));
        }
    }

    pub(super) fn header(
        &self,
        spec: Option<&Authorization>,
    ) -> Result<Option<HeaderValue>, &String> {
        let found = self.0.iter().find(|(known, _)| Some(known) == spec);
        found.map(|(_, token)| Ok(token.as_ref()?.header.clone())).transpose()
    }

    /// Whether the name holds a whole token.
    pub(in crate::reconcile) fn are_in(&self, name: &str) -> bool {
        let headers =
            self.0.iter().filter_map(|(_, token)| token.as_ref().ok()?.header.to_str().ok());
        let mut tokens = headers.filter_map(|header| header.rsplit(' ').next());
        tokens.any(|token| token.len() >= SHORTEST_IN_NAME && name.contains(token))
    }

    pub(in crate::reconcile) fn secrets(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(|(_, token)| Some(&token.as_ref().ok()?.secret))
    }
}

impl Token {
    async fn read(cluster: &Client, spec: &Authorization) -> Result<Self, String> {
        let SecretKeyRef { namespace, name, key } = &spec.secret_ref;
        let secret = read(cluster, namespace, name).await?;
        let scheme = spec.scheme.as_deref().unwrap_or("Bearer");
        let text = [scheme.as_bytes(), value(&secret, key)?.trim_ascii()].join(&b' ');
        let mut header = HeaderValue::from_bytes(&text).map_err(|_| {
            format!("{key:?} of {} does not fit in a header", ObjectKey::of(&secret))
        })?;
        header.set_sensitive(true);
        let secret = Resource::secrets().object(json!({"data": {key: secret["data"][key]}}));
        Ok(Self { header, secret })
    }
}

impl Identity {
    pub(super) async fn read(cluster: &Client, spec: &ClientTls) -> Result<Self, String> {
        let secret = read(cluster, &spec.secret_ref.namespace, &spec.secret_ref.name).await?;
        let chain_key = spec.cert_key.as_deref().unwrap_or("tls.crt");
        let key_key = spec.private_key_key.as_deref().unwrap_or("tls.key");
        // The parser's errors quote the input.
        let not_pem =
            |key, what| format!("{key:?} of {} is not a PEM {what}", ObjectKey::of(&secret));
        let chain: Option<Vec<_>> =
            CertificateDer::pem_slice_iter(&value(&secret, chain_key)?).map(Result::ok).collect();
        Ok(Self {
            version: format!("{}/{}", object::uid(&secret), object::resource_version(&secret)),
            chain: chain
                .filter(|it| !it.is_empty())
                .ok_or_else(|| not_pem(chain_key, "certificate"))?,
            key: PrivateKeyDer::from_pem_slice(&value(&secret, key_key)?)
                .map_err(|_| not_pem(key_key, "private key"))?,
        })
    }
}

async fn read(cluster: &Client, namespace: &str, name: &str) -> Result<Value, String> {
    let key = ObjectKey::new("", "Secret", namespace, name);
    let secret = cluster.get(&Resource::secrets(), namespace, name).await;
    secret
        .map_err(|cause| format!("cannot read {key}: {cause}"))?
        .ok_or_else(|| format!("{key} does not exist"))
}

fn value(secret: &Value, key: &str) -> Result<Vec<u8>, String> {
    let found = secret["data"][key].as_str().and_then(object::decode_base64);
    found.ok_or_else(|| format!("{} has no key {key:?}", ObjectKey::of(secret)))
}
