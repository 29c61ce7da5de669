//! The defaults that depend on other fields in ways that `rules.yaml` cannot say.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Fields, child, children, descend, fill, get, resources};
use crate::api::{
    object::{NAMESPACE_NAME_LABEL, items, text},
    schema::normalize::is_zero,
};

/// Where the API server keeps a field of a `DaemonSet` that `apps/v1` no longer has.
pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// A valid image reference with the tag `latest`, or with neither a tag nor a digest.
static LATEST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let registry = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
    let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let digest = "sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}";
    Regex::new(&format!("^(?:{registry}/)?{part}(?:/{part})*(?::latest(?:@(?:{digest}))?)?$")).ok()
});

/// `name` is that of the Go type. `None` if a field is not of its type, which leaves it alone.
pub(super) fn apply(name: &str, fields: &mut Fields) -> Option<()> {
    match name {
        "core.v1.Pod" => pod(child(fields, "spec")?),
        "core.v1.PodSpec" => {
            copy(fields, "serviceAccount", "serviceAccountName");
            let account = fields.get("serviceAccountName")?.clone();
            fields.insert("serviceAccount".to_owned(), account);
        }
        "core.v1.Container" | "core.v1.EphemeralContainer"
            if !fields.contains_key("imagePullPolicy") =>
        {
            let is_latest = LATEST.as_ref()?.is_match(text(get(fields, "image")));
            let policy = if is_latest { "Always" } else { "IfNotPresent" };
            fill(fields, "imagePullPolicy", &policy.into());
        }
        "core.v1.Volume" if fields.keys().all(|key| key == "name") => {
            fill(fields, "emptyDir", &json!({}));
        }
        "core.v1.ReplicationController" => {
            let labels = inherit_labels(fields)?;
            fill(child(fields, "spec")?, "selector", &labels);
        }
        "batch.v1.Job" => _ = inherit_labels(fields),
        "apps.v1.DaemonSet" => {
            fill(descend(fields, &["metadata", "annotations"])?, TEMPLATE_GENERATION, &"0".into());
        }
        "apps.v1.DaemonSetUpdateStrategy" | "apps.v1.DeploymentStrategy"
            if get(fields, "type") != "RollingUpdate" =>
        {
            let unused = child(fields, "rollingUpdate")?;
            fill(unused, "maxUnavailable", &0.into());
            fill(unused, "maxSurge", &0.into());
        }
        "apps.v1.StatefulSetSpec" => {
            for claim in children(fields.get_mut("volumeClaimTemplates")) {
                claim.insert("apiVersion".to_owned(), "v1".into());
                claim.insert("kind".to_owned(), "PersistentVolumeClaim".into());
            }
        }
        "core.v1.ServiceSpec" => service(fields),
        "core.v1.ServicePort" => {
            fields.retain(|key, value| key != "targetPort" || !is_zero(value));
            copy(fields, "port", "targetPort");
            fill(fields, "targetPort", &0.into());
        }
        "core.v1.Namespace" => {
            let name = get(fields, "metadata").get("name")?.clone();
            descend(fields, &["metadata", "labels"])?.insert(NAMESPACE_NAME_LABEL.to_owned(), name);
        }
        "core.v1.NodeSpec" => {
            let first = get(fields, "podCIDRs")[0].clone();
            if !is_zero(&first) {
                fill(fields, "podCIDR", &first);
            }
            let range = fields.get("podCIDR").filter(|range| **range != first)?;
            fields.insert("podCIDRs".to_owned(), json!([range]));
        }
        "core.v1.NodeStatus" => copy(fields, "capacity", "allocatable"),
        "core.v1.LimitRangeItem" if get(fields, "type") == "Container" => {
            resources::inherit(fields, "max", "default");
            resources::inherit(fields, "default", "defaultRequest");
            resources::inherit(fields, "min", "defaultRequest");
        }
        _ if name.ends_with(".CustomResourceDefinition") => definition(fields)?,
        _ => {}
    }
    Some(())
}

fn copy(fields: &mut Fields, from: &str, to: &str) {
    if let Some(value) = fields.get(from).filter(|value| !is_zero(value)).cloned() {
        fill(fields, to, &value);
    }
}

/// What a Pod gets, and a template does not.
fn pod(spec: &mut Fields) {
    fill(spec, "enableServiceLinks", &true.into());
    let is_on_host = get(spec, "hostNetwork") == true;
    for list in resources::CONTAINER_LISTS {
        for container in children(spec.get_mut(list)) {
            if let Some(amounts) = child(container, "resources") {
                resources::inherit(amounts, "limits", "requests");
            }
            if is_on_host {
                children(container.get_mut("ports"))
                    .for_each(|port| copy(port, "containerPort", "hostPort"));
            }
        }
    }
    resources::complete_pod_level(spec);
}

/// Gives a workload without labels those of its template, which it returns.
fn inherit_labels(workload: &mut Fields) -> Option<Value> {
    let labels = get(workload, "spec")["template"]["metadata"]["labels"].clone();
    fill(child(workload, "metadata")?, "labels", &labels);
    Some(labels)
}

fn service(spec: &mut Fields) {
    if get(spec, "sessionAffinity") == "None" {
        spec.remove("sessionAffinityConfig");
    }
    if get(spec, "type") == "ClusterIP" && spec.contains_key("externalIPs") {
        fill(spec, "externalTrafficPolicy", &"Cluster".into());
    }
}

fn definition(crd: &mut Fields) -> Option<()> {
    let spec = child(crd, "spec")?;
    let stored = items(get(spec, "versions")).iter().find(|version| version["storage"] == true);
    let stored = stored.map(|version| json!([text(&version["name"])]));
    let names = descend(spec, &["names"])?;
    let kind = text(get(names, "kind")).to_owned();
    if !kind.is_empty() {
        fill(names, "singular", &kind.to_lowercase().into());
        fill(names, "listKind", &format!("{kind}List").into());
    }
    let status = child(crd, "status")?;
    if items(get(status, "storedVersions")).is_empty() {
        status.insert("storedVersions".to_owned(), stored?);
    }
    Some(())
}
