//! The Go operator in `examples/controller-runtime`, and the page that quotes it.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Cluster, Shop, assert_contains, curl, eventually_eq, free_port, object_path,
    objects::{self, in_namespace, labels, readiness, secret, with},
    operator::{self, ACCOUNT, EXAMPLE, Operator, bundle_of, bundled, database},
    project_path, run, skip, wait_until,
};

#[test]
fn each_block_of_the_page_is_in_the_file_that_it_last_links_to() {
    let page = fs::read_to_string(project_path("docs/controller-runtime.md")).unwrap();
    let parts: Vec<_> = page.split("```").collect();
    assert!(parts.len() > 1);
    let (link, mut file) = (format!("](../{EXAMPLE}/"), "");
    let lines = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    for [prose, block] in parts.as_chunks().0 {
        if let Some((_, rest)) = prose.rsplit_once(&link) {
            file = rest.split_once(')').unwrap().0;
        }
        let source = fs::read_to_string(project_path(EXAMPLE).join(file)).unwrap();
        assert_contains(&lines(&source), &lines(block.split_once('\n').unwrap().1));
    }
}

#[test]
fn the_go_operator_follows_its_secrets_and_watches_no_others() {
    if !operator::has_go() {
        return skip("go is missing");
    }
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("operator");
    run(Command::new(project_path("scripts/go.sh")).args(["build", "-o"]).arg(&program), "").ok();
    let mut shop = operator::shop(&[]);
    let [metrics, probes] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let arguments = [
        ["-metrics-bind-address", &metrics],
        ["-health-probe-bind-address", &probes],
        ["-lease-namespace", "database-operator"],
    ];
    let _operator = Operator::start(&program, &shop.cluster, arguments.as_flattened());
    wait_until("the probe", || curl(&[&format!("http://{probes}/healthz")], b"").0 == 200);

    a_secret_is_created_changed_and_deleted(&shop);
    a_secret_is_older_than_its_parent(&shop, &metrics);
    a_bundle_is_repaired_and_a_foreign_secret_is_left_alone(&shop.cluster);
    keys_are_picked_by_label_without_restored_copies(&shop.cluster);
    a_key_that_loses_its_tracking_labels_stays(&mut shop);
    secrets_are_written_while_lanyard_is_down(&mut shop);

    let requests = shop.cluster.audit_events(ACCOUNT);
    let is_watch =
        |event: &&Value| event["verb"] == "watch" && event["objectRef"]["resource"] == "secrets";
    assert!(requests.iter().any(|event| is_watch(&event)));
    for watch in requests.iter().filter(is_watch) {
        assert_contains(watch["requestURI"].as_str().unwrap(), "tracker.lanyard.dev%2Fdatabases");
    }
    assert_eq!(requests.iter().find(|event| event["responseStatus"]["code"] == 403), None);
}

#[track_caller]
fn expect_bundle(cluster: &Cluster, parent: &Value, entries: &str) {
    eventually_eq(|| bundled(cluster, parent), &entries);
}

#[track_caller]
fn expect_readiness(cluster: &Cluster, parent: &Value, expected: &str) {
    eventually_eq(|| readiness(&cluster.get(parent)), &expected);
}

