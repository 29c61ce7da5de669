//! `lanyard draft`. `shipped_trackers::paths` measures it on published CRDs.

use serde_json::{Map, Value, json};

use crate::support::{Lanyard, Ran, assert_contains, objects::with};

fn crd(fields: &Value) -> Value {
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "brokers.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Broker", "plural": "brokers"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn draft(crd: &(impl ToString + ?Sized)) -> Ran {
    Lanyard::command(&["draft", "-"], &crd.to_string())
}

/// The report on a Broker under the draft, which must load and fit the CRD.
fn check(crd: &str, spec: &Value) -> String {
    let project = Lanyard::standalone()
        .with_file("policies/draft.yaml", draft(crd).ok())
        .with_file("crd.yaml", crd);
    let broker = json!({"apiVersion": "example.com/v1", "kind": "Broker", "metadata": {"name": "a"}, "spec": spec});
    let ran = project.run(&["check", "--with", "crd.yaml", "-"], &broker.to_string());
    assert_eq!(ran.stderr, "");
    ran.ok()
}

#[test]
fn each_kind_of_field_is_drafted_with_its_keys_role_and_doubts() {
    let crd = include_str!("brokers.yaml");
    assert_eq!(draft(crd).ok(), include_str!("tracker.yaml"));
    let report = check(crd, &json!({"caSecret": "ca", "clientSecret": "marked"}));
    assert_contains(&report, "Secret default/ca does not exist");
    assert!(!report.contains("marked"), "{report}");
}

#[test]
fn the_text_of_a_crd_stays_text() {
    let names =
        ["a'b\"c\\", "x\n  onChange: {restart: {}}", "((((((((]", "*", "#: é😀\u{85}\u{1b}", ""];
    let description = format!(
        "The name of the Secret\n---\r- a\u{85}b\u{2028}c\u{1b}[31m\u{ffff}\0 {}",
        "é".repeat(500)
    );
    let field = json!({"type": "string", "description": description});
    let mut fields: Map<_, _> =
        names.iter().map(|name| (name.to_string(), field.clone())).collect();
    let mut spec: Map<_, _> = (names.iter().enumerate())
        .map(|(index, name)| (name.to_string(), json!(format!("secret-{index}"))))
        .collect();
    let (text, key) = (json!({"type": "string"}), "no]\n, key");
    fields.insert(
        "pair".into(),
        json!({"type": "object", "properties": {"secretName": text, key: text}}),
    );
    fields.insert("long".repeat(300), field);
    spec.insert("pair".into(), json!({"secretName": "secret-pair"}));

    let crd = crd(&fields.into()).to_string();
    let output = draft(&crd).ok();
    assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
    let tracker: Value = serde_saphyr::from_str(&output).unwrap();
    assert_eq!(tracker["spec"]["references"][1]["keyField"], key);
    assert_eq!(tracker["spec"]["onChange"], Value::Null);
    let report = check(&crd, &spec.into());
    assert_eq!(report.matches("does not exist").count(), names.len() + 1, "{report}");
}

#[test]
fn references_past_the_limit_become_comments() {
    let text = json!({"type": "string"});
    let field = |index| {
        let properties = json!({"secretName": text, format!("a{index}Key"): text});
        (format!("f{index}"), json!({"type": "object", "properties": properties}))
    };
    let crd = crd(&(0..70).map(field).collect()).to_string();
    assert_contains(&draft(&crd).ok(), "64 references at most.\n    # - name: secretsByA");
    check(&crd, &json!({}));
}

#[test]
fn a_cluster_scoped_parent_is_told_to_name_a_namespace() {
    let crd = crd(&json!({"secretName": {"type": "string"}}));
    let output = draft(&with(crd, &json!({"spec": {"scope": "Cluster"}}))).ok();
    assert_contains(&output, "# Unsure: the parent is in no namespace.");
}

#[test]
fn nothing_is_printed_for_an_input_without_a_draft() {
    let plain = crd(&json!({"size": {"type": "string"}}));
    let changed = |spec: Value| with(plain.clone(), &json!({"spec": spec}));
    for (input, code, message) in [
        (plain.clone(), 1, "no field of Broker (example.com/v1) looks like a reference"),
        (json!({"apiVersion": "v1", "kind": "Pod"}), 2, "there is no CustomResourceDefinition"),
        (changed(json!({"versions": 1})), 2, "spec.versions: needs a version that is served"),
        (changed(json!({"names": {"kind": "a\nb"}})), 2, "spec.names.kind: must be"),
        (changed(json!({"group": "a b"})), 2, "must be DNS names"),
        (
            changed(json!({"versions": [{"name": "v1", "served": true}]})),
            2,
            "spec.versions[0]: needs `schema.openAPIV3Schema`",
        ),
    ] {
        let ran = draft(&input);
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(code), ""), "{}", ran.stderr);
        assert_contains(&ran.stderr, message);
    }
}
