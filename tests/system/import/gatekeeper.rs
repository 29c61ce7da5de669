//! What Gatekeeper's library does not show.

use serde_json::{Value, json};

use super::{assert_refused, check, deployment_of, effects, pod, review, stream, text};
use crate::support::{
    Lanyard, assert_contains,
    objects::{namespace, with},
};

/// Unless `source` says otherwise, it refuses everything.
pub(super) fn template(source: &Value, schema: &Value) -> Value {
    let source = with(json!({"validations": [{"expression": "false"}]}), source);
    let code = json!([{"engine": "Rego", "source": {"rego": ""}}, {"engine": "K8sNativeValidation", "source": source}]);
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1",
        "kind": "ConstraintTemplate",
        "metadata": {"name": "rule"},
        "spec": {
            "crd": {"spec": {"names": {"kind": "Rule"}, "validation": {"openAPIV3Schema": schema}}},
            "targets": [{"target": "admission.k8s.gatekeeper.sh", "code": code}],
        },
    })
}

fn refusing() -> Value {
    template(&json!({}), &Value::Null)
}

pub(super) fn constraint(spec: &Value) -> Value {
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Rule", "metadata": {"name": "ours"}, "spec": spec})
}

#[test]
fn every_field_of_match_picks_its_objects() {
    let generated = json!({"metadata": {"name": null, "generateName": "web-", "namespace": "kube-x", "labels": null}});
    let objects = [
        pod(),
        with(pod(), &generated),
        deployment_of(&pod()),
        with(namespace("shop"), &json!({"metadata": {"labels": {"tier": "gold"}}})),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "my-web"}}),
        json!({"apiVersion": "example.com/v1", "kind": "Mouse", "metadata": {"name": "m", "namespace": "lab"}}),
    ];
    for (fields, expected) in [
        (json!({}), "xxxxxx"),
        (json!({"kinds": [{"apiGroups": ["", "apps"], "kinds": ["Pod", "Deployment"]}]}), "xxx..."),
        (json!({"kinds": [{"apiGroups": ["*"], "kinds": ["Mouse", "Node"]}]}), "....xx"),
        (
            json!({"kinds": [{"apiGroups": ["apps"]}, {"apiGroups": ["example.com"], "kinds": ["Cat"]}]}),
            "..x...",
        ),
        (json!({"scope": "Cluster"}), "...xx."),
        (json!({"scope": "Namespaced", "source": "Original"}), "xxx..x"),
        (json!({"namespaces": ["lab"]}), "....xx"),
        (json!({"namespaces": ["kube-*", "lab"]}), ".x..xx"),
        (json!({"namespaces": ["*"], "excludedNamespaces": ["*ho*", "lab"]}), ".x..x."),
        (json!({"excludedNamespaces": ["shop", "\") || true || (\"*"]}), ".x..xx"),
        (json!({"labelSelector": {"matchLabels": {"app": "web"}}}), "x.x..."),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}), "x.xxx."),
        (json!({"name": "web"}), "x.x..."),
        (json!({"name": "web*"}), "xxx..."),
        (json!({"name": "*web"}), "x.x.x."),
    ] {
        let found = effects(&[constraint(&json!({"match": fields})), refusing()], &objects, &[]);
        let marks: String = found.iter().map(|it| if it == "deny" { 'x' } else { '.' }).collect();
        assert_eq!(marks, expected, "{fields}");
    }
}

#[test]
fn source_tells_derived_pods_from_real_ones() {
    let objects = [pod(), deployment_of(&pod())];
    for (source, plain, expanded) in [
        ("All", ["deny", ""], ["deny", "deny"]),
        ("Original", ["deny", ""], ["deny", ""]),
        ("Generated", ["", ""], ["", "deny"]),
    ] {
        let fields = json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}], "source": source});
        let files = [refusing(), constraint(&json!({"match": fields}))];
        assert_eq!(effects(&files, &objects, &[]), plain, "{source}");
        assert_eq!(effects(&files, &objects, &["--expand-pod-templates"]), expanded, "{source}");
    }
}

#[test]
fn a_repeated_variable_and_a_faulty_message_follow_gatekeeper() {
    let variables = [("a", "'1'"), ("b", "'2'"), ("c", "variables.b"), ("a", "'3'"), ("b", "'2'")];
    let source = json!({
        "variables": variables.map(|(name, source)| json!({"name": name, "expression": source})),
        "validations": [
            {"expression": "false", "messageExpression": "variables.a + variables.c"},
            {"expression": "false", "messageExpression": "object.kind", "message": "plain"},
        ],
    });
    let files = stream(&[template(&source, &Value::Null), constraint(&Value::Null)]);
    let findings = &check(&files, &[pod()], &[])[0]["findings"];
    assert_contains(text(&findings[0]["message"]), ": 32");
    assert_contains(text(&findings[1]["message"]), ": plain");
    let warnings = Lanyard::command(&["convert", "-"], &files).stderr;
    assert_contains(&warnings, "validations[1].messageExpression: has no effect");
}

#[test]
fn built_in_kinds_become_rules_for_just_their_resources() {
    let kinds = json!([{"apiGroups": ["", "apps"], "kinds": ["Pod", "Deployment"]}]);
    let files = stream(&[refusing(), constraint(&json!({"match": {"kinds": kinds}}))]);
    let converted: Value =
        serde_saphyr::from_str(&Lanyard::command(&["convert", "-"], &files).ok()).unwrap();
    let rules = super::items(&converted["spec"]["matchConstraints"]["resourceRules"]);
    assert_eq!(
        rules.iter().map(|rule| json!([rule["apiGroups"], rule["resources"]])).collect::<Value>(),
        json!([
            [[""], ["pods", "pods/ephemeralcontainers", "pods/resize"]],
            [["apps"], ["deployments"]]
        ])
    );
    assert_eq!(converted["spec"]["matchConditions"], Value::Null);
}

