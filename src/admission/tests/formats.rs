//! What Lanyard stores in a cluster, bit for bit. The expected values are those of format v1, as
//! release 0.1.0 computed them, and must never be updated to make a test pass.

use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog;
use crate::{
    admission::{Offline, OfflineCluster, Phase, ReviewInput, Submission},
    api::{ObjectKey, review::UserInfo},
    tracking::{Handover, Key, Parent, owner},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    /// The first is the parent.
    objects: Vec<Value>,
    revisions: Vec<Revision>,
    /// The labels and annotations of the parent and of its Output.
    marks: Value,
    attachment: Value,
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Revision {
    name: String,
    references: Value,
    is: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Webhook {
    spec: Value,
    is: String,
}

fn pins() -> Pins {
    serde_saphyr::from_str(include_str!("formats.yaml")).unwrap()
}

fn definition(kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": kind, "metadata": {"name": "t"}, "spec": spec})
}

/// The labels and annotations that admission gives each of the objects.
fn admit(references: &Value, objects: &[Value]) -> Vec<Value> {
    let parent = json!({"apiVersion": "example.com/v1", "kind": "Database"});
    let action = json!({"setAnnotation": {"key": "example.com/wake"}});
    let spec = json!({"parent": parent, "references": references, "onChange": action});
    let mut world = OfflineCluster::default();
    objects.iter().cloned().for_each(|object| world.add_as_stored(object));
    let key = Key::new(b"a key for tests").into();
    let offline = Offline::new(catalog(&[definition("Tracker", &spec)]), key, world);
    let admitted = objects.iter().cloned().map(|mut object| {
        let request = Submission::create(object.clone(), &UserInfo::default()).to_request("any");
        let now = jiff::Timestamp::UNIX_EPOCH;
        let input = ReviewInput {
            phase: Phase::Mutate,
            route: None,
            request: &request,
            now,
            allowance: None,
        };
        json_patch::patch(&mut object, &offline.decide(input).patch).unwrap();
        json!([object["metadata"]["labels"], object["metadata"]["annotations"]])
    });
    admitted.collect()
}

#[test]
fn revisions() {
    let Pins { objects, revisions, .. } = pins();
    let actual = revisions.iter().map(|pin| {
        let revision = &admit(&pin.references, &objects)[0][1]["revision.lanyard.dev/t"];
        format!("{} {}", pin.name, revision.as_str().unwrap())
    });
    let expected = revisions.iter().map(|pin| format!("{} {}", pin.name, pin.is));
    assert_eq!(actual.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn labels_fingerprints_and_owners() {
    let Pins { objects, marks, attachment, .. } = pins();
    let output = json!({"name": "a", "paths": ["$.spec.output"], "role": "Output", "addLabels": {"z": "1", "a": "2"}});
    let mut attached = json!({"metadata": {"namespace": "shop", "name": "child"}});
    owner::attach(
        &mut attached,
        &Parent::read(ObjectKey::of(&objects[0]), &objects[0], &[], &[]),
        "t",
        &std::collections::BTreeSet::new(),
    );
    assert_eq!(json!(admit(&json!([output]), &objects)[..2]), marks);
    assert_eq!(attached["metadata"], attachment);
}

#[test]
fn webhook_names() {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]});
    let webhooks = pins().webhooks;
    let actual = webhooks.iter().map(|pin| {
        let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]});
        json_patch::merge(&mut spec, &pin.spec);
        catalog(&[definition("AdmissionPolicy", &spec)]).groups(Phase::Validate)[0].route.to_string()
    });
    assert_eq!(actual.collect::<Vec<_>>(), webhooks.iter().map(|pin| &*pin.is).collect::<Vec<_>>());
}

#[test]
fn what_a_leader_owes() {
    let parent = |name: &str, digest: Option<&str>| {
        let revision = digest.map(|digest| format!("v1.key.basis.{digest}"));
        let metadata = json!({
            "namespace": "shop", "name": name,
            "labels": {"tracker.lanyard.dev/t": "true"}, "annotations": {"revision.lanyard.dev/t": revision},
        });
        let object =
            json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata});
        Parent::read(ObjectKey::of(&object), &object, &[], &[])
    };
    let mut handover = Handover::default();
    assert_eq!(handover.text(), None);
    handover.note_owed(&parent("orders", Some("0123456789")));
    assert_eq!(handover.text().unwrap(), "01234567,ea9a511e");
    let next = Handover::read(None, "01234567,ea9a511e");
    let cases = [
        ("orders", Some("0123456789")),
        ("orders", None),
        ("orders", Some("fedcba9876")),
        ("other", None),
    ];
    assert_eq!(
        cases.map(|(name, it)| next.was_owed(&parent(name, it))),
        [true, true, false, false]
    );

    let crowd: Vec<_> = (0..20_000).map(|number| parent(&number.to_string(), None)).collect();
    for one in &crowd {
        handover.note_owed(one);
    }
    let text = handover.text().unwrap();
    let next = Handover::read(None, &text);
    assert!(text.len() <= 32 << 10 && crowd.iter().all(|it| next.was_owed(it)));
}
