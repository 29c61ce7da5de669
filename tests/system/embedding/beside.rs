//! Operators that run their reconcilers beside the cluster's installation.

use std::{fs, sync::Arc};

use lanyard::{Builder, Failure, Outcome, Reconciler, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq,
    objects::{self, labels, readiness, secret, widget, widget_tracker, with},
    wait_until,
};

/// Notes each call: the password, and whether it is said to have changed.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Reconciler for Recorder {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let secrets: Vec<Value> = request.related("login")?;
        let password =
            secrets.first().and_then(|it| it["data"]["password"].as_str()).unwrap_or("none");
        let what = if request.is_finalizing() { "finalize" } else { password };
        self.0.lock().push(format!("{what} {}", request.inputs_changed()));
        if password == "YmFk" {
            Err(Failure::because("Refused", "bad"))
        } else {
            Ok(Outcome::new())
        }
    }
}

struct Operator {
    plural: String,
    tracker: Value,
    parent: Value,
    calls: Recorder,
}

impl Operator {
    /// With the rights that docs/rust.md lists, and no others.
    fn install(cluster: &Cluster, kind: &str) -> Self {
        let plural = format!("{}s", kind.to_lowercase());
        cluster.install_crd(&objects::crd(kind, "Namespaced"));
        let spec = json!({
            "parent": {"kind": kind},
            "references": [{"name": "login", "paths": ["$.spec.secrets[*]"], "sendData": true}],
            "onChange": {"reconciler": {"finalize": true}},
            "statusCondition": "Ready",
        });
        let tracker = with(widget_tracker(&spec), &json!({"metadata": {"name": plural}}));
        cluster.create_strictly(&tracker).ok();
        for arguments in [
            format!("clusterrole {plural} --verb=get,list,watch,patch --resource={plural}"),
            format!("clusterrole {plural}-secrets --verb=get,list,watch --resource=secrets"),
            format!("clusterrole {plural}-namespaces --verb=list,watch --resource=namespaces"),
            format!("clusterrole {plural}-events --verb=get,create,patch --resource=events"),
            format!(
                "role {plural} -n default --verb=get,list,watch,create,patch --resource=leases"
            ),
        ] {
            let words: Vec<_> = arguments.split(' ').collect();
            let binding =
                format!("create {0}binding {1} --{0}={1} --user={plural}", words[0], words[1]);
            cluster.kubectl(&[&["create"], &words[..]].concat(), "").ok();
            cluster.kubectl(&binding.split(' ').collect::<Vec<_>>(), "").ok();
        }
        let admin = fs::read_to_string(cluster.path("kubeconfig")).unwrap();
        fs::write(
            cluster.path(&plural),
            admin.replace("{token:", &format!("{{as: {plural}, token:")),
        )
        .unwrap();
        let parent = with(widget("a", &[&plural]), &json!({"kind": kind}));
        Self { plural, tracker, parent, calls: Recorder::default() }
    }

    /// It runs until the runtime is dropped, and then leaves its Lease held.
    fn start(&self, cluster: &Cluster, builder: Builder) -> Runtime {
        let (runtime, any_port) = (Runtime::new().unwrap(), "127.0.0.1:0".parse().unwrap());
        let builder = builder.kubeconfig(cluster.path(&self.plural)).listen(any_port, any_port);
        let builder = builder.beside_installation().reconciler(&self.plural, self.calls.clone());
        runtime.spawn(builder.run_until(std::future::pending()));
        runtime
    }

    fn expect_last_call(&self, expected: &str) {
        eventually_eq(|| self.calls.0.lock().last().cloned().unwrap_or_default(), &expected);
    }
}

#[test]
fn two_operators_run_beside_one_installation_and_a_second_installation_does_not() {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    cluster.install_lanyard_crds();
    let operators = ["Widget", "Gadget"].map(|kind| Operator::install(&cluster, kind));
    let [widgets, gadgets] = &operators;
    let _installation = Lanyard::in_cluster(&cluster).started();
    eventually_eq(|| readiness(&cluster.get(&widgets.tracker)), &"False NoReconciler");

    // One has its Tracker in a file, and the other may read its own from the cluster.
    fs::write(cluster.path("tracker.json"), widgets.tracker.to_string()).unwrap();
    let from_file =
        || widgets.start(&cluster, Builder::new().policies(cluster.path("tracker.json")));
    for command in [
        "create clusterrole own --verb=list,watch --resource=trackers --resource-name=gadgets",
        "create clusterrolebinding own --clusterrole=own --user=gadgets",
    ] {
        cluster.kubectl(&command.split(' ').collect::<Vec<_>>(), "").ok();
    }
    let (first, _second) = (from_file(), gadgets.start(&cluster, Builder::new()));
    for Operator { plural, tracker, parent, .. } in &operators {
        eventually_eq(|| readiness(&cluster.get(tracker)), &"True InForce");
        let login = cluster.create(&secret(plural, "one")).ok();
        cluster.create(parent).ok();
        eventually_eq(|| readiness(&cluster.get(parent)), &"True Reconciled");
        wait_until("its label", || labels(&cluster.get(&login)).contains_key("lanyard.dev/id"));
    }
    let rotate = |password| {
        cluster.patch(&secret("widgets", ""), &json!({"stringData": {"password": password}})).ok()
    };
    rotate("bad");
    eventually_eq(|| readiness(&cluster.get(&widgets.parent)), &"False Refused");
    rotate("two");
    widgets.expect_last_call("dHdv true");
    eventually_eq(|| readiness(&cluster.get(&widgets.parent)), &"True Reconciled");

    // A change while it is away is not lost.
    drop(first);
    rotate("new");
    cluster.kubectl(&["delete", "lease", "lanyard-widgets"], "").ok();
    let _first = from_file();
    widgets.expect_last_call("bmV3 true");
    assert_eq!(*gadgets.calls.0.lock(), ["b25l false"]);
    cluster.delete(&gadgets.parent).ok();
    eventually_eq(|| cluster.get(&gadgets.parent)["code"].take(), &404);
    gadgets.expect_last_call("finalize false");

    let requests = cluster.audit_events(r#""impersonatedUser":{"username":"widgets""#);
    assert_eq!(requests.iter().find(|event| event["responseStatus"]["code"] == 403), None);
    let watches = requests
        .iter()
        .filter(|it| it["verb"] == "watch" && it["objectRef"]["resource"] == "secrets");
    let paths: Vec<_> = watches.map(|event| event["requestURI"].as_str().unwrap()).collect();
    assert!(
        !paths.is_empty() && paths.iter().all(|it| it.contains("tracker.lanyard.dev%2Fwidgets")),
        "{paths:?}"
    );

    let arguments = ["--kubeconfig", &cluster.path("kubeconfig"), "--namespace", "second"];
    let mut second = Lanyard::standalone().with_arguments(&arguments);
    second.spawn();
    assert_eq!(second.exit_code(), Some(2));
    assert_contains(&second.log(), "already installed in the namespace lanyard-system");
    assert_eq!(cluster.get(&objects::namespace("second"))["code"], 404);
}
