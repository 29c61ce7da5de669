//! The programs under `examples/`, with their own manifests.

use std::{
    fs,
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains, curl, eventually_eq, free_port,
    objects::{self, config_map, in_namespace, labels, readiness, secret, with},
    project_path, wait_for, wait_until,
};

struct Python(Child, u16);

impl Python {
    fn serve(script: &str) -> Self {
        let (port, mut command) = (free_port(), Command::new("python3"));
        command.arg(project_path("examples").join(script)).arg(port.to_string());
        let server = Self(command.stderr(Stdio::null()).spawn().unwrap(), port);
        wait_until(script, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// With `port` in place of the one in the files.
fn cluster_with(files: &[&str], port: u16) -> Cluster {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    for file in files {
        let text = fs::read_to_string(project_path("examples").join(file)).unwrap();
        let text = text.replace(":9001", ":9000").replace(":9000", &format!(":{port}"));
        wait_until(file, || cluster.kubectl(&["apply", "-f", "-"], &text).code == Some(0));
    }
    cluster
}

fn custom(kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

#[test]
fn root_keys_are_backed_up_and_restored_and_a_restored_copy_triggers_nothing() {
    let cluster = cluster_with(&["root-key-backup/setup.yaml", "root-key-backup/monitor.yaml"], 0);
    let _installation = Lanyard::in_cluster(&cluster).started();
    let lanyard = Lanyard::example_beside(&cluster, "root-key-backup").started();
    let monitor = custom("KeyMonitor", "key-backups", "root-keys");
    let label = json!({"metadata": {"labels": {"example.com/root-key": "true"}}});
    let key = |name| in_namespace("kube-system", with(secret(name, "one"), &label));
    let (root, backup) = (key("root"), in_namespace("key-backups", key("root")));
    let value = |object: &Value| cluster.get(object)["data"]["password"].clone();
    let rotate =
        |password: &str| cluster.patch(&root, &json!({"stringData": {"password": password}})).ok();
    let calls_at_rest = |backups: Value| {
        eventually_eq(|| cluster.get(&monitor)["status"]["backups"].clone(), &backups);
        wait_until("the queue to empty", || lanyard.metric("lanyard_queue_depth") == 0);
        lanyard.metric("lanyard_reconciles_total{role=\"call\",result=\"ok\"}")
    };
    eventually_eq(|| readiness(&cluster.get(&monitor)), &"True Reconciled");
    cluster.create(&root).ok();
    eventually_eq(|| value(&backup), &"b25l");
    rotate("two");
    eventually_eq(|| value(&backup), &"dHdv");
    cluster.delete(&root).ok();
    eventually_eq(|| value(&root), &"dHdv");
    assert_eq!(labels(&cluster.get(&root))["example.com/from-backup"], "true");

    let before = calls_at_rest(json!(["root"]));
    rotate("three");
    // The same watch brings this one, which costs one call, and another for its backup.
    cluster.create(&key("second")).ok();
    assert_eq!(calls_at_rest(json!(["root", "second"])), before + 2);
    assert_eq!(value(&backup), "dHdv");
}

#[test]
fn a_python_hook_follows_its_namespace_and_is_refused_a_foreign_secret() {
    let hook = Python::serve("namespace-labels/hook.py");
    let cluster = cluster_with(&["namespace-labels/tracker.yaml"], hook.1);
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    let shop = cluster.create(&objects::namespace("shop")).ok();
    let web = cluster.create(&objects::deployment("web", "db")).ok();
    let data = || cluster.get(&config_map("web-namespace", &Value::Null))["data"].clone();
    eventually_eq(data, &json!({"kubernetes.io_metadata.name": "shop"}));
    for team in [json!("orders"), Value::Null] {
        cluster.patch(&shop, &json!({"metadata": {"labels": {"team": team}}})).ok();
        eventually_eq(|| data()["team"].clone(), &team);
    }
    let ask_for = |name: &str| {
        cluster
            .patch(&web, &json!({"metadata": {"annotations": {"example.com/list-keys-of": name}}}))
            .ok()
    };
    cluster.create(&secret("db", "one")).ok();
    ask_for("db");
    eventually_eq(|| data()["secret-keys"].clone(), &"password");

    let foreign = cluster.create(&in_namespace("kube-system", secret("root", "one"))).ok();
    let before = data();
    ask_for("kube-system/root");
    let refusal = "Secret kube-system/root is in another namespace";
    assert_eq!(cluster.problem_with("namespace-labels", refusal)["reason"], "Forbidden");
    wait_until("the Event", || cluster.events_of(&web).concat().contains(refusal));
    assert_eq!((data(), cluster.get(&foreign)), (before, foreign));
}

#[test]
fn deleting_a_binding_shows_the_real_cause_and_a_fresh_time_at_each_step() {
    let broker = Python::serve("service-binding/broker.py");
    let cluster =
        cluster_with(&["service-binding/setup.yaml", "service-binding/binding.yaml"], broker.1);
    let lanyard = Lanyard::example(&cluster, "service-binding").started();
    let (binding, url) =
        (custom("ServiceBinding", "default", "orders"), format!("http://127.0.0.1:{}", broker.1));
    let source = || cluster.get(&binding)["status"]["credentialsFrom"].clone();
    eventually_eq(source, &"broker-system/broker");
    for (namespace, name) in [("broker-system", "default-broker"), ("default", "broker")] {
        let data = json!({"stringData": {"url": url, "token": "another-token"}});
        cluster.create(&in_namespace(namespace, with(secret(name, ""), &data))).ok();
        eventually_eq(source, &format!("{namespace}/{name}"));
    }
    let login = in_namespace("default", secret("orders-login", ""));
    eventually_eq(
        || labels(&cluster.get(&login)).get("lanyard.dev/owner-name").cloned(),
        &Some("orders".to_owned()),
    );
    cluster.delete(&in_namespace("default", secret("broker", ""))).ok();
    eventually_eq(source, &"broker-system/default-broker");

    let enter = |state: &str| {
        assert_eq!(curl(&["-X", "POST", &format!("{url}/state/{state}")], b"").0, 200);
        jiff::Timestamp::now().as_second()
    };
    let shown_since = |second: i64, message: &str| {
        let problem = wait_for(message, || {
            let problem = cluster.problem_with("service-bindings", message);
            let attempt: jiff::Timestamp = problem["lastAttemptTime"].as_str()?.parse().ok()?;
            (attempt.as_second() > second).then_some(problem)
        });
        assert_eq!(problem["reason"], "BrokerRefused");
        eventually_eq(|| readiness(&cluster.get(&binding)), &"False BrokerRefused");
        let condition = cluster.get(&binding)["status"]["conditions"][0].clone();
        assert_contains(condition["message"].as_str().unwrap(), message);
        condition["lastTransitionTime"].clone()
    };
    let stopped = enter("stopped");
    cluster.delete(&binding).ok();
    let since = shown_since(stopped, "database is stopped");
    assert_eq!(shown_since(enter("busy"), "database is stopped; throttled until 2"), since);
    enter("running");
    eventually_eq(
        || (cluster.get(&binding)["code"].clone(), cluster.problems("service-bindings")),
        &(json!(404), Vec::new()),
    );

    let log = lanyard.log();
    let complaints: Vec<_> =
        log.lines().filter(|line| line.contains(" WARN ") || line.contains(" ERROR ")).collect();
    assert_eq!(
        complaints.len() as u64,
        lanyard.metric("lanyard_reconciles_total{role=\"call\",result=\"error\"}")
    );
    for line in complaints {
        assert!(
            line.contains("ServiceBinding default/orders") && line.contains("database is stopped"),
            "{line}"
        );
    }
    assert!(!log.contains("not found") && !log.contains("does not exist"));
}
