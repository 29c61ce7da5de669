//! Labels, at admission and from the loop.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{
        self, FINGERPRINT, Labels, REVISION, annotation, database, labels, parent_labels, secret,
        secret_id, tracked_secret_labels, with,
    },
    wait_until,
};

#[test]
fn both_sides_are_labelled_at_admission() {
    let shop = Shop::open();
    let reply = shop.cluster.create(&database("orders", &["db"]));
    assert_eq!(reply.warnings, ["Tracker 'databases': Secret shop/db does not exist"]);
    let parent = reply.ok();
    assert_eq!(labels(&parent), parent_labels(&["db"]));
    assert_eq!(
        parent["metadata"]["labels"]["ref.lanyard.dev/7bd294d11580e24803db4a791249dcf0"],
        "true"
    );
    assert_eq!(
        annotation(&parent, REVISION).unwrap().split('.').map(str::len).collect::<Vec<_>>(),
        [2, 8, 32, 32]
    );

    shop.settle();
    let created = shop
        .cluster
        .create(&with(
            secret("db", "first-password"),
            &json!({"metadata": {"labels": {"a.io/b": "c"}}}),
        ))
        .ok();
    let mut expected = tracked_secret_labels("db");
    expected.insert("a.io/b".to_owned(), "c".to_owned());
    assert_eq!(labels(&created), expected);
    assert!(annotation(&created, FINGERPRINT).unwrap().starts_with("v1."));
    assert_eq!(shop.cluster.create(&database("invoices", &["db"])).warnings, [""; 0]);

    let rotated = shop.cluster.patch(&created, &json!({"stringData": {"password": "second"}})).ok();
    assert_ne!(annotation(&rotated, FINGERPRINT), annotation(&created, FINGERPRINT));
    let stripped = shop
        .cluster
        .patch(&created, &json!({"metadata": {"labels": {"lanyard.dev/tracked": null}}}))
        .ok();
    assert_eq!(labels(&stripped), expected);
    shop.settle();
    assert_eq!(shop.writes_to(&created), 0, "admission and the loop disagree");
}

#[test]
fn labels_come_out_right_in_any_order_of_creation() {
    let shop = Shop::open();
    let create = |object: &Value| shop.cluster.create(object).ok();
    let mut names = Vec::new();
    for round in 0..50 {
        for order in ["secret-first", "parent-first", "at-once"] {
            let name = format!("{order}-{round}");
            let (parent, secret) = (database(&name, &[&name]), secret(&name, "first-password"));
            match order {
                "secret-first" => drop((create(&secret), create(&parent))),
                "parent-first" => drop((create(&parent), create(&secret))),
                _ => std::thread::scope(|scope| {
                    scope.spawn(|| create(&secret));
                    create(&parent);
                }),
            }
            names.push(name);
        }
    }
    for name in &names {
        eventually_eq(
            || labels(&shop.cluster.get(&secret(name, ""))),
            &tracked_secret_labels(name),
        );
        assert_eq!(labels(&shop.cluster.get(&database(name, &[]))), parent_labels(&[name]));
    }
    let log = shop.lanyard.log();
    assert!(!log.contains(" WARN ") && !log.contains(" ERROR "), "the log is not quiet");
}

#[test]
fn a_secret_that_nothing_refers_to_is_untouched_and_unseen() {
    let shop = Shop::open();
    let (_, tracked) = shop.add_pair("orders", "db");
    let events = || shop.lanyard.metric("lanyard_watch_events_total{kind=\"Secret\"}");
    let reviews =
        || shop.lanyard.metric("lanyard_reviews_total{phase=\"mutate\",result=\"allowed\"}");
    eventually_eq(events, &1);
    let reviews_before = reviews();

    let stranger = shop.cluster.create(&secret("stranger", "first-password")).ok();
    shop.rotate(&stranger, "second-password");
    let metadata = &shop.cluster.get(&stranger)["metadata"];
    assert_eq!((&metadata["labels"], &metadata["annotations"]), (&Value::Null, &Value::Null));
    assert_eq!(reviews(), reviews_before + 2);
    shop.cluster.delete(&stranger).ok();

    // Events come in order, so the stranger's would be counted before this one wakes its parent.
    shop.rotate(&tracked, "second-password");
    wait_until("the wake-up", || shop.stamp(&database("orders", &[])).is_some());
    eventually_eq(events, &2);
    let requests = shop.cluster.requests_by("lanyard");
    let on_secrets = requests.iter().filter(|event| event["objectRef"]["resource"] == "secrets");
    let listings: Vec<_> = on_secrets
        .clone()
        .filter(|event| event["verb"] == "list" || event["verb"] == "watch")
        .filter(|event| event["objectRef"]["name"] != "lanyard-fingerprint-key")
        .collect();
    assert_eq!(listings.len(), 2, "one list and one watch: {listings:?}");
    for listing in listings {
        assert_contains(
            listing["requestURI"].as_str().unwrap(),
            "labelSelector=lanyard.dev%2Ftracked%3Dtrue",
        );
    }
    assert!(on_secrets.clone().all(|event| event["objectRef"]["name"] != "stranger"));
    let parent_lists = requests
        .iter()
        .filter(|event| event["verb"] == "list" && event["objectRef"]["resource"] == "databases");
    assert_eq!(parent_lists.count(), 1, "no event lists anything");
}