fn labelled(labels: &Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn is_tracked(cluster: &Cluster, object: &Value) -> bool {
    labels(&cluster.get(object)).contains_key("tracker.lanyard.dev/databases")
}

/// An encryption key, whose value is `one`.
fn key(namespace: &str, name: &str) -> Value {
    let key = with(secret(name, ""), &json!({"stringData": {"password": null, "key": "one"}}));
    in_namespace(namespace, with(key, &labelled(&json!({"example.com/encryption-key": ""}))))
}

/// A parent and its Secret, in a new namespace, so that its keys wake no other parent.
fn pair_in(cluster: &Cluster, namespace: &str) -> [Value; 2] {
    cluster.create(&objects::namespace(namespace)).ok();
    let pair = [database("orders", "login"), secret("login", "p")]
        .map(|object| cluster.create(&in_namespace(namespace, object)).ok());
    wait_until("the labels", || is_tracked(cluster, &pair[1]));
    pair
}

fn a_secret_is_created_changed_and_deleted(shop: &Shop) {
    let (cluster, manifest) = (&shop.cluster, project_path(EXAMPLE).join("database.yaml"));
    cluster.kubectl(&["apply", "-n", "shop", "-f", manifest.to_str().unwrap()], "").ok();
    let orders = database("orders", "login");
    expect_readiness(cluster, &orders, "False SecretMissing");
    let login = cluster.create(&secret("login", "first")).ok();
    expect_readiness(cluster, &orders, "True Bundled");
    expect_bundle(cluster, &orders, "password=first");
    shop.rotate(&login, "second");
    expect_bundle(cluster, &orders, "password=second");
    cluster.patch(&login, &json!({"data": {"password": null}})).ok();
    expect_readiness(cluster, &orders, "False KeyMissing");
    cluster.delete(&login).ok();
    expect_readiness(cluster, &orders, "False SecretMissing");
}

fn a_secret_is_older_than_its_parent(shop: &Shop, metrics: &str) {
    const NOTES: u64 = 40;
    let cluster = &shop.cluster;
    let old = cluster.create(&secret("old", "first")).ok();
    assert!(!is_tracked(cluster, &old));
    let parent = cluster.create(&database("young", "old")).ok();
    expect_bundle(cluster, &parent, "password=first");
    wait_until("the labels", || is_tracked(cluster, &old));

    let reconciles = || -> u64 {
        let page = curl(&[&format!("http://{metrics}/metrics")], b"").1;
        let series = page.lines().filter(|it| it.starts_with("controller_runtime_reconcile_total"));
        series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
    };
    let before = reconciles();
    for note in 0..NOTES {
        cluster.patch(&old, &json!({"metadata": {"annotations": {"note": note.to_string()}}})).ok();
    }
    shop.rotate(&old, "second");
    expect_bundle(cluster, &parent, "password=second");
    // The rotation and the operator's own writes cause a few.
    let caused = reconciles() - before;
    assert!(caused < NOTES / 2, "{NOTES} new annotations caused {caused} reconciles");
}

fn a_bundle_is_repaired_and_a_foreign_secret_is_left_alone(cluster: &Cluster) {
    let foreign = cluster.create(&secret("taken-bundle", "foreign")).ok();
    let parent = cluster.create(&database("taken", "old")).ok();
    expect_readiness(cluster, &parent, "False NameTaken");
    assert_eq!(bundled(cluster, &parent), "password=foreign");
    wait_until("the labels", || is_tracked(cluster, &foreign));
    cluster.delete(&foreign).ok();
    expect_readiness(cluster, &parent, "True Bundled");
    cluster.patch(&bundle_of(&parent), &json!({"stringData": {"password": "edited"}})).ok();
    expect_bundle(cluster, &parent, "password=second");
}

fn keys_are_picked_by_label_without_restored_copies(cluster: &Cluster) {
    let [parent, login] = pair_in(cluster, "vault");
    let mark = |value: Value| labelled(&json!({"example.com/from-backup": value}));
    let restored = cluster.create(&with(key("vault", "restored"), &mark(json!("true")))).ok();
    // A parent names this one, so it is in the operator's cache.
    let as_key = with(mark(json!("true")), &labelled(&json!({"example.com/encryption-key": ""})));
    cluster.patch(&login, &with(as_key, &json!({"stringData": {"key": "one"}}))).ok();
    let first = cluster.create(&key("vault", "first")).ok();
    expect_bundle(cluster, &parent, "key.first=one password=p");
    assert!(!is_tracked(cluster, &restored));
    cluster.patch(&first, &json!({"stringData": {"key": "two"}})).ok();
    expect_bundle(cluster, &parent, "key.first=two password=p");
    cluster.patch(&login, &mark(Value::Null)).ok();
    expect_bundle(cluster, &parent, "key.first=two key.login=one password=p");
    cluster.patch(&first, &mark(json!("true"))).ok();
    expect_bundle(cluster, &parent, "key.login=one password=p");
    cluster.patch(&restored, &mark(Value::Null)).ok();
    expect_bundle(cluster, &parent, "key.login=one key.restored=one password=p");
    cluster.delete(&restored).ok();
    expect_bundle(cluster, &parent, "key.login=one password=p");
}

/// It leaves Lanyard stopped.
fn a_key_that_loses_its_tracking_labels_stays(shop: &mut Shop) {
    let (cluster, first) = (&shop.cluster, key("outage", "first"));
    let [parent, login] = pair_in(cluster, "outage");
    cluster.create(&first).ok();
    expect_bundle(cluster, &parent, "key.first=one password=p");
    shop.lanyard.stop();
    cluster.send("PUT", &object_path(&first), &[("content-type", "application/json")], &first).ok();
    assert!(!is_tracked(cluster, &first));
    // The same watch brings this change after that one. The label gets it past the predicate.
    let change = with(labelled(&json!({"seen": ""})), &json!({"stringData": {"password": "q"}}));
    cluster.patch(&login, &change).ok();
    expect_bundle(cluster, &parent, "key.first=one password=q");
}

fn secrets_are_written_while_lanyard_is_down(shop: &mut Shop) {
    let cluster = &shop.cluster;
    // Only the confirming read can find this one.
    let unlabelled = cluster.create(&secret("unlabelled", "first")).ok();
    let parent = cluster.create(&database("unlabelled", "unlabelled")).ok();
    expect_readiness(cluster, &parent, "True Bundled");
    assert!(!is_tracked(cluster, &unlabelled) && !is_tracked(cluster, &parent));

    cluster.create(&secret("login", "third")).ok();
    cluster.create(&key("vault", "late")).ok();
    shop.rotate(&secret("old", ""), "third");
    shop.rotate(&unlabelled, "third");
    shop.lanyard.start();
    for name in ["orders", "young", "unlabelled"] {
        expect_bundle(cluster, &database(name, ""), "password=third");
    }
    let in_vault = in_namespace("vault", database("orders", ""));
    expect_bundle(cluster, &in_vault, "key.late=one key.login=one password=p");
}
