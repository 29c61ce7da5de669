//! One table of cases, on `policies/trackers/reloader.yaml` and on Reloader itself.

use std::{collections::BTreeMap, process::Command};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{opted_in, shipped, template};
use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq,
    node::{Node, PEERS, provided},
    objects::{config_map, deployment, in_namespace, labels, namespace, secret, with},
    wait_until,
};

const EXISTING: [&str; 7] = [
    "secret/db",
    "secret/keyed",
    "secret/unmounted",
    "secret/db-replica",
    "secret/other",
    "configmap/settings",
    "configmap/other",
];
const NEW: &str = "secret/db-new";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    kind: Option<String>,
    own: Value,
    template: Value,
    inputs: BTreeMap<String, Value>,
    both: Vec<String>,
    reloader: Vec<String>,
    lanyard: Vec<String>,
}

impl Case {
    fn input(&self, path: &str) -> Value {
        let object = match path.split_once('/').unwrap() {
            ("secret", name) => {
                with(secret(name, "first"), &json!({"stringData": {"user": "app"}}))
            }
            (_, name) => config_map(name, &json!({"password": "first"})),
        };
        with(
            object,
            &json!({"metadata": {"namespace": self.name, "annotations": self.inputs.get(path)}}),
        )
    }

    /// No node takes its pods.
    fn workload(&self) -> Value {
        let container = json!({
            "name": "web", "image": "web",
            "envFrom": [{"secretRef": {"name": "db"}}],
            "env": [{"name": "USER", "valueFrom": {"secretKeyRef": {"name": "keyed", "key": "user"}}}],
            "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        });
        let volumes = json!([
            {"name": "settings", "configMap": {"name": "settings"}},
            {"name": "unmounted", "secret": {"secretName": "unmounted"}},
        ]);
        let pod = json!({"containers": [container], "volumes": volumes, "nodeSelector": {"none": "true"}});
        let own = json!({
            "kind": self.kind.as_deref().unwrap_or("Deployment"),
            "metadata": {"namespace": self.name, "annotations": self.own},
            "spec": {"template": {"metadata": {"annotations": self.template}, "spec": pod}},
        });
        with(deployment("web", "db"), &own)
    }
}

struct Table<'a> {
    cluster: &'a Cluster,
    cases: Vec<Case>,
    /// It restarts for any change. Each program takes the changes to one kind in order.
    witness: Case,
}

impl<'a> Table<'a> {
    fn create(cluster: &'a Cluster) -> Self {
        let own = json!({"reloader.stakater.com/auto": "true"});
        let witness = Case { name: "witness".to_owned(), own, ..Case::default() };
        let cases: Vec<Case> = serde_saphyr::from_str(include_str!("reloader.yaml")).unwrap();
        for case in cases.iter().chain([&witness]) {
            cluster.create(&namespace(&case.name)).ok();
            for path in EXISTING {
                cluster.create(&case.input(path)).ok();
            }
            cluster.create(&case.workload()).ok();
        }
        Self { cluster, cases, witness }
    }

    fn templates(&self) -> Vec<Value> {
        self.cases.iter().map(|case| template(self.cluster, &case.workload())).collect()
    }

    fn change(&self, input: &Value, value: &str) {
        let field = if input["kind"] == "Secret" { "stringData" } else { "data" };
        self.cluster.patch(input, &json!({field: {"password": value}})).ok();
    }

    /// Changes the witness's inputs until it restarts: Reloader misses what comes before its watch.
    fn settle(&self) {
        for path in ["secret/db", "configmap/settings"] {
            let now = || template(self.cluster, &self.witness.workload());
            let (before, mut polls) = (now(), 0);
            wait_until("the witness to restart", || {
                if polls % 200 == 0 {
                    self.change(&self.witness.input(path), &format!("{polls} {before}"));
                }
                polls += 1;
                now() != before
            });
        }
    }

