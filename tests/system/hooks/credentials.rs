//! `authorization` and `clientTLS`, against a hook that demands both.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use rcgen::{CertifiedKey, KeyPair};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned, server::WebPkiClientVerifier,
};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, eventually_eq,
    objects::{secret, widget, with},
};

/// The `Authorization` header and the certificate of the last call.
type Seen = Arc<Mutex<(String, Vec<u8>)>>;

fn identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// It refuses a token that starts with `wrong`, and quotes it.
fn serve(own: &CertifiedKey<KeyPair>, clients: &[CertifiedKey<KeyPair>]) -> (u16, Seen) {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(clients.iter().map(|client| client.cert.der().clone()));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(
            vec![own.cert.der().clone()],
            own.signing_key.serialize_der().try_into().unwrap(),
        );
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, seen) = (listener.local_addr().unwrap().port(), Seen::default());
    let shared = seen.clone();
    let answer = move |socket| {
        let mut stream = BufReader::new(StreamOwned::new(
            ServerConnection::new(config.clone()).unwrap(),
            socket,
        ));
        let head: Vec<_> =
            (&mut stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        stream.read_exact(&mut vec![0; header("content-length: ")?.parse().ok()?]).ok()?;
        let (token, stream) = (header("authorization: ")?, stream.get_mut());
        *shared.lock() = (token.to_owned(), stream.conn.peer_certificates()?[0].to_vec());
        let (code, body) = if token.contains("wrong") {
            (401, json!({"error": token}))
        } else {
            (200, json!({"labels": {"seen": "yes"}}))
        };
        // As Python's server does: with no length, and no `close_notify`.
        write!(stream, "HTTP/1.0 {code} X\r\n\r\n{body}").ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = answer(socket)));
    (port, seen)
}

#[test]
fn lanyard_shows_its_token_and_certificate_and_follows_their_secrets() {
    let (own, clients) = (identity(), [identity(), identity()]);
    let (port, seen) = serve(&own, &clients);
    let sync = json!({
        "url": format!("https://127.0.0.1:{port}/sync"),
        "caBundle": STANDARD.encode(own.cert.pem()),
        "authorization": {"type": "Bearer", "secretRef": {"namespace": "shop", "name": "token", "key": "password"}},
        "clientTLS": {"secretRef": {"namespace": "shop", "name": "identity"}},
    });
    let shop = Shop::with_widgets(
        Cluster::start(),
        &json!({"onChange": {"hook": {"sync": sync, "resyncPeriod": "200ms"}}}),
    );
    let (cluster, token) = (&shop.cluster, secret("token", "wrong-marked-token\n"));
    let pair = |client: &CertifiedKey<KeyPair>| -> Value {
        json!({"stringData": {"tls.crt": client.cert.pem(), "tls.key": client.signing_key.serialize_pem()}})
    };
    let parent = cluster.create(&widget("a", &[])).ok();
    cluster.problem_with("widgets", "sync: clientTLS: Secret shop/identity does not exist");
    cluster.create(&token).ok();
    let stored = cluster.create(&with(secret("identity", ""), &pair(&clients[0]))).ok();
    cluster.problem_with("widgets", "401 Unauthorized: Bearer [redacted]");
    shop.rotate(&token, "right");
    eventually_eq(
        || seen.lock().clone(),
        &("Bearer right".to_owned(), clients[0].cert.der().to_vec()),
    );
    eventually_eq(|| cluster.get(&parent)["metadata"]["labels"]["seen"].take(), &"yes");
    cluster.patch(&stored, &pair(&clients[1])).ok();
    eventually_eq(|| seen.lock().1.clone(), &clients[1].cert.der().to_vec());
    assert!(!shop.lanyard.log().contains("marked-token"));
}
