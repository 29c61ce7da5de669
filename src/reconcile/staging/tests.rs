use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::stages::Stages;
use crate::{
    api::ObjectKey,
    tracking::{Change, Health, Parent, Rollout, Tracker, Wake},
};

const ROLLOUT: &str = "rollout.lanyard.dev/t";

fn tracker(kind: &str, staged: &Value) -> Result<Arc<Tracker>, String> {
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": kind},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"restart": {"staged": staged}},
    });
    let compiled = Tracker::compile("t", serde_json::from_value(spec).unwrap());
    compiled.map(Arc::new).map_err(|error| error.to_string())
}

fn read(tracker: &Arc<Tracker>, name: &str, fields: &Value) -> Parent {
    let mut object = json!({"metadata": {"generation": 1}, "spec": {"template": {}}});
    json_patch::merge(&mut object, fields);
    let key = ObjectKey::new("apps", &tracker.parent.kind, "shop", name);
    Parent::read(key, &object, std::slice::from_ref(tracker), &[])
}

/// Deployments of two replicas, on a clock of whole seconds. The timeout is 60, and `minReady` 5.
struct Scene {
    tracker: Arc<Tracker>,
    stages: Stages,
}

impl Scene {
    fn new(max_concurrent: u32) -> Self {
        let staged = json!({"maxConcurrent": max_concurrent, "timeout": "60s"});
        Self { tracker: tracker("Deployment", &staged).unwrap(), stages: Stages::default() }
    }

    fn workload(&self, name: &str, available: u32, rollout: &str) -> Parent {
        let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": available});
        let metadata = json!({"annotations": {ROLLOUT: rollout}});
        read(
            &self.tracker,
            name,
            &json!({"metadata": metadata, "spec": {"replicas": 2}, "status": status}),
        )
    }

    fn owed(&self, input: u32) -> [Wake; 1] {
        let parent = self.workload("", 0, &format!("{input}=1970-01-01T00:00:00Z"));
        let tag = *parent.workloads().next().unwrap().1.rollout.0.keys().next().unwrap();
        let changes = vec![Change { tag, object: None }];
        [Wake { tracker: self.tracker.clone(), stamp: String::new(), changes }]
    }

    /// The rollout that it gets, `free` if it goes without one, `staged`, or who has halted it.
    fn ask(&mut self, parent: &Parent, input: u32, now: i64) -> String {
        let (owed, now) = (self.owed(input), at(now));
        self.stages.observe(parent, &owed, now);
        match self.stages.admit(parent, &owed, now) {
            Ok(rollouts) => {
                rollouts.first().map_or("free".into(), |(_, it): &(_, Rollout)| it.to_string())
            }
            Err(wait) => wait.failed.map_or("staged".into(), |failed| failed.name),
        }
    }
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

#[test]
fn slots_are_per_input_and_one_failure_halts_all_who_wait_on_it() {
    let mut scene = Scene::new(2);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| scene.workload(name, 2, ""));
    let rollout = scene.ask(&a, 1, 0);
    assert_eq!(rollout, "000000000001=1970-01-01T00:00:00.000Z");
    assert!(scene.ask(&b, 1, 0).starts_with("000000000001="));
    assert_eq!(scene.ask(&c, 1, 0), "staged");
    assert!(scene.ask(&d, 2, 0).starts_with("000000000002="));
    scene.stages.forget(b.id);
    assert_eq!(scene.stages.released, [c.id]);
    scene.stages.observe(&scene.workload("a", 1, &rollout), &[], at(1));
    assert_eq!(scene.ask(&c, 1, 60), "a", "although a slot is free");
}

#[test]
fn a_rollout_ends_only_after_it_has_stayed_ready() {
    let mut scene = Scene::new(1);
    let rollout = scene.ask(&scene.workload("a", 2, ""), 1, 0);
    let mut end = |available, now| {
        let ends = scene.stages.observe(&scene.workload("a", available, &rollout), &[], at(now));
        ends.first().map(|(_, end)| end.as_second())
    };
    assert_eq!(
        [end(2, 10), end(2, 12), end(1, 13), end(2, 58)],
        [Some(15), Some(15), None, Some(63)]
    );
    assert_eq!(scene.ask(&scene.workload("b", 2, ""), 1, 61), "staged", "it has not failed");
}

