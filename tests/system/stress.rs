//! The loop and the guard while the cluster changes under them, or asks a lot.

use std::{
    net::TcpStream,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Hook, Lanyard, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    object_path,
    objects::{
        self, STAMP, annotation, crd, database, in_namespace, labels, readiness, review_of, secret,
        widget, widget_tracker, with,
    },
    run, under_load, wait_until,
};

const GUARDED: &str = "lanyard.dev/guarded";

fn guarding() -> Value {
    json!([{"name": "guarded", "paths": ["$.spec.guarded"], "whenDeleted": "Deny"}])
}

fn holding(name: &str, secret: &str) -> Value {
    with(database(name, &[]), &json!({"spec": {"guarded": secret}}))
}

fn try_deleting(cluster: &Cluster, object: &Value) -> String {
    let path = format!("{}?dryRun=All", object_path(object));
    cluster.send("DELETE", &path, &[], &Value::Null).message().to_owned()
}

#[test]
fn the_guard_holds_while_the_index_fills() {
    let mut shop = Shop::on(Cluster::start());
    let unlabelled = with(
        objects::tracker_with(&guarding()),
        &json!({"spec": {"labelParents": false, "onChange": null}}),
    );
    shop.lanyard.write(TRACKER_FILE, &unlabelled.to_string());
    let Shop { cluster, lanyard } = &mut shop;
    for number in 0..1000 {
        cluster.create(&database(&format!("p{number}"), &[])).ok();
    }
    let db = cluster.create(&secret("db", "one")).ok();
    let last = cluster.create(&holding("z-listed-last", "db")).ok();
    lanyard.start();
    let is_needed = || try_deleting(cluster, &db).contains("is needed by");
    wait_until("the guard", is_needed);

    let deleting = || {
        Some(try_deleting(cluster, &db))
            .filter(|denial| !denial.is_empty())
            .map(drop)
            .ok_or("it passed".to_owned())
    };
    let passed = under_load(deleting, || {
        lanyard.stop();
        lanyard.start();
        wait_until("the guard", is_needed);
        let key = in_namespace("lanyard-system", secret("lanyard-fingerprint-key", ""));
        let replacement = with(key, &json!({"stringData": {"key": "k".repeat(32)}}));
        let fingerprint = || annotation(&cluster.get(&db), objects::FINGERPRINT);
        let before = fingerprint();
        wait_until("the key to be replaced", || {
            cluster.delete(&replacement).is_ok() && cluster.create(&replacement).is_ok()
        });
        wait_until("the new key", || fingerprint() != before);
        wait_until("the guard", is_needed);
    });
    assert_eq!(passed.len(), 0);

    // A replica that may not list the parents never knows.
    lanyard.stop();
    cluster.delete(&last).ok();
    cluster.kubectl(&["delete", "clusterrolebinding", "test-kinds"], "").ok();
    lanyard.start();
    wait_until("the refusal", || {
        try_deleting(cluster, &db).contains("cannot tell yet whether a parent needs Secret shop/db")
    });
    assert_contains(&try_deleting(cluster, &db), "lanyard.dev/allow-delete=true");
}

#[test]
fn a_reference_that_guards_nothing_does_not_blind_the_guard() {
    let mut references = guarding();
    let unlistable = json!({"name": "node", "kind": "Node", "paths": ["$.spec.node"]});
    references.as_array_mut().unwrap().push(unlistable);
    let shop = Shop::with_references(&references);
    let db = shop.cluster.create(&with(secret("db", "one"), &json!({"data": {"spare": ""}}))).ok();
    shop.cluster.create(&with(holding("orders", "db"), &json!({"spec": {"node": "worker"}}))).ok();
    wait_until("the guard", || try_deleting(&shop.cluster, &db).contains("is needed by"));
    shop.cluster.patch(&db, &json!({"data": {"spare": null}})).ok();
}

#[test]
fn trackers_that_name_one_condition_share_it() {
    let mut shop = Shop::on(Cluster::start());
    for (name, path) in [("first", "$.spec.first"), ("second", "$.spec.second")] {
        let spec = json!({"references": [{"name": "a", "paths": [path]}], "statusCondition": "Ready", "onChange": null});
        let tracker = with(objects::tracker(), &json!({"metadata": {"name": name}, "spec": spec}));
        shop.lanyard.write(&format!("policies/{name}.json"), &tracker.to_string());
    }
    shop.start_lanyard();
    let cluster = &shop.cluster;
    cluster.create(&secret("here", "x")).ok();
    for (name, first, second) in
        [("a", "gone", "here"), ("b", "here", "gone"), ("c", "gone", "lost")]
    {
        let parent =
            with(database(name, &[]), &json!({"spec": {"first": first, "second": second}}));
        cluster.create(&parent).ok();
        let missing = [first, second].into_iter().filter(|secret| *secret != "here");
        let messages: Vec<_> =
            missing.map(|secret| format!("Secret shop/{secret} does not exist")).collect();
        eventually_eq(
            || cluster.get(&parent)["status"]["conditions"][0]["message"].clone(),
            &messages.join("; "),
        );
        shop.settle();
        let settled = cluster.get(&parent);
        shop.settle();
        assert_eq!(
            (cluster.get(&parent), readiness(&settled)),
            (settled, "False Missing".to_owned())
        );
        cluster.patch(&parent, &json!({"spec": {"first": "here", "second": "here"}})).ok();
        eventually_eq(|| readiness(&cluster.get(&parent)), &"True Resolved");
    }
}

