//! A Helm release on a control plane, and the processes that stand in for its pods.

use std::fs;

use serde_json::{Value, json};

use super::helm::{NAMESPACE, helm_on, text};
use crate::support::{Cluster, Lanyard, Proxy, free_port, objects::with};

pub(super) const ACCOUNT: &str = "system:serviceaccount:lanyard-system:lanyard";
pub(super) const CONFIGURATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/lanyard",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/lanyard",
];

pub(super) struct Release {
    pub(super) cluster: Cluster,
    service: Proxy,
    port: u16,
}

impl Release {
    /// Not installed yet.
    pub(super) fn on(cluster: Cluster) -> Self {
        let port = free_port();
        Self { cluster, service: Proxy::start(port), port }
    }

    /// Installs or upgrades. The Service is an `ExternalName`, so that calls stay on loopback.
    #[track_caller]
    pub(super) fn deploy(&self, values: &Value) {
        let service = json!({"externalName": "localhost", "port": self.port});
        let values = with(json!({"image": "image.invalid/lanyard:1", "service": service}), values);
        helm_on(
            &self.cluster,
            &["upgrade", "--install", "--create-namespace", "lanyard", "deploy/chart", "-f", "-"],
            &values.to_string(),
        );
    }

    pub(super) fn get(&self, group_version: &str, resource: &str) -> Value {
        self.cluster.get_path(&format!("/apis/{group_version}/namespaces/{NAMESPACE}/{resource}"))
    }

    pub(super) fn pod_spec(&self) -> Value {
        self.get("apps/v1", "deployments/lanyard")["spec"]["template"]["spec"].take()
    }

    /// Not started yet. It has the Deployment's arguments and account, and its folder for a root.
    pub(super) fn pod(&self) -> Lanyard {
        let spec = self.pod_spec();
        let arguments = spec["containers"][0]["args"].as_array().unwrap();
        assert_eq!(arguments[0], "serve");
        let arguments = arguments[1..].iter().map(text);
        let arguments: Vec<_> = arguments.map(|it| it.replace("=/", "=./")).collect();
        Lanyard::standalone()
            .with_file("kubeconfig", self.kubeconfig_of(text(&spec["serviceAccountName"])))
            .with_arguments(&["--kubeconfig", "kubeconfig", "--namespace", NAMESPACE])
            .with_arguments(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn kubeconfig_of(&self, account: &str) -> Value {
        let token = self.cluster.kubectl(&["create", "token", account, "-n", NAMESPACE], "").ok();
        let view = self.cluster.kubectl(&["config", "view", "--flatten", "-o", "json"], "").ok();
        let mut kubeconfig: Value = serde_json::from_str(&view).unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
        kubeconfig
    }

    pub(super) fn route_to(&self, pods: &[Lanyard]) {
        self.service.route_to(&pods.iter().map(|pod| pod.port).collect::<Vec<_>>());
    }

    /// Replaces each pod as the Deployment's strategy does: the new one is ready first.
    pub(super) fn roll(&self, pods: &mut [Lanyard], new_pod: impl Fn() -> Lanyard) {
        for index in 0..pods.len() {
            let mut old = std::mem::replace(&mut pods[index], new_pod());
            old.terminate();
            self.route_to(pods);
            assert_eq!(old.exit_code(), Some(0));
        }
    }

    pub(super) fn refusals(&self) -> Vec<String> {
        refusals(&self.cluster)
    }

    /// Installs the CRDs of a corpus folder whose file names start with `prefix`.
    pub(super) fn install_crds(&self, folder: &std::path::Path, prefix: &str) {
        let mut arguments = vec!["create".to_owned()];
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            if file.file_name().to_str().unwrap().starts_with(prefix) {
                arguments.push(format!("--filename={}", file.path().display()));
            }
        }
        self.cluster.kubectl(&arguments.iter().map(String::as_str).collect::<Vec<_>>(), "").ok();
        self.cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").ok();
    }
}

/// The requests that RBAC has refused the chart's account.
pub(super) fn refusals(cluster: &Cluster) -> Vec<String> {
    let requests = cluster.requests_by(ACCOUNT);
    assert!(!requests.is_empty(), "Lanyard does not use the chart's account");
    let refused = requests.iter().filter(|request| request["responseStatus"]["code"] == 403);
    refused.map(|request| format!("{} {}", request["verb"], request["requestURI"])).collect()
}
