//! The chart's default beside cert-manager's own programs, from the folder `LANYARD_PEERS`.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{deploy, uninstall_leaving_nothing};
use crate::{
    install::{
        helm::{NAMESPACE, text},
        injection::{a_dropped_entry_goes, bundles, wait_for_injector},
        release::refusals,
        traffic::{enforced_during, serves, strict_values, wait_for_enforcement},
    },
    support::{
        Cluster, assert_contains, eventually_eq,
        node::{Node, PEERS, is_true, provided},
        object_path,
        objects::{annotation, in_namespace, labels, namespace, readiness, secret, with},
        wait_for, wait_until,
    },
};

fn beside_cert_manager(test: impl FnOnce(&Node)) {
    Node::run_beside("cert-manager-controller", |node| {
        start_cert_manager(node);
        test(node);
    });
}

/// As processes on the node. The injector gives the webhook's own registration its CA.
fn start_cert_manager(node: &Node) {
    let (cluster, peers) = (&node.cluster, provided(PEERS));
    let crds = peers.join("cert-manager.crds.yaml").display().to_string();
    cluster.kubectl(&["create", "-f", &crds], "").ok();
    cluster.kubectl(&["wait", "--for=condition=Established", "-f", &crds], "").ok();
    for name in ["cert-manager", "shop"] {
        cluster.create(&namespace(name)).ok();
    }
    let start = |program: &str, flags: &[&str]| {
        let mut command = Command::new(peers.join(format!("cert-manager-{program}")));
        // The injector ignores the flag, and reads the variable.
        let kubeconfig = cluster.path("kubeconfig");
        command.args(["--kubeconfig", &kubeconfig]).env("KUBECONFIG", kubeconfig);
        node.spawn(command.arg("--metrics-listen-address=127.0.0.1:0").args(flags));
    };
    start(
        "webhook",
        &[
            "--secure-port=6443",
            "--dynamic-serving-dns-names=localhost",
            "--dynamic-serving-ca-secret-namespace=cert-manager",
            "--dynamic-serving-ca-secret-name=webhook-ca",
        ],
    );
    start("cainjector", &["--leader-elect=false"]);
    start(
        "controller",
        &[
            "--leader-elect=false",
            "--cluster-resource-namespace=cert-manager",
            "--cluster-issuer-ambient-credentials=false",
        ],
    );
    cluster.create(&registration("Mutating", "mutate", &["CREATE"], "certificaterequests")).ok();
    cluster.create(&registration("Validating", "validate", &["CREATE", "UPDATE"], "*/*")).ok();
    let unnamed =
        resource("Certificate", "a", &json!({"secretName": "a", "issuerRef": {"name": "a"}}));
    wait_until("cert-manager's webhook", || cluster.dry_run(&unnamed).message().contains("denied"));
}

fn registration(kind: &str, path: &str, operations: &[&str], resource: &str) -> Value {
    let rule = json!({
        "apiGroups": ["cert-manager.io"], "apiVersions": ["v1"], "operations": operations, "resources": [resource],
    });
    let injected = json!({"cert-manager.io/inject-ca-from-secret": "cert-manager/webhook-ca"});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": "cert-manager", "annotations": injected},
        "webhooks": [{
            "name": "webhook.cert-manager.io",
            "clientConfig": {"url": format!("https://localhost:6443/{path}")},
            "rules": [rule],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    })
}

