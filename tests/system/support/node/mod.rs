//! A cluster of one node, whose kubelet and containerd run real pods.

mod isolation;

use std::{
    cell::RefCell,
    env, fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Child, Command, Stdio},
};

pub(crate) use isolation::{Isolation, isolated_beside, provided};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cluster, project_path, run, wait_until};

/// It has `sh` and nothing else, and sleeps by default.
pub(crate) const BUSYBOX: &str = "image.invalid/busybox:1";
pub(crate) const NODE_ADDRESSES: [&str; 2] = ["10.244.0.1", "fd00:10:244::1"];

pub(crate) const PEERS: &str = "LANYARD_PEERS";

/// Private to the isolated run, like everything else that the node writes.
const HOME: &str = "/run/node";

pub(crate) struct Node {
    pub(crate) cluster: Cluster,
    /// They end with the isolated run.
    daemons: RefCell<Vec<(String, Child)>>,
}

impl Node {
    /// Gives `test` a new node. This must be the test function's last step: the function runs
    /// a second time, in namespaces of its own, and only then is `test` called.
    pub(crate) fn run(test: impl FnOnce(&Self)) {
        Self::run_with(|_| Ok(()), test);
    }

    /// `prepare` runs first, outside those namespaces. Its error is a reason to skip.
    pub(crate) fn run_with(
        prepare: impl FnOnce(&mut Isolation) -> Result<(), String>,
        test: impl FnOnce(&Self),
    ) {
        if env::var_os("LANYARD_ISOLATED").is_some() {
            test(&Self::start());
        } else {
            isolation::rerun_this_test(|isolation| {
                let tools = isolation::script_output("tools.sh", "--node")?;
                isolation.provide(isolation::NODE_TOOLS, tools);
                prepare(isolation)
            });
        }
    }

    /// For a test beside a real `program` from the folder `LANYARD_PEERS`. It must be marked as ignored,
    /// and `scripts/test.sh` must know its name.
    pub(crate) fn run_beside(program: &str, test: impl FnOnce(&Self)) {
        let peers = isolation::peers_with(program);
        let prepare = |isolation: &mut Isolation| {
            isolation.provide(PEERS, peers);
            Ok(())
        };
        Self::run_with(prepare, test);
    }

    fn start() -> Self {
        fs::create_dir(HOME).unwrap();
        symlink(provided(isolation::NODE_TOOLS), format!("{HOME}/bin")).unwrap();
        for file in ["containerd.toml", "kubelet.yaml", "network.conflist"] {
            let source = project_path("tests/system/support/node").join(file);
            fs::copy(source, Path::new(HOME).join(file)).unwrap();
        }
        let node = Self { cluster: Cluster::launch(&["--for-node"]), daemons: RefCell::default() };
        let kubeconfig = format!("--kubeconfig={}", node.cluster.path("kubeconfig"));
        node.spawn(tool("kube-scheduler").args([
            &kubeconfig,
            "--secure-port=0",
            "--leader-elect=false",
        ]));
        node.spawn(tool("containerd").arg("--config=containerd.toml"));
        wait_until("containerd", || run(tool("ctr").arg("version"), "").code == Some(0));
        import_busybox();
        node.spawn(tool("kubelet").args([
            &kubeconfig,
            "--config=kubelet.yaml",
            "--hostname-override=node",
            &format!("--node-ip={}", NODE_ADDRESSES.join(",")),
        ]));
        wait_until("the node", || is_true(&node.cluster.get_path("/api/v1/nodes/node"), "Ready"));
        node
    }

    /// Starts a program on the node. A failing test prints the end of its log.
    pub(crate) fn spawn(&self, command: &mut Command) {
        let name = Path::new(command.get_program()).file_name().unwrap().display().to_string();
        let log = fs::File::create(format!("{HOME}/{name}.log")).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.daemons.borrow_mut().push((name, command.spawn().unwrap()));
    }

    /// Makes Lanyard's image from `binary`, for pods to use as `reference`.
    #[expect(clippy::unused_self, reason = "containerd must be running")]
    pub(crate) fn load_image(&self, binary: &Path, reference: &str) {
        let archive = format!("{HOME}/image.tar");
        let mut build = Command::new(project_path("scripts/image.sh"));
        run(build.arg(binary).args([reference, &archive]), "").ok();
        import(&fs::read(archive).unwrap());
    }

    /// Also those that are starting or stopping.
    pub(crate) fn pods(&self, namespace: &str, selector: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}");
        serde_json::from_value(self.cluster.get_path(&path)["items"].take()).unwrap()
    }

    /// Empty until the pod has started.
    pub(crate) fn log_of(&self, pod: &Value) -> String {
        let [namespace, name] =
            ["namespace", "name"].map(|it| pod["metadata"][it].as_str().unwrap());
        self.cluster.kubectl(&["logs", "--namespace", namespace, name], "").stdout
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for (name, daemon) in self.daemons.get_mut() {
            let log = run(Command::new("tail").args(["-n8", &format!("{HOME}/{name}.log")]), "");
            eprintln!("==> {name}, with exit status {:?}\n{}", daemon.try_wait(), log.stdout);
        }
        let pod_logs = run(Command::new("sh").args(["-c", "tail -vn15 /var/log/pods/*/*/*"]), "");
        let state = self.cluster.kubectl(&["get", "events,pods", "--all-namespaces"], "");
        eprintln!("{}\n{}", pod_logs.stdout, state.stdout);
    }
}

pub(crate) fn is_true(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == condition && it["status"] == "True")
}

fn tool(name: &str) -> Command {
    let mut command = Command::new(format!("{HOME}/bin/{name}"));
    command.current_dir(HOME).env("PATH", format!("{HOME}/bin:{}", env::var("PATH").unwrap()));
    command
}

/// As `kind load image-archive` does.
fn import(archive: &[u8]) {
    let options = ["--all-platforms", "--digests", "--snapshotter=native", "-"];
    run(tool("ctr").args(["--namespace=k8s.io", "images", "import"]).args(options), archive).ok();
}

fn import_busybox() {
    let root = TempDir::new().unwrap();
    fs::copy(format!("{HOME}/bin/busybox"), root.path().join("sh")).unwrap();
    let config = json!({"Env": ["PATH=/"], "Cmd": ["sh", "-c", "exec sleep inf"]});
    let mut pack = Command::new(project_path("scripts/image/pack.sh"));
    let packed = pack.arg(root.path()).args([BUSYBOX, &config.to_string()]).output().unwrap();
    assert!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));
    import(&packed.stdout);
}
