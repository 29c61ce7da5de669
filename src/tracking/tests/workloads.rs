//! What a workload's status and a Tracker's `staged` mean.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    api::ObjectKey,
    tracking::{Health, Parent, Rollout, Tracker},
};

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

#[test]
fn the_record_of_a_rollout_keeps_its_format() {
    let time = "1970-01-01T00:01:40.000Z";
    for rest in ["", "/retry", "/ready=2", "/ready=2/retry"] {
        let text = format!("000000000001={time}{rest},0000000000ff={time}");
        let rollout = Rollout::parse(&text);
        assert_eq!((rollout.0.len(), rollout.to_string()), (2, text));
    }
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

#[test]
fn a_delay_is_any_duration_of_go() {
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"restart": {"delayExpression": "string(object.spec.pause)"}},
    });
    let tracker = Arc::new(Tracker::compile("t", serde_json::from_value(spec).unwrap()).unwrap());
    let seconds = |text: &str| {
        let parent = read(&tracker, "web", &json!({"spec": {"pause": text}}));
        let (_, workload) = parent.workloads().next().unwrap();
        workload.delay.as_ref().ok().map(Duration::as_secs)
    };
    for (text, expected) in
        [(".5h", 1800), ("48h", 172_800), ("1.5m1h", 3690), ("+1.s", 1), ("-5m", 0), ("0", 0)]
    {
        assert_eq!(seconds(text), Some(expected), "{text}");
    }
    assert_eq!(["soon", "5", "2d", "3000000h"].map(seconds), [None; 4]);
}