fn resource(kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn secret_of(cluster: &Cluster, certificate: &Value) -> Value {
    let stored = cluster.get(certificate);
    let secret = secret(text(&stored["spec"]["secretName"]), "");
    cluster.get(&in_namespace(text(&stored["metadata"]["namespace"]), secret))
}

fn pem(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

/// Sets the condition that cert-manager sets when a renewal is due. Returns the new Secret.
fn renew(cluster: &Cluster, certificate: &Value) -> Value {
    let revision = || cluster.get(certificate)["status"]["revision"].as_u64();
    let before = wait_for("the first issuance", revision);
    let due = json!({"type": "Issuing", "status": "True", "reason": "Test", "message": "Due"});
    let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": due}]);
    let status = format!("{}/status", object_path(certificate));
    cluster.send("PATCH", &status, &[("content-type", "application/json-patch+json")], &patch).ok();
    eventually_eq(revision, &Some(before + 1));
    secret_of(cluster, certificate)
}

#[test]
#[ignore = "needs cert-manager in LANYARD_PEERS"]
fn the_default_install_is_issued_injected_and_renewed_with_no_failed_call() {
    beside_cert_manager(|node| {
        let cluster = &node.cluster;
        let [leaf, root] = ["lanyard", "lanyard-ca"]
            .map(|name| in_namespace(NAMESPACE, resource("Certificate", name, &Value::Null)));
        let pods = deploy(node, &json!({}));
        wait_until("a default policy's warning", || {
            cluster
                .dry_run(&secret("weak", "changeme"))
                .warnings
                .concat()
                .contains("placeholder-values")
        });
        // Only a policy that fails closed shows a failed call. Helm must not fight the injector.
        assert_eq!(deploy(node, &strict_values()).len(), 2);
        wait_for_enforcement(cluster);
        wait_for_injector(cluster);
        let mut trusted = pem(&secret_of(cluster, &root), "tls.crt");
        assert_eq!(bundles(cluster), [trusted.as_str()]);

        enforced_during(cluster, || {
            let renew_leaf = || {
                let issued = pem(&renew(cluster, &leaf), "tls.crt");
                for pod in &pods {
                    let address = format!("{}:8443", text(&pod["status"]["podIP"]));
                    wait_until("the new certificate", || serves(&address, &issued));
                }
            };
            renew_leaf();
            // The CA with its key kept, then with a new one. The injector keeps the earlier CAs.
            for policy in ["Never", "Always"] {
                let key = pem(&secret_of(cluster, &root), "tls.key");
                cluster
                    .patch(&root, &json!({"spec": {"privateKey": {"rotationPolicy": policy}}}))
                    .ok();
                let renewed = renew(cluster, &root);
                assert_eq!(pem(&renewed, "tls.key") == key, policy == "Never");
                trusted += &pem(&renewed, "tls.crt");
                renew_leaf();
                eventually_eq(|| bundles(cluster), &[trusted.as_str()]);
            }
        });
        assert_eq!(refusals(cluster), [""; 0]);
        uninstall_leaving_nothing(node);
    });
}

#[test]
#[ignore = "needs cert-manager in LANYARD_PEERS"]
fn an_entry_that_the_injector_co_owns_goes_with_its_policy() {
    beside_cert_manager(|node| {
        deploy(node, &json!({}));
        a_dropped_entry_goes(&node.cluster, || wait_for_injector(&node.cluster));
    });
}

#[test]
#[ignore = "needs cert-manager in LANYARD_PEERS"]
fn the_shipped_tracker_marks_what_cert_manager_issues_and_causes_no_issuance() {
    beside_cert_manager(|node| {
        let cluster = &node.cluster;
        deploy(node, &json!({"trackers": {"cert-manager": true}}));
        for name in ["certificates", "issuers", "cluster-issuers"] {
            let path = format!("/apis/lanyard.dev/v1alpha1/trackers/cert-manager-{name}");
            wait_until(&path, || readiness(&cluster.get_path(&path)).starts_with("True"));
        }
        let certificate = |name: &str, issuer: &str| {
            let spec =
                json!({"commonName": name, "secretName": name, "issuerRef": {"name": issuer}});
            resource("Certificate", name, &spec)
        };
        let root = with(certificate("root", "self-signed"), &json!({"spec": {"isCA": true}}));
        let issuer = resource("Issuer", "ca", &json!({"ca": {"secretName": "root"}}));
        let leaf = certificate("web", "ca");
        wait_until("a warning of the missing CA", || !cluster.dry_run(&issuer).warnings.is_empty());
        let self_signed = resource("Issuer", "self-signed", &json!({"selfSigned": {}}));
        for object in [&self_signed, &root, &issuer, &leaf] {
            cluster.create(object).ok();
            wait_until("cert-manager", || is_true(&cluster.get(object), "Ready"));
        }

        let owner = |secret: &Value| labels(secret).remove("lanyard.dev/owner-name");
        for (certificate, name) in [(&root, "root"), (&leaf, "web")] {
            eventually_eq(|| owner(&secret_of(cluster, certificate)), &Some(name.to_owned()));
        }
        let id = labels(&secret_of(cluster, &root)).remove("lanyard.dev/id").unwrap();
        assert!(labels(&cluster.get(&issuer)).contains_key(&format!("ref.lanyard.dev/{id}")));
        let rival = with(leaf.clone(), &json!({"metadata": {"name": "rival"}}));
        wait_until("a warning of the second claim", || {
            cluster.dry_run(&rival).warnings.concat().contains("Certificate")
        });

        // The marks outlive a renewal, and a new CA wakes no Issuer: cert-manager watches that itself.
        for (certificate, name) in [(&root, "root"), (&leaf, "web")] {
            assert_eq!(owner(&renew(cluster, certificate)).as_deref(), Some(name));
        }
        assert_contains(&cluster.delete(&secret("root", "")).warnings.concat(), "Issuer");
        eventually_eq(|| cluster.get(&root)["status"]["revision"].take(), &3);
        assert_eq!(owner(&secret_of(cluster, &root)).as_deref(), Some("root"));
        assert_eq!(cluster.get(&leaf)["status"]["revision"], 2);
        assert_eq!(annotation(&cluster.get(&issuer), "lanyard.dev/inputs-changed"), None);
        assert_eq!(refusals(cluster), [""; 0]);
    });
}
