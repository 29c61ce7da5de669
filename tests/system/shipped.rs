//! The policies in `policies/`. Private keys are generated here, so that none is committed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Cluster, Lanyard, assert_contains,
    objects::{self, labels, review_of, secret, with},
    project_path, run, wait_until,
};

const TLS: &str = "kubernetes.io/tls";
const DOCKER: &str = "kubernetes.io/dockerconfigjson";
const P256: &str = "ecparam -name prime256v1 -genkey -noout";
/// What cert-manager can be asked for: PKCS #1, SEC 1, and PKCS #8 of each algorithm.
const KEY_COMMANDS: [&str; 7] = [
    "genrsa -traditional 2048",
    P256,
    "ecparam -name secp384r1 -genkey -noout",
    "ecparam -name secp521r1 -genkey -noout",
    "genpkey -algorithm RSA",
    "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
    "genpkey -algorithm Ed25519",
];

/// An intermediate authority under a root.
struct Issuer(TempDir);

impl Issuer {
    fn new() -> Self {
        let issuer = Self(TempDir::new().unwrap());
        // The host's configuration would add extensions of its own.
        issuer.write("empty.cnf", "");
        for (name, signer) in [("root", ""), ("ca", "-CA root.crt -CAkey root.key")] {
            issuer.write(&format!("{name}.key"), &issuer.openssl(P256));
            issuer.openssl(&format!(
                "req -config empty.cnf -x509 -subj /CN={name} -key {name}.key -out {name}.crt \
                 -addext basicConstraints=CA:TRUE {signer}"
            ));
        }
        issuer
    }

    fn openssl(&self, arguments: &str) -> String {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace());
        run(command.current_dir(self.0.path()), "").ok()
    }

    fn write(&self, file: &str, content: &str) {
        fs::write(self.0.path().join(file), content).unwrap();
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path().join(file)).unwrap()
    }

    /// A chain and its key. They are also left in `leaf.crt` and `leaf.key`.
    fn issue(&self, key_command: &str) -> (String, String) {
        let key = self.openssl(key_command);
        self.write("leaf.key", &key);
        let leaf = self.openssl(
            "req -config empty.cnf -x509 -subj /CN=leaf -key leaf.key -CA ca.crt -CAkey ca.key",
        );
        let chain = leaf + &self.openssl("x509 -in ca.crt");
        self.write("leaf.crt", &chain);
        (chain, key)
    }
}

fn typed<K: AsRef<str>, V: AsRef<[u8]>>(secret_type: &str, values: &[(K, V)]) -> Value {
    let data: Value =
        values.iter().map(|(key, value)| (key.as_ref(), STANDARD.encode(value))).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "shop", "name": "example"},
        "type": secret_type,
        "data": data,
    })
}

fn tls(chain: &str, key: &str) -> Value {
    typed(TLS, &[("tls.crt", chain), ("tls.key", key)])
}

/// The policy and the message of each finding.
fn findings(policies: &Path, input: &Value) -> Vec<(String, String)> {
    let arguments = ["check", "-o", "json", "-p", policies.to_str().unwrap(), "-"];
    let ran = Lanyard::command(&arguments, &input.to_string());
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let all = report["results"][0]["findings"].as_array().unwrap().iter();
    all.map(|finding| (text(&finding["source"]), text(&finding["message"]))).collect()
}

