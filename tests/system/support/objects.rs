//! Objects for tests. Namespaced ones are in `shop`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(crate) const STAMP: &str = "example.com/reconcile-requested";
pub(crate) const REVISION: &str = "revision.lanyard.dev/databases";
pub(crate) const FINGERPRINT: &str = "lanyard.dev/fingerprint";

/// `object` with a JSON merge patch applied.
pub(crate) fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn in_namespace(namespace: &str, object: Value) -> Value {
    with(object, &json!({"metadata": {"namespace": namespace}}))
}

pub(crate) fn secret(name: &str, password: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "shop", "name": name},
        "stringData": {"password": password},
    })
}

/// Annotations that unpack to the password `hunter2`, as gzip, zip and plain base64; and harmless ones.
pub(crate) fn packed_copies() -> (Value, Value) {
    let packed = json!({
        "objectset.rio.cattle.io/applied": "H4sIAAAAAAACA6tWSkksSVSyqlYqSCwuLs8vSlGyUkr0CCtNcQ+r9E23tVWqrQUA5l+ydyQAAAA",
        "banzaicloud.com/last-applied": "UEsDBBQAAAAIAAAAIQDmX7J3JgAAACQAAAAIAAAAb3JpZ2luYWyrVkpJLElUsqpWKkgsLi7PL0pRslJK9AgrTXEPq/RNt7VVqq0FAFBLAQIUAxQAAAAIAAAAIQDmX7J3JgAAACQAAAAIAAAAAAAAAAAAAACAAQAAAABvcmlnaW5hbFBLBQYAAAAAAQABADYAAABMAAAAAAA=",
        "example.com/applied": "eyJkYXRhIjp7InBhc3N3b3JkIjoiYUhWdWRHVnlNZz09In19",
    });
    (packed, json!({"note": "data", "checksum": "9f86d081884c7d65", "encoded": "eyJ0ZWFtIjoiYSJ9"}))
}

pub(crate) fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name}, "data": data})
}

/// A kind in `example.com/v1` that takes any content.
pub(crate) fn crd(kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com",
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// A stand-in without a schema for another project's CRD.
pub(crate) fn foreign_crd(api_version: &str, kind: &str, scope: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let mut crd = crd(kind, scope);
    crd["spec"]["group"] = group.into();
    crd["spec"]["versions"][0]["name"] = version.into();
    crd["metadata"] = json!({
        "name": format!("{}s.{group}", kind.to_lowercase()),
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    });
    crd
}

/// For the shipped Trackers' kinds that the corpus lacks.
pub(crate) fn stand_in_crds() -> [Value; 2] {
    [("external-secrets.io/v1", "ExternalSecret"), ("source.toolkit.fluxcd.io/v1", "HelmChart")]
        .map(|(api_version, kind)| foreign_crd(api_version, kind, "Namespaced"))
}

pub(crate) fn database(name: &str, secrets: &[&str]) -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"secrets": secrets},
    })
}

pub(crate) fn tracker() -> Value {
    json!({
        "apiVersion": "lanyard.dev/v1alpha1",
        "kind": "Tracker",
        "metadata": {"name": "databases"},
        "spec": {
            "parent": {"apiVersion": "example.com/v1", "kind": "Database"},
            "references": [{"name": "login", "paths": ["$.spec.secrets[*]"]}],
            "onChange": {"setAnnotation": {"key": STAMP}},
        },
    })
}

/// The usual Tracker, with more references after its own.
pub(crate) fn tracker_with(references: &Value) -> Value {
    let mut tracker = tracker();
    tracker["spec"]["references"]
        .as_array_mut()
        .unwrap()
        .extend(references.as_array().unwrap().clone());
    tracker
}

pub(crate) fn widget(name: &str, secrets: &[&str]) -> Value {
    with(database(name, secrets), &json!({"kind": "Widget"}))
}

/// It has no action unless `spec` gives one.
pub(crate) fn widget_tracker(spec: &Value) -> Value {
    let own = json!({"metadata": {"name": "widgets"}, "spec": {"parent": {"kind": "Widget"}, "onChange": null}});
    with(with(tracker(), &own), &json!({"spec": spec}))
}

pub(crate) fn deployment(name: &str, secret: &str) -> Value {
    let container =
        json!({"name": name, "image": name, "envFrom": [{"secretRef": {"name": secret}}]});
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

/// Creates and updates of one resource, in any version.
pub(crate) fn rule(group: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]})
}

/// An AdmissionPolicy on Secrets, whose message is `not <name>`.
pub(crate) fn policy(name: &str, expression: &str) -> Value {
    json!({
        "apiVersion": "lanyard.dev/v1alpha1",
        "kind": "AdmissionPolicy",
        "metadata": {"name": name},
        "spec": {
            "matchConstraints": {"resourceRules": [rule("", "secrets")]},
            "validations": [{"expression": expression, "message": format!("not {name}")}],
        },
    })
}

/// The review of creating `object`, whose plural must end in a plain `s`.
pub(crate) fn review_of(object: &Value) -> Value {
    let (api_version, kind) =
        (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "the-uid",
            "kind": {"group": group, "version": version, "kind": kind},
            "resource": {"group": group, "version": version, "resource": format!("{}s", kind.to_lowercase())},
            "namespace": object["metadata"]["namespace"],
            "name": object["metadata"]["name"],
            "operation": "CREATE",
            "userInfo": {"username": "someone"},
            "object": object,
        },
    })
}

/// Computed as the documentation tells users to, rather than by the code under test.
pub(crate) fn secret_id(name: &str) -> String {
    let digest = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        format!("/Secret/shop/{name}").as_bytes(),
    );
    format!("{:032x}", u128::from_be_bytes(digest.as_ref()[..16].try_into().unwrap()))
}

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) fn labels(object: &Value) -> Labels {
    assert_ne!(object["kind"], "Status", "{object}");
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

pub(crate) fn annotation(object: &Value, key: &str) -> Option<String> {
    assert_ne!(object["kind"], "Status", "{object}");
    object["metadata"]["annotations"][key].as_str().map(str::to_owned)
}

pub(crate) fn tracked_secret_labels(name: &str) -> Labels {
    let mut labels = parent_labels(&[]);
    labels.insert("lanyard.dev/tracked".to_owned(), "true".to_owned());
    labels.insert("lanyard.dev/id".to_owned(), secret_id(name));
    labels
}

pub(crate) fn parent_labels(secrets: &[&str]) -> Labels {
    let references = secrets.iter().map(|name| format!("ref.lanyard.dev/{}", secret_id(name)));
    references
        .chain(["tracker.lanyard.dev/databases".to_owned()])
        .map(|key| (key, "true".to_owned()))
        .collect()
}

/// The status and reason of the Ready condition, once it is about the object's own generation.
pub(crate) fn readiness(object: &Value) -> String {
    let ready = &object["status"]["conditions"][0];
    if ready["type"] != "Ready" || ready["observedGeneration"] != object["metadata"]["generation"] {
        return "not observed".to_owned();
    }
    format!("{} {}", ready["status"].as_str().unwrap(), ready["reason"].as_str().unwrap())
}