#[test]
fn one_selector_finds_exactly_the_parents_of_a_secret_until_the_last_goes() {
    let shop = Shop::open();
    let (orders, db) = shop.add_pair("orders", "db");
    shop.add_pair("unrelated", "cache");
    let both = shop.cluster.create(&database("both", &["cache", "db"])).ok();
    shop.cluster.create(&objects::namespace("other")).ok();
    shop.cluster
        .create(&with(database("elsewhere", &["db"]), &json!({"metadata": {"namespace": "other"}})))
        .ok();
    let selector = format!("ref.lanyard.dev/{}", secret_id("db"));
    let parents = || {
        shop.cluster.kubectl(&["get", "databases", "-A", "-l", &selector, "-o", "name"], "").ok()
    };
    assert_eq!(parents(), "database.example.com/both\ndatabase.example.com/orders\n");

    shop.cluster.patch(&both, &json!({"spec": {"secrets": ["cache"]}})).ok();
    assert_eq!(parents(), "database.example.com/orders\n");
    shop.settle();
    assert_eq!(labels(&shop.cluster.get(&db)), tracked_secret_labels("db"));

    shop.cluster.delete(&orders).ok();
    eventually_eq(|| labels(&shop.cluster.get(&db)), &Labels::new());
    assert_eq!(annotation(&shop.cluster.get(&db), FINGERPRINT), None);
    assert_eq!(labels(&shop.cluster.get(&secret("cache", ""))), tracked_secret_labels("cache"));
}

#[test]
fn copied_labels_are_recomputed_and_a_generated_name_is_completed() {
    let shop = Shop::open();
    let (parent, db) = shop.add_pair("orders", "db");
    let marks_of = |object: &Value| {
        let metadata = &shop.cluster.get(object)["metadata"];
        json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}})
    };
    let copy = shop.cluster.create(&with(secret("copy", "first-password"), &marks_of(&db))).ok();
    assert_eq!((labels(&copy), annotation(&copy, FINGERPRINT)), (Labels::new(), None));
    assert_eq!(labels(&shop.cluster.patch(&copy, &marks_of(&db)).ok()), Labels::new());

    let unnamed = with(
        database("", &["other"]),
        &json!({"metadata": {"name": null, "generateName": "clone-"}}),
    );
    let clone = shop.cluster.create(&with(unnamed, &marks_of(&parent))).ok();
    assert_eq!(labels(&clone), parent_labels(&["other"]));
    let unnamed = annotation(&clone, REVISION);
    assert_ne!(unnamed, annotation(&shop.cluster.get(&parent), REVISION));
    wait_until("the loop to record a revision under its name", || {
        annotation(&shop.cluster.get(&clone), REVISION) != unnamed
    });
    assert_eq!(shop.stamp(&clone), None);
}

