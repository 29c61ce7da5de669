//! The peers that are written in Rust. The benchmark runs itself as one of them.

#[path = "../../src/webhook/connections.rs"]
mod connections;
#[expect(dead_code, reason = "the floor has one reply")]
#[path = "../../src/webhook/listener.rs"]
mod listener;
#[expect(dead_code, unused_imports, reason = "the floor needs only a certificate")]
#[path = "../../src/webhook/tls/mod.rs"]
mod tls;

use std::{process::Command, sync::Arc};

use futures::{StreamExt, future::BoxFuture};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::{reflector, watcher};

use crate::measure::Process;

const FIXED_REPLY: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"bench","allowed":true}}"#;

pub(crate) fn spawn(arguments: &[&str]) -> Process {
    Process::spawn(Command::new(std::env::current_exe().unwrap()).args(arguments))
}

/// Returns false if the arguments name no peer.
pub(crate) fn run(arguments: &[String]) -> bool {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    match arguments {
        [peer, address, certs] if peer == "floor" => runtime().block_on(floor(address, certs)),
        [peer, kubeconfig] if peer == "reflector" => runtime().block_on(reflect(kubeconfig)),
        _ => return false,
    }
    true
}

struct FixedReply;

impl listener::Routes for FixedReply {
    fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> BoxFuture<'static, listener::Response> {
        Box::pin(async {
            request.into_body().collect().await.unwrap();
            listener::reply(StatusCode::OK, "application/json", FIXED_REPLY)
        })
    }
}

/// Lanyard's own listener and TLS, reading each body and answering a fixed reply.
async fn floor(address: &str, certs: &str) {
    let tls =
        tls::Tls::new(None, Vec::new(), &mut prometheus_client::registry::Registry::default());
    tls::Files::Identity { folder: certs.into(), with_bundle: false }.follow(&tls).unwrap();
    let listener = listener::Listener::bind(address.parse().unwrap()).unwrap();
    tokio::spawn(listener.serve(
        Arc::new(FixedReply),
        Some(tls),
        tokio_util::sync::CancellationToken::new(),
    ))
    .await
    .unwrap();
}

/// A cache of all Secrets, as a plain controller has. It prints a line when it is full.
async fn reflect(kubeconfig: &str) {
    let client = kube::config::Kubeconfig::read_from(kubeconfig).unwrap().try_into().unwrap();
    let (store, writer) = reflector::store();
    let events =
        reflector(writer, watcher(kube::Api::<Secret>::all(client), watcher::Config::default()));
    tokio::join!(events.for_each(|_| async {}), async {
        store.wait_until_ready().await.unwrap();
        println!("{}", store.len());
    });
}