fn yaml_files(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(project_path("policies").join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect()
}

/// A copy of `policies/` in which an evaluation error is a finding, instead of being ignored.
fn strict_copy() -> TempDir {
    let copy = TempDir::new().unwrap();
    for folder in ["", "optional", "tests"] {
        let target = copy.path().join(folder);
        fs::create_dir_all(&target).unwrap();
        for file in yaml_files(folder) {
            let text = fs::read_to_string(&file).unwrap();
            let strict = text.replace("failurePolicy: Ignore", "failurePolicy: Fail");
            fs::write(target.join(file.file_name().unwrap()), strict).unwrap();
        }
    }
    copy
}

#[test]
fn every_policy_has_a_suite_that_passes() {
    for file in [yaml_files(""), yaml_files("optional")].concat() {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let suite = project_path(&format!("policies/tests/{name}.test.yaml"));
        let text = fs::read_to_string(suite).unwrap_or_default();
        assert_contains(&text, &format!("/{name}.yaml]"));
    }
    let strict = strict_copy();
    for folder in [&project_path("policies"), strict.path()] {
        Lanyard::command(&["test", folder.to_str().unwrap()], "").ok();
    }
}

#[test]
fn what_loads_by_default_only_warns_and_needs_no_other_object() {
    for file in yaml_files("") {
        let policy: Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        let spec = &policy["spec"];
        let name = file.display();
        assert_eq!(spec["validationActions"], json!(["Warn"]), "{name}");
        assert_eq!(spec["failurePolicy"], "Ignore", "{name}");
        for word in ["mutations", "paramKind", "namespaceObject", "Selector"] {
            assert!(!spec.to_string().contains(word), "{name} has {word}");
        }
    }
}

#[test]
fn a_key_must_be_readable_strong_and_the_certificates_own() {
    let (issuer, strict) = (Issuer::new(), strict_copy());
    let faults = |input: &Value| -> Vec<String> {
        let found = findings(strict.path(), input).into_iter();
        found
            .inspect(|(_, message)| assert!(!message.contains("resulted in error"), "{message}"))
            .map(|(policy, _)| policy)
            .collect()
    };
    for command in KEY_COMMANDS {
        let (chain, key) = issuer.issue(command);
        assert_eq!(faults(&tls(&chain, &key)), [""; 0], "{command}");
        let other = issuer.openssl(command);
        assert_eq!(faults(&tls(&chain, &other)), ["tls-key-pair"], "{command}");
    }
    for command in ["genrsa 1024", "ecparam -name secp224r1 -genkey"] {
        let (chain, key) = issuer.issue(command);
        assert_eq!(faults(&tls(&chain, &key)), ["tls-weak-key"], "{command}");
    }
    let (chain, key) = issuer.issue("genpkey -algorithm Ed448");
    assert_eq!(faults(&tls(&chain, &key)), [""; 0]);

    let (chain, key) = issuer.issue(P256);
    let encrypted = issuer.openssl("pkey -in leaf.key -aes256 -passout pass:example");
    assert_eq!(faults(&tls(&chain, &encrypted)), ["tls-format"]);
    assert_eq!(faults(&tls(&key, &chain)), ["tls-format", "tls-format"]);
    assert_eq!(faults(&tls(&chain, &STANDARD.encode(&key))), ["encoded-twice", "tls-format"]);

    let mismatched = tls(&chain, &issuer.openssl(P256));
    let update_from = |old: &Value| {
        let update = json!({"request": {"operation": "UPDATE", "oldObject": old}});
        with(review_of(&mismatched), &update)
    };
    assert_eq!(faults(&update_from(&tls(&chain, &key))), ["tls-key-pair"]);
    assert_eq!(faults(&update_from(&mismatched)), [""; 0]);

    let config_map = objects::config_map("example", &json!({"server.pem": chain + &key}));
    let found = findings(&strict.path().join("optional"), &config_map);
    assert_contains(&found[0].1, "server.pem: holds a private key");
}

#[test]
fn no_secret_makes_an_expression_fail() {
    const MIB: usize = 1 << 20;
    let (strict, (chain, _)) = (strict_copy(), Issuer::new().issue(P256));
    let fill = |unit: &[u8], size: usize| unit.repeat(size / unit.len());
    let mut secrets = vec![with(secret("example", ""), &json!({"stringData": null}))];
    for (secret_type, key) in [
        (TLS, "tls.crt"),
        (TLS, "tls.key"),
        (DOCKER, ".dockerconfigjson"),
        ("Opaque", "password"),
        ("Opaque", "a.json"),
    ] {
        for value in [
            Vec::new(),
            b"null".to_vec(),
            b"\xff\n".to_vec(),
            fill(b"\xff", MIB),
            fill(b"eyJ0", MIB),
            fill(chain.as_bytes(), MIB),
        ] {
            secrets.push(typed(secret_type, &[(key, value)]));
        }
        // The API server sends a value that a manifest left blank as null.
        let mut blank = typed(secret_type, &[(key, "")]);
        blank["data"][key] = Value::Null;
        secrets.push(blank);
    }
    for suffix in ["password", ".json"] {
        let values: Vec<_> = (0..500)
            .map(|index| (format!("{index:0245}{suffix}"), fill(b"eyJ0", MIB / 500)))
            .collect();
        secrets.push(typed("Opaque", &values));
    }
    for secret in secrets {
        for (_, message) in findings(strict.path(), &review_of(&secret)) {
            let is_error = message.contains("resulted in error") || message.contains("budget");
            assert!(!is_error, "{message}");
        }
    }
}

/// Secrets in the shapes that cert-manager, Helm, kubeadm, kubectl and people give them.
fn normal_secrets(issuer: &Issuer) -> Vec<Value> {
    let pairs = KEY_COMMANDS.map(|command| issuer.issue(command));
    let mut secrets: Vec<_> = pairs.iter().map(|(crt, key)| tls(crt, key)).collect();
    let key = issuer.openssl(P256);
    issuer.openssl("pkcs12 -export -in leaf.crt -inkey leaf.key -passout pass:changeit -out p12");
    issuer.openssl("pkey -in leaf.key -outform DER -out der");
    let with_keystore = [
        ("tls.crt", issuer.read("leaf.crt")),
        ("tls.key", issuer.read("leaf.key")),
        ("ca.crt", issuer.read("root.crt")),
        ("keystore.p12", issuer.read("p12")),
        ("key.der", issuer.read("der")),
    ];
    let release = STANDARD.encode(b"\x1f\x8b\x08\0\0\0\0\0\x02\xff\xab\xae\x05\0");
    let login = json!({"registry.example": {"username": "user", "password": "example", "auth": STANDARD.encode("user:example")}});
    let bootstrap = [
        ("token-id", "abcdef"),
        ("token-secret", "0123456789abcdef"),
        ("usage-bootstrap-authentication", "true"),
    ];
    let (random, hex) = (issuer.openssl("rand -base64 32"), issuer.openssl("rand -hex 16"));
    let by_hand = [
        ("password", random.trim()),
        ("cookie-secret", &random),
        ("db-password", hex.trim()),
        ("keystore-password", "changeit"),
        ("kubeconfig", "apiVersion: v1\nkind: Config\n"),
        ("settings.json", "{\"debug\": false}\n"),
        ("app.conf", "debug=false\n"),
    ];
    secrets.extend([
        tls("", ""),
        tls("", &key),
        typed("Opaque", &[("tls.key", &key)]),
        typed(TLS, &with_keystore),
        typed("helm.sh/release.v1", &[("release", release)]),
        typed("bootstrap.kubernetes.io/token", &bootstrap),
        typed(DOCKER, &[(".dockerconfigjson", json!({"auths": login}).to_string())]),
        typed("kubernetes.io/dockercfg", &[(".dockercfg", login.to_string())]),
        typed("kubernetes.io/ssh-auth", &[("ssh-privatekey", &key)]),
        typed("Opaque", &by_hand),
    ]);
    secrets
}

#[test]
fn a_cluster_hears_only_of_faults_and_gets_labels_only_on_request() {
    let (cluster, issuer) = (Cluster::start(), Issuer::new());
    cluster.create(&objects::namespace("shop")).ok();
    let shipped = project_path("policies");
    let lanyard = Lanyard::in_cluster(&cluster)
        .with_arguments(&["-p", shipped.to_str().unwrap(), "-p", "policies"])
        .started();
    let faulty = secret("faulty", "first-line\n");
    wait_until("the registration to take effect", || !cluster.dry_run(&faulty).warnings.is_empty());
    let quiet = [""; 0];

    for normal in normal_secrets(&issuer) {
        let mut reply = cluster.dry_run(&normal);
        // The API server has a warning of its own for a blank TLS Secret.
        reply.warnings.retain(|text| !text.starts_with("tls: "));
        assert_eq!(reply.warnings, quiet, "{}", normal["type"]);
        assert!(labels(&reply.ok()).is_empty());
    }

    let token = with(
        typed("kubernetes.io/service-account-token", &[("token", "")]),
        &json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}}),
    );
    assert_contains(&cluster.create(&token).warnings.concat(), "never expires");
    let authority = issuer.openssl("x509 -in root.crt");
    let filling = json!({"stringData": {"token": "eyJhbGciOiJub25lIn0.e30.", "namespace": "shop", "ca.crt": authority}});
    let filled = cluster.patch(&token, &filling);
    assert!(filled.is_ok() && filled.warnings == quiet, "{filled:?}");

    assert_eq!(
        cluster.create(&faulty).warnings,
        ["Validation failed for AdmissionPolicy 'trailing-newline': password: ends in a newline; \
             write it with `printf %s`, not `echo`"]
    );
    assert_eq!(cluster.get(&faulty)["kind"], "Secret");
    let relabelled = cluster.patch(&faulty, &json!({"metadata": {"labels": {"team": "a"}}}));
    assert_eq!(relabelled.warnings, quiet);
    relabelled.ok();

    let failure_policies = |kind: &str| -> Vec<Value> {
        let configuration = cluster.get_path(&format!(
            "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/lanyard"
        ));
        let webhooks = configuration["webhooks"].as_array().into_iter().flatten();
        webhooks.map(|hook| hook["failurePolicy"].clone()).collect()
    };
    assert_eq!(failure_policies("validating"), ["Ignore"; 2], "the policies, and definitions");
    assert_eq!(failure_policies("mutating"), [""; 0]);

    let mutation = fs::read_to_string(shipped.join("optional/default-labels.yaml")).unwrap();
    lanyard.write("policies/default-labels.yaml", &mutation);
    let plain = secret("plain", "first-line");
    wait_until("the mutation to take effect", || !labels(&cluster.dry_run(&plain).ok()).is_empty());
    assert_eq!(
        cluster.create(&plain).ok()["metadata"]["labels"],
        json!({"app.kubernetes.io/part-of": "shop", "owner-team": "unassigned"})
    );
    assert_eq!(failure_policies("mutating"), ["Ignore"]);
}
