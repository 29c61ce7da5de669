//! Binds to a service through a broker, with credentials from a three-tier fallback chain.

use std::time::Duration;

use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use hyper_util::{client::legacy, rt::TokioExecutor};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use lanyard::{Builder, Failure, Outcome, Reconciler, Request};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct ServiceBinding {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    secret_name: String,
}

struct Binder(Client);

impl Reconciler for Binder {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let ServiceBinding { metadata, spec } = request.parent()?;
        let id = metadata.uid.unwrap_or_default();
        let credentials: Option<Secret> = request.related("credentials")?.pop();
        let credentials =
            credentials.ok_or_else(|| Failure::because("Missing", "cannot call the broker"))?;
        if request.is_finalizing() {
            call_broker(&credentials, Method::DELETE, &id).await?;
            return Ok(Outcome::new());
        }
        let bound = call_broker(&credentials, Method::PUT, &id).await?;
        let owner = json!({"apiVersion": "example.com/v1", "kind": "ServiceBinding", "name": metadata.name, "uid": id});
        let login = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": spec.secret_name, "ownerReferences": [owner]},
            "stringData": {"password": bound["password"]},
        });
        Api::<Secret>::namespaced(self.0.clone(), &metadata.namespace.unwrap_or_default())
            .patch(&spec.secret_name, &PatchParams::apply("service-binding"), &Patch::Apply(login))
            .await?;
        let source =
            format!("{}/{}", credentials.namespace().unwrap_or_default(), credentials.name_any());
        Ok(Outcome::new().status(json!({"credentialsFrom": source})))
    }
}

async fn call_broker(credentials: &Secret, method: Method, id: &str) -> Result<Value, Failure> {
    let text = |key: &str| {
        let value = credentials.data.as_ref().and_then(|data| data.get(key));
        String::from_utf8_lossy(value.map_or(&[], |value| &value.0)).into_owned()
    };
    let request = http::Request::builder()
        .method(method)
        .uri(format!("{}/bindings/{id}", text("url")))
        .header(header::AUTHORIZATION, format!("Bearer {}", text("token")))
        .body(String::new())?;
    let client = legacy::Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request).await?.into_parts();
    if head.status == StatusCode::TOO_MANY_REQUESTS {
        let seconds =
            head.headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
        return Err(Failure::throttled(seconds.map(Duration::from_secs)));
    }
    let answer: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    if head.status.is_success() {
        return Ok(answer);
    }
    Err(Failure::because(
        "BrokerRefused",
        answer["description"].as_str().unwrap_or(head.status.as_str()),
    ))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut lanyard = Builder::from_args();
    if std::env::var_os("BESIDE_INSTALLATION").is_some() {
        lanyard = lanyard.beside_installation();
    }
    let binder = Binder(Client::try_default().await?);
    Ok(lanyard.reconciler("service-bindings", binder).run().await?)
}
