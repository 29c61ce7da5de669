//! The wake-up budget under stress: it is shared fairly, and holds through outages and takeovers.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Fleet, Hook, Shop, TRACKER_FILE, eventually_eq,
    objects::{
        self, REVISION, annotation, database, in_namespace, labels, namespace, secret, with,
    },
    wait_until,
};

const THROTTLED: &str = "lanyard_delayed_wakeups{reason=\"Throttled\"}";

/// Creates a Secret with this many parents, and waits until Lanyard watches it.
fn shared_secret(cluster: &Cluster, space: &str, parents: usize) -> Value {
    cluster.create(&namespace(space));
    let db = cluster.create(&in_namespace(space, secret("db", "first"))).ok();
    for number in 0..parents {
        let parent = cluster.create(&in_namespace(space, database(&format!("p{number}"), &["db"])));
        assert!(annotation(&parent.ok(), REVISION).is_some());
    }
    wait_until("the label", || !labels(&cluster.get(&db)).is_empty());
    db
}

fn rotate(cluster: &Cluster, secret: &Value, password: &str) {
    cluster.patch(secret, &json!({"stringData": {"password": password}})).ok();
}

/// The namespace and time of each stamp, by the API server's own account.
fn stamps(cluster: &Cluster) -> Vec<(String, Timestamp)> {
    let mut events = cluster.audit_events(r#""verb":"patch""#);
    events.retain(|event| {
        event["objectRef"]["resource"] == "databases" && event["responseStatus"]["code"] == 200
    });
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let stamp = |event: &Value| {
        (text(&event["objectRef"]["namespace"]), text(&event["stageTimestamp"]).parse().unwrap())
    };
    events.iter().map(stamp).collect()
}

/// No stretch of time has more than the burst plus the rate, and one for where the clock is read.
#[track_caller]
fn assert_within_budget(mut times: Vec<Timestamp>, burst: u32, per_second: f64) {
    times.sort();
    for (start, first) in times.iter().enumerate() {
        for (count, last) in (1..).zip(&times[start..]) {
            let seconds = last.duration_since(*first).as_secs_f64();
            assert!(
                f64::from(count) <= f64::from(burst + 1) + per_second * seconds,
                "{count} wake-ups in {seconds} s"
            );
        }
    }
}

#[test]
fn a_quiet_namespace_waits_a_turn_or_two_whatever_a_busy_one_does() {
    let mut shop = Shop::on(Cluster::start());
    shop.lanyard = shop.lanyard.with_arguments(&["--wake-budget", "3/9s"]);
    shop.start_lanyard();
    let cluster = &shop.cluster;
    let (busy, quiet) = (shared_secret(cluster, "busy", 100), shared_secret(cluster, "quiet", 1));
    for password in ["second", "first"].repeat(5).into_iter().chain(["third"]) {
        rotate(cluster, &busy, password);
        wait_until("the line to follow", || {
            (shop.lanyard.metric(THROTTLED) > 50) == (password != "first")
        });
    }
    let is_quiet = |(space, _): &(String, Timestamp)| space == "quiet";
    rotate(cluster, &quiet, "second");
    let before = stamps(cluster).len();
    wait_until("the quiet one's turn", || stamps(cluster).iter().any(is_quiet));
    assert!(stamps(cluster).iter().position(is_quiet).unwrap() <= before + 2);

    cluster
        .send("DELETE", "/apis/example.com/v1/namespaces/busy/databases", &[], &Value::Null)
        .ok();
    eventually_eq(|| shop.lanyard.metric(THROTTLED), &0);
    rotate(cluster, &quiet, "third");
    eventually_eq(|| stamps(cluster).into_iter().filter(is_quiet).count(), &2);
}

#[test]
fn neither_a_takeover_nor_an_outage_lets_more_through() {
    let mut fleet = Fleet::on(Cluster::start(), &["--wake-budget", "10/4s"], &[]);
    rotate(&fleet.cluster, &shared_secret(&fleet.cluster, "shop", 50), "second");
    wait_until("the burst", || stamps(&fleet.cluster).len() >= 10);
    let first = fleet.leader();
    fleet.route_to(&[1 - first]);
    fleet.replicas[first].stop();
    wait_until("the successor's turns", || stamps(&fleet.cluster).len() >= 22);

    let network = &fleet.networks[1 - first];
    network.route_to(&[]);
    network.cut();
    wait_until("the term to end", || !fleet.replicas[1 - first].leads());
    network.route_to(&[fleet.cluster.port()]);
    // A patch whose connection breaks may be carried out, and yet be logged as failed.
    let is_woken = |number| fleet.stamp(&database(&format!("p{number}"), &[])).is_some();
    (0..50).for_each(|number| wait_until("every wake-up", || is_woken(number)));
    assert!(stamps(&fleet.cluster).len() <= 50, "a parent was woken twice");
    assert_within_budget(
        stamps(&fleet.cluster).into_iter().map(|(_, time)| time).collect(),
        10,
        2.5,
    );
}

#[test]
fn calls_for_a_change_are_paced_after_a_restart_and_after_an_outage_of_the_hook() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let times = calls.clone();
    let answering = move |_: &str, _: &Value| {
        times.lock().push(Timestamp::now());
        Answer::Json(json!({}))
    };
    let hook = Hook::start(answering.clone());
    let mut shop = Shop::on(Cluster::start());
    let action = json!({"setAnnotation": null, "hook": {"sync": {"url": hook.url("sync")}}});
    shop.lanyard.write(
        TRACKER_FILE,
        &with(objects::tracker(), &json!({"spec": {"onChange": action}})).to_string(),
    );
    shop.lanyard = shop.lanyard.with_arguments(&["--wake-budget", "5/2s"]);
    shop.start_lanyard();
    let db = shared_secret(&shop.cluster, "shop", 25);
    eventually_eq(|| calls.lock().len(), &25);
    shop.lanyard.stop();
    calls.lock().clear();

    rotate(&shop.cluster, &db, "second");
    shop.lanyard.start();
    eventually_eq(|| calls.lock().len(), &25);
    assert_within_budget(std::mem::take(&mut calls.lock()), 5, 2.5);

    hook.answer_with(|_, _| Answer::Raw(500, "", String::new()));
    rotate(&shop.cluster, &db, "third");
    eventually_eq(|| shop.lanyard.metric("lanyard_wakeups_total{tracker=\"databases\"}"), &50);
    hook.answer_with(answering);
    eventually_eq(|| calls.lock().len(), &25);
    assert_within_budget(calls.lock().clone(), 5, 2.5);
}
