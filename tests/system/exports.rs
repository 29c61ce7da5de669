//! Objects that come back: applied from an export, copied by a tool, or created over their orphans.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, eventually_eq, object_path,
    objects::{self, FINGERPRINT, REVISION, annotation, database, labels, secret, with},
    project_path, wait_until,
};

fn export(cluster: &Cluster, object: &Value) -> Value {
    with(
        cluster.get(object),
        &json!({"metadata": {"resourceVersion": null, "managedFields": null}}),
    )
}

fn apply(cluster: &Cluster, object: &Value) {
    cluster.kubectl(&["apply", "--server-side", "-f", "-"], &object.to_string()).ok();
}

#[test]
fn an_older_export_applies_without_a_conflict() {
    let shop = Shop::open();
    let (cluster, parent, db) = (&shop.cluster, database("orders", &["db"]), secret("db", "one"));
    // The Secret comes first, so that it is the loop that marks it.
    apply(cluster, &db);
    apply(cluster, &parent);
    wait_until("the fingerprint", || annotation(&cluster.get(&db), FINGERPRINT).is_some());
    let exported_secret = export(cluster, &db);
    let rotate = |object: &Value| {
        let before = shop.stamp(&parent);
        apply(cluster, object);
        wait_until("the wake-up", || shop.stamp(&parent) != before);
    };

    // Without a stamp, and then with an older one.
    for password in ["dHdv", "dGhyZWU="] {
        let exported = export(cluster, &parent);
        rotate(&with(exported_secret.clone(), &json!({"data": {"password": password}})));
        let marks = || (shop.stamp(&parent), annotation(&cluster.get(&parent), REVISION));
        let woken = marks();
        apply(cluster, &exported);
        shop.settle();
        assert_eq!(marks(), woken);
    }

    // A claim that was made while no webhook saw the loop's writes goes with the next write.
    let registration = "mutatingwebhookconfiguration/lanyard";
    let entries = cluster.kubectl(&["get", registration, "-o", "jsonpath={.webhooks}"], "").ok();
    let set_entries = |entries: &str| {
        let patch = format!(r#"{{"webhooks": {entries}}}"#);
        cluster.kubectl(&["patch", registration, "--type=merge", "-p", &patch], "").ok();
        wait_until("the registration to take effect", || {
            labels(&cluster.dry_run(&database("probe", &[])).ok()).is_empty() == (entries == "[]")
        });
    };
    let is_claimed = || {
        cluster.get(&db)["metadata"]["managedFields"].to_string().contains(r#""manager":"lanyard""#)
    };
    set_entries("[]");
    rotate(&exported_secret);
    apply(cluster, &secret("db", "four"));
    wait_until("the loop's claim", is_claimed);
    set_entries(&entries);
    apply(cluster, &secret("db", "five"));
    assert!(!is_claimed());
}

#[test]
fn a_copy_with_an_added_label_comes_to_rest() {
    let mut shop = Shop::on(Cluster::start());
    let references =
        json!([{"name": "a", "paths": ["$.spec.secrets[*]"], "addLabels": {"watch": "yes"}}]);
    let tracker = with(objects::tracker(), &json!({"spec": {"references": references}}));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    shop.start_lanyard();
    let cluster = &shop.cluster;
    let source = cluster.create(&secret("db", "one")).ok();
    cluster.create(&database("orders", &["db", "used-copy"])).ok();
    wait_until("the added label", || labels(&cluster.get(&source)).contains_key("watch"));
    let source = cluster.get(&source)["metadata"].take();

    for (name, expected) in [("copy", None), ("used-copy", Some("yes"))] {
        // A stand-in for config-syncer, which sets a copy's labels and annotations whole.
        let marks = json!({"labels": source["labels"], "annotations": source["annotations"]});
        let copy = with(secret(name, "one"), &json!({"metadata": marks}));
        let created = cluster.create(&copy).ok();
        assert_eq!(created["metadata"]["labels"]["watch"].as_str(), expected);
        let write = |copy: &Value| {
            let headers = [("content-type", "application/json")];
            let stored = cluster.send("PUT", &object_path(copy), &headers, copy).ok();
            ["labels", "annotations"].map(|field| stored["metadata"][field].clone())
        };
        for _ in 0..3 {
            assert_eq!(
                write(&copy),
                ["labels", "annotations"].map(|it| created["metadata"][it].clone())
            );
        }
    }
}

#[test]
fn a_workload_that_is_created_over_its_orphans_starts_no_revision() {
    let mut shop = Shop::on(Cluster::launch(&["--controller=statefulset"]));
    let workloads = std::fs::read_to_string(project_path("policies/trackers/workloads.yaml"));
    shop.lanyard.write("policies/workloads.yaml", &workloads.unwrap());
    shop.start_lanyard();
    let cluster = &shop.cluster;
    for (kind, history) in [("StatefulSet", "controllerrevisions"), ("Deployment", "replicasets")] {
        let name = kind.to_lowercase();
        let db = cluster.create(&secret(&name, "one")).ok();
        let opted_in =
            json!({"kind": kind, "metadata": {"labels": {"lanyard.dev/restart": "true"}}});
        let manifest = with(objects::deployment(&name, &name), &opted_in);
        let template = || cluster.get(&manifest)["spec"]["template"].take();
        let revisions = || {
            let path = format!("/apis/apps/v1/namespaces/shop/{history}");
            cluster.get_path(&path)["items"].as_array().unwrap().len()
        };
        cluster.create(&manifest).ok();
        wait_until("the label", || !labels(&cluster.get(&db)).is_empty());
        for (count, password) in [(1, "two"), (2, "three")] {
            eventually_eq(revisions, &count);
            shop.rotate(&db, password);
        }
        eventually_eq(revisions, &3);
        let stamped = template();

        cluster.kubectl(&["delete", "--cascade=orphan", "-f", "-"], &manifest.to_string()).ok();
        let stranger = with(manifest.clone(), &json!({"metadata": {"name": "stranger"}}));
        assert!(
            cluster.dry_run(&stranger).ok()["spec"]["template"]["metadata"]["annotations"]
                .is_null()
        );
        cluster.create(&manifest).ok();
        wait_until("its controller", || {
            cluster.get(&manifest)["status"]["observedGeneration"].is_u64()
        });
        shop.settle();
        assert_eq!((template(), revisions()), (stamped, 3));
        shop.rotate(&db, "four");
        eventually_eq(revisions, &4);
    }
}