#[test]
fn a_newer_value_goes_to_the_failed_workload_first_but_that_cannot_halt_again() {
    let mut scene = Scene::new(1);
    let (waiting, first) =
        (scene.workload("b", 2, ""), scene.ask(&scene.workload("a", 2, ""), 1, 0));
    let retry = scene.ask(&scene.workload("a", 1, &first), 1, 100);
    assert_eq!(retry, "000000000001=1970-01-01T00:01:40.000Z/retry");
    scene.stages.observe(&scene.workload("a", 1, &retry), &[], at(101));
    assert_eq!(scene.ask(&waiting, 1, 159), "staged");
    assert!(scene.ask(&waiting, 1, 160).starts_with("000000000001="));
}

#[test]
fn a_degraded_workload_goes_last_and_one_that_is_down_goes_at_once() {
    let mut scene = Scene::new(1);
    let [ready, degraded, down] =
        [("a", 2), ("b", 1), ("c", 0)].map(|(name, count)| scene.workload(name, count, ""));
    scene.stages.observe(&ready, &scene.owed(1), at(0));
    assert_eq!([scene.ask(&degraded, 1, 0), scene.ask(&down, 1, 0)], ["staged", "free"]);
    scene.ask(&ready, 1, 0);
    assert_eq!(scene.ask(&degraded, 1, 60), "a");
    scene.stages.observe(&ready, &[], at(70));
    assert_eq!(scene.ask(&degraded, 1, 70), "free");
}

#[test]
fn each_kind_tells_how_its_pods_are_doing() {
    use Health::{Degraded, Down, Idle, Ready};
    let set =
        |ready, updated| json!({"replicas": 3, "readyReplicas": ready, "updatedReplicas": updated});
    let nodes = |desired, updated| json!({"observedGeneration": 1, "desiredNumberScheduled": desired, "currentNumberScheduled": desired, "updatedNumberScheduled": updated, "numberAvailable": desired});
    let partition =
        |at| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": at}}});
    let surging = json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1});
    for (kind, spec, status, expected) in [
        ("Deployment", json!({}), json!({}), Down),
        ("Deployment", json!({}), surging, Degraded),
        ("Deployment", json!({"paused": true}), json!({}), Idle),
        ("StatefulSet", json!({"replicas": 3}), set(3, 3), Ready),
        ("StatefulSet", json!({"replicas": 3}), set(3, 2), Degraded),
        ("StatefulSet", json!({"replicas": 3, "minReadySeconds": 9}), set(3, 3), Down),
        ("StatefulSet", partition(2), set(3, 1), Ready),
        ("StatefulSet", partition(3), set(3, 0), Idle),
        ("DaemonSet", json!({}), nodes(2, 2), Ready),
        ("DaemonSet", json!({}), nodes(2, 1), Degraded),
        ("DaemonSet", json!({}), nodes(0, 0), Idle),
        ("DaemonSet", json!({"updateStrategy": {"type": "OnDelete"}}), nodes(2, 2), Idle),
        ("Rollout", json!({}), json!({"phase": "Healthy"}), Ready),
        ("Rollout", json!({}), json!({}), Degraded),
    ] {
        let ready_when = (kind == "Rollout").then_some("object.status.phase == 'Healthy'");
        let tracker = tracker(kind, &json!({"readyWhen": ready_when})).unwrap();
        let parent = read(&tracker, "a", &json!({"spec": spec, "status": status}));
        assert_eq!(parent.workloads().next().unwrap().1.health, expected, "{kind} {spec} {status}");
    }
}

#[test]
fn bad_options_name_their_field() {
    for (kind, staged, expected) in [
        ("Rollout", json!({}), "staged: needs `readyWhen`"),
        ("Deployment", json!({"maxConcurrent": 0}), "staged.maxConcurrent: must be 1 or more"),
        ("Deployment", json!({"timeout": "0"}), "staged.timeout: must be more than 0"),
        ("Deployment", json!({"minReady": "soon"}), "staged.minReady: expected a time"),
        ("Deployment", json!({"readyWhen": "1"}), "staged.readyWhen: "),
    ] {
        let error = tracker(kind, &staged).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let defaults = tracker("Deployment", &json!({})).unwrap();
    let staged = defaults.staged().unwrap();
    assert_eq!((staged.max_concurrent, staged.timeout), (1, Duration::from_mins(5)));
}
