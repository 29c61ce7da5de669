//! A bad value stops at the first workload. The node's tests show the same with real pods.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use serde_json::{Value, json};

use super::{open, opted_in, replica_sets, shipped, template};
use crate::support::{
    Lanyard, Shop, assert_contains,
    objects::{annotation, labels, secret, with},
    wait_for, wait_until,
};

const NAMES: [&str; 3] = ["a", "b", "c"];
const HALTED: &str = r#"lanyard_delayed_wakeups{reason="Halted"}"#;

struct Scene {
    shop: Shop,
    /// Whether each ReplicaSet's pods get ready, which is settled when it is first seen.
    healthy: RefCell<BTreeMap<String, bool>>,
    is_value_good: Cell<bool>,
}

impl Scene {
    /// A stand-in for the ReplicaSet controller and the kubelet. It also checks the limit.
    fn run_pods(&self) {
        let cluster = &self.shop.cluster;
        for set in replica_sets(cluster, "app") {
            let name = set["metadata"]["name"].as_str().unwrap();
            let is_good = self.is_value_good.get() || name.starts_with("unrelated");
            let is_good = is_good && !name.starts_with("broken");
            let is_healthy = *self.healthy.borrow_mut().entry(name.to_owned()).or_insert(is_good);
            cluster.report_pods(&set, is_healthy);
        }
        assert!(self.rolling().len() <= 1, "{:?}", self.rolling());
    }

    /// Those of `NAMES` that have a rollout on record, in one list.
    fn rolling(&self) -> Vec<String> {
        let all = self.shop.cluster.get_path("/apis/apps/v1/deployments")["items"].take();
        let rolling = (all.as_array().unwrap().iter())
            .filter(|it| annotation(it, "rollout.lanyard.dev/deployments").is_some());
        let names = rolling.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| NAMES.contains(&name.as_str())).collect()
    }

    #[track_caller]
    fn run_until(&self, what: &str, holds: impl Fn() -> bool) {
        wait_until(what, || {
            self.run_pods();
            holds()
        });
    }

    fn get(&self, name: &str) -> Value {
        self.shop.cluster.get(&opted_in(name, ""))
    }

    fn templates<const N: usize>(&self, names: [&str; N]) -> [Value; N] {
        names.map(|name| template(&self.shop.cluster, &opted_in(name, "")))
    }

    fn rotate(&self, password: &str, is_good: bool) {
        self.is_value_good.set(is_good);
        self.shop.rotate(&secret("db", ""), password);
    }

    #[track_caller]
    fn run_until_all_have_rolled<const N: usize>(&self, names: [&str; N], before: &[Value; N]) {
        self.run_until("all to have rolled", || {
            let now = self.templates(names);
            now.iter().zip(before).all(|(now, before)| now != before) && self.rolling().is_empty()
        });
    }

    /// Gives a bad value. Returns the workload that took it, once the others are halted.
    fn halt(&self, password: &str, lanyard: &Lanyard) -> String {
        let before = self.templates(NAMES);
        self.rotate(password, false);
        self.run_until("a halt", || lanyard.metric(HALTED) == 2);
        let failed = self.rolling().remove(0);
        for ((name, now), before) in NAMES.iter().zip(self.templates(NAMES)).zip(before) {
            assert_eq!(now != before, *name == failed, "{name}");
        }
        failed
    }
}

#[test]
fn a_bad_value_stops_at_one_workload_across_leaders_until_it_is_put_right() {
    let staged = "restart: {staged: {timeout: 6s, minReady: 0s}}";
    let shop = open(&shipped("workloads").replace("restart: {}", staged), &["--breaker=100/1m"]);
    let mut scene = Scene { shop, healthy: RefCell::default(), is_value_good: true.into() };
    let cluster = &scene.shop.cluster;
    let idle = [
        ("broken", json!({})),
        ("paused", json!({"paused": true})),
        ("zero", json!({"replicas": 0})),
    ];
    for name in ["db", "other"] {
        cluster.create(&secret(name, "first-password")).ok();
    }
    for (name, spec) in idle.into_iter().chain(NAMES.map(|name| (name, json!({})))) {
        cluster.create(&with(opted_in(name, "db"), &json!({"spec": spec}))).ok();
    }
    cluster.create(&opted_in("unrelated", "other")).ok();
    let is_ready = |name: &&str| scene.get(name)["status"]["availableReplicas"] == 1;
    scene.run_until("the pods", || NAMES.iter().chain(&["unrelated"]).all(is_ready));
    wait_until("the labels", || !labels(&cluster.get(&secret("other", ""))).is_empty());

    // Those that cannot vouch for the value take it, and let nobody else through.
    let follower = Lanyard::in_cluster(cluster).started();
    let others = ["broken", "paused", "zero", "unrelated"];
    let before = scene.templates(others);
    let failed = scene.halt("bad-password", &scene.shop.lanyard);
    scene.shop.rotate(&secret("other", ""), "second-password");
    scene.run_until("the others", || {
        scene.templates(others).iter().zip(&before).all(|(a, b)| a != b)
    });
    let message =
        format!("Secret shop/db has changed, and Deployment shop/{failed} has not finished");
    let waiting = NAMES.into_iter().find(|name| *name != failed).unwrap();
    assert_eq!(cluster.problem_with("deployments", &message)["reason"], "Halted");
    let is_halt = |event: &String| event.starts_with("Warning Halted");
    let event = wait_for("the Event", || {
        cluster.events_of(&opted_in(waiting, "")).into_iter().find(is_halt)
    });
    assert_contains(&event, &message);

    let before = scene.templates(NAMES);
    scene.shop.lanyard.stop();
    scene.run_until("the new leader to halt them", || follower.metric(HALTED) == 2);
    assert_eq!(scene.templates(NAMES), before);

    scene.rotate("newer-password", true);
    scene.run_until_all_have_rolled(NAMES, &before);
    scene.run_until("no halt", || follower.metric(HALTED) == 0);

    // The failed one recovers, and the next fails and is deleted.
    let first = scene.halt("worse-password", &follower);
    for (name, is_healthy) in scene.healthy.borrow_mut().iter_mut() {
        *is_healthy |= name.starts_with(&format!("{first}-"));
    }
    scene.run_until("the next", || scene.rolling().iter().any(|name| *name != first));
    let second = scene.rolling().remove(0);
    let last =
        [NAMES.into_iter().find(|name| ![&first, &second].contains(&&(*name).to_owned())).unwrap()];
    let before = scene.templates(last);
    scene.shop.cluster.delete(&opted_in(&second, "")).ok();
    scene.is_value_good.set(true);
    scene.run_until_all_have_rolled(last, &before);
}
