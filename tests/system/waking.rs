//! When a parent is stamped, and when it is not.

use serde_json::json;

use crate::support::{
    Cluster, Shop, TRACKER_FILE, eventually_eq,
    objects::{
        self, REVISION, STAMP, annotation, database, labels, parent_labels, secret,
        tracked_secret_labels, with,
    },
    wait_until,
};

#[test]
fn a_data_change_wakes_each_parent_once() {
    let shop = Shop::open();
    let (orders, db) = shop.add_pair("orders", "db");
    let (unrelated, _) = shop.add_pair("unrelated", "cache");
    let by_key = |name, key| {
        with(database(name, &[]), &json!({"spec": {"secrets": [{"name": "db", "key": key}]}}))
    };
    let invoices = shop.cluster.create(&by_key("invoices", "password")).ok();
    let other_key = shop.cluster.create(&by_key("other-key", "ca.crt")).ok();

    let mut stamps = vec![None];
    // The last one is a rollback, which must be announced like any change.
    for (count, password) in (1..).zip(["second-password", "third-password", "second-password"]) {
        shop.rotate(&db, password);
        shop.settle();
        assert_eq!(
            [&orders, &invoices, &unrelated, &other_key].map(|parent| shop.writes_to(parent)),
            [count, count, 0, 0]
        );
        assert!(!stamps.contains(&shop.stamp(&orders)));
        stamps.push(shop.stamp(&orders));
    }
    assert!(shop.stamp(&invoices).is_some());

    shop.cluster.delete(&db).ok();
    eventually_eq(|| shop.writes_to(&orders), &4);
    shop.cluster.create(&db).ok();
    shop.settle();
    assert_eq!([&orders, &invoices].map(|parent| shop.writes_to(parent)), [5, 5]);
    assert!(!shop.lanyard.log().contains("-password"), "a value is in the log");
}

#[test]
fn labels_repeated_applies_and_dry_runs_wake_nobody() {
    let shop = Shop::open();
    let (parent, db) = (database("orders", &["db"]), secret("db", "first-password"));
    shop.cluster.kubectl(&["apply", "-f", "-"], &format!("{db}\n{parent}")).ok();
    shop.settle();
    let db = secret("db", "second-password");
    let manifests = format!("{db}\n{parent}");
    shop.cluster.kubectl(&["apply", "-f", "-"], &manifests).ok();
    shop.settle();
    let marks =
        || [STAMP, REVISION].map(|key| annotation(&shop.cluster.get(&parent), key).unwrap());
    let before = marks();
    assert_eq!(shop.writes_to(&parent), 1);

    shop.cluster.kubectl(&["-n", "shop", "label", "secret", "db", "team=shop"], "").ok();
    shop.cluster.kubectl(&["-n", "shop", "annotate", "secret", "db", "note=hello"], "").ok();
    for command in
        [&["apply"][..], &["apply", "--server-side"], &["diff", "--server-side"], &["replace"]]
    {
        shop.cluster.kubectl(&[command, &["-f", "-"]].concat(), &manifests).ok();
    }
    let changed =
        format!("{}\n{}", secret("db", "third-password"), database("phantom", &["bystander"]));
    let bystander = shop.cluster.create(&secret("bystander", "first-password")).ok();
    let dry_run = || {
        shop.cluster
            .kubectl(
                &[
                    "apply",
                    "--server-side",
                    "--force-conflicts",
                    "--dry-run=server",
                    "-o",
                    "jsonpath={..annotations}",
                    "-f",
                    "-",
                ],
                &changed,
            )
            .ok()
    };
    let (first, second) = (dry_run(), dry_run());
    assert!(first.contains(REVISION) && first == second, "{first}\n{second}");

    shop.settle();
    assert_eq!((marks(), shop.writes_to(&parent)), (before, 1));
    assert_eq!(labels(&shop.cluster.get(&parent)), parent_labels(&["db"]));
    assert_eq!(labels(&shop.cluster.get(&db)), tracked_secret_labels("db"));
    assert_eq!(shop.writes_to(&bystander), 0);
}

