//! The server itself: TLS, HTTP, bad requests and shutdown. No cluster is involved.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use crate::support::{
    Lanyard, assert_contains, eventually_eq, free_port,
    objects::{
        self, database, labels, parent_labels, policy, review_of, secret, tracked_secret_labels,
        with,
    },
    wait_until,
};

fn patched(lanyard: &Lanyard, object: &Value) -> Value {
    let response = lanyard.review("/mutate", &review_of(object));
    assert_eq!(
        (&response["uid"], &response["allowed"], &response["patchType"]),
        (&json!("the-uid"), &json!(true), &json!("JSONPatch"))
    );
    let patch: json_patch::Patch =
        serde_json::from_slice(&STANDARD.decode(response["patch"].as_str().unwrap()).unwrap())
            .unwrap();
    let mut object = object.clone();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

#[test]
fn patches_are_base64_and_apply_whether_labels_are_absent_empty_or_filled() {
    let lanyard = Lanyard::standalone()
        .with_file("policies/tracker.json", objects::tracker())
        .with_file("existing.json", database("orders", &["db"]))
        .with_arguments(&["--with", "existing.json"])
        .started();
    for existing in [Value::Null, json!({}), json!({"a.io/b": "c"})] {
        let mut parent = database("orders", &["db"]);
        parent["metadata"]["labels"] = existing;
        let mut expected = labels(&parent);
        expected.extend(parent_labels(&["db"]));
        let labelled = patched(&lanyard, &parent);
        assert_eq!(labels(&labelled), expected);
        assert_eq!(
            lanyard.review("/mutate", &review_of(&labelled)),
            json!({"uid": "the-uid", "allowed": true})
        );
    }
    assert_eq!(labels(&patched(&lanyard, &secret("db", "x"))), tracked_secret_labels("db"));
    assert_eq!(
        lanyard.review("/mutate", &review_of(&secret("other", "x"))),
        json!({"uid": "the-uid", "allowed": true})
    );
}

#[test]
fn both_versions_of_http_are_served() {
    let lanyard =
        Lanyard::standalone().with_file("policies/a.json", policy("never", "false")).started();
    let review = review_of(&secret("db", "x")).to_string();
    for (option, version) in [("--http1.1", "HTTP/1.1 200"), ("--http2", "HTTP/2 200")] {
        let (_, reply) =
            lanyard.post("/validate?timeout=10s", review.as_bytes(), &[option, "--include"]);
        assert!(reply.starts_with(version), "{reply}");
        let body: Value = serde_json::from_str(reply.lines().last().unwrap()).unwrap();
        let status = json!({"code": 403, "reason": "Forbidden", "message": "AdmissionPolicy 'never' denied request: not never"});
        let response = json!({"uid": "the-uid", "allowed": false, "status": status});
        assert_eq!(
            body,
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        );
    }
    assert_eq!(lanyard.metric("lanyard_reviews_total{phase=\"validate\",result=\"denied\"}"), 2);
    assert_eq!(lanyard.admin("/validate").0, 404);
}

#[test]
fn denials_are_logged_at_a_bounded_rate_that_warnings_do_not_use_up() {
    let acting = |action: &str| {
        with(policy("never", "false"), &json!({"spec": {"validationActions": [action]}}))
    };
    let lanyard = Lanyard::standalone().with_file("policies/a.json", acting("Warn")).started();
    let is_allowed =
        || lanyard.review("/validate", &review_of(&secret("db", "x")))["allowed"].take();
    (0..12).for_each(|_| assert_eq!(is_allowed(), true));
    lanyard.write("policies/a.json", &acting("Deny").to_string());
    wait_until("a denial", || is_allowed() == false);
    (0..12).for_each(|_| assert_eq!(is_allowed(), false));
    let line =
        r#"policy="never" action="deny" kind="Secret" namespace="shop" name="db" user="someone""#;
    assert_eq!(lanyard.log().matches(line).count(), 10, "{}", lanyard.log());
    assert_contains(
        &lanyard.log(),
        r#"kind="Secret" namespace="shop" name="db"}: reviewed result="denied""#,
    );
}

#[test]
fn only_a_post_to_a_phase_or_to_one_of_its_webhooks_is_a_review() {
    let lanyard = Lanyard::standalone().started();
    let review = review_of(&secret("db", "x")).to_string();
    for (method, path, code) in [
        ("POST", "/mutate", 200),
        ("POST", "/validate/of-a-later-release", 200),
        ("PUT", "/validate", 405),
        ("POST", "/validate/", 404),
        ("POST", "/validate/open/more", 404),
        ("POST", "/validates", 404),
        ("POST", "/metrics", 404),
    ] {
        let reply = lanyard.post(path, review.as_bytes(), &["--request", method]);
        assert_eq!(reply.0, code, "{method} {path}");
    }
}

#[test]
fn a_refusal_reaches_a_caller_that_is_still_sending() {
    let lanyard = Lanyard::standalone().started();
    assert_eq!(lanyard.status_for_large_body("POST", "/validates", 8), 404);
    assert_eq!(lanyard.status_for_large_body("PUT", "/validate", 8), 405);
    assert_eq!(lanyard.status_for_large_body("POST", "/validate", 80), 413);
}

#[test]
fn a_bad_review_gets_a_clear_error_and_the_server_carries_on() {
    let lanyard = Lanyard::standalone().started();
    let good = review_of(&secret("db", "x"));
    let changed = |request: Value| with(good.clone(), &json!({"request": request})).to_string();
    // As the API server writes it, with the uid first.
    let holding = |object: &str| format!(r#"{{"request":{{"uid":"the-uid","object":{object}}}}}"#);
    let cases = [
        (String::new(), 400, "", "not readable as JSON"),
        ("MARKED".to_owned(), 400, "", "not readable as JSON"),
        (
            with(good.clone(), &json!({"request": null})).to_string(),
            400,
            "",
            "missing field `request`",
        ),
        (
            with(good.clone(), &json!({"apiVersion": "admission.k8s.io/v1beta1"})).to_string(),
            400,
            "the-uid",
            "apiVersion: must be admission.k8s.io/v1",
        ),
        (changed(json!({"uid": ""})), 400, "", "request.uid: must have"),
        (
            changed(json!({"operation": "MARKED"})),
            400,
            "the-uid",
            "request.operation: has the wrong type or value",
        ),
        (changed(json!({"kind": null})), 400, "the-uid", "request: missing field `kind`"),
        (changed(json!({"object": "MARKED"})), 400, "the-uid", "request.object: must be an object"),
        (holding(r#"{"data":{"a":"MARKED"#), 400, "the-uid", "EOF while parsing"),
        (holding(&"[".repeat(100_000)), 400, "the-uid", "recursion limit exceeded"),
        (
            holding(&format!("\"{}\"", "MARKED".repeat(3 << 20))),
            413,
            "the-uid",
            "the body is larger than 16 MiB",
        ),
    ];
    for (body, code, uid, cause) in &cases {
        for (path, protocol) in [("/mutate", "--http1.1"), ("/validate", "--http2")] {
            let (actual_code, reply) = lanyard.post(path, body.as_bytes(), &[protocol]);
            let response = &serde_json::from_str::<Value>(&reply).unwrap()["response"];
            assert_eq!(
                (actual_code, &response["uid"], &response["allowed"]),
                (*code, &json!(uid), &json!(false)),
                "{reply}"
            );
            assert_contains(response["status"]["message"].as_str().unwrap(), cause);
            assert!(!reply.contains("MARKED"), "{reply}");
        }
    }
    TcpStream::connect(("127.0.0.1", lanyard.port))
        .unwrap()
        .write_all(b"not TLS at all\r\n\r\n")
        .unwrap();

    let large = with(secret("db", "x"), &json!({"data": {"blob": "A".repeat(4 << 20)}}));
    let update =
        with(review_of(&large), &json!({"request": {"operation": "UPDATE", "oldObject": large}}));
    assert_eq!(lanyard.review("/validate", &update)["allowed"], true);
    assert!(!lanyard.log().contains("MARKED"));
}

#[test]
fn a_review_in_flight_is_answered_after_sigterm() {
    let mut lanyard = Lanyard::standalone().started();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(lanyard.path("certs/ca.crt")).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection =
        rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = rustls::StreamOwned::new(
        connection,
        TcpStream::connect(("127.0.0.1", lanyard.port)).unwrap(),
    );
    let body = review_of(&secret("db", "x")).to_string();
    write!(
        stream,
        "POST /validate HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");

    lanyard.terminate();
    eventually_eq(|| lanyard.admin("/readyz"), &(503, "shutting down\n".to_owned()));
    wait_until("the port to close", || TcpStream::connect(("127.0.0.1", lanyard.port)).is_err());
    stream.write_all(body.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_contains(&reply, r#""uid":"the-uid","allowed":true"#);
    assert_eq!(lanyard.exit_code(), Some(0));
}

#[test]
fn a_certificate_is_generated_once_and_never_overwritten() {
    let mut lanyard = Lanyard::standalone().started();
    let read = |lanyard: &Lanyard| {
        ["tls.crt", "tls.key", "ca.crt"].map(|file| fs::read(lanyard.path("certs").join(file)).ok())
    };
    let generated = read(&lanyard);
    assert_eq!(
        fs::metadata(lanyard.path("certs/tls.key")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    lanyard.stop();
    lanyard.start();
    lanyard.stop();
    assert!(read(&lanyard) == generated);

    let expect_refusal = |lanyard: &mut Lanyard, cause: &str| {
        lanyard.spawn();
        assert_eq!(lanyard.exit_code(), Some(2));
        assert_contains(&lanyard.log(), cause);
    };
    let arguments = ["--kubeconfig", "kubeconfig", "--register-url", "https://127.0.0.2"];
    let mut lanyard =
        lanyard.with_file("kubeconfig", unreachable_cluster()).with_arguments(&arguments);
    expect_refusal(&mut lanyard, "error: certs/tls.crt: does not name 127.0.0.2");
    lanyard.write("certs/tls.key", &rcgen::KeyPair::generate().unwrap().serialize_pem());
    expect_refusal(&mut lanyard, "error: certs/tls.key: is not the key of tls.crt");
    fs::remove_file(lanyard.path("certs/tls.key")).unwrap();
    expect_refusal(&mut lanyard, "error: certs/tls.key: No such file");
    assert!(read(&lanyard)[0] == generated[0]);
}

fn unreachable_cluster() -> Value {
    let cluster =
        json!({"name": "a", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}});
    json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [cluster]})
}

#[test]
fn an_unreachable_api_server_is_waited_for_and_reviews_are_not_waved_through() {
    let mut lanyard = Lanyard::standalone()
        .with_file("kubeconfig", unreachable_cluster())
        .with_arguments(&["--kubeconfig", "kubeconfig"]);
    lanyard.spawn();
    lanyard.wait_for_log("cannot reach the API server");
    assert_eq!(lanyard.admin("/readyz"), (503, "waiting for the API server\n".to_owned()));
    assert_eq!(lanyard.status_for_large_body("POST", "/validate", 8), 503);
    lanyard.stop();
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    for (arguments, cause) in [
        (&["--register-url", "https://localhost"][..], "need a cluster"),
        (
            &["--kubeconfig", "kubeconfig", "--register-url", "http://localhost"],
            "expected https://HOST",
        ),
        (&["--kubeconfig", "missing"], "error: missing: No such file"),
        (&["--kubeconfig", "kubeconfig"], "error: kubeconfig: not a valid kubeconfig"),
        (&["-p", "missing"], "error: missing: No such file"),
    ] {
        let mut lanyard = Lanyard::standalone()
            .with_file("kubeconfig", "users: [token: MARKED")
            .with_arguments(arguments);
        lanyard.spawn();
        assert_eq!(lanyard.exit_code(), Some(2));
        assert_contains(&lanyard.log(), cause);
        assert!(!lanyard.log().contains("MARKED"));
    }
}

#[test]
fn the_default_policies_are_built_in() {
    let mut lanyard = Lanyard::standalone();
    std::fs::remove_dir(lanyard.path("policies")).unwrap();
    lanyard.start();
    let review = std::fs::read(crate::support::project_path("examples/review.json")).unwrap();
    assert_contains(&lanyard.post("/validate", &review, &[]).1, "this token never expires");
    assert_contains(
        &lanyard.run(&["check", "-"], str::from_utf8(&review).unwrap()).ok(),
        "never expires",
    );
    let without = Lanyard::standalone().with_file("policies/a.json", policy("a", "false"));
    let without = without.with_arguments(&["--no-default-policies"]).started();
    assert_eq!(without.review("/validate", &review_of(&secret("a", "b")))["allowed"], true);
}
