//! A value that makes the container exit reaches one Deployment, and the others go on serving.

use serde_json::{Value, json};

use super::deploy;
use crate::support::{
    assert_contains, eventually_eq,
    node::{BUSYBOX, Node, is_true},
    objects::{annotation, deployment, labels, namespace, secret, with},
    wait_for, wait_until,
};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn workload(kind: &str, name: &str, secret: &str) -> Value {
    let script = r#"echo $password; [ "$password" != bad ] && exec sleep inf"#;
    let container = json!({
        "name": name, "image": BUSYBOX, "command": ["sh", "-c", script],
        "envFrom": [{"secretRef": {"name": secret}}],
    });
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    let own = json!({
        "kind": kind,
        "metadata": {"labels": {"lanyard.dev/restart": "true"}},
        "spec": {"template": {"metadata": {"labels": {"reads": secret}}, "spec": pod}},
    });
    with(deployment(name, secret), &own)
}

#[test]
fn a_bad_value_stops_at_the_first_of_five_deployments() {
    Node::run(|node| {
        let cluster = &node.cluster;
        cluster.create(&namespace("shop")).ok();
        deploy(
            node,
            &json!({
                "replicas": 1,
                "certificate": {"source": "lanyard"},
                "trackers": {"workloads": true},
                "stagedRestarts": {"timeout": "20s", "minReady": "3s"},
            }),
        );
        let others = [("StatefulSet", "stateful-sets"), ("DaemonSet", "daemon-sets")]
            .map(|(kind, tracker)| (workload(kind, tracker, "other"), tracker));
        wait_until("the webhook", || labels(&cluster.dry_run(&others[0].0).ok()).len() > 1);
        for name in ["db", "other"] {
            cluster.create(&secret(name, "first")).ok();
        }
        let five = NAMES.map(|name| workload("Deployment", name, "db"));
        for workload in five.iter().chain(others.iter().map(|(workload, _)| workload)) {
            cluster.create(workload).ok();
        }
        let serving = |secret: &str| {
            let mut pods = node.pods("shop", &format!("reads={secret}"));
            pods.retain(|pod| {
                is_true(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null()
            });
            pods
        };
        let values =
            |secret| serving(secret).iter().map(|pod| node.log_of(pod)).collect::<String>();
        let rotate = |name, value| {
            cluster.patch(&secret(name, ""), &json!({"stringData": {"password": value}})).ok()
        };
        eventually_eq(|| values("db") + &values("other"), &"first\n".repeat(7));
        let before = serving("db");

        rotate("db", "bad");
        rotate("other", "second");
        let is_rolling = |(workload, tracker): &(Value, &str)| {
            annotation(&cluster.get(workload), &format!("rollout.lanyard.dev/{tracker}")).is_some()
        };
        wait_until("the other kinds to start", || others.iter().all(is_rolling));
        let halted = wait_for("four to be halted", || {
            let mut problems = cluster.problems("deployments");
            problems.retain(|problem| problem["reason"] == "Halted");
            Some(problems).filter(|problems| problems.len() == 4)
        });
        for problem in &halted {
            assert_contains(
                problem["message"].as_str().unwrap(),
                "Secret shop/db has changed, and Deployment shop/",
            );
            let app = problem["parent"].as_str().unwrap().trim_start_matches("shop/");
            let pod = before.iter().find(|pod| pod["metadata"]["labels"]["app"] == app).unwrap();
            // The same pod, which has never stopped being ready.
            assert_eq!(node.pods("shop", &format!("app={app}")), std::slice::from_ref(pod));
        }
        wait_until("the other kinds to finish", || !others.iter().any(is_rolling));
        assert_eq!(values("other"), "second\n".repeat(2));

        rotate("db", "good");
        wait_until("all five to roll", || serving("db").iter().all(|pod| !before.contains(pod)));
        eventually_eq(|| values("db"), &"good\n".repeat(5));
    });
}
