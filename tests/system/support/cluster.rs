//! A throwaway control plane, and an administrator's access to it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{LazyLock, Once},
};

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Lanyard, Ran, project_path, run, wait_for, wait_until};

const SERVICE_ACCOUNT: &str = "system:serviceaccount:lanyard-system:lanyard";

pub(crate) static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    run(&mut Command::new(project_path("scripts/tools.sh")), "").ok().trim().into()
});

pub(crate) struct Cluster {
    /// It stops the servers when its stdin closes, so even a killed test leaves nothing running.
    script: Child,
    folder: TempDir,
    has_service_account: Once,
    client: kube::Client,
    runtime: Runtime,
}

#[derive(Debug)]
pub(crate) struct Reply {
    /// 0 if the API server could not be reached.
    pub(crate) code: u16,
    pub(crate) body: Value,
    pub(crate) warnings: Vec<String>,
    pub(crate) audit_id: String,
}

impl Reply {
    pub(crate) fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert!(self.is_ok(), "{self:?}");
        self.body
    }

    /// Empty unless the request failed.
    pub(crate) fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

impl Cluster {
    pub(crate) fn start() -> Self {
        Self::launch(&["--no-controllers"])
    }

    pub(crate) fn start_with_controllers() -> Self {
        Self::launch(&[])
    }

    pub(crate) fn launch(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut script = Command::new(project_path("scripts/control-plane.sh"))
            .args(["--audit", "--until-stdin-closes"])
            .args(options)
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let first_line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        assert_eq!(first_line.transpose().unwrap().as_deref(), Some("ready"));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let kubeconfig =
            kube::config::Kubeconfig::read_from(folder.path().join("kubeconfig")).unwrap();
        let client = runtime.block_on(async { kube::Client::try_from(kubeconfig) }).unwrap();
        Self { script, folder, has_service_account: Once::new(), client, runtime }
    }

    /// Kills the API server, and returns when another is ready in its place.
    pub(crate) fn restart_api_server(&self) {
        self.restart_on("USR1");
    }

    /// The same, and in between takes a snapshot of etcd, or goes back to the one that it took.
    pub(crate) fn snapshot_or_restore(&self) {
        self.restart_on("USR2");
    }

    fn restart_on(&self, signal: &str) {
        let starts = || {
            fs::read_to_string(self.path("kube-apiserver.log"))
                .unwrap()
                .matches("Serving securely")
                .count()
        };
        let before = starts();
        super::signal(self.script.id(), signal);
        wait_until("the API server", || {
            starts() > before && self.send("GET", "/readyz", &[], &Value::Null).is_ok()
        });
    }

    pub(crate) fn port(&self) -> u16 {
        let kubeconfig = fs::read_to_string(self.path("kubeconfig")).unwrap();
        kubeconfig.split_once("127.0.0.1:").unwrap().1.lines().next().unwrap().parse().unwrap()
    }

    pub(crate) fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    /// The path of a kubeconfig that acts as the chart's service account, with the chart's rules and
    /// those in `test-kinds.yaml`. The audit log has its requests under the user `lanyard`.
    pub(crate) fn service_account(&self) -> String {
        self.has_service_account.call_once(|| {
            self.create(&super::objects::namespace("lanyard-system"));
            let files = ["deploy/manifests/rbac.yaml", "tests/system/support/test-kinds.yaml"];
            let roles =
                files.map(|file| fs::read_to_string(project_path(file)).unwrap()).join("---\n");
            self.kubectl(&["create", "--validate=false", "-f", "-"], &roles).ok();
            let user = fs::read_to_string(self.path("lanyard.kubeconfig")).unwrap();
            let acting = user.replace("{token:", &format!("{{as: '{SERVICE_ACCOUNT}', token:"));
            fs::write(self.path("service-account.kubeconfig"), acting).unwrap();
            let headers = [("impersonate-user", SERVICE_ACCOUNT)];
            wait_until("the roles", || {
                self.send("GET", "/apis/apps/v1/daemonsets", &headers, &Value::Null).is_ok()
            });
        });
        self.path("service-account.kubeconfig")
    }

    pub(crate) fn kubectl(&self, arguments: &[&str], input: &str) -> Ran {
        run(self.kubectl_command().args(arguments), input)
    }

