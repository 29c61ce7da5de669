//! A real peer from the folder `LANYARD_PEERS`, run as its own manifest says.
//!
//! The peers listen on every address, so they start only under `scripts/isolate.sh`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use serde_json::{Value, json};

use super::{
    Cluster,
    node::{PEERS, provided},
    objects::{config_map, in_namespace},
    run,
};

pub(crate) fn manifest_in(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).with_extension("yaml")
}

/// A peer whose manifest is in the cluster. No controller makes pods for it.
pub(crate) struct Installed {
    name: &'static str,
    namespace: &'static str,
    container: Value,
    kubeconfig: String,
    /// Its service account, as the audit log names it.
    #[allow(dead_code, reason = "only benchmarks read it")]
    pub(crate) user: String,
}

impl Installed {
    /// Creates what the manifest of the program `name` holds.
    pub(crate) fn new(
        cluster: &Cluster,
        name: &'static str,
        namespace: &'static str,
        deployment: &str,
    ) -> Self {
        let manifest = manifest_in(&provided(PEERS), name);
        cluster.kubectl(&["create", "--validate=false", "-f", manifest.to_str().unwrap()], "").ok();
        Self::of_deployment(cluster, name, namespace, deployment)
    }

    /// Kyverno's admission controller, whose webhooks get these `selectors`.
    pub(crate) fn kyverno(cluster: &Cluster, selectors: &Value) -> Self {
        let kyverno = Self::new(cluster, "kyverno", "kyverno", "kyverno-admission-controller");
        kyverno.serve(cluster, "kyverno-svc");
        let settings = in_namespace("kyverno", config_map("kyverno", &Value::Null));
        cluster.patch(&settings, &json!({"data": {"webhooks": selectors.to_string()}})).ok();
        kyverno
    }

    /// The program `name`, for a Deployment that is in the cluster already.
    pub(crate) fn of_deployment(
        cluster: &Cluster,
        name: &'static str,
        namespace: &'static str,
        deployment: &str,
    ) -> Self {
        let kubectl = |arguments: &[&str]| cluster.kubectl(arguments, "").ok();
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}");
        let mut pod = cluster.get_path(&path)["spec"]["template"]["spec"].take();
        let account = pod["serviceAccountName"].as_str().unwrap();
        let user = format!("system:serviceaccount:{namespace}:{account}");
        // No controller fills its aggregated roles.
        let role = "--clusterrole=cluster-admin";
        kubectl(&["create", "clusterrolebinding", &format!("peer-{name}"), role, "--user", &user]);
        let token = kubectl(&["create", "token", "--namespace", namespace, account]);
        let admin = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
        let mut config: Value = serde_saphyr::from_str(&admin).unwrap();
        config["users"][0]["user"]["token"] = token.trim().into();
        let kubeconfig = cluster.path(&format!("{name}.kubeconfig"));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { name, namespace, container: pod["containers"][0].take(), kubeconfig, user }
    }

    /// Leads the Service to localhost, as `behind_a_service` does for Lanyard.
    pub(crate) fn serve(&self, cluster: &Cluster, service: &str) {
        let metadata = json!({"namespace": self.namespace, "name": service});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata});
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        cluster.patch(&service, &json!({"spec": spec})).ok();
    }

    /// With its container's arguments and environment. `more` comes after those arguments.
    pub(crate) fn start(&self, more: &[&str]) -> Peer {
        assert!(env::var_os("LANYARD_ISOLATED").is_some(), "{} needs isolation", self.name);
        let list = |field: &str| self.container[field].as_array().into_iter().flatten();
        let mut command = Command::new(provided(PEERS).join(self.name));
        command.args(list("args").map(|argument| argument.as_str().unwrap())).args(more);
        command.env_clear().env("KUBECONFIG", &self.kubeconfig);
        for variable in list("env") {
            command.env(variable["name"].as_str().unwrap(), self.value_of(variable));
        }
        let log = env::temp_dir().join(format!("{}.log", self.name));
        let file = fs::File::create(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        Peer { process: command.spawn().unwrap(), log }
    }

    /// What a kubelet would give it.
    fn value_of(&self, variable: &Value) -> String {
        let from = &variable["valueFrom"];
        if let Some(resource) = from["resourceFieldRef"]["resource"].as_str() {
            let (section, name) = resource.split_once('.').unwrap();
            // Only Go's runtime reads these, and it spells the unit MiB.
            return self.container["resources"][section][name].as_str().unwrap().replace('i', "iB");
        }
        match from["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.namespace") => self.namespace,
            Some("metadata.name") => self.name,
            _ => variable["value"].as_str().unwrap(),
        }
        .to_owned()
    }

    /// For a program of Kyverno's, which does not read `KUBECONFIG`.
    pub(crate) fn start_with_kubeconfig(&self, more: &[&str]) -> Peer {
        self.start(&[&["--kubeconfig", &self.kubeconfig], more].concat())
    }
}

/// Killed when dropped. A failure prints the end of its log.
pub(crate) struct Peer {
    pub(crate) process: Child,
    log: PathBuf,
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            let end = run(Command::new("tail").arg("-n20").arg(&self.log), "").stdout;
            eprintln!("The end of {}:\n{end}", self.log.display());
        }
    }
}
