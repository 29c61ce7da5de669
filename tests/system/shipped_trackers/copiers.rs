//! Parents whose metadata another program copies: Istio from a Gateway into its pod template, and
//! cert-manager from an Ingress or a Gateway to a Certificate.

use serde_json::{Value, json};

use super::{Scene, holder, parent_labels, related_labels, trackers};
use crate::support::{
    needed_corpus,
    objects::{labels, with},
    wait_until,
};

const CRDS: [&str; 3] = ["gateways", "referencegrants", "certificates"];
const CERTIFICATES: &str = "cert-manager-certificates";

fn shipped(name: &str) -> Value {
    trackers().into_iter().find(|tracker| tracker["metadata"]["name"] == name).unwrap()
}

fn secret(name: &str) -> Value {
    holder("Secret", "shop", name, &["password"])
}

fn parent(api_version: &str, kind: &str, spec: &Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "edge", "labels": {"team": "web"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn gateway(certificate: &str) -> Value {
    let tls = json!({"certificateRefs": [{"name": certificate}]});
    let listener = json!({"name": "https", "port": 443, "protocol": "HTTPS", "tls": tls});
    let spec = json!({"gatewayClassName": "istio", "listeners": [listener]});
    parent("gateway.networking.k8s.io/v1", "Gateway", &spec)
}

fn ingress(certificate: &str) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let spec = json!({"defaultBackend": backend, "tls": [{"secretName": certificate}]});
    parent("networking.k8s.io/v1", "Ingress", &spec)
}

/// A stand-in for Istio: what it takes from a stored Gateway for the pod template.
fn istio_template(gateway: &Value) -> [Value; 2] {
    ["labels", "annotations"].map(|field| {
        gateway["spec"]["infrastructure"].get(field).unwrap_or(&gateway["metadata"][field]).clone()
    })
}

/// A stand-in for cert-manager's shim: the Certificate that it wants for a stored Ingress or
/// Gateway. It updates one whose labels are not exactly these.
fn shim_certificate(owner: &Value, name: &str) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "labels": labels(owner)});
    let spec = json!({"secretName": name, "issuerRef": {"name": "ca"}});
    json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": metadata, "spec": spec})
}

#[test]
#[ignore = "needs the corpus"]
fn gateways_ingresses_and_their_certificates_keep_their_metadata() {
    let crds = needed_corpus("crds");
    let scene = Scene::open(&crds, &CRDS, &[shipped(CERTIFICATES)]);
    for (tracker, parent) in [("gateways", gateway as fn(&str) -> Value), ("ingresses", ingress)] {
        let [first, second] = &["first", "second"].map(|name| format!("{tracker}-{name}"));
        for object in [secret(first), secret(second), parent(first)] {
            scene.create(&object);
        }
        let stored = || scene.get(&parent(first));
        let metadata = || ["labels", "annotations"].map(|field| stored()["metadata"][field].take());
        let before = metadata();
        let expect_untouched = |secret| {
            scene.expect_labels(&secret, &related_labels(&secret, &[tracker]));
            scene.0.settle();
            assert_eq!(metadata(), before, "{tracker}");
        };

        scene.store(&[shipped(tracker)]);
        expect_untouched(secret(first));
        scene.0.cluster.patch(&parent(first), &parent(second)).ok();
        expect_untouched(secret(second));

        let certificate = shim_certificate(&stored(), second);
        scene.create(&certificate);
        wait_until("the Certificate to be tracked", || {
            labels(&scene.get(&secret(second))).contains_key("lanyard.dev/owner-id")
        });
        scene.0.settle();
        assert_eq!(labels(&scene.get(&certificate)), labels(&certificate), "{tracker}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn a_labelled_gateway_keeps_its_pods_by_the_documented_steps() {
    let crds = needed_corpus("crds");
    let changed = |spec: Value| [with(shipped("gateways"), &json!({"spec": spec}))];
    let scene = Scene::open(&crds, &CRDS, &changed(json!({"labelParents": null})));
    let (gateway, secret) = (&gateway("tls"), &secret("tls"));
    scene.create(secret);
    scene.create(gateway);
    let mut marked = labels(gateway);
    marked.extend(parent_labels("gateways", [secret]));
    scene.expect_labels(gateway, &marked);
    let template = || istio_template(&scene.get(gateway));
    let pin = |fields: Value| {
        scene.0.cluster.patch(gateway, &json!({"spec": {"infrastructure": fields}})).ok();
    };

    // The upgrade takes the labels off the Gateway, and off nothing else.
    let before = template();
    pin(json!({"labels": marked}));
    scene.store(&[shipped("gateways")]);
    scene.expect_labels(gateway, &labels(gateway));
    scene.0.settle();
    assert_eq!(template(), before);
    scene.expect_labels(secret, &related_labels(secret, &["gateways"]));

    // With `onChange` the revision reaches the pods although no Secret has changed.
    scene.store(&changed(json!({"onChange": {"setAnnotation": {"key": "example.com/wake"}}})));
    wait_until("a revision", || template() != before);
    scene.0.settle();
    let [_, annotations] = template();
    let keys: Vec<_> = annotations.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["revision.lanyard.dev/gateways"]);

    scene.0.cluster.delete(&shipped("gateways")).ok();
    wait_until("the revision to go", || template() == before);
}
