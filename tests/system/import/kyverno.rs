//! What Kyverno's library does not show.

use serde_json::{Value, json};

use super::{
    assert_refused, check, cron_job_of, deployment_of, effects, pod, review, stream, text,
};
use crate::support::{
    Lanyard, assert_contains,
    objects::{rule, with},
};

/// Kyverno generates rules only for this version.
fn pods() -> Value {
    with(rule("", "pods"), &json!({"apiVersions": ["v1"]}))
}

fn policy(kind: &str, spec: &Value) -> Value {
    let base = json!({"matchConstraints": {"resourceRules": [pods()]}});
    let spec = with(base, spec);
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "theirs"}, "spec": spec})
}

/// It refuses the image `nginx`, which has no tag.
pub(super) fn validating(spec: &Value) -> Value {
    let base = json!({
        "variables": [{"name": "tags", "expression": "object.spec.containers.map(c, image(c.image).tag()) // all"}],
        "validations": [{"expression": "!('latest' in variables.tags)", "message": "pin\r\n  the tag\n"}],
    });
    policy("ValidatingPolicy", &with(base, spec))
}

pub(super) fn mutating(spec: &Value, mutations: &[&str]) -> Value {
    let mutation = |source: &&str| {
        if source.starts_with("Object") {
            json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": source}})
        } else {
            json!({"patchType": "JSONPatch", "jsonPatch": {"expression": source}})
        }
    };
    let mutations: Value = mutations.iter().map(mutation).collect();
    policy("MutatingPolicy", &with(json!({"mutations": mutations}), spec))
}

fn workloads() -> [Value; 3] {
    [pod(), deployment_of(&pod()), cron_job_of(&pod())]
}

#[test]
fn pod_controllers_are_judged_once_and_under_the_policys_name() {
    let policy = stream(&[validating(&json!({}))]).replace('\n', "\r\n") + "---\r\n---\r\n";
    for options in [&[][..], &["--expand-pod-templates"]] {
        for result in check(&policy, &workloads(), options) {
            let message = "AdmissionPolicy 'theirs' denied request: pin the tag";
            let finding = json!({"source": "theirs", "effect": "denied", "message": message, "code": 403, "reason": "Forbidden"});
            assert_eq!(result["findings"], json!([finding]));
        }
    }
    let only = |controllers| json!({"autogen": {"podControllers": {"controllers": controllers}}});
    let selecting =
        json!({"matchConstraints": {"objectSelector": {"matchLabels": {"app": "web"}}}});
    for (spec, plain, expanded) in [
        (only(json!([])), ["deny", "", ""], ["deny", "", ""]),
        (only(json!(["cronjobs"])), ["deny", "", "deny"], ["deny", "", "deny"]),
        (selecting, ["deny", "", ""], ["deny", "deny", ""]),
    ] {
        let policy = [validating(&spec)];
        assert_eq!(effects(&policy, &workloads(), &[]), plain, "{spec}");
        assert_eq!(effects(&policy, &workloads(), &["--expand-pod-templates"]), expanded, "{spec}");
    }
    for chosen in ["cronjobs", "jobs"] {
        let ran = super::run_check(&validating(&only(json!([chosen]))).to_string(), &[pod()], &[]);
        assert_eq!(ran.stderr, "", "no form may name a field that its kinds lack");
    }
    let ran = Lanyard::command(&["convert", "-"], &validating(&only(json!(["Job"]))).to_string());
    assert_contains(&ran.stderr, "controllers[0]: has no effect");
}

#[test]
fn an_incomplete_rule_matches_nothing_but_switches_the_controllers_off() {
    let idle = json!({"resources": ["pods"], "resourceNames": ["web"]});
    for rules in [json!({"excludeResourceRules": [idle]}), json!({"resourceRules": [idle, pods()]})]
    {
        let policy = [validating(&json!({"matchConstraints": rules}))];
        assert_eq!(effects(&policy, &workloads(), &[]), ["deny", "", ""]);
        let warnings = Lanyard::command(&["convert", "-"], &stream(&policy)).stderr;
        assert_contains(
            &warnings,
            "Rules[0]: has no effect, as in Kyverno, since it has no apiGroups",
        );
    }
    let alone = validating(&json!({"matchConstraints": {"resourceRules": [idle]}}));
    assert_refused(&[alone], "spec.matchConstraints.resourceRules[0]");
}

