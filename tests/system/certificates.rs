//! Reloading the serving certificate, and requiring a client's.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::json;

use crate::support::{
    Cluster, Lanyard, assert_contains, curl,
    objects::{policy, review_of, secret},
    run, wait_until,
};

fn openssl(folder: &Path, arguments: &str) -> String {
    run(Command::new("openssl").current_dir(folder).args(arguments.split(' ')), "").ok()
}

/// Writes `<name>.crt`, signed by itself, for the key in `<name>.key`.
fn self_sign(folder: &Path, name: &str) {
    let extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    openssl(
        folder,
        &format!("req -new -x509 -subj /CN={name} {extensions} -key {name}.key -out {name}.crt"),
    );
}

fn new_pair(folder: &Path, name: &str) {
    openssl(folder, &format!("ecparam -name prime256v1 -genkey -noout -out {name}.key"));
    self_sign(folder, name);
}

#[test]
fn a_new_certificate_is_served_through_kubelets_swap_and_a_bad_one_is_not() {
    let mut lanyard = Lanyard::standalone();
    let folder = lanyard.path("");
    new_pair(&folder, "sec1");
    new_pair(&folder, "other");
    openssl(&folder, "genpkey -algorithm ed25519 -out pkcs8.key");
    // OpenSSL 3 needs to be told, and earlier ones do not know the option.
    let is_recent = openssl(&folder, "version").starts_with("OpenSSL 3");
    openssl(
        &folder,
        &format!("genrsa {}-out pkcs1.key 2048", if is_recent { "-traditional " } else { "" }),
    );
    let read = |file: &str| fs::read_to_string(folder.join(file)).unwrap();
    for (name, label) in
        [("sec1", "BEGIN EC PRIVATE"), ("pkcs8", "BEGIN PRIVATE"), ("pkcs1", "BEGIN RSA PRIVATE")]
    {
        assert_contains(&read(&format!("{name}.key")), label);
        self_sign(&folder, name);
    }
    let mount = |version: &str, certificate: &str, key: &str| {
        let (certs, data) = (folder.join("certs"), format!("..{version}"));
        fs::create_dir_all(certs.join(&data)).unwrap();
        for (file, content) in [("tls.crt", certificate), ("tls.key", key)] {
            fs::write(certs.join(&data).join(file), content).unwrap();
            symlink(Path::new("..data").join(file), certs.join(file)).ok();
        }
        symlink(&data, certs.join("..data_tmp")).unwrap();
        fs::rename(certs.join("..data_tmp"), certs.join("..data")).unwrap();
    };
    let url = format!("https://localhost:{}/validate", lanyard.port);
    let serves = |name: &str| {
        curl(&["--cacert", folder.join(format!("{name}.crt")).to_str().unwrap(), &url], b"").0 != 0
    };
    mount("first", &read("other.crt"), &read("other.key"));
    lanyard.start();
    for name in ["sec1", "pkcs8", "pkcs1"] {
        assert!(!serves(name));
        mount(name, &read(&format!("{name}.crt")), &read(&format!("{name}.key")));
        wait_until(name, || serves(name));
    }
    for (version, certificate, key, cause) in [
        ("mixed", read("other.crt"), read("sec1.key"), "tls.key: is not the key of tls.crt"),
        (
            "half",
            read("other.crt")[..200].to_owned(),
            read("other.key"),
            "tls.crt: has no certificate",
        ),
        ("empty", read("other.crt"), String::new(), "tls.key: has no private key"),
    ] {
        mount(version, &certificate, &key);
        lanyard.wait_for_log(cause);
        assert!(serves("pkcs1"), "{version}");
    }
}

#[test]
fn only_the_api_server_gets_an_answer_when_its_certificate_is_required() {
    let lanyard = Lanyard::standalone().with_file("policies/a.json", policy("wanted", "false"));
    let folder = lanyard.path("");
    for name in ["kube-apiserver", "kubelet", "stranger"] {
        new_pair(&folder, name);
    }
    let path = |file: &str| folder.join(file).display().to_string();
    let trusted =
        ["kube-apiserver.crt", "kubelet.crt"].map(|file| fs::read_to_string(path(file)).unwrap());
    lanyard.write("clients.crt", &trusted.concat());
    let user = json!({"client-certificate": path("kube-apiserver.crt"), "client-key": path("kube-apiserver.key")});
    lanyard.write(
        "users.json",
        &json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]})
            .to_string(),
    );
    let version = "apiserver.config.k8s.io/v1";
    let plugin = json!({"apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": path("users.json")});
    let plugins = json!([{"name": "ValidatingAdmissionWebhook", "configuration": plugin}]);
    lanyard.write(
        "admission.json",
        &json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins})
            .to_string(),
    );
    let flag = format!("--apiserver=--admission-control-config-file={}", path("admission.json"));
    let cluster = Cluster::launch(&["--no-controllers", &flag]);
    let url = format!("https://127.0.0.1:{}", lanyard.port);
    let lanyard = lanyard
        .with_arguments(&["--kubeconfig", &cluster.service_account(), "--register-url", &url])
        .with_arguments(&[
            "--client-ca",
            "clients.crt",
            "--client-name",
            "kube-apiserver",
            "--log-format",
            "json",
        ])
        .started();

    let probe = crate::support::objects::in_namespace("default", secret("a", "b"));
    wait_until("the denial", || cluster.dry_run(&probe).message().ends_with("not wanted"));
    let review = review_of(&probe).to_string();
    let code = |name: &str| {
        let (certificate, key) = (path(&format!("{name}.crt")), path(&format!("{name}.key")));
        lanyard.post("/validate", review.as_bytes(), &["--cert", &certificate, "--key", &key]).0
    };
    assert_eq!(["kube-apiserver", "kubelet", "stranger"].map(code), [200, 0, 0]);
    assert_eq!(cluster.registered_path("validate", "closed"), "/validate/closed");
    assert_eq!(lanyard.post("/validate", review.as_bytes(), &[]).0, 0);
    assert!(lanyard.metric("lanyard_policy_results_total{policy=\"wanted\",result=\"deny\"}") >= 2);
    let lines: Vec<serde_json::Value> =
        lanyard.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "ready" && line["level"] == "INFO"));
}