#[test]
fn a_crd_that_comes_back_with_another_plural_or_scope_is_followed() {
    let mut shop = Shop::on(Cluster::start());
    let mut references = guarding();
    let related = json!({"name": "widget", "apiVersion": "example.com/v1", "kind": "Widget", "paths": ["$.spec.widget"], "reach": "Anywhere", "whenMissing": "Deny"});
    references.as_array_mut().unwrap().push(related);
    shop.lanyard.write(TRACKER_FILE, &objects::tracker_with(&references).to_string());
    shop.cluster.install_crd(&crd("Widget", "Namespaced"));
    shop.start_lanyard();
    let cluster = &shop.cluster;
    let db = cluster.create(&secret("db", "one")).ok();
    let replace = |old: &Value, new: &Value| {
        cluster.delete(old).ok();
        wait_until("the CRD to go", || cluster.get(old)["code"] == 404);
        cluster.install_crd(new);
    };
    let send = |method, path: &str, body: &Value| {
        let format =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        cluster.send(
            method,
            &format!("/apis/example.com/v1/{path}"),
            &[("content-type", format)],
            body,
        )
    };
    // The parent is admitted, holds its Secret, and is woken by its Widget.
    let check = |name: &str, parents: &str, widgets: &str| {
        let space = widgets.starts_with("namespaces").then_some("shop");
        let own = with(widget(name, &[]), &json!({"metadata": {"namespace": space}}));
        wait_until("the Widget", || send("POST", widgets, &own).is_ok());
        let parent = with(holding(name, "db"), &json!({"spec": {"widget": name}}));
        wait_until("the parent", || send("POST", parents, &parent).is_ok());
        let stored = || send("GET", &format!("{parents}/{name}"), &Value::Null).ok();
        wait_until("the guard", || try_deleting(cluster, &db).contains(&format!("shop/{name}")));
        wait_until("its revision", || annotation(&stored(), objects::REVISION).is_some());
        send("PATCH", &format!("{widgets}/{name}"), &json!({"spec": {"size": 2}})).ok();
        wait_until("the wake-up", || annotation(&stored(), STAMP).is_some());
    };
    let renamed = |kind: &str, plural: &str| {
        let names = json!({"metadata": {"name": format!("{plural}.example.com")}, "spec": {"names": {"plural": plural}}});
        with(crd(kind, "Namespaced"), &names)
    };
    check("before", "namespaces/shop/databases", "namespaces/shop/widgets");
    replace(&crd("Widget", "Namespaced"), &crd("Widget", "Cluster"));
    check("scope", "namespaces/shop/databases", "widgets");
    replace(&crd("Widget", "Cluster"), &renamed("Widget", "gadgets"));
    replace(&crd("Database", "Namespaced"), &renamed("Database", "stores"));
    check("plural", "namespaces/shop/stores", "namespaces/shop/gadgets");
}

#[test]
fn after_etcd_is_restored_everything_is_listed_again() {
    let shop = Shop::with_references(&guarding());
    let (cluster, (parent, db)) = (&shop.cluster, shop.add_pair("orders", "db"));
    cluster.snapshot_or_restore();
    for count in 0..500 {
        cluster
            .patch(
                &objects::namespace("shop"),
                &json!({"metadata": {"labels": {"count": count.to_string()}}}),
            )
            .ok();
    }
    shop.settle();
    cluster.snapshot_or_restore();
    assert!(!labels(&cluster.get(&objects::namespace("shop"))).contains_key("count"));

    shop.rotate(&db, "two");
    let held = cluster.create(&secret("held", "one")).ok();
    cluster.create(&holding("new", "held")).ok();
    wait_until("the wake-up", || shop.stamp(&parent).is_some());
    wait_until("the label", || labels(&cluster.get(&held)).contains_key(GUARDED));
    wait_until("the guard", || {
        try_deleting(cluster, &held).contains("needed by Database shop/new")
    });
}