#[test]
fn a_rules_name_matches_the_start_of_a_name_to_be_generated() {
    let named = with(pods(), &json!({"resourceNames": ["web"]}));
    let metadata = [
        json!({"name": null, "generateName": "web-"}),
        json!({"name": "web-1", "generateName": "web-"}),
    ];
    let requests =
        metadata.map(|it| review("CREATE", &with(pod(), &json!({"metadata": it})), &Value::Null));
    for (field, expected) in
        [("resourceRules", [true, false]), ("excludeResourceRules", [false, true])]
    {
        let spec = json!({"matchConstraints": {field: [named]}});
        let policy = mutating(&spec, &["Object{spec: Object.spec{hostname: 'a'}}"]);
        let results = check(&stream(&[policy]), &requests, &[]);
        assert_eq!([&results[0]["mutated"], &results[1]["mutated"]], expected, "{field}");
    }
}

#[test]
fn a_deletion_is_judged_by_the_old_template() {
    let rule = with(pods(), &json!({"operations": ["DELETE"]}));
    let policy = validating(&json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "oldObject.spec.containers.size() == 1"}],
    }));
    let two = with(pod(), &json!({"spec": {"containers": [{"name": "a"}, {"name": "b"}]}}));
    let deletions = [pod(), two].map(|pod| review("DELETE", &Value::Null, &deployment_of(&pod)));
    assert_eq!(effects(&[policy], &deletions, &[]), ["", "deny"]);
}

#[test]
fn actions_conditions_and_errors_follow_kyverno() {
    let when = |expression| json!([{"name": "Any name", "expression": expression}]);
    let (broken, off) = ("object.missing == 1", json!({"enabled": false}));
    for (spec, expected) in [
        (json!({"validationActions": []}), "deny"),
        (json!({"validationActions": ["Warn", "Deny", "Deny"]}), "deny"),
        (json!({"validationActions": ["Audit", "Warn"]}), "warn"),
        (json!({"evaluation": {"admission": {"enabled": false}}}), "audit"),
        (json!({"evaluation": {"admission": off, "background": off}}), "audit"),
        (json!({"matchConditions": when("size(variables.tags) > 1")}), ""),
        (json!({"matchConditions": when("namespaceObject.metadata.name == 'shop'")}), "deny"),
        (
            json!({"validations": [{"expression": "false", "reason": "Any"}, {"expression": broken}]}),
            "deny",
        ),
        (json!({"failurePolicy": "Ignore", "matchConditions": when(broken)}), ""),
        (json!({"failurePolicy": "Ignore", "validations": [{"expression": broken}]}), "deny"),
        (
            json!({"validationActions": ["Audit"], "validations": [{"expression": "true"}],
                "auditAnnotations": [{"key": "a", "valueExpression": "string(object.missing)"}]}),
            "audit",
        ),
    ] {
        assert_eq!(effects(&[validating(&spec)], &[pod()], &[]), [expected], "{spec}");
    }
    let lines = json!({"validations": [{"expression": "false", "messageExpression": r"'a\nb'"}]});
    let results = check(&stream(&[validating(&lines)]), &[pod()], &[]);
    assert!(text(&results[0]["findings"][0]["message"]).ends_with(": a b"));
}

