//! Restarts of workloads under the shipped Trackers, beside the real deployment controller.

mod reloader;
mod rollouts;
mod rotation;
mod staging;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop,
    objects::{deployment, labels, with},
    project_path, wait_until,
};

fn shipped(file: &str) -> String {
    std::fs::read_to_string(project_path(&format!("policies/trackers/{file}.yaml"))).unwrap()
}

/// It reads `secret`.
fn opted_in(name: &str, secret: &str) -> Value {
    with(
        deployment(name, secret),
        &json!({"metadata": {"labels": {"lanyard.dev/restart": "true"}}}),
    )
}

/// With `trackers` stored in the cluster, of which one must be `deployments`.
fn open(trackers: &str, arguments: &[&str]) -> Shop {
    let mut shop = Shop::on(Cluster::start_with_controllers());
    shop.cluster.install_lanyard_crds();
    shop.cluster.kubectl(&["create", "-f", "-"], trackers).ok();
    shop.lanyard = Lanyard::in_cluster(&shop.cluster).with_arguments(arguments).started();
    wait_until("the webhook", || {
        let reply = shop.cluster.dry_run(&opted_in("probe", "probe"));
        !reply.warnings.is_empty() && labels(&reply.ok()).len() > 1
    });
    shop
}

/// The template of the workload as it is stored.
fn template(cluster: &Cluster, workload: &Value) -> Value {
    cluster.get(workload)["spec"]["template"].take()
}

fn replica_sets(cluster: &Cluster, selector: &str) -> Vec<Value> {
    let path = format!("/apis/apps/v1/replicasets?labelSelector={selector}");
    serde_json::from_value(cluster.get_path(&path)["items"].take()).unwrap()
}