    pub(crate) fn kubectl_command(&self) -> Command {
        let mut command = Command::new(TOOLS.join("kubectl"));
        command.args([
            "--kubeconfig",
            &self.path("kubeconfig"),
            "--cache-dir",
            &self.path("kubectl-cache"),
        ]);
        command
    }

    pub(crate) fn install_lanyard_crds(&self) {
        self.kubectl(&["apply", "--server-side", "-f", "-"], &Lanyard::command(&["crds"], "").ok())
            .ok();
        self.wait_until_served("/apis/lanyard.dev/v1alpha1", "trackers");
        self.wait_until_served("/apis/lanyard.dev/v1alpha1", "admissionpolicies");
        self.wait_until_served("/apis/lanyard.dev/v1alpha1", "policyexceptions");
    }

    pub(crate) fn install_crd(&self, crd: &Value) {
        self.create(crd).ok();
        let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap();
        let path = format!("/apis/{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
        self.wait_until_served(&path, text("/spec/names/plural"));
    }

    fn wait_until_served(&self, version_path: &str, plural: &str) {
        wait_until(plural, || {
            let resources =
                self.get_path(version_path)["resources"].as_array().cloned().unwrap_or_default();
            resources.iter().any(|resource| resource["name"] == plural)
                && self.get_path(&format!("{version_path}/{plural}"))["items"].is_array()
        });
    }

    pub(crate) fn create(&self, object: &Value) -> Reply {
        self.request("POST", &collection_path(object), "application/json", object)
    }

    pub(crate) fn dry_run(&self, object: &Value) -> Reply {
        self.request(
            "POST",
            &format!("{}?dryRun=All", collection_path(object)),
            "application/json",
            object,
        )
    }

    pub(crate) fn patch(&self, object: &Value, patch: &Value) -> Reply {
        self.request("PATCH", &object_path(object), "application/merge-patch+json", patch)
    }

    /// Stands in for a `ReplicaSet`'s controller and the kubelet.
    pub(crate) fn report_pods(&self, set: &Value, are_ready: bool) {
        let count = &set["spec"]["replicas"];
        let ready = if are_ready { count } else { &json!(0) };
        let status = json!({
            "replicas": count, "readyReplicas": ready, "availableReplicas": ready,
            "observedGeneration": set["metadata"]["generation"],
        });
        let differs = |(field, value): (&String, &Value)| {
            set["status"][field].as_i64().unwrap_or_default() != *value
        };
        if status.as_object().unwrap().iter().any(differs) {
            let set =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": set["metadata"]});
            let (path, body) = (object_path(&set) + "/status", json!({"status": status}));
            self.request("PATCH", &path, "application/merge-patch+json", &body);
        }
    }

    /// Applies as Lanyard itself, whose writes no webhook of its own sees.
    pub(crate) fn store_unreviewed(&self, object: &Value) {
        let arguments = [
            "--as",
            SERVICE_ACCOUNT,
            "--as-group=system:masters",
            "apply",
            "--server-side",
            "--force-conflicts",
            "--field-manager=lanyard",
            "-f",
            "-",
        ];
        self.kubectl(&arguments, &object.to_string()).ok();
    }

    pub(crate) fn delete(&self, object: &Value) -> Reply {
        self.request("DELETE", &object_path(object), "application/json", &Value::Null)
    }

    /// What the cluster has under the kind and name of `object`, or a Status if there is nothing.
    pub(crate) fn get(&self, object: &Value) -> Value {
        self.get_path(&object_path(object))
    }

    pub(crate) fn get_path(&self, path: &str) -> Value {
        self.request("GET", path, "application/json", &Value::Null).body
    }

    /// The 34 of Kubernetes 1.34.
    pub(crate) fn minor_version(&self) -> u32 {
        self.get_path("/version")["minor"].as_str().unwrap().parse().unwrap()
    }

    /// A create that refuses unknown fields, as kubectl's does.
    pub(crate) fn create_strictly(&self, object: &Value) -> Reply {
        self.request(
            "POST",
            &format!("{}?fieldValidation=Strict", collection_path(object)),
            "application/json",
            object,
        )
    }

    fn request(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        self.send(method, path, &[("content-type", content_type)], body)
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Reply {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let exchange = self.runtime.block_on(async {
            let (head, body) =
                self.client.send(request.body(body.into()).unwrap()).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect().await?.to_bytes()))
        });
        let (head, bytes) = match exchange {
            Ok(reply) => reply,
            Err(cause) => {
                let body = json!({"kind": "Status", "message": cause.to_string()});
                return Reply { code: 0, body, warnings: Vec::new(), audit_id: String::new() };
            }
        };
        // Each is `299 - "text"`.
        let warnings = head
            .headers
            .get_all("warning")
            .iter()
            .map(|header| serde_json::from_slice(&header.as_bytes()[6..]).unwrap());
        Reply {
            code: head.status.as_u16(),
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            warnings: warnings.collect(),
            audit_id: head.headers["audit-id"].to_str().unwrap().to_owned(),
        }
    }