#[test]
fn mutations_follow_kyverno() {
    let mutated = |spec: Value, mutations: &[&str], object: Value| {
        check(&stream(&[mutating(&spec, mutations)]), &[object], &[]).remove(0)
    };
    let name = "Object{spec: Object.spec{hostname: object.spec.containers[0].name}}";
    let job = mutated(json!({}), &[name], cron_job_of(&pod()));
    assert_eq!(job["object"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["hostname"], "web");

    let before = json!({"variables": [{"name": "host", "expression": "object.spec.?hostname.orValue('none')"}]});
    let steps = [
        "Object{spec: Object.spec{hostname: variables.host + '1'}}",
        "Object{spec: Object.spec{subdomain: variables.host + '-' + object.spec.hostname}}",
    ];
    assert_eq!(mutated(before, &steps, pod())["object"]["spec"]["subdomain"], "none-none1");

    let in_two_steps = [
        "Object{metadata: Object.metadata{annotations: {}}}",
        "[JSONPatch{op: 'add', path: '/metadata/annotations/a', value: 'b'}]",
        "[JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {}}]",
    ];
    let filled = &mutated(json!({}), &in_two_steps, pod())["object"];
    assert_eq!(filled["metadata"]["annotations"], json!({"a": "b"}));
    assert_eq!(filled["spec"].get("nodeSelector"), None);

    let failing = [name, "[JSONPatch{op: 'remove', path: '/missing'}]"];
    let ignored = mutated(json!({"failurePolicy": "Ignore"}), &failing, pod());
    assert_eq!([&ignored["allowed"], &ignored["mutated"]], [true, false]);

    let stray = "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'a'}]";
    assert_eq!(mutated(json!({}), &[stray], deployment_of(&pod()))["allowed"], true);

    let atomic = ["Object{spec: Object.spec{nodeSelector: {'a': 'b'}}}"];
    assert_eq!(mutated(json!({}), &atomic, pod())["allowed"], false);
    let replaced = mutated(json!({"evaluation": {"useServerSideApply": true}}), &atomic, pod());
    assert_eq!(replaced["object"]["spec"]["nodeSelector"], json!({"a": "b"}));
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let as_kind = |api_version, kind| {
        with(validating(&json!({})), &json!({"apiVersion": api_version, "kind": kind}))
    };
    let checking = |expression| validating(&json!({"validations": [{"expression": expression}]}));
    for (policy, error) in [
        (as_kind("kyverno.io/v1", "ClusterPolicy"), "spec.matchConstraints: unknown field"),
        (as_kind("policies.kyverno.io/v1", "DeletingPolicy"), "DeletingPolicy is not supported"),
        (as_kind("policy.kyverno.io/v1", "ValidatingPolicy"), "apiVersion: must be v1"),
        (
            checking("http.Get('a') == 1"),
            "spec.validations[0].expression: `http.Get` is not supported",
        ),
        (checking("object.spec.a == b"), "undeclared reference to 'b' (in container '') (at 1:18)"),
        (validating(&json!({"evaluation": {"mode": "JSON"}})), "spec.evaluation.mode: only"),
        (validating(&json!({"validation": []})), "spec.validation: unknown field"),
        (validating(&json!({"matchConstraints": 1})), "spec.matchConstraints:"),
        (validating(&json!({"validations": [1]})), "spec.validations[0]:"),
        (
            mutating(&json!({"evaluation": {"mutateExisting": {"enabled": true}}}), &["Object{}"]),
            "spec.evaluation.mutateExisting: mutateExisting is not supported",
        ),
    ] {
        assert_refused(&[policy], error);
    }
}

#[test]
fn convert_prints_nothing_if_two_would_share_a_name() {
    let both = stream(&[validating(&json!({})), mutating(&json!({}), &["Object{}"])]);
    let ran = Lanyard::command(&["convert", "-"], &both);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""));
    assert_contains(&ran.stderr, "metadata.name: <stdin>:2:1 has this name too");
}

#[test]
fn a_rule_for_controllers_does_what_its_author_meant() {
    let label = "Object{metadata: Object.metadata{labels: {'of': object.metadata.name}}}";
    let append =
        "[JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'side', 'image': 'a'}}]";
    let named = json!({"validations": [{"expression": "object.metadata.name == 'web'"}]});
    assert_eq!(effects(&[validating(&named)], &workloads(), &[]), [""; 3]);
    let result =
        check(&stream(&[mutating(&json!({}), &[label])]), &[deployment_of(&pod())], &[]).remove(0);
    assert_eq!(result["object"]["spec"]["template"]["metadata"]["labels"]["of"], "web");

    let failing = json!([{"key": "a", "valueExpression": "string(object.missing)"}]);
    let again = json!({"reinvocationPolicy": "IfNeeded", "failurePolicy": "Ignore", "auditAnnotations": failing});
    let result = check(&stream(&[mutating(&again, &[append])]), &[pod()], &[]).remove(0);
    assert_eq!(super::items(&result["object"]["spec"]["containers"]).len(), 2);
    assert_eq!(result["allowed"], true);
}

#[test]
fn an_absent_object_is_empty_and_a_namespace_is_its_own() {
    let all = with(rule("", "namespaces"), &json!({"operations": ["*"]}));
    let expression = "{'CREATE': oldObject == {}, 'DELETE': object == {}}[?request.operation] \
        .orValue(namespaceObject.metadata.name == 'shop')";
    let spec = json!({"matchConstraints": {"resourceRules": [all]}, "validations": [{"expression": expression}]});
    let shop = crate::support::objects::namespace("shop");
    let requests =
        [shop.clone(), review("UPDATE", &shop, &shop), review("DELETE", &Value::Null, &shop)];
    assert_eq!(effects(&[validating(&spec)], &requests, &[]), [""; 3]);
}
