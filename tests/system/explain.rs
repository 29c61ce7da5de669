//! `lanyard explain`, and `check` on a folder of manifests that refer to each other.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, TRACKER_FILE, assert_contains,
    objects::{self, database, in_namespace, namespace, secret, with},
};

fn tracker() -> Value {
    objects::tracker_with(&json!([
        {"name": "broker", "firstOf": [{"name": "broker"}, {"namespace": "system", "name": "a"}, {"namespace": "system", "name": "b"}]},
        {"name": "tls", "when": "related.broker.exists(s, !('password' in s.keys))", "firstOf": [{"name": "tls"}]},
        {"name": "keys", "selector": {"matchLabels": {"key": "root"}}, "wake": false},
    ]))
}

fn manifests() -> [Value; 6] {
    let hits = json!([{"name": "db", "key": "token"}, {"namespace": "system", "name": "a"}]);
    [
        namespace("system"),
        in_namespace("system", secret("a", "MARKED")),
        in_namespace("system", secret("b", "MARKED")),
        with(secret("db", "MARKED"), &json!({"metadata": {"labels": {"key": "root"}}})),
        with(database("orders", &[]), &json!({"spec": {"secrets": hits}})),
        database("invoices", &["absent"]),
    ]
}

#[test]
fn both_directions_are_explained_without_lanyard_running_and_without_a_value() {
    let shop = Shop::on(Cluster::start());
    shop.lanyard.write(TRACKER_FILE, &tracker().to_string());
    shop.cluster
        .kubectl(&["apply", "-f", "-"], &manifests().map(|object| object.to_string()).concat())
        .ok();
    let kubeconfig = shop.cluster.path("lanyard.kubeconfig");
    let explain = |arguments: &[&str]| {
        shop.lanyard.run(
            &[&["explain", "--kubeconfig", &kubeconfig, "-p", "policies"], arguments].concat(),
            "",
        )
    };

    let expected = r#"Database shop/orders
  Tracker databases
    login
      chosen     Secret shop/db: uses token; a change counts
      forbidden  Secret system/a: not looked up, under reach: OwnNamespace
    broker
      absent     Secret shop/broker: not found
      chosen     Secret system/a: uses all of it; a change counts
      shadowed   Secret system/b: an earlier candidate comes first
    tls: its `when` does not hold
    keys
      chosen     Secret shop/db: uses all of it; a change wakes nobody
    problem: spec.secrets[1]: Secret system/a is in another namespace, so it is not tracked
    problem: Secret shop/db has no key "token"
"#;
    assert_eq!(explain(&["-n", "shop", "databases.example.com/orders"]).ok(), expected);
    let expected = "Secret shop/db
  Used by
    chosen     Database shop/invoices (databases, keys): uses all of it; a change wakes nobody
    chosen     Database shop/orders (databases, login): uses token; a change counts
    chosen     Database shop/orders (databases, keys): uses all of it; a change wakes nobody
";
    assert_eq!(explain(&["-n", "shop", "Secret/db"]).ok(), expected);
    assert_contains(
        &explain(&["-n", "shop", "secret/absent"]).ok(),
        "does not exist\n  Used by\n    absent     Database shop/invoices",
    );

    let answer = |arguments: &[&str]| {
        serde_json::from_str::<Value>(&explain(&[arguments, &["-o", "json"]].concat()).ok())
            .unwrap()
    };
    let parent = json!({"group": "example.com", "kind": "Database", "namespace": "shop", "name": "invoices"});
    let user = json!({"parent": parent, "tracker": "databases", "reference": "broker", "role": "Input", "outcome": "shadowed", "why": "an earlier candidate comes first"});
    assert_eq!(answer(&["-n", "system", "secrets/b"])["usedBy"][0], user);
    let forward = answer(&["-n", "shop", "database/orders"]);
    assert_eq!(forward["trackers"][0]["references"][1]["candidates"][1]["outcome"], "chosen");
    assert!(!forward.to_string().contains("MARKED") && !forward.to_string().contains("TUFSS0VE"));

    for (object, error) in [
        ("database/none", "Database default/none does not exist"),
        ("pod/a", "they are about Database, Secret"),
        ("db", "KIND/NAME"),
    ] {
        let ran = explain(&[object]);
        assert_eq!(ran.code, Some(2));
        assert_contains(&ran.stderr, error);
    }
    assert!(
        shop.cluster
            .requests_by("lanyard")
            .iter()
            .all(|event| event["verb"] == "get" || event["verb"] == "list")
    );
}

#[test]
fn check_reports_broken_references_across_a_folder() {
    let mut strict = tracker();
    strict["spec"]["references"][0]["whenMissing"] = "Deny".into();
    let folder = Lanyard::standalone().with_file(TRACKER_FILE, strict);
    for (index, manifest) in manifests().iter().enumerate() {
        folder.write(&format!("app/{index}.json"), &manifest.to_string());
    }
    let ran = folder.run(&["check", "-p", "policies", "app"], "");
    let expected = r#"app/4.json:1:1: warning: Database shop/orders: Tracker 'databases': spec.secrets[1]: Secret system/a is in another namespace, so it is not tracked
app/4.json:1:1: denied: Database shop/orders: Tracker 'databases': Secret shop/db has no key "token"
app/5.json:1:1: denied: Database shop/invoices: Tracker 'databases': Secret shop/absent does not exist
6 objects: 2 denied, 1 with warnings, 5 mutated
"#;
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), expected));
}