#[test]
fn a_reference_out_of_reach_or_malformed_warns_and_is_not_followed() {
    let shop = Shop::open();
    shop.cluster.create(&objects::namespace("vault")).ok();
    let foreign = shop
        .cluster
        .create(&with(secret("present", "x"), &json!({"metadata": {"namespace": "vault"}})))
        .ok();
    shop.cluster.create(&secret("db", "first-password")).ok();
    let hits = json!([
        {"namespace": "vault", "name": "present"},
        {"namespace": "vault", "name": "absent"},
        7,
        {"name": "db", "key": "token"},
        {"name": "spare", "optional": true},
    ]);
    let reply =
        shop.cluster.create(&with(database("odd", &[]), &json!({"spec": {"secrets": hits}})));
    let expected = [
        "spec.secrets[2]: expected a name, or an object with `name` or `secretName`",
        "spec.secrets[0]: Secret vault/present is in another namespace, so it is not tracked",
        "spec.secrets[1]: Secret vault/absent is in another namespace, so it is not tracked",
        "Secret shop/db has no key \"token\"",
    ];
    assert_eq!(reply.warnings, expected.map(|text| format!("Tracker 'databases': {text}")));
    let parent = reply.ok();
    assert_eq!(labels(&parent), parent_labels(&["db", "spare"]));
    let finalized =
        shop.cluster.patch(&parent, &json!({"metadata": {"finalizers": ["example.com/a"]}}));
    assert_eq!(finalized.warnings, [""; 0], "a controller's write is not warned about");

    shop.settle();
    assert_eq!(labels(&shop.cluster.get(&foreign)), Labels::new());
    assert!(
        shop.cluster
            .requests_by("lanyard")
            .iter()
            .all(|event| event["objectRef"]["namespace"] != "vault")
    );
}

#[test]
fn a_cluster_scoped_parent_is_tracked_once_its_kind_is_installed() {
    let shop = Shop::open();
    let spec = json!({"parent": {"kind": "Gateway"}, "references": [{"name": "tls", "namespace": "shop", "paths": ["$.spec.tls"]}]});
    let tracker =
        with(objects::tracker(), &json!({"metadata": {"name": "gateways"}, "spec": spec}));
    shop.lanyard.write("policies/gateways.json", &tracker.to_string());
    shop.lanyard.wait_for_log("not installed; waiting for it kind=Gateway");
    let (_, db) = shop.add_pair("orders", "db");

    shop.cluster.install_crd(&objects::crd("Gateway", "Cluster"));
    let gateway = json!({"apiVersion": "example.com/v1", "kind": "Gateway", "metadata": {"name": "edge"}, "spec": {"tls": "db"}});
    shop.cluster.create(&gateway).ok();
    let mut expected = tracked_secret_labels("db");
    expected.insert("tracker.lanyard.dev/gateways".to_owned(), "true".to_owned());
    eventually_eq(|| labels(&shop.cluster.get(&db)), &expected);
    wait_until("a revision", || {
        annotation(&shop.cluster.get(&gateway), "revision.lanyard.dev/gateways").is_some()
    });
    shop.rotate(&db, "second-password");
    wait_until("the wake-up", || shop.stamp(&gateway).is_some());

    shop.cluster.delete(&objects::crd("Gateway", "Cluster")).ok();
    eventually_eq(|| labels(&shop.cluster.get(&db)), &tracked_secret_labels("db"));
}

#[test]
fn a_tracker_that_went_while_lanyard_was_down_is_cleaned_up_after() {
    let mut shop = Shop::open();
    let (parent, db) = shop.add_pair("orders", "db");
    shop.rotate(&db, "second-password");
    wait_until("the wake-up", || shop.stamp(&parent).is_some());
    let stamp = shop.stamp(&parent);
    let record = || {
        shop.cluster.get_path("/api/v1/namespaces/lanyard-system/configmaps/lanyard-record")["data"]
            .clone()
    };
    let entry: Value = serde_json::from_str(record()["databases"].as_str().unwrap()).unwrap();
    assert_eq!(entry["parents"], json!([{"apiVersion": "example.com/v1", "kind": "Database"}]));
    assert_eq!(entry["related"], json!([{"apiVersion": "v1", "kind": "Secret"}]));

    shop.lanyard.stop();
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.lanyard.start();
    eventually_eq(record, &Value::Null);
    eventually_eq(|| labels(&shop.cluster.get(&db)), &Labels::new());
    let parent = shop.cluster.get(&parent);
    assert_eq!((labels(&parent), annotation(&parent, REVISION)), (Labels::new(), None));
    assert_eq!(shop.stamp(&parent), stamp, "taking the stamp off would wake the operator");
}

