//! The Go operator in `examples/controller-runtime`, and a cluster that is set up for it.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Cluster, Lanyard, Shop,
    objects::{self, labels, secret, with},
    project_path, wait_until,
};

pub(crate) const EXAMPLE: &str = "examples/controller-runtime";
pub(crate) const ACCOUNT: &str = "system:serviceaccount:database-operator:operator";

pub(crate) fn has_go() -> bool {
    Command::new("go").arg("version").output().is_ok()
}

/// Has the example's manifests, and a Lanyard that is started with `arguments` and being called.
pub(crate) fn shop(arguments: &[&str]) -> Shop {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    cluster.install_lanyard_crds();
    let manifests = project_path(EXAMPLE).join("deploy");
    cluster.kubectl(&["apply", "-f", manifests.to_str().unwrap()], "").ok();
    let lanyard = Lanyard::in_cluster(&cluster).with_arguments(arguments).started();
    wait_until("the registration to take effect", || {
        let reply = cluster.dry_run(&database("probe", "probe"));
        reply.is_ok() && !labels(&reply.ok()).is_empty()
    });
    Shop { lanyard, cluster }
}

pub(crate) fn database(name: &str, secret: &str) -> Value {
    let spec = json!({"spec": {"secrets": null, "passwordSecretRef": {"name": secret}}});
    with(objects::database(name, &[]), &spec)
}

pub(crate) fn bundle_of(parent: &Value) -> Value {
    let name = format!("{}-bundle", parent["metadata"]["name"].as_str().unwrap());
    objects::in_namespace(parent["metadata"]["namespace"].as_str().unwrap(), secret(&name, ""))
}

/// The entries of the parent's bundle, as `name=value` with spaces between them.
pub(crate) fn bundled(cluster: &Cluster, parent: &Value) -> String {
    let bundle = cluster.get(&bundle_of(parent));
    let entries = bundle["data"].as_object().into_iter().flatten().map(|(name, value)| {
        let value = BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
        format!("{name}={}", String::from_utf8(value).unwrap())
    });
    entries.collect::<Vec<_>>().join(" ")
}

/// Killed when dropped.
pub(crate) struct Operator {
    pub(crate) process: Child,
    log: String,
}

impl Operator {
    /// It acts as the example's service account.
    pub(crate) fn start(program: &Path, cluster: &Cluster, arguments: &[&str]) -> Self {
        let (kubeconfig, log) = (cluster.path("operator.kubeconfig"), cluster.path("operator.log"));
        let admin = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
        fs::write(&kubeconfig, admin.replace("{token:", &format!("{{as: '{ACCOUNT}', token:")))
            .unwrap();
        let mut command = Command::new(program);
        command.args(["-kubeconfig", &kubeconfig]).args(arguments);
        Self { process: command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap(), log }
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            eprintln!("The operator's log:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
