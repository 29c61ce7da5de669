//! The image and the chart as users run them: a kubelet starts the pods.

mod lifecycle;
mod network;
mod real_cert_manager;
mod staging;
mod workload;

use std::path::Path;

use serde_json::{Value, json};

use super::{
    helm::{NAMESPACE, helm_on},
    leftovers::leftovers,
};
use crate::support::{
    Lanyard, eventually_eq,
    node::{Node, is_true, provided},
    objects::with,
    project_path, wait_for, wait_until,
};

const IMAGE: &str = "image.invalid/lanyard:checkout";

/// Installs this checkout, or upgrades to it. Returns its pods once they are ready.
fn deploy(node: &Node, values: &Value) -> Vec<Value> {
    node.load_image(&provided("LANYARD_BIN"), IMAGE);
    deploy_from(node, &project_path(""), &with(json!({"image": IMAGE}), values))
}

/// With the commands of docs/operations.md.
fn deploy_from(node: &Node, checkout: &Path, values: &Value) -> Vec<Value> {
    let path = |relative| checkout.join(relative).display().to_string();
    let command = if lanyard_pods(node).is_empty() {
        ["install", "--create-namespace"]
    } else {
        let apply =
            ["apply", "--server-side", "--force-conflicts", "-f", &path("deploy/crds.yaml")];
        node.cluster.kubectl(&apply, "").ok();
        ["upgrade", "--reset-then-reuse-values"]
    };
    let release = ["lanyard", &path("deploy/chart"), "--values=-", "--wait", "--timeout=3m"];
    helm_on(&node.cluster, &[&command[..], &release].concat(), &values.to_string());
    ready_pods(node)
}

fn lanyard_pods(node: &Node) -> Vec<Value> {
    node.pods(NAMESPACE, "app.kubernetes.io/name=lanyard")
}

/// Waits until a rollout is over and the earlier pods are gone.
fn ready_pods(node: &Node) -> Vec<Value> {
    let status = ["rollout", "status", "deployment/lanyard", "-n", NAMESPACE, "--timeout=3m"];
    node.cluster.kubectl(&status, "").ok();
    let stays =
        |pod: &Value| is_true(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
    let pods =
        wait_for("ready pods", || Some(lanyard_pods(node)).filter(|it| it.iter().all(stays)));
    for pod in &pods {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
    pods
}

fn uninstall_leaving_nothing(node: &Node) {
    let cluster = &node.cluster;
    helm_on(cluster, &["uninstall", "lanyard"], "");
    wait_until("the pods to stop", || lanyard_pods(node).is_empty());
    Lanyard::command(&["uninstall", "--crds", "--kubeconfig", &cluster.path("kubeconfig")], "")
        .ok();
    eventually_eq(|| leftovers(cluster), &[""; 0]);
}
