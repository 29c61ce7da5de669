//! One change, one rollout, at the default pacing.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{open, opted_in, replica_sets, shipped, template};
use crate::{
    install::helm::helm_on,
    support::{
        Shop, assert_contains, eventually_eq,
        objects::{config_map, labels, readiness, secret, tracker, with},
        wait_until,
    },
};

const CHART: &str = r"
{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: chart}, stringData: {password: {{ quote .Values.password }} }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: chart, labels: {lanyard.dev/restart: 'true'}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: chart}}
  template:
    metadata: {labels: {app: chart}, annotations: {checksum: {{ quote .Values.checksum }} }}
    spec:
      containers: [{name: web, image: {{ quote .Values.image }}, envFrom: [{secretRef: {name: chart}}]}]
";

struct Scene {
    shop: Shop,
    chart: TempDir,
}

impl Scene {
    fn release(&self, password: &str, image: &str, checksum: &str, replicas: u32) {
        let values = json!({"password": password, "image": image, "checksum": checksum, "replicas": replicas});
        let chart = self.chart.path().to_str().unwrap();
        let arguments = ["upgrade", "--install", "chart", chart, "--values=-"];
        helm_on(&self.shop.cluster, &arguments, &values.to_string());
    }

    /// An opted-in Deployment with this pod spec, whose container reads the Secret of its name.
    fn deploy(&self, name: &str, container: &Value, volumes: &Value) -> Value {
        let mut workload = opted_in(name, name);
        let pod = &mut workload["spec"]["template"]["spec"];
        json_patch::merge(&mut pod["containers"][0], container);
        pod["volumes"] = volumes.clone();
        self.shop.cluster.create(&workload).ok();
        workload
    }

    fn add_secrets(&self, names: &[&str]) {
        for name in names {
            self.shop.cluster.create(&secret(name, "first-password")).ok();
        }
    }

    fn rotate(&self, name: &str, password: &str) {
        self.shop.rotate(&secret(name, ""), password);
    }

    fn exempt(&self, object: &Value, value: &Value) {
        let patch = json!({"metadata": {"annotations": {"lanyard.dev/restart": value}}});
        self.shop.cluster.patch(object, &patch).ok();
    }

    /// Waits until a restart that began after all earlier writes is through, then counts ReplicaSets.
    #[track_caller]
    fn expect<const N: usize>(&self, counts: [(&str, usize); N]) {
        let (cluster, witness) = (&self.shop.cluster, opted_in("witness", "witness"));
        let before = template(cluster, &witness);
        self.rotate("witness", &before.to_string());
        wait_until("the witness to restart", || template(cluster, &witness) != before);
        wait_until("the queue to empty", || self.shop.lanyard.metric("lanyard_queue_depth") == 0);
        let actual = || {
            counts.map(|(name, _)| {
                let stored = cluster.get(&opted_in(name, name));
                let is_seen =
                    stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
                (
                    name,
                    if is_seen { replica_sets(cluster, &format!("app={name}")).len() } else { 0 },
                )
            })
        };
        eventually_eq(actual, &counts);
    }
}