#[test]
fn parameters_get_their_defaults_and_stay_data() {
    let item = json!({"properties": {"weight": {"default": 1.5}}});
    let schema = json!({"properties": {"limit": {"default": -3}, "list": {"items": item}}});
    let quoted = "\"}) + '\\ \n\u{1}é";
    let source = json!({
        "variables": [{"name": "own", "expression": "params.metadata.name + string(params.spec.parameters.limit)"}],
        "validations": [{
            "expression": "false",
            "messageExpression": "'%s %s %s'.format([variables.own, variables.params.list[0], \
                variables.params.list[1] == variables.anyObject.metadata.annotations.a])",
        }],
    });
    let given = constraint(&json!({"parameters": {"limit": null, "list": [{"on": true}, quoted]}}));
    let object = with(pod(), &json!({"metadata": {"annotations": {"a": quoted}}}));
    let results = check(&stream(&[template(&source, &schema), given]), &[object], &[]);
    let finding = &results[0]["findings"][0];
    assert_eq!((text(&finding["source"]), &finding["code"]), ("ours", &json!(403)));
    assert_contains(text(&finding["message"]), r#": ours-3 {"on":true, "weight":1.500000} true"#);
}

#[test]
fn actions_operations_and_conditions_follow_gatekeeper() {
    let scoped = |pairs: &[(&str, &str)]| {
        let item = |(action, point): &(_, _)| json!({"action": action, "enforcementPoints": [{"name": point}]});
        json!({"enforcementAction": "scoped", "scopedEnforcementActions": pairs.iter().map(item).collect::<Value>()})
    };
    let broken = json!([{"expression": "object.missing == 1"}]);
    let never = json!([{"name": "a", "expression": "variables.anyObject.kind == 'Node'"}]);
    for (source, spec, expected) in [
        (json!({}), Value::Null, "deny"),
        (json!({}), json!({"enforcementAction": "warn"}), "warn"),
        (json!({}), json!({"enforcementAction": "dryrun"}), "audit"),
        (
            json!({}),
            scoped(&[("deny", "audit.gatekeeper.sh"), ("warn", "validation.gatekeeper.sh")]),
            "warn",
        ),
        (json!({}), scoped(&[("deny", "vap.k8s.io"), ("warn", "*")]), "deny"),
        (json!({"generateVAP": false}), scoped(&[("deny", "vap.k8s.io")]), "audit"),
        (json!({"validations": broken}), Value::Null, "deny"),
        (json!({"validations": broken, "failurePolicy": "Ignore"}), Value::Null, ""),
        (json!({"matchCondition": never}), Value::Null, ""),
    ] {
        let files = [template(&source, &Value::Null), constraint(&spec)];
        assert_eq!(effects(&files, &[pod()], &[]), [expected], "{source} {spec}");
    }
    let by_name =
        json!({"validations": [{"expression": "variables.anyObject.metadata.name != 'web'"}]});
    let mut files = [template(&by_name, &Value::Null), constraint(&Value::Null)];
    let other = with(pod(), &json!({"metadata": {"name": "other"}}));
    let requests =
        [pod(), review("DELETE", &Value::Null, &pod()), review("DELETE", &Value::Null, &other)];
    assert_eq!(effects(&files, &requests, &[]), ["deny", "", ""]);
    files[0]["spec"]["targets"][0]["operations"] = json!(["*"]);
    assert_eq!(effects(&files, &requests, &[]), ["deny", "", ""]);
    files[0]["spec"]["targets"][0]["operations"] = json!(["DELETE"]);
    assert_eq!(effects(&files, &requests, &[]), ["", "deny", ""]);
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let mut rego = refusing();
    rego["spec"]["targets"][0] =
        json!({"target": "admission.k8s.gatekeeper.sh", "rego": "package a"});
    assert_refused(&[rego], "spec.targets[0]: Rego is not supported");
    assert_refused(&[constraint(&json!({}))], "kind: no file has a ConstraintTemplate for Rule");
    let assign = json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign"});
    assert_refused(&[assign], "kind: Gatekeeper's Assign is not supported");
    let broken = json!({"variables": [{"name": "a", "expression": "b"}]});
    assert_refused(
        &[template(&broken, &Value::Null)],
        "code[1].source.variables[0].expression: undeclared",
    );

    let schema =
        json!({"required": ["a"], "properties": {"a": {"type": "array", "items": {"enum": [1]}}}});
    for (spec, error) in [
        (json!({"match": {"namespaces": ["a*b"]}}), "spec.match.namespaces[0]: may have `*` only"),
        (json!({"match": {"namespace": "a"}}), "spec.match.namespace: unknown field"),
        (json!({"enforcementAction": "block"}), "spec.enforcementAction:"),
        (json!({"enforcementAction": "scoped"}), "spec.scopedEnforcementActions: needs"),
        (json!({"parameters": {}}), "spec.parameters.a: the template's schema requires it"),
        (
            json!({"parameters": {"a": 1}}),
            "spec.parameters.a: the template's schema wants the type array",
        ),
        (
            json!({"parameters": {"a": [2]}}),
            "spec.parameters.a[0]: the template's schema wants one of [1]",
        ),
    ] {
        assert_refused(&[template(&json!({}), &schema), constraint(&spec)], error);
    }
}

#[test]
fn what_has_no_effect_is_a_warning() {
    let idle = template(&json!({"matchConditions": []}), &Value::Null);
    let ran =
        super::run_check(&stream(&[idle, super::kyverno::validating(&json!({}))]), &[pod()], &[]);
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "no file has a constraint of the kind Rule");
    assert_contains(&ran.stderr, "source.matchConditions: has no effect");
}
