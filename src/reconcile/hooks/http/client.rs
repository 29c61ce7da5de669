//! One URL of a hook: a JSON POST with a timeout and a bounded reply, and no redirects or proxies.

use std::sync::Arc;

use futures::future::OptionFuture;
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;

use super::{
    Question,
    credentials::{Identity, Tokens},
};
use crate::{
    cluster::{self, retry_after, with_causes},
    reconcile::Failure,
    tracking::Endpoint,
};

const MAX_REPLY_MIB: usize = 8;

type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(super) struct Caller {
    name: &'static str,
    endpoint: Endpoint,
    roots: Arc<RootCertStore>,
    cluster: cluster::Client,
    /// With the version of the identity that it presents. Its connections go when that changes.
    client: Mutex<Option<(Option<String>, HttpClient)>>,
}

impl Caller {
    pub(super) fn new(name: &'static str, endpoint: &Endpoint, cluster: &cluster::Client) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(endpoint.authorities.iter().cloned());
        if endpoint.authorities.is_empty() && endpoint.url.scheme_str() == Some("https") {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let (endpoint, cluster) = (endpoint.clone(), cluster.clone());
        Self { name, endpoint, roots: roots.into(), cluster, client: Mutex::default() }
    }

    fn client_for(&self, identity: Option<Identity>) -> Result<HttpClient, rustls::Error> {
        let (version, mut known) =
            (identity.as_ref().map(|it| it.version.clone()), self.client.lock());
        if let Some((_, client)) = known.as_ref().filter(|(known, _)| *known == version) {
            return Ok(client.clone());
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let tls = match identity {
            Some(Identity { chain, key, .. }) => tls.with_client_auth_cert(chain, key)?,
            None => tls.with_no_client_auth(),
        };
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector.build());
        Ok(known.insert((version, client)).1.clone())
    }

    pub(super) async fn read_token(&self, tokens: &mut Tokens) {
        if let Some(authorization) = &self.endpoint.authorization {
            tokens.add(&self.cluster, authorization).await;
        }
    }

    async fn credentials(
        &self,
        tokens: &Tokens,
    ) -> Result<(HttpClient, Option<HeaderValue>), String> {
        let Endpoint { authorization, client_tls, .. } = &self.endpoint;
        let identity =
            OptionFuture::from(client_tls.as_ref().map(|it| Identity::read(&self.cluster, it)));
        let client = (identity.await.transpose())
            .and_then(|identity| self.client_for(identity).map_err(|error| error.to_string()))
            .map_err(|cause| format!("clientTLS: {cause}"))?;
        Ok((
            client,
            tokens
                .header(authorization.as_ref())
                .map_err(|cause| format!("authorization: {cause}"))?,
        ))
    }

    /// The JSON object of a reply with status 200.
    pub(super) async fn post(
        &self,
        request: &Question<'_>,
        tokens: &Tokens,
    ) -> Result<Value, Failure> {
        let (client, token) =
            self.credentials(tokens).await.map_err(|cause| self.failure(&cause))?;
        let timeout = self.endpoint.timeout;
        let exchange = tokio::time::timeout(timeout, self.exchange(&client, token, request)).await;
        let late = |_| Err(format!("no answer within {timeout:?}"));
        let (head, body) = exchange.unwrap_or_else(late).map_err(|cause| self.failure(&cause))?;
        let retry_after = retry_after(&head.headers);
        match head.status {
            StatusCode::OK => {
                let answer = serde_json::from_slice(&body).ok().filter(Value::is_object);
                answer.ok_or_else(|| self.invalid("the reply is not a JSON object"))
            }
            StatusCode::TOO_MANY_REQUESTS => Err(Failure::throttled(retry_after)),
            status if status.is_redirection() => {
                Err(self.failure(&format!("{status}; redirects are not followed")))
            }
            status => {
                let cause = format!("{status}: {}", cause_in(&body));
                Err(Failure { retry_after, ..self.failure(cause.trim_end_matches(": ")) })
            }
        }
    }

    pub(super) fn invalid(&self, cause: &str) -> Failure {
        Failure::because("InvalidAnswer", format!("{}: {cause}", self.name))
    }

    fn failure(&self, cause: &str) -> Failure {
        Failure::because("HookFailed", format!("{}: {cause}", self.name))
    }

    async fn exchange(
        &self,
        client: &HttpClient,
        token: Option<HeaderValue>,
        body: &Question<'_>,
    ) -> Result<(http::response::Parts, Bytes), String> {
        let mut request = http::Request::post(&self.endpoint.url)
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body).map_err(|error| error.to_string())?.into())
            .map_err(|error| error.to_string())?;
        request.headers_mut().extend(token.map(|token| (header::AUTHORIZATION, token)));
        let (head, body) =
            client.request(request).await.map_err(|error| with_causes(&error))?.into_parts();
        let (mut body, mut bytes) = (Limited::new(body, MAX_REPLY_MIB << 20), Vec::new());
        while let Some(frame) = body.frame().await {
            match frame {
                Ok(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Err(error) if error.is::<LengthLimitError>() => {
                    return Err(format!("the reply is larger than {MAX_REPLY_MIB} MiB"));
                }
                // Python's server ends a reply by closing the socket, without ending TLS.
                Err(_) if is_whole_object(&bytes) => break,
                Err(error) => return Err(with_causes(&*error)),
            }
        }
        Ok((head, bytes.into()))
    }
}

/// One that was cut short does not parse.
fn is_whole_object(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body).is_ok_and(|reply| reply.is_object())
}

/// The line of an error reply that says what is wrong: not its stack trace, and not a web page.
fn cause_in(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let field = ["message", "error", "description"].iter().find_map(|field| json[field].as_str());
    let text = field.map_or_else(|| String::from_utf8_lossy(body), Into::into);
    let mut lines = text.trim().lines();
    match lines.next().unwrap_or_default() {
        first if first.starts_with("Traceback") => lines.last().unwrap_or(first),
        first if first.starts_with('<') => "",
        first => first,
    }
    .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cause_is_taken_from_an_error_reply() {
        for (body, cause) in [
            (r#"{"code": 7, "description": "database is stopped"}"#, "database is stopped"),
            (
                "Traceback (most recent call last):\n  File \"a.py\"\nKeyError: 'x'\n",
                "KeyError: 'x'",
            ),
            ("Error: boom\n    at sync (a.js:1:1)", "Error: boom"),
            ("<!DOCTYPE HTML>\n<html>", ""),
        ] {
            assert_eq!(cause_in(body.as_bytes()), cause);
        }
    }
}