    /// `only` gives the steps at which just the program under test restarts a workload.
    fn run(&self, only: fn(&Case) -> &[String]) {
        for step in EXISTING.into_iter().chain(["create", NEW, "delete"]) {
            let before = self.templates();
            for case in &self.cases {
                match step {
                    "create" => _ = self.cluster.create(&case.input(NEW)).ok(),
                    "delete" => _ = self.cluster.delete(&case.input(NEW)).ok(),
                    path => self.change(&case.input(path), "second"),
                }
            }
            self.settle();
            let restarts = |case: &&Case| case.both.iter().chain(only(case)).any(|it| it == step);
            let expected: Vec<_> = self.cases.iter().filter(restarts).map(|it| &it.name).collect();
            let restarted = || {
                let pairs = self.cases.iter().zip(self.templates()).zip(&before);
                let changed = pairs.filter(|((_, now), before)| now != *before);
                (step, changed.map(|((case, _), _)| &case.name).collect::<Vec<_>>())
            };
            eventually_eq(restarted, &(step, expected));
        }
    }
}

#[test]
#[ignore = "needs reloader in LANYARD_PEERS"]
fn reloader_itself_does_what_the_table_says() {
    Node::run_beside("reloader", |node| {
        let table = Table::create(&node.cluster);
        let mut reloader = Command::new(provided(PEERS).join("reloader"));
        node.spawn(reloader.env("KUBECONFIG", node.cluster.path("kubeconfig")));
        table.settle();
        table.run(|case| &case.reloader);
    });
}

#[test]
fn lanyard_takes_over_without_a_restart_and_does_what_the_table_says() {
    let cluster = Cluster::start();
    let table = Table::create(&cluster);
    let before = table.templates();
    let lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/reloader.yaml", shipped("reloader"))
        .with_file("policies/workloads.yaml", shipped("workloads"))
        .with_arguments(&["--breaker=1000/1m", "--log-level=info"])
        .started();
    let patterns = table.cases.iter().find(|case| case.name == "patterns").unwrap();
    let is_tracked =
        |object: &Value| labels(&cluster.get(object)).contains_key("lanyard.dev/tracked");
    wait_until("a match to be labelled", || is_tracked(&patterns.input("secret/db-replica")));
    wait_until("the queue to empty", || lanyard.metric("lanyard_queue_depth") == 0);
    table.settle();
    assert_eq!(table.templates(), before);
    assert!(!is_tracked(&patterns.input("secret/other")));

    table.run(|case| &case.lanyard);
    let watches = cluster.requests_by("lanyard").into_iter().filter(|request| {
        request["verb"] == "watch" && request["objectRef"]["resource"] == "secrets"
    });
    for watch in watches {
        assert_contains(watch["requestURI"].as_str().unwrap(), "Selector=");
    }
    what_is_not_followed_is_a_warning(&table);
    two_trackers_roll_once_after_the_pause_period(&table);
}

fn what_is_not_followed_is_a_warning(Table { cluster, witness, .. }: &Table<'_>) {
    let warnings = |change: Value| {
        let workload =
            with(with(witness.workload(), &json!({"metadata": {"name": "new"}})), &change);
        let reply = cluster.dry_run(&workload);
        assert!(reply.is_ok(), "{reply:?}");
        reply.warnings.concat()
    };
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let pause = "deployment.reloader.stakater.com/pause-period";
    let provider = "secretproviderclass.reloader.stakater.com/reload";
    let job = json!({"selector": null, "template": {"spec": {"restartPolicy": "Never"}}});
    let exclude = annotated("secrets.exclude.reloader.stakater.com/reload", "db");
    assert_eq!(warnings(annotated(pause, "5m")), "");
    for (change, expected) in [
        (annotated("secret.reloader.stakater.com/reload", "db-("), "error parsing regexp"),
        (annotated(pause, "soon"), "restarts are not delayed"),
        (annotated(provider, "vault"), provider),
        (with(annotated(pause, "5m"), &json!({"kind": "StatefulSet"})), pause),
        (json!({"spec": {"template": exclude}}), "reload on the pod template"),
        (json!({"apiVersion": "batch/v1", "kind": "Job", "spec": job}), "does not restart a Job"),
    ] {
        assert_contains(&warnings(change), expected);
    }
}

fn two_trackers_roll_once_after_the_pause_period(table: &Table<'_>) {
    let cluster = table.cluster;
    let annotations = json!({"reloader.stakater.com/auto": "true", "deployment.reloader.stakater.com/pause-period": "3s"});
    let workload =
        with(opted_in("both", "both"), &json!({"metadata": {"annotations": annotations}}));
    let [input, workload] =
        [secret("both", "first"), workload].map(|it| in_namespace("witness", it));
    cluster.create(&input).ok();
    cluster.create(&workload).ok();
    wait_until("its labels", || labels(&cluster.get(&input)).len() == 4);
    let start = jiff::Timestamp::now();
    table.change(&input, "second");
    table.change(&input, "third");
    let stamps = || {
        template(cluster, &workload)["metadata"]["annotations"]
            .as_object()
            .map(serde_json::Map::len)
    };
    // Each Tracker has a stamp and a cause.
    eventually_eq(stamps, &Some(4));
    assert!(start.duration_until(jiff::Timestamp::now()).as_secs() >= 3, "it was not paused");
    table.settle();
    assert_eq!(cluster.writes_to(&workload), 1);
}
