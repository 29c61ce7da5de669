//! The peers that are written in Rust. The benchmark runs itself as one of them.

#[path = "../../src/webhook/connections.rs"]
mod connections;
#[path = "../../src/webhook/listener.rs"]
mod listener;
#[expect(dead_code, unused_imports, reason = "the floor needs only a certificate")]
#[path = "../../src/webhook/tls/mod.rs"]
mod tls;
#[path = "../../src/webhook/unread.rs"]
mod unread;

use std::process::Command;

use axum::{Router, body::Bytes, http::header, routing::post};
use futures::StreamExt;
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

/// Lanyard's own listener and TLS, reading each body and answering a fixed reply.
async fn floor(address: &str, certs: &str) {
    let tls =
        tls::Tls::new(None, Vec::new(), &mut prometheus_client::registry::Registry::default());
    tls::Files::Identity { folder: certs.into(), with_bundle: false }.follow(&tls).unwrap();
    let listener = listener::Listener::bind(address.parse().unwrap()).unwrap();
    let answer = async |_: Bytes| ([(header::CONTENT_TYPE, "application/json")], FIXED_REPLY);
    let router = Router::new().route("/validate", post(answer));
    let serving = listener.serve(router, Some(tls), tokio_util::sync::CancellationToken::new());
    tokio::spawn(serving).await.unwrap();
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
