//! One URL of a hook: a JSON POST with a timeout and a bounded reply, and no redirects or proxies.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use http::{StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;

use crate::{
    cluster::{retry_after, with_causes},
    reconcile::Failure,
    tracking::Endpoint,
};

const MAX_REPLY_MIB: usize = 8;

pub(super) struct Caller {
    name: &'static str,
    url: http::Uri,
    timeout: Duration,
    client: Result<Client<HttpsConnector<HttpConnector>, Full<Bytes>>, rustls::Error>,
}

impl Caller {
    pub(super) fn new(name: &'static str, endpoint: &Endpoint) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(endpoint.authorities.iter().cloned());
        if endpoint.authorities.is_empty() && endpoint.url.scheme_str() == Some("https") {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map(|tls| {
                let tls = tls.with_root_certificates(roots).with_no_client_auth();
                let connector = HttpsConnectorBuilder::new()
                    .with_tls_config(tls)
                    .https_or_http()
                    .enable_http1();
                Client::builder(TokioExecutor::new())
                    .pool_timer(TokioTimer::new())
                    .build(connector.build())
            });
        Self { name, url: endpoint.url.clone(), timeout: endpoint.timeout, client }
    }

    /// The JSON object of a reply with status 200.
    pub(super) async fn post(&self, request: &Value) -> Result<Value, Failure> {
        let exchange = tokio::time::timeout(self.timeout, self.exchange(request)).await;
        let late = |_| Err(format!("no answer within {:?}", self.timeout));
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

    async fn exchange(&self, request: &Value) -> Result<(http::response::Parts, Bytes), String> {
        let request = http::Request::post(&self.url)
            .header(header::CONTENT_TYPE, "application/json")
            .body(request.to_string().into())
            .map_err(|error| error.to_string())?;
        let client = self.client.as_ref().map_err(ToString::to_string)?;
        let (head, body) =
            client.request(request).await.map_err(|error| with_causes(&error))?.into_parts();
        match Limited::new(body, MAX_REPLY_MIB << 20).collect().await {
            Ok(body) => Ok((head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(format!("the reply is larger than {MAX_REPLY_MIB} MiB"))
            }
            Err(error) => Err(with_causes(&*error)),
        }
    }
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
