//! What becomes of a verdict that depends on a variable.

use serde_json::{Value, json};

use super::{check, findings, object, secret, unpacked};
use crate::support::{
    assert_contains,
    objects::{policy, rule, with},
};

#[test]
fn printing_gives_variables_back_as_they_were_written() {
    let folder = unpacked(
        "
== a.yaml
{apiVersion: apps/v1, kind: Deployment, metadata: {name: '${APP}'}, spec: {replicas: '${N:=2}'}}",
    );
    let pause = "[JSONPatch{op: 'add', path: '/spec/paused', value: object.spec.replicas == 2}]";
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule("apps", "deployments")]},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": pause}}],
    });
    folder.write("own.json", &with(policy("pause", "true"), &json!({"spec": spec})).to_string());
    let printed =
        check(&folder, &[], &["-p", "own.json", "--print-mutated", "-o", "json", "repo"]).ok();
    let object = &serde_json::from_str::<Value>(&printed).unwrap()["results"][0]["object"];
    assert_eq!(
        [&object["metadata"]["name"], &object["spec"]["replicas"], &object["spec"]["paused"]],
        [&json!("${APP}"), &json!("${N:=2}"), &json!(true)]
    );
}

#[test]
fn a_selector_that_depends_on_a_hidden_label_gives_no_finding() {
    let metadata = json!({"metadata": {"labels": {"tier": "${TIER}", "team": "a-${TEAM}"}}});
    let all = object("v1", "Namespace", "default", &metadata) + &secret("db", &metadata);
    let folder = unpacked(&format!("\n== all.yaml\n{all}"));
    for field in ["namespaceSelector", "objectSelector"] {
        for (key, operator, values, count) in [
            ("tier", "NotIn", json!(["gold"]), 0),
            ("tier", "In", json!(["gold"]), 0),
            ("tier", "Exists", json!([]), 2),
            ("team", "NotIn", json!(["a-1"]), 0),
            ("team", "NotIn", json!(["b-1"]), 2),
        ] {
            let selector =
                json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            let constraints = json!({"resourceRules": [rule("", "*")], field: selector});
            let never =
                with(policy("ever", "false"), &json!({"spec": {"matchConstraints": constraints}}));
            folder.write("own.json", &never.to_string());
            assert_eq!(findings(&folder, &[], &["-p", "own.json"]).len(), count, "{constraints}");
        }
    }
}

#[test]
fn a_tracker_that_may_not_select_a_parent_denies_nothing() {
    let unless_gold =
        json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]});
    let spec = json!({
        "parent": {"apiVersion": "example.com/v1", "kind": "Broker", "selector": unless_gold},
        "references": [{"name": "login", "paths": ["$.metadata.name"], "whenMissing": "Deny"}],
    });
    let broker = |name, tier| {
        object("example.com/v1", "Broker", name, &json!({"metadata": {"labels": {"tier": tier}}}))
    };
    let folder =
        unpacked(&format!("\n== all.yaml\n{}{}", broker("a", "${TIER}"), broker("b", "iron")));
    folder.write(
        "own.json",
        &object("lanyard.dev/v1alpha1", "Tracker", "brokers", &json!({"spec": spec})),
    );
    let missing = "Broker default/b: Secret default/b does not exist";
    assert_eq!(findings(&folder, &[], &["-p", "own.json"]), [missing]);
}

#[test]
fn a_finding_that_an_undecided_mutation_may_prevent_is_left_out() {
    let metadata = json!({"metadata": {"labels": {"tier": "${TIER}"}}});
    let folder = unpacked(&format!("\n== all.yaml\n{}", secret("db", &metadata)));
    let tier = "object.metadata.labels.tier";
    let selector =
        json!({"matchConstraints": {"objectSelector": {"matchLabels": {"tier": "gold"}}}});
    let condition =
        json!({"matchConditions": [{"name": "gold", "expression": format!("{tier} == 'gold'")}]});
    let other = ["Secret default/db: not other"];
    for (when, owner, expected) in [
        (selector, "'a'".to_owned(), &other[..]),
        (condition, "'a'".to_owned(), &other),
        (json!({}), format!("{tier}.lowerAscii()"), &[]),
    ] {
        let patch =
            format!("[JSONPatch{{op: 'add', path: '/metadata/labels/owner', value: {owner}}}]");
        let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]);
        let spec = with(json!({"validations": null, "mutations": mutations}), &when);
        let all = [
            with(policy("own", ""), &json!({"spec": spec})),
            policy("owned", "has(object.metadata.labels.owner)"),
            policy("other", "false"),
        ];
        folder.write("own.json", &all.map(|it| it.to_string()).concat());
        assert_eq!(findings(&folder, &[], &["-p", "own.json"]), expected, "{when}");
        let reasons = check(&folder, &[], &["-p", "own.json", "--verbose", "repo"]).stderr;
        assert_contains(&reasons, "a mutation that depends on a hidden value");
    }
}
