//! What `convert` and `test` say about ClusterPolicies.

use serde_json::{Value, json};

use super::{
    assert_refused,
    classic::{cluster_policy, deny_if, pinned},
    pod, stream,
};
use crate::support::{Lanyard, assert_contains, objects::with};

#[test]
fn what_has_no_translation_is_refused_by_name_or_left_out() {
    let reading =
        |entry: Value| with(pinned(), &json!({"context": [with(entry, &json!({"name": "it"}))]}));
    let refused = [
        (json!({"generate": {"kind": "ConfigMap"}}), "rules[0].generate.name: is missing"),
        (
            json!({"mutate": {"targets": [{"kind": "Pod"}]}}),
            "mutate.targets: `targets` is not supported: mutateExisting",
        ),
        (
            reading(json!({"imageRegistry": {"reference": "a"}})),
            "context[0].imageRegistry: `imageRegistry` is not supported",
        ),
        (reading(json!({"apiCall": {"service": {"url": "a"}}})), "it calls an outside service"),
        (
            reading(json!({"apiCall": {"urlPath": "/version"}})),
            "context[0]: an apiCall is supported only for an object or a list",
        ),
        (
            reading(json!({"apiCall": {"urlPath": "/api/v1/secrets", "jmesPath": "items[].data"}})),
            "a Secret's `data` is not supported",
        ),
        (deny_if("{{ random('a') }}", "Equals", &json!("a")), "`random` is not supported"),
        (
            deny_if("{{ requets.name }}", "Equals", &json!("a")),
            "there is no variable named \"requets\"",
        ),
        (
            deny_if("a", "Resembles", &json!("a")),
            "deny.conditions: \"Resembles\" is not an operator",
        ),
        (json!({"validate": {"patern": {"a": 1}}}), "rules[0].validate.patern: unknown field"),
    ];
    for (rule, error) in &refused {
        assert_refused(&[cluster_policy(std::slice::from_ref(rule))], error);
    }
    let rules: Vec<_> = refused.iter().map(|(rule, _)| rule.clone()).chain([pinned()]).collect();
    let cleanup =
        json!({"apiVersion": "kyverno.io/v2", "kind": "CleanupPolicy", "metadata": {"name": "c"}});
    let ran = Lanyard::command(
        &["convert", "--skip-unsupported", "-"],
        &stream(&[cluster_policy(&rules), cleanup]),
    );
    assert_eq!(
        ran.stderr.matches("left out: <stdin>:").count(),
        refused.len() + 1,
        "{}",
        ran.stderr
    );
    let printed = ran.ok();
    assert_eq!(printed.matches("kind: AdmissionPolicy").count(), 1);
    assert_contains(&printed, "name: p.r10");
}

#[test]
fn a_kyverno_test_runs_as_it_is_and_can_fail() {
    let folder = tempfile::tempdir().unwrap();
    let hidden = folder.path().join(".kyverno-test");
    std::fs::create_dir(&hidden).unwrap();
    let context = json!({"context": [{"name": "count", "apiCall": {"urlPath": "/api/v1/pods", "jmesPath": "length(items)"}}]});
    let policy =
        cluster_policy(&[with(deny_if("{{count}}", "GreaterThan", &json!(3)), &context), pinned()]);
    std::fs::write(folder.path().join("policy.yaml"), stream(&[policy])).unwrap();
    std::fs::write(hidden.join("pods.yaml"), stream(&[pod()])).unwrap();
    let result = |rule: &str, result: &str| json!({"policy": "p", "rule": rule, "resources": ["web"], "result": result});
    let suite = json!({
        "policies": ["../policy.yaml"], "resources": ["pods.yaml"], "values": {"globalValues": {"count": 4}},
        "results": [result("r0", "fail"), result("r1", "fail"), result("r1", "pass")],
    });
    std::fs::write(hidden.join("kyverno-test.yaml"), suite.to_string()).unwrap();
    let ran = Lanyard::command(&["test", folder.path().to_str().unwrap()], "");
    assert_eq!(ran.code, Some(1), "{}", ran.stderr);
    assert_contains(&ran.stdout, "+ AdmissionPolicy 'p.r1' denied request: pin the tag");
    assert_contains(&ran.stdout, "2 passed, 1 failed");
}
