//! What holds for any object at mutating admission.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{catalog, pick, seeds};
use crate::{
    admission::{Offline, OfflineCluster, Phase, ReviewInput, Submission},
    api::{names, object, review::UserInfo},
    tracking::Key,
};

const ODD_KEYS: [&str; 6] =
    ["a", "a.io/b", "a.io/b.c", "0", "tracker.lanyard.dev/other", "lanyard.dev/id"];
const ODD_TEXT: [&str; 8] =
    ["", "~", "~1", "/", "a/b~0", "-", "é\n", "$serde_json::private::RawValue"];

fn definitions() -> [Value; 2] {
    let references = json!([
        {"name": "inputs", "paths": ["$.spec.inputs[*]"], "addLabels": {"a.io/added": "yes"}, "whenDeleted": "Deny"},
        {"name": "output", "paths": ["$.spec.output"], "role": "Output"},
    ]);
    let parent = json!({"apiVersion": "example.com/v1", "kind": "Database"});
    let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]});
    let patch = "[JSONPatch{op: 'add', path: '/spec/free/' + jsonpatch.escapeKey(object.spec.key), value: 'set'}]";
    [
        ("Tracker", json!({"parent": parent, "references": references, "onChange": {"setLabel": {"key": "wake"}}, "statusCondition": "Ready"})),
        ("AdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]})),
    ]
    .map(|(kind, spec)| json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": kind, "metadata": {"name": "t".repeat(63)}, "spec": spec}))
}

fn anything(random: &mut fastrand::Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => Value::Null,
        1 => random.i64(..).into(),
        2 | 3 => pick(random, &ODD_TEXT).into(),
        4 => (0..random.u8(..3)).map(|_| anything(random, depth - 1)).collect(),
        _ => (0..random.u8(..3))
            .map(|_| (pick(random, &ODD_TEXT), anything(random, depth - 1)))
            .collect(),
    }
}

fn name(random: &mut fastrand::Rng) -> String {
    let length = pick(random, &[1, 45, 46, 47, 62, 63, 64, 253]);
    let mut name = vec![b'a'; length];
    if length > 2 {
        name[random.usize(1..length - 1)] = pick(random, b"-.b");
    }
    String::from_utf8(name).unwrap()
}

/// Labels and annotations are absent, `null`, empty or filled.
fn metadata(random: &mut fastrand::Rng, name: &str) -> Value {
    let mut metadata = json!({"namespace": "n".repeat(63), "name": name});
    for field in ["labels", "annotations"] {
        match random.u8(..6) {
            0 => {}
            1 => metadata[field] = Value::Null,
            count => metadata[field] = (2..count).map(|_| (pick(random, &ODD_KEYS), "x")).collect(),
        }
    }
    metadata
}

#[test]
fn the_patch_applies_and_gives_valid_labels_and_a_second_pass_changes_nothing() {
    let (definitions, mut written) = (catalog(&definitions()).definitions, 0);
    for seed in seeds(200) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let [parent_name, secret_name] = [name(random), name(random)];
        let (key, free) =
            (pick(random, &ODD_TEXT), json!({pick(random, &ODD_TEXT): anything(random, 3)}));
        let spec = json!({"inputs": [secret_name, anything(random, 2)], "output": secret_name, "key": key, "free": free});
        let parent = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata(random, &parent_name), "spec": spec});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(random, &secret_name), "data": {"a": "YQ=="}});
        let mut world = OfflineCluster::default();
        world.add(parent.clone());
        world.add(secret.clone());
        let offline = Offline::new(
            crate::admission::Catalog::new(definitions.clone()),
            Arc::new(Key::new(b"key")),
            world,
        );
        let mutate = |object: &Value, old: &Value| {
            let submission = Submission {
                object: object.clone(),
                old_object: old.clone(),
                user: UserInfo::default(),
            };
            let request = submission.to_request("things");
            let decision = offline.decide(ReviewInput {
                phase: Phase::Mutate,
                route: None,
                request: &request,
                now: jiff::Timestamp::UNIX_EPOCH,
                allowance: None,
            });
            assert!(decision.verdict.is_allowed(), "seed {seed}: {:?}", decision.verdict);
            // As it goes over the wire.
            let patch: json_patch::Patch =
                serde_json::from_str(&decision.patch.to_string()).unwrap();
            let mut mutated = object.clone();
            json_patch::patch(&mut mutated, &patch).unwrap();
            mutated
        };
        for original in [parent, secret] {
            let once = mutate(&original, &Value::Null);
            let mut expected = original.clone();
            if original["kind"] == "Database" {
                expected["spec"]["free"][key] = "set".into();
            }
            for field in ["labels", "annotations"] {
                expected["metadata"][field] = once["metadata"][field].clone();
                let mut theirs = object::entries(&original["metadata"][field])
                    .filter(|(key, _)| !key.contains("lanyard.dev/"));
                assert!(
                    theirs.all(|(key, value)| once["metadata"][field][key] == value),
                    "seed {seed}"
                );
            }
            assert_eq!(once, expected, "seed {seed}");
            assert_eq!(
                [mutate(&once, &Value::Null), mutate(&once, &once)],
                [(); 2].map(|()| once.clone()),
                "seed {seed}"
            );
            for (key, value) in object::entries(&once["metadata"]["labels"]) {
                assert!(
                    names::is_qualified_name(key) && names::is_label_value(value),
                    "seed {seed}: {key}={value}"
                );
                written += usize::from(key == "lanyard.dev/owner-name");
            }
        }
    }
    assert!(written >= 200, "{written}");
}