    /// Lanyard's webhook configuration for `mutate` or `validate`.
    pub(crate) fn webhook_configuration(&self, phase: &str) -> Value {
        let kind = format!("{}ingwebhookconfigurations", phase.trim_end_matches('e'));
        self.get_path(&format!("/apis/admissionregistration.k8s.io/v1/{kind}/lanyard"))
    }

    /// The path at which the API server calls `<webhook>.lanyard.dev`, with its token.
    pub(crate) fn registered_path(&self, phase: &str, webhook: &str) -> String {
        wait_for(webhook, || {
            let configuration = self.webhook_configuration(phase);
            let mut entries = configuration["webhooks"].as_array()?.iter();
            let entry = entries.find(|entry| entry["name"] == format!("{webhook}.lanyard.dev"))?;
            let config = &entry["clientConfig"];
            let address = config["url"].as_str().or(config["service"]["path"].as_str())?;
            Some(format!("/{phase}/{}", address.rsplit_once('/')?.1))
        })
    }

    /// The entries of a Tracker's `status.problems`.
    pub(crate) fn problems(&self, tracker: &str) -> Vec<Value> {
        let tracker = self.get_path(&format!("/apis/lanyard.dev/v1alpha1/trackers/{tracker}"));
        tracker["status"]["problems"].as_array().cloned().unwrap_or_default()
    }

    /// Waits for a problem whose message has `part`.
    #[track_caller]
    pub(crate) fn problem_with(&self, tracker: &str, part: &str) -> Value {
        let says = |problem: &Value| problem["message"].as_str().unwrap().contains(part);
        wait_for(part, || self.problems(tracker).into_iter().find(says))
    }

    /// `<type> <reason> <message>` for each Event about the object.
    pub(crate) fn events_of(&self, object: &Value) -> Vec<String> {
        let name = object["metadata"]["name"].as_str().unwrap();
        let events =
            self.get_path(&format!("/api/v1/events?fieldSelector=involvedObject.name={name}"));
        let line = |event: &Value| {
            ["type", "reason", "message"].map(|field| event[field].as_str().unwrap()).join(" ")
        };
        events["items"].as_array().unwrap().iter().map(line).collect()
    }

    /// The API server's audit events for the requests of one user, but for those of the election.
    pub(crate) fn requests_by(&self, user: &str) -> Vec<Value> {
        let mut events = self.audit_events(&format!("\"username\":\"{user}\""));
        events.retain(|event| event["objectRef"]["resource"] != "leases");
        events
    }

    /// How often Lanyard has changed this object, by the API server's own account.
    pub(crate) fn writes_to(&self, object: &Value) -> usize {
        let path = format!("{}?", object_path(object));
        let is_write = |event: &&Value| {
            event["verb"] == "patch"
                && event["responseStatus"]["code"] == 200
                && event["requestURI"].as_str().unwrap().starts_with(&path)
        };
        self.requests_by("lanyard").iter().filter(is_write).count()
    }

    pub(crate) fn audit_events(&self, mention: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap();
        let lines =
            log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(mention));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.script.stdin.take());
        self.script.wait().ok();
    }
}

/// How many of these audit events are of one verb on one resource.
pub(crate) fn count_requests(events: &[Value], verb: &str, resource: &str) -> usize {
    let is_counted =
        |event: &&Value| event["verb"] == verb && event["objectRef"]["resource"] == resource;
    events.iter().filter(is_counted).count()
}

pub(crate) fn collection_path(object: &Value) -> String {
    let (api_version, kind) =
        (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let plural = match kind.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') || kind.ends_with("sh") => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

pub(crate) fn object_path(object: &Value) -> String {
    format!("{}/{}", collection_path(object), object["metadata"]["name"].as_str().unwrap())
}
