//! A real peer from the folder `LANYARD_PEERS`, run as its own manifest says.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    measure::{Process, cpu_seconds},
    support::{
        Cluster,
        node::{Isolation, PEERS, provided},
        report_skip, run, wait_until,
    },
};

pub(crate) fn is_isolated() -> bool {
    env::var_os("LANYARD_ISOLATED").is_some()
}

/// The peers listen on every address. So this runs the benchmark `name` again in a network with no
/// way out, and only there calls `benchmark`.
pub(crate) fn isolated(name: &str, corpus: Option<&Path>, benchmark: impl FnOnce()) {
    if is_isolated() {
        return benchmark();
    }
    let has_both =
        |folder: &PathBuf| folder.join(name).exists() && manifest_in(folder, name).exists();
    let Some(peers) = env::var_os(PEERS).map(PathBuf::from).filter(has_both) else {
        return report_skip(&format!("{PEERS} names no folder with {name} and {name}.yaml"));
    };
    let mut isolation = match Isolation::new() {
        Ok(isolation) => isolation,
        Err(reason) => return report_skip(&reason),
    };
    isolation.provide(PEERS, peers);
    if let Some(corpus) = corpus {
        isolation.provide("LANYARD_CORPUS", corpus);
    }
    assert!(isolation.this_program().arg(name).status().unwrap().success(), "{name} failed");
}

fn manifest_in(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).with_extension("yaml")
}

/// A peer whose manifest is in the cluster. No controller makes pods for it.
pub(crate) struct Installed {
    name: &'static str,
    namespace: &'static str,
    container: Value,
    kubeconfig: String,
    /// Its service account, as the audit log names it.
    pub(crate) user: String,
}

impl Installed {
    pub(crate) fn new(
        cluster: &Cluster,
        name: &'static str,
        namespace: &'static str,
        deployment: &str,
    ) -> Self {
        let kubectl = |arguments: &[&str]| cluster.kubectl(arguments, "").ok();
        let manifest = manifest_in(&provided(PEERS), name);
        kubectl(&["create", "--validate=false", "-f", manifest.to_str().unwrap()]);
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}");
        let mut pod = cluster.get_path(&path)["spec"]["template"]["spec"].take();
        let account = pod["serviceAccountName"].as_str().unwrap();
        let user = format!("system:serviceaccount:{namespace}:{account}");
        // No controller fills its aggregated roles.
        let role = "--clusterrole=cluster-admin";
        kubectl(&["create", "clusterrolebinding", "peer", role, "--user", &user]);
        let token = kubectl(&["create", "token", "--namespace", namespace, account]);
        let admin = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
        let mut config: Value = serde_saphyr::from_str(&admin).unwrap();
        config["users"][0]["user"]["token"] = token.trim().into();
        let kubeconfig = cluster.path("peer.kubeconfig");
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
        let list = |field: &str| self.container[field].as_array().into_iter().flatten();
        let mut command = Command::new(provided(PEERS).join(self.name));
        command.args(list("args").map(|argument| argument.as_str().unwrap())).args(more);
        command.env_clear().env("KUBECONFIG", &self.kubeconfig);
        for variable in list("env") {
            command.env(variable["name"].as_str().unwrap(), self.value_of(variable));
        }
        let log = env::temp_dir().join("peer.log");
        let file = fs::File::create(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        Peer { process: Process(command.spawn().unwrap()), log }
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

    pub(crate) fn kubeconfig(&self) -> &str {
        &self.kubeconfig
    }
}

/// A failure prints the end of its log.
pub(crate) struct Peer {
    process: Process,
    log: PathBuf,
}

impl Peer {
    pub(crate) fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub(crate) fn wait_until_idle(&self) {
        wait_until("the peer to be idle", || {
            let before = cpu_seconds(self.pid());
            std::thread::sleep(Duration::from_secs(2));
            cpu_seconds(self.pid()) - before < 0.05
        });
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let end = run(Command::new("tail").arg("-n20").arg(&self.log), "").stdout;
            eprintln!("The end of the peer's log:\n{end}");
        }
    }
}
