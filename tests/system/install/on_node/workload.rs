//! A Deployment in `shop` that opted in to restarts, and prints the password of its Secret.

use serde_json::{Value, json};

use crate::support::{
    eventually_eq,
    node::{BUSYBOX, Node},
    objects::{annotation, deployment, labels, secret, with},
    wait_until,
};

pub(super) struct Workload<'a> {
    node: &'a Node,
    pub(super) deployment: Value,
    pub(super) secret: Value,
    selector: String,
}

impl<'a> Workload<'a> {
    /// Needs `trackers.workloads`. Returns when the pod runs and Lanyard tracks the Secret.
    pub(super) fn start(node: &'a Node, name: &str, password: &str) -> Self {
        let cluster = &node.cluster;
        let container = json!({
            "name": name,
            "image": BUSYBOX,
            "command": ["sh", "-c", "echo $password; exec sleep inf"],
            "envFrom": [{"secretRef": {"name": name}}],
        });
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
        let own = json!({
            "metadata": {"labels": {"lanyard.dev/restart": "true"}},
            "spec": {"template": {"spec": pod}},
        });
        let (deployment, secret) = (with(deployment(name, name), &own), secret(name, password));
        wait_until("the webhook to label Deployments", || {
            labels(&cluster.dry_run(&deployment).ok())
                .contains_key("tracker.lanyard.dev/deployments")
        });
        cluster.create(&secret).ok();
        cluster.create(&deployment).ok();
        let workload = Self { node, deployment, secret, selector: format!("app={name}") };
        workload.wait_for_one_pod_with(password);
        wait_until("the first revision", || {
            let stored = cluster.get(&workload.deployment);
            annotation(&stored, "revision.lanyard.dev/deployments").is_some()
        });
        workload
    }

    /// Returns when a new pod has printed `password`, and the old one is gone.
    pub(super) fn rotate(&self, password: &str) {
        self.node.cluster.patch(&self.secret, &json!({"stringData": {"password": password}})).ok();
        self.wait_for_one_pod_with(password);
    }

    /// Since the first pod. Each leaves a ReplicaSet.
    pub(super) fn rollouts(&self) -> usize {
        let path =
            format!("/apis/apps/v1/namespaces/shop/replicasets?labelSelector={}", self.selector);
        self.node.cluster.get_path(&path)["items"].as_array().unwrap().len() - 1
    }

    pub(super) fn pod_ids(&self) -> Vec<Value> {
        self.pods().iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    fn pods(&self) -> Vec<Value> {
        self.node.pods("shop", &self.selector)
    }

    fn wait_for_one_pod_with(&self, password: &str) {
        let logs = || self.pods().iter().map(|pod| self.node.log_of(pod)).collect::<Vec<_>>();
        eventually_eq(logs, &[format!("{password}\n")]);
    }
}
