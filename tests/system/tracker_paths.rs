//! A Tracker's paths and expressions against its parent's schema: at admission, in the status and in `check`.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq,
    objects::{namespace, readiness, with},
    wait_until,
};

const CRD: &str = include_str!("draft/brokers.yaml");
const WARNING: &str =
    "undefined field 'adminSecertRef' in $.spec of Broker; did you mean 'adminSecretRef'?";

fn references(path: &str, key_field: &Value) -> Value {
    let pair = json!({"name": "pair", "paths": ["$.spec.keyPair"], "keyField": key_field});
    json!({"spec": {"references": [{"name": "admin", "paths": [path]}, pair]}})
}

fn misspelt() -> Value {
    let tracker = json!({
        "apiVersion": "lanyard.dev/v1alpha1",
        "kind": "Tracker",
        "metadata": {"name": "brokers"},
        "spec": {"parent": {"apiVersion": "example.com/v1", "kind": "Broker"}},
    });
    with(tracker, &references("$.spec.adminSecertRef", &json!("key")))
}

#[test]
fn check_warns_if_it_is_given_the_crd() {
    let project =
        Lanyard::standalone().with_file("policies/a.json", misspelt()).with_file("crd.yaml", CRD);
    let run = |arguments: &[&str]| {
        let ran = project.run(arguments, &namespace("shop").to_string());
        (ran.code, ran.stderr)
    };
    let expected = format!("warning: Tracker 'brokers': spec.references[0].paths[0]: {WARNING}\n");
    assert_eq!(run(&["check", "--with", "crd.yaml", "-"]), (Some(0), expected));
    assert_eq!(run(&["check", "-"]), (Some(0), String::new()));
}

#[test]
fn check_finds_an_undefined_field_in_each_kind_of_expression() {
    let tiers =
        json!([{"nameExpression": "object.spec.d", "namespaceExpression": "object.spec.e"}]);
    let references = json!([
        {"name": "one", "when": "has(object.spec.a)", "exclude": "object.spec.b", "expression": "object.spec.c"},
        {"name": "two", "firstOf": tiers, "when": "related.one[0].any && dyn(object).any"},
    ]);
    let restart =
        json!({"delayExpression": "variables.pod.f", "staged": {"readyWhen": "object.status.g"}});
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment", "when": "variables.wrong"},
        "variables": [
            {"name": "pod", "expression": "object.spec.template.spec"},
            {"name": "wrong", "expression": "variables.pod.containers.all(it, it.h) && object.spec.paused"},
        ],
        "references": references,
        "onChange": {"restart": restart},
    });
    let project = Lanyard::standalone()
        .with_file("policies/a.json", with(misspelt(), &json!({"spec": spec})));
    let ran = project.run(&["check", "-"], &namespace("shop").to_string());
    let expected = [
        ("variables[1].expression", 'h'),
        ("references[0].when", 'a'),
        ("references[0].exclude", 'b'),
        ("references[0].expression", 'c'),
        ("references[1].firstOf[0].nameExpression", 'd'),
        ("references[1].firstOf[0].namespaceExpression", 'e'),
        ("onChange.restart.delayExpression", 'f'),
        ("onChange.restart.staged.readyWhen", 'g'),
    ]
    .map(|(place, field)| {
        format!(
            "warning: Tracker 'brokers': spec.{place}: undefined field '{field}' in Deployment\n"
        )
    });
    assert_eq!((ran.code, ran.stderr), (Some(0), expected.concat()));
}

#[test]
fn a_misspelt_field_shows_when_the_tracker_is_applied() {
    let cluster = Cluster::launch(&["--no-controllers"]);
    cluster.install_lanyard_crds();
    cluster.kubectl(&["apply", "-f", "-"], CRD).ok();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    let tracker = misspelt();
    let in_status = || cluster.get(&tracker)["status"]["typeChecking"]["expressionWarnings"].take();

    wait_until("the CRD's schema", || !cluster.dry_run(&tracker).warnings.is_empty());
    assert_contains(&cluster.create(&tracker).warnings.concat(), WARNING);
    let expected = json!([{"fieldRef": "spec.references[0].paths[0]", "warning": WARNING}]);
    eventually_eq(in_status, &expected);

    // The API server lets `keyField` be of any type, so Lanyard must refuse the wrong ones.
    let edit =
        |key_field| cluster.patch(&tracker, &references("$.spec.adminSecretRef", &key_field));
    for wrong in [json!(5), json!({"a": "b"}), json!([1]), json!([])] {
        let reply = edit(wrong);
        assert!(!reply.is_ok());
        assert_contains(&format!("{reply:?}"), "spec.references[1].keyField: ");
    }
    assert_eq!(edit(json!(["certificate", "key"])).warnings, [""; 0]);
    let stored = cluster.get(&tracker);
    assert_eq!(stored["spec"]["references"][1]["keyField"], json!(["certificate", "key"]));
    eventually_eq(in_status, &Value::Null);
    eventually_eq(|| readiness(&cluster.get(&tracker)), &"True InForce");

    let reply =
        cluster.patch(&tracker, &json!({"spec": {"parent": {"when": "has(object.spec.tsl)"}}}));
    let warning = "undefined field 'tsl' in Broker";
    assert_contains(&reply.warnings.concat(), &format!("spec.parent.when: {warning}"));
    eventually_eq(in_status, &json!([{"fieldRef": "spec.parent.when", "warning": warning}]));
}