#[test]
fn reviews_and_probes_go_on_beside_a_costly_dependent_reference() {
    let costly =
        "related.login.all(s, object.spec.list.all(a, object.spec.list.all(b, a + b >= 0)))";
    let shop = Shop::with_references(
        &json!([{"name": "costly", "when": costly, "firstOf": [{"name": "db"}]}]),
    );
    let db = shop.cluster.create(&secret("db", "one")).ok();
    for number in 0..40 {
        let list = json!({"spec": {"list": (0..150).collect::<Value>()}});
        shop.cluster.store_unreviewed(&with(database(&format!("p{number}"), &["db"]), &list));
    }
    shop.settle();
    let deletion = json!({"request": {"operation": "DELETE", "object": null, "oldObject": shop.cluster.get(&db)}});
    let (deletion, stranger) = (with(review_of(&db), &deletion), review_of(&secret("other", "x")));
    let guard = shop.cluster.registered_path("validate", "guard") + "?timeout=30s";
    let tracking = shop.cluster.registered_path("mutate", "tracking");
    thread::scope(|scope| {
        let costly = [(); 2].map(|()| scope.spawn(|| shop.lanyard.review(&guard, &deletion)));
        let mut overtaken = 0;
        while !costly.iter().any(thread::ScopedJoinHandle::is_finished) {
            assert_eq!(shop.lanyard.admin("/healthz").0, 200);
            assert_eq!(shop.lanyard.review(&tracking, &stranger)["allowed"], true);
            overtaken += 1;
        }
        assert!(overtaken >= 5, "only {overtaken} got past");
        for answer in costly {
            assert_contains(&answer.join().unwrap()["warnings"].to_string(), "35 more");
        }
    });
}

#[test]
fn idle_connections_make_room_when_descriptors_run_out() {
    let lanyard = Lanyard::standalone().started();
    run(Command::new("prlimit").args(["--nofile=64", &format!("--pid={}", lanyard.pid())]), "")
        .ok();
    // The admin port waits two minutes for a request, so none of these ends by itself.
    let idle: Vec<_> =
        (0..200).map(|_| TcpStream::connect(("127.0.0.1", lanyard.admin_port)).unwrap()).collect();
    assert_eq!(lanyard.admin("/readyz").0, 200);
    assert_eq!(idle[0].peek(&mut [0]).unwrap(), 0);
}

#[test]
fn a_generated_name_misses_no_change_while_another_holds_the_lease_for_as_long_as_it_says() {
    let shop = Shop::open();
    let (cluster, duration) = (&shop.cluster, Duration::from_secs(20));
    let secrets = ["changed", "steady"].map(|name| cluster.create(&secret(name, "one")).ok());
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "lanyard-system", "name": "lanyard"}});
    let taken = Instant::now();
    cluster.patch(&lease, &json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": duration.as_secs()}})).ok();
    wait_until("the term to end", || !shop.lanyard.leads());
    let unnamed = json!({"metadata": {"name": null, "generateName": "job-"}});
    let [changed, steady] = ["changed", "steady"]
        .map(|name| cluster.create(&with(database("", &[name]), &unnamed)).ok());
    shop.rotate(&secrets[0], "two");

    wait_until("the wake-up", || shop.stamp(&changed).is_some());
    assert!(taken.elapsed() >= duration);
    shop.settle();
    assert_eq!((shop.writes_to(&changed), shop.stamp(&steady)), (1, None));
}

#[test]
fn a_tracker_has_sixteen_calls_in_flight_even_across_an_edit() {
    let hook = Hook::start(|_, _| Answer::Never);
    let spec = |timeout: &str| json!({"onChange": {"hook": {"sync": {"url": hook.url("sync"), "timeout": timeout}}}});
    let shop = Shop::with_widgets(Cluster::start(), &spec("10m"));
    let names: Vec<_> = (0..60).map(|number| format!("w{number}")).collect();
    let create = |names: &[String]| {
        for name in names {
            shop.cluster.create(&widget(name, &[])).ok();
        }
    };
    let calls = || names.iter().map(|name| hook.calls("sync", name).len()).sum::<usize>();
    create(&names[..30]);
    eventually_eq(calls, &16);

    let tracker = widget_tracker(&spec("9m"));
    shop.cluster.patch(&tracker, &tracker).ok();
    eventually_eq(|| readiness(&shop.cluster.get(&tracker)), &"True InForce");
    create(&names[30..]);
    eventually_eq(|| shop.cluster.get(&tracker)["status"]["parents"].take(), &60);
    eventually_eq(|| shop.lanyard.metric("lanyard_queue_depth"), &60);
    assert_eq!(calls(), 16);
}
