//! The users' objects and Trackers.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::api::object;

pub(super) const NAMESPACE: &str = "shop";
pub(super) const STAMP: &str = "example.com/wake";
pub(super) const EXEMPTION: &str = "lanyard.dev/restart";
pub(super) const SUSPEND: &str = "lanyard.dev/suspend";
pub(super) const ROTATION: &str = "lanyard.dev/rotation";
pub(super) const AUTO: &str = "reloader.stakater.com/auto";
pub(super) const RELOAD: &str = "secret.reloader.stakater.com/reload";

/// How a Deployment asks for restarts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OptIn {
    Label,
    Auto,
    /// By the names of its Secrets, and so for all of their keys.
    Names,
    None,
}

/// `object` with a JSON merge patch applied.
pub(super) fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(super) fn plural(object: &Value) -> String {
    format!("{}s", object::text(&object["kind"]).to_lowercase())
}

pub(super) fn path(object: &Value) -> String {
    let version = object::text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let place = match object::namespace(object) {
        "" => String::new(),
        namespace => format!("namespaces/{namespace}/"),
    };
    format!("/{root}/{version}/{place}{}/{}", plural(object), object::name(object))
}

pub(super) fn encode(text: &str) -> String {
    STANDARD.encode(text)
}

pub(super) fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": NAMESPACE, "name": name}})
}

pub(super) fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
}

/// The patch that suspends a parent or a Namespace, or lifts that.
pub(super) fn suspend(is_suspended: bool) -> Value {
    json!({"metadata": {"annotations": {SUSPEND: is_suspended.then_some("true")}}})
}

pub(super) fn secret(name: &str, password: &str) -> Value {
    with(named("v1", "Secret", name), &json!({"data": {"password": encode(password)}}))
}

/// A Database is stamped, and a Broker has a reconciler.
pub(super) fn parent(kind: &str, name: &str, hits: &Value) -> Value {
    with(named("example.com/v1", kind, name), &json!({"spec": {"secrets": hits}}))
}

/// Its pods read the key `password` of each of the Secrets.
pub(super) fn deployment(name: &str, secrets: &[&str], how: OptIn) -> Value {
    let variable = |secret| json!({"name": secret, "valueFrom": {"secretKeyRef": {"name": secret, "key": "password"}}});
    let container = json!({"name": "main", "image": "first", "env": secrets.iter().map(variable).collect::<Value>()});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}});
    let deployment = with(named("apps/v1", "Deployment", name), &json!({"spec": spec}));
    let patch = opt_in(&deployment, how);
    with(deployment, &patch)
}

/// The patch that has the Deployment opt in this way, and no other.
pub(super) fn opt_in(deployment: &Value, how: OptIn) -> Value {
    let names: Vec<_> = read_by_pods(deployment).iter().map(|(name, _)| *name).collect();
    json!({"metadata": {
        "labels": {EXEMPTION: (how == OptIn::Label).then_some("true")},
        "annotations": {AUTO: (how == OptIn::Auto).then_some("true"), RELOAD: (how == OptIn::Names).then(|| names.join(","))},
    }})
}

/// The patch that gives the Deployment another image.
pub(super) fn release(deployment: &Value, image: &str) -> Value {
    let container = with(
        deployment["spec"]["template"]["spec"]["containers"][0].clone(),
        &json!({"image": image}),
    );
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

/// Each Secret with its key.
pub(super) fn read_by_pods(deployment: &Value) -> Vec<(&str, &str)> {
    let variables = object::items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]);
    let references = variables.iter().map(|variable| &variable["valueFrom"]["secretKeyRef"]);
    references.map(|it| (object::text(&it["name"]), object::text(&it["key"]))).collect()
}

/// It follows the Secrets in `spec.secrets`.
pub(super) fn tracker(kind: &str, on_change: &Value) -> Value {
    let references =
        json!([{"name": "names", "paths": ["$.spec.secrets[*]"], "sendData": kind == "Broker"}]);
    let parent = json!({"apiVersion": "example.com/v1", "kind": kind});
    json!({
        "apiVersion": "lanyard.dev/v1alpha1", "kind": "Tracker",
        "metadata": {"name": format!("{}s", kind.to_lowercase())},
        "spec": {"parent": parent, "references": references, "onChange": on_change},
    })
}

pub(super) fn stamping_tracker() -> Value {
    tracker("Database", &json!({"setAnnotation": {"key": STAMP}}))
}

/// The shipped `deployments` and `reloader-deployments`.
pub(super) fn restarting_trackers(staged: &Value) -> Vec<Value> {
    static SHIPPED: LazyLock<[Value; 2]> = LazyLock::new(|| {
        [
            include_str!("../../../policies/trackers/workloads.yaml"),
            include_str!("../../../policies/trackers/reloader.yaml"),
        ]
        .map(|file| serde_saphyr::from_str(file.split("\n---\n").next().unwrap()).unwrap())
    });
    let patch = json!({"spec": {"onChange": {"restart": {"staged": staged}}}});
    SHIPPED.iter().map(|tracker| with(tracker.clone(), &patch)).collect()
}
