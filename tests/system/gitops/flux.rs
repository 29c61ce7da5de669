//! Flux's real kustomize-controller from the folder `LANYARD_PEERS`, and a stand-in for its
//! source-controller: a file server on loopback, and the status of a `GitRepository`.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::Write as _,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command},
};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Cluster,
    node::PEERS,
    object_path,
    objects::{namespace, with},
    run,
};

const PROGRAM: &str = "kustomize-controller";

pub(super) struct Flux<'a> {
    cluster: &'a Cluster,
    controller: Child,
    /// The archives, and the controller's log.
    folder: TempDir,
    port: u16,
    counter: Cell<u32>,
    /// The last revision of each repository.
    revisions: RefCell<BTreeMap<String, String>>,
}

/// It applies the folder of its own name from the repository of its own name, waits as briefly as
/// Flux can, and does not try again by itself.
pub(super) fn kustomization(name: &str, spec: &Value) -> Value {
    let usual = json!({
        "sourceRef": {"kind": "GitRepository", "name": name}, "path": name,
        "interval": "1h", "timeout": "30s", "prune": true, "wait": true,
    });
    json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"namespace": "flux-system", "name": name},
        "spec": with(usual, spec),
    })
}

impl<'a> Flux<'a> {
    pub(super) fn start(cluster: &'a Cluster) -> Self {
        let peers =
            std::env::var_os(PEERS).map(PathBuf::from).filter(|it| it.join(PROGRAM).exists());
        let peers = peers.unwrap_or_else(|| panic!("{PEERS} names no folder with {PROGRAM}"));
        let crds = peers.join(format!("{PROGRAM}.crds.yaml")).display().to_string();
        cluster.kubectl(&["create", "-f", &crds], "").ok();
        cluster.kubectl(&["wait", "--for=condition=Established", "-f", &crds], "").ok();
        cluster.create(&namespace("flux-system")).ok();
        let folder = TempDir::new().unwrap();
        let controller = Command::new(peers.join(PROGRAM))
            .env_clear()
            .env("KUBECONFIG", cluster.path("kubeconfig"))
            .args(["--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0", "--no-remote-bases"])
            .args(["--requeue-dependency=1s", "--concurrent=8"])
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let port = serve_files(folder.path().to_owned());
        let (counter, revisions) = Default::default();
        Self { cluster, controller, folder, port, counter, revisions }
    }

    /// Replaces all that the repository holds with these folders of objects.
    pub(super) fn commit(&self, repository: &str, folders: &[(&str, &[Value])]) {
        let tree = TempDir::new().unwrap();
        for (name, objects) in folders {
            fs::create_dir(tree.path().join(name)).unwrap();
            for (index, object) in objects.iter().enumerate() {
                let file = tree.path().join(format!("{name}/{index}.yaml"));
                fs::write(file, object.to_string()).unwrap();
            }
        }
        let number = self.next_number();
        let (file, revision) = (format!("{number}.tar.gz"), format!("main@sha1:{number:040}"));
        let archive = self.folder.path().join(&file);
        run(Command::new("tar").arg("-czf").arg(&archive).arg(".").current_dir(&tree), "").ok();
        let mut sum = "sha256:".to_owned();
        for byte in digest(&SHA256, &fs::read(archive).unwrap()).as_ref() {
            write!(sum, "{byte:02x}").unwrap();
        }
        let address = format!("http://127.0.0.1:{}", self.port);
        let source = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"namespace": "flux-system", "name": repository},
            "spec": {"url": address, "interval": "1h"},
        });
        if self.revisions.borrow_mut().insert(repository.to_owned(), revision.clone()).is_none() {
            self.cluster.create(&source).ok();
        }
        let artifact = json!({
            "url": format!("{address}/{file}"), "path": file, "digest": sum, "revision": revision,
            "lastUpdateTime": format!("{:.0}", jiff::Timestamp::now()),
        });
        let (path, status) = (object_path(&source) + "/status", json!({"artifact": artifact}));
        let headers = [("content-type", "application/merge-patch+json")];
        self.cluster.send("PATCH", &path, &headers, &json!({"status": status})).ok();
    }

    /// As `flux reconcile` does.
    pub(super) fn request(&self, kustomization: &Value) {
        let request = json!({"reconcile.fluxcd.io/requestedAt": self.next_number().to_string()});
        self.cluster.patch(kustomization, &json!({"metadata": {"annotations": request}})).ok();
    }

    /// `<reason>: <message>` of `Ready`, once Flux is through with the last commit and request.
    pub(super) fn outcome(&self, kustomization: &Value) -> Option<String> {
        let stored = self.cluster.get(kustomization);
        let (status, source) = (&stored["status"], stored["spec"]["sourceRef"]["name"].as_str()?);
        let ready = status["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready")?;
        let request = &stored["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
        let (reason, message) = (ready["reason"].as_str()?, ready["message"].as_str()?);
        let is_through = reason == "DependencyNotReady"
            || ready["status"] != "Unknown"
                && status["lastAttemptedRevision"] == self.revisions.borrow()[source]
                && status["lastHandledReconcileAt"] == *request;
        is_through.then(|| format!("{reason}: {message}"))
    }

    fn next_number(&self) -> u32 {
        self.counter.replace(self.counter.get() + 1)
    }
}

impl Drop for Flux<'_> {
    fn drop(&mut self) {
        self.controller.kill().ok();
        self.controller.wait().ok();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
    }
}

/// Returns the port.
fn serve_files(folder: PathBuf) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let name = head.first().and_then(|line| line.split([' ', '/']).nth(2));
            if let Some(file) = name.and_then(|name| fs::read(folder.join(name)).ok()) {
                stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &*file].concat()).ok();
            }
        }
    });
    port
}