#[test]
fn first_install_and_restart_wake_nobody_but_a_change_in_between_does() {
    let mut shop = Shop::on(Cluster::start());
    // More than one page of a list.
    let names: Vec<_> = (0..210).map(|number| format!("db-{number}")).collect();
    for name in &names {
        shop.cluster.create(&secret(name, "first-password")).ok();
        shop.cluster.create(&database(name, &[name])).ok();
    }
    let stamped = |shop: &Shop| {
        let parents = shop.cluster.get_path("/apis/example.com/v1/databases")["items"].take();
        let stamped =
            parents.as_array().unwrap().iter().filter(|parent| annotation(parent, STAMP).is_some());
        let names = stamped.map(|parent| parent["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| !name.starts_with("sentinel")).collect::<Vec<_>>()
    };
    let patches = |shop: &Shop| {
        let requests = shop.cluster.requests_by("lanyard");
        let on_pairs = requests.iter().filter(|event| {
            event["objectRef"]["name"].as_str().is_some_and(|name| name.starts_with("db-"))
        });
        on_pairs.filter(|event| event["verb"] != "get").count()
    };

    shop.start_lanyard();
    shop.settle();
    for name in &names {
        eventually_eq(
            || labels(&shop.cluster.get(&secret(name, ""))),
            &tracked_secret_labels(name),
        );
        wait_until("a revision", || {
            annotation(&shop.cluster.get(&database(name, &[])), REVISION).is_some()
        });
        assert_eq!(labels(&shop.cluster.get(&database(name, &[]))), parent_labels(&[name]));
    }
    shop.settle();
    assert_eq!(stamped(&shop), [""; 0]);

    let after_install = patches(&shop);
    shop.lanyard.stop();
    shop.start_lanyard();
    shop.settle();
    assert_eq!(patches(&shop), after_install, "a restart writes nothing");

    shop.lanyard.stop();
    shop.rotate(&secret("db-7", ""), "second-password");
    shop.start_lanyard();
    shop.settle();
    assert_eq!(stamped(&shop), ["db-7"]);
    assert_eq!(patches(&shop), after_install + 2, "one stamp, and one fingerprint");

    // These two get no revision at admission, so the times in `managedFields` must tell.
    shop.lanyard.stop();
    shop.cluster.create(&database("early", &["db-8"])).ok();
    shop.rotate(&secret("db-8", ""), "second-password");
    shop.cluster.create(&database("late", &["db-8"])).ok();
    shop.start_lanyard();
    shop.settle();
    assert_eq!(stamped(&shop), ["db-7", "db-8", "early"]);
}

#[test]
fn editing_the_tracker_or_the_parent_and_losing_the_key_wake_only_for_a_change() {
    let mut shop = Shop::open();
    let (parent, db) = shop.add_pair("orders", "db");
    shop.cluster.create(&secret("tls", "first-password")).ok();
    shop.cluster.create(&secret("next", "first-password")).ok();
    shop.cluster.patch(&parent, &json!({"spec": {"secrets": ["db", "next"], "tls": "tls"}})).ok();

    let references = json!([{"name": "login", "paths": ["$.spec.secrets[*]", "$.spec.tls"]}]);
    shop.lanyard.write(
        TRACKER_FILE,
        &with(objects::tracker(), &json!({"spec": {"references": references}})).to_string(),
    );
    eventually_eq(|| labels(&shop.cluster.get(&parent)), &parent_labels(&["db", "next", "tls"]));
    shop.settle();
    assert_eq!(shop.stamp(&parent), None);

    let revision = annotation(&shop.cluster.get(&parent), REVISION);
    let (other, cache) = shop.add_pair("other", "cache");
    shop.lanyard.stop();
    shop.rotate(&cache, "second-password");
    shop.cluster
        .kubectl(&["-n", "lanyard-system", "delete", "secret", "lanyard-fingerprint-key"], "")
        .ok();
    shop.start_lanyard();
    shop.settle();
    assert_ne!(annotation(&shop.cluster.get(&parent), REVISION), revision);
    assert_eq!((shop.stamp(&parent), shop.stamp(&other).is_some()), (None, true));

    // The annotation also belongs to people who ask the operator for a reconcile.
    shop.rotate(&db, "second-password");
    wait_until("the wake-up", || shop.stamp(&parent).is_some());
    shop.cluster.patch(&parent, &json!({"metadata": {"annotations": {STAMP: "now, please"}}})).ok();
    shop.settle();
    assert_eq!(shop.stamp(&parent).unwrap(), "now, please");
}

#[test]
fn the_lease_tells_the_next_leader_what_no_revision_can() {
    let mut shop = Shop::open();
    let suspend =
        |value: Option<&str>| json!({"metadata": {"annotations": {"lanyard.dev/suspend": value}}});
    let owed = |shop: &Shop| {
        let path = "/apis/coordination.k8s.io/v1/namespaces/lanyard-system/leases/lanyard";
        annotation(&shop.cluster.get_path(path), "lanyard.dev/owed")
    };
    let (frozen, db) = shop.add_pair("frozen", "db");
    let (other, cache) = shop.add_pair("other", "cache");
    shop.cluster.patch(&frozen, &suspend(Some("true"))).ok();
    shop.settle();
    eventually_eq(|| owed(&shop), &None);
    shop.rotate(&db, "second-password");
    wait_until("the note on the Lease", || owed(&shop).is_some());
    shop.lanyard.stop();
    shop.cluster
        .kubectl(&["-n", "lanyard-system", "delete", "secret", "lanyard-fingerprint-key"], "")
        .ok();
    shop.start_lanyard();
    shop.cluster.patch(&frozen, &suspend(None)).ok();
    wait_until("the wake-up", || shop.stamp(&frozen).is_some());
    shop.settle();
    assert_eq!(shop.stamp(&other), None);

    // A deletion leaves no time, so only the Lease shows that it may have come after the parent.
    shop.lanyard.stop();
    let bereft = shop.cluster.create(&objects::database("bereft", &["cache"])).ok();
    let intact = shop.cluster.create(&objects::database("intact", &["db"])).ok();
    shop.cluster.delete(&cache).ok();
    shop.start_lanyard();
    wait_until("the wake-up", || shop.stamp(&bereft).is_some());
    shop.settle();
    assert_eq!(shop.stamp(&intact), None);
}

#[test]
fn a_parent_that_is_written_all_the_time_is_woken_too() {
    let shop = Shop::open();
    let names: Vec<_> = (0..100).map(|number| format!("db-{number}")).collect();
    for name in &names {
        shop.cluster.create(&secret(name, "first-password")).ok();
    }
    let parent = shop
        .cluster
        .create(&database("busy", &names.iter().map(String::as_str).collect::<Vec<_>>()))
        .ok();
    shop.settle();
    shop.rotate(&secret("db-7", ""), "second-password");
    let mut beat = 0;
    wait_until("a stamp between two writes", || {
        beat += 1;
        annotation(&shop.cluster.patch(&parent, &json!({"status": {"beat": beat}})).ok(), STAMP)
            .is_some()
    });
}