#[test]
fn what_admission_misses_the_loop_repairs() {
    let mut shop = Shop::on(Cluster::start());
    // Without a registration, no write is ever reviewed.
    let unregistered =
        crate::support::Lanyard::standalone().with_file(TRACKER_FILE, objects::tracker());
    shop.lanyard =
        unregistered.with_arguments(&["--kubeconfig", &shop.cluster.service_account()]).started();
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    shop.cluster.create(&with(database("too-deep", &["db"]), &json!({"spec": {"deep": deep}})));
    shop.lanyard.wait_for_log(
        "nested too deeply to read kind=Database (example.com/v1) object=shop/too-deep",
    );

    let parent = shop.cluster.create(&database("orders", &["db"])).ok();
    wait_until("a revision", || annotation(&shop.cluster.get(&parent), REVISION).is_some());
    let db = shop.cluster.create(&secret("db", "first-password")).ok();
    assert_eq!(labels(&db), Labels::new());
    let younger = shop.cluster.create(&database("younger", &["db"])).ok();
    eventually_eq(|| labels(&shop.cluster.get(&db)), &tracked_secret_labels("db"));
    wait_until("the wake-up for the new Secret", || shop.stamp(&parent).is_some());
    let stamp = shop.stamp(&parent);

    shop.cluster.patch(&db, &json!({"metadata": {"labels": null}})).ok();
    eventually_eq(|| labels(&shop.cluster.get(&db)), &tracked_secret_labels("db"));
    assert_eq!(shop.stamp(&parent), stamp, "leaving the selector is not a deletion");
    assert_eq!(shop.stamp(&younger), None, "its Secret was there before it");
    assert_eq!(labels(&shop.cluster.get(&parent)), parent_labels(&["db"]));
}

#[test]
fn a_version_that_is_not_served_is_not_an_absence_of_parents() {
    let shop = Shop::open();
    let (parent, db) = shop.add_pair("orders", "db");
    let unserved =
        with(objects::tracker(), &json!({"spec": {"parent": {"apiVersion": "example.com/v2"}}}));
    shop.lanyard.write(TRACKER_FILE, &unserved.to_string());
    shop.lanyard.wait_for_log(
        "the cluster serves Database (example.com/v1), but not Database (example.com/v2)",
    );
    wait_until("the queue to empty", || shop.lanyard.metric("lanyard_queue_depth") == 0);
    assert_eq!(labels(&shop.cluster.get(&db)), tracked_secret_labels("db"));

    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    eventually_eq(
        || [&db, &parent].map(|object| labels(&shop.cluster.get(object))),
        &[Labels::new(), Labels::new()],
    );
}

#[test]
fn a_secret_with_no_room_for_a_fingerprint_is_still_admitted() {
    let shop = Shop::open();
    shop.cluster.create(&database("orders", &["db"])).ok();
    shop.settle();
    let full = json!({"metadata": {"annotations": {"a": "x".repeat((256 << 10) - 10)}}});
    let created = shop.cluster.create(&with(secret("db", "first-password"), &full)).ok();
    assert_eq!(
        (labels(&created), annotation(&created, FINGERPRINT)),
        (tracked_secret_labels("db"), None)
    );
}

#[test]
fn marks_that_a_controller_copies_to_another_parent_are_left_to_it() {
    let mut shop = Shop::on(Cluster::start_with_controllers());
    for kind in ["Deployment", "ReplicaSet"] {
        let spec = json!({"parent": {"apiVersion": "apps/v1", "kind": kind}, "references": [{"name": "a", "paths": ["$..secretRef"]}]});
        let tracker = with(
            objects::tracker(),
            &json!({"metadata": {"name": kind.to_lowercase()}, "spec": spec}),
        );
        shop.lanyard.write(&format!("policies/{kind}.json"), &tracker.to_string());
    }
    shop.start_lanyard();
    let db = shop.cluster.create(&secret("db", "first-password")).ok();
    let web = objects::deployment("web", "db");
    shop.cluster.create(&web).ok();
    shop.settle();
    shop.rotate(&db, "second-password");
    wait_until("the wake-up", || shop.stamp(&web).is_some());

    let copies = |object: &Value| {
        [objects::STAMP, "revision.lanyard.dev/deployment"]
            .map(|key| object["metadata"]["annotations"][key].clone())
    };
    let replica_set = || shop.cluster.get_path("/apis/apps/v1/replicasets")["items"][0].take();
    eventually_eq(|| copies(&replica_set()), &copies(&shop.cluster.get(&web)));
    shop.settle();
    assert!(
        shop.writes_to(&with(
            replica_set(),
            &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet"})
        )) <= 1,
        "only its own stamp"
    );
}