/// One test with the cases side by side, because each step takes a quiet period.
#[test]
fn one_change_is_one_rollout() {
    let shop = open(&shipped("workloads"), &["--merge-window=1s", "--quiet-period=5s"]);
    let scene = Scene { shop, chart: TempDir::new().unwrap() };
    let (cluster, none) = (&scene.shop.cluster, &Value::Null);
    fs::create_dir(scene.chart.path().join("templates")).unwrap();
    fs::write(
        scene.chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    )
    .unwrap();
    fs::write(scene.chart.path().join("templates/all.yaml"), CHART).unwrap();
    let reading = |names: &[&str], optional: bool| {
        let sources =
            names.iter().map(|name| json!({"secretRef": {"name": name, "optional": optional}}));
        json!({"envFrom": sources.collect::<Value>()})
    };
    let volume = |name: &str| json!([{"name": "files", "secret": {"secretName": name}}]);
    let mounting = json!({"volumeMounts": [{"name": "files", "mountPath": "/files"}]});
    let bundle = config_map("bundle", &json!({"ca": "1"}));

    scene.add_secrets(&["witness", "a", "b", "c", "unmounted", "held", "exempt", "left", "right"]);
    cluster.create(&bundle).ok();
    scene.release("1", "web:1", "1", 1);
    scene.deploy("witness", &json!({}), none);
    scene.deploy("several", &reading(&["a", "b", "c"], false), none);
    scene.deploy("first", &json!({}), none);
    scene.deploy("optional", &reading(&["optional"], true), none);
    scene.deploy("unmounted", &json!({}), &volume("nowhere"));
    let held = scene.deploy("held", &mounting, &volume("late"));
    let exempt = scene.deploy(
        "exempt",
        &mounting,
        &json!([{"name": "files", "configMap": {"name": "bundle"}}]),
    );
    let two = scene.deploy("two", &reading(&["left", "right"], false), none);
    wait_until("the labels", || !labels(&cluster.get(&secret("right", ""))).is_empty());

    scene.release("2", "web:2", "1", 1);
    scene.add_secrets(&["first", "optional"]);
    scene.exempt(&bundle, &json!("false"));
    // The annotation must be seen although the Secret has the same value.
    scene.rotate("exempt", "false");
    for name in ["unmounted", "held", "right"] {
        scene.rotate(name, "second-password");
    }
    for name in ["a", "b", "c"] {
        scene.rotate(name, "second-password");
        // The gap is the input of this case.
        std::thread::sleep(Duration::from_millis(1500));
    }
    scene.expect([
        ("chart", 2),
        ("several", 2),
        ("first", 1),
        ("optional", 2),
        ("unmounted", 2),
        ("held", 1),
        ("exempt", 2),
        ("two", 2),
    ]);
    let problem = cluster
        .problem_with("deployments", "Secret shop/late does not exist, so a restart is held back");
    assert_eq!([&problem["parent"], &problem["reason"]], ["shop/held", "Missing"]);
    let cause =
        |workload| cluster.events_of(workload).into_iter().find(|it| it.contains("InputsChanged"));
    let expected = "Normal InputsChanged Tracker 'deployments': Secret shop/right has changed";
    eventually_eq(|| cause(&two), &Some(expected.to_owned()));

    let writes = cluster.writes_to(&exempt);
    scene.release("3", "web:2", "2", 1);
    scene.release("4", "web:3", "2", 1);
    scene.rotate("first", "second-password");
    scene.add_secrets(&["late"]);
    cluster.patch(&bundle, &json!({"data": {"ca": "2"}})).ok();
    scene.expect([("chart", 4), ("first", 2), ("held", 2), ("exempt", 2)]);
    assert_eq!(cluster.writes_to(&exempt), writes, "an exempt change causes no write");
    assert_contains(&cause(&held).unwrap(), "Secret shop/held has changed");

    scene.release("5", "web:3", "2", 2);
    scene.exempt(&bundle, none);
    scene.exempt(&secret("exempt", ""), &json!("false"));
    scene.expect([("chart", 5), ("exempt", 2)]);

    // The Secret changes after the image.
    scene.release("5", "web:4", "2", 2);
    scene.rotate("chart", "6");
    scene.rotate("exempt", "true");
    a_job_cannot_be_restarted(&scene.shop);
    scene.expect([("chart", 7), ("exempt", 2)]);
    assert!(!scene.shop.lanyard.log().contains("-password"), "a value is in the log");
}

fn a_job_cannot_be_restarted(Shop { cluster, .. }: &Shop) {
    const CAUSE: &str = "a Job's pod template is immutable";
    let spec = json!({
        "parent": {"apiVersion": "batch/v1", "kind": "Job"},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"setAnnotation": null, "restart": {}},
    });
    let jobs = with(tracker(), &json!({"metadata": {"name": "jobs"}, "spec": spec}));
    let template = json!({"template": {"spec": {"restartPolicy": "Never"}}, "selector": null});
    let job = with(
        opted_in("job", "job"),
        &json!({"apiVersion": "batch/v1", "kind": "Job", "spec": template}),
    );
    cluster.create(&secret("job", "first-password")).ok();
    cluster.create(&job).ok();
    assert_contains(&cluster.create(&jobs).warnings.concat(), CAUSE);
    eventually_eq(|| readiness(&cluster.get(&jobs)), &"False CannotRestart");
    wait_until("the Job's labels", || {
        labels(&cluster.get(&job)).contains_key("tracker.lanyard.dev/jobs")
    });
    wait_until("its revision", || {
        cluster.get(&job)["metadata"]["annotations"]["revision.lanyard.dev/jobs"].is_string()
    });
    cluster.patch(&secret("job", ""), &json!({"stringData": {"password": "second-password"}})).ok();
    wait_until("the Event", || cluster.events_of(&job).iter().any(|event| event.contains(CAUSE)));
}
