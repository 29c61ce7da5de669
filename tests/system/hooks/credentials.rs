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
    Answer, Cluster, Hook, Shop, assert_contains, eventually_eq,
    objects::{config_map, secret, widget, with},
    wait_until,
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

#[test]
fn a_token_that_a_reply_quotes_reaches_no_event_status_or_log() {
    const TOKEN: &str = "marked-bearer-0123456789";
    let spoilt = format!("{TOKEN}!");
    let owned = |object: Value| json!({"attachments": [object]});
    let asked =
        |rule: Value| json!({"relatedResources": [with(json!({"apiVersion": "v1"}), &rule)]});
    let in_token = json!({"resource": "configmaps", "namespace": TOKEN, "labelSelector": {"matchLabels": {"a": "b"}}});
    // By the name of the parent: the URL that quotes the token, and its answer.
    let cases = [
        ("field", "sync", json!({TOKEN: 1})),
        ("path", "sync", json!({"labels": {TOKEN: 1}})),
        ("label", "sync", json!({"labels": {TOKEN: "not a value"}})),
        ("kind", "sync", owned(with(config_map("a", &json!({})), &json!({"kind": TOKEN})))),
        ("name", "sync", owned(config_map(&format!("{TOKEN}-copy"), &json!({})))),
        ("key", "sync", owned(config_map("b", &json!({&spoilt: ""})))),
        (
            "secret-key",
            "sync",
            owned(with(secret("c", ""), &json!({"stringData": {TOKEN: "", &spoilt: ""}}))),
        ),
        ("custom-field", "customize", json!({TOKEN: 1})),
        ("custom-resource", "customize", asked(json!({"resource": TOKEN}))),
        ("custom-rule", "customize", asked(json!({"resource": "configmaps", TOKEN: 1}))),
        ("custom-namespace", "customize", asked(in_token)),
        ("applied", "sync", owned(config_map("0123456789-part", &json!({})))),
    ];
    let answers = cases.clone();
    let hook = Hook::start(move |url, request| {
        let parent = request.get("object").unwrap_or(&request["parent"]);
        let case =
            answers.iter().find(|case| parent["metadata"]["name"] == case.0 && url == case.1);
        Answer::Json(case.map_or(json!({}), |case| case.2.clone()))
    });
    let authorization =
        json!({"secretRef": {"namespace": "shop", "name": "token", "key": "password"}});
    let endpoint = |name| json!({"url": hook.url(name), "authorization": authorization});
    let allow = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let spec = json!({"statusCondition": "Ready", "onChange": {"hook": {
        "sync": endpoint("sync"),
        "customize": with(endpoint("customize"), &json!({"allow": allow})),
        "attachments": [{"apiVersion": "v1", "kind": "ConfigMap"}, {"apiVersion": "v1", "kind": "Secret"}],
    }}});
    let shop = Shop::with_widgets(Cluster::start(), &spec);
    let cluster = &shop.cluster;
    cluster.create(&secret("token", TOKEN)).ok();
    let parents = cases.map(|(name, ..)| cluster.create(&widget(name, &[])).ok());
    let mut said = Vec::new();
    for parent in parents.iter().filter(|parent| parent["metadata"]["name"] != "applied") {
        let status = || cluster.get(parent)["status"].to_string();
        wait_until("a condition and an Event", || {
            status().contains("False") && !cluster.events_of(parent).is_empty()
        });
        assert_contains(&status(), "[redacted]");
        said.extend(cluster.events_of(parent).into_iter().chain([status()]));
    }
    shop.lanyard.wait_for_log(r#"object="ConfigMap shop/[redacted]-part""#);
    said.extend([json!(cluster.problems("widgets")).to_string(), shop.lanyard.log()]);
    let leaks: Vec<_> =
        said.iter().flat_map(|it| it.lines()).filter(|it| it.contains("marked-bearer")).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}
