//! Pod templates, existing violations, exceptions, and the check for mistakes.

use serde_json::{Value, json};

use super::catalog;
use crate::{
    admission::{Definition, Kinds, Offline, OfflineCluster, Submission},
    api::review::UserInfo,
    tracking::Key,
};

fn definition(kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": kind, "metadata": {"name": "p"}, "spec": spec})
}

fn policy(resources: &[&str], expressions: &[&str], more: &Value) -> Value {
    let rule = json!({"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources});
    let validations: Value = expressions.iter().map(|it| json!({"expression": it})).collect();
    let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations, "expandPodTemplates": true});
    json_patch::merge(&mut spec, more);
    definition("AdmissionPolicy", &spec)
}

fn object(kind: &str, fields: &Value) -> Value {
    let container = json!({"name": "web", "resources": {"limits": {"cpu": "1"}}});
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    let (api_version, spec) = if kind == "Pod" {
        ("v1", template["spec"].clone())
    } else {
        ("apps/v1", json!({"template": template}))
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "web"}, "spec": spec});
    json_patch::merge(&mut object, fields);
    object
}

/// The action of each finding.
fn judge(definitions: &[Value], object: &Value, old: &Value, user: &str) -> Vec<&'static str> {
    let offline =
        Offline::new(catalog(definitions), Key::new(b"key").into(), OfflineCluster::default());
    let user = UserInfo { username: user.to_owned(), ..UserInfo::default() };
    let request = Kinds::default().request(&Submission {
        object: object.clone(),
        old_object: old.clone(),
        user,
    });
    let findings =
        offline.admit(&request, "2030-01-01T00:00:00Z".parse().unwrap()).verdict.findings;
    findings.iter().map(|finding| finding.effect.action()).collect()
}

#[test]
fn the_derived_pod_is_the_one_that_would_be_stored() {
    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let label = "Object{metadata: Object.metadata{labels: {'mutated': 'yes'}}}";
    let mutations = json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": label}}]});
    let facts = [
        "object.kind == 'Pod' && request.resource.resource == 'pods' && request.operation == 'CREATE'",
        "object.metadata.name == 'web-0' && object.metadata.ownerReferences[0].kind == 'StatefulSet'",
        "object.metadata.labels == {'app': 'web', 'mutated': 'yes'}",
        "object.spec.containers[0].resources.requests.cpu == '1'",
        "object.spec.volumes[0].persistentVolumeClaim.claimName == 'data-web-0'",
    ];
    let policy = policy(&["pods"], &[&facts[..], &["false"]].concat(), &mutations);
    assert_eq!(judge(&[policy], &object("StatefulSet", &claims), &Value::Null, ""), ["deny"]);
}

#[test]
fn a_workload_is_faulted_once_and_only_if_its_pod_is_selected() {
    let deployment = object("Deployment", &json!({}));
    let count = |policy, object| judge(&[policy], object, &Value::Null, "").len();
    let selecting =
        |app: &str| json!({"matchConstraints": {"objectSelector": {"matchLabels": {"app": app}}}});
    assert_eq!(count(policy(&["pods", "deployments"], &["false"], &json!({})), &deployment), 1);
    assert_eq!(count(policy(&["pods"], &["false"], &selecting("web")), &deployment), 1);
    assert_eq!(count(policy(&["pods"], &["false"], &selecting("other")), &deployment), 0);
    assert_eq!(
        count(policy(&["pods"], &["false"], &json!({"expandPodTemplates": false})), &deployment),
        0
    );
    let owned = |kind: &str| {
        object(
            "ReplicaSet",
            &json!({"metadata": {"ownerReferences": [{"kind": kind, "controller": true}]}}),
        )
    };
    let policy = [policy(&["pods"], &["false"], &json!({}))];
    let controller = "system:kube-controller-manager";
    let sets = [("Deployment", controller), ("Rollout", controller), ("Deployment", "tenant")];
    let count = |(kind, user)| judge(&policy, &owned(kind), &Value::Null, user).len();
    assert_eq!(sets.map(count), [0, 1, 1]);
}

#[test]
fn only_a_validation_that_the_old_object_failed_is_tolerated() {
    let rules = [
        "!has(object.metadata.labels.a)",
        "!has(object.metadata.labels.b)",
        "object.spec == oldObject.spec",
    ];
    let policy = [policy(&["pods"], &rules, &json!({"existingViolations": "Warn"}))];
    let old = object("Pod", &json!({"metadata": {"labels": {"a": "1"}}}));
    let update = |change: Value| {
        let mut new = old.clone();
        json_patch::merge(&mut new, &change);
        judge(&policy, &new, &old, "")
    };
    assert_eq!(update(json!({"metadata": {"labels": {"c": "1"}}})), ["warn"]);
    assert_eq!(update(json!({"metadata": {"labels": {"b": "1"}}})), ["warn", "deny"]);
    assert_eq!(update(json!({"spec": {"nodeName": "a"}})), ["warn", "deny"]);
}

#[test]
fn an_existing_violation_holds_up_all_but_taking_finalizers_off() {
    let policy = [policy(&["pods"], &["false"], &json!({}))];
    let pod = |finalizers: Value| object("Pod", &json!({"metadata": {"finalizers": finalizers}}));
    let action = |new| judge(&policy, &pod(new), &pod(json!(["a", "b"])), "").concat();
    assert_eq!(
        [json!(null), json!(["b"]), json!(["a", "b"]), json!(["c"])].map(action),
        ["warn", "warn", "deny", "deny"]
    );
}

#[test]
fn an_exception_covers_what_it_names_until_it_expires() {
    const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
    let owner = json!({"kind": "ReplicaSet", "name": "web-5d8f", "controller": true});
    let made = json!({"metadata": {"name": "web-5d8f-x", "labels": {"pod-template-hash": "5d8f"}, "ownerReferences": [owner]}});
    let (deployment, pod) = (object("Deployment", &json!({})), object("Pod", &made));
    let named = json!({"match": {"kinds": ["Deployment"], "names": ["web"]}});
    for (spec, object, user, expected) in [
        (named.clone(), &deployment, "", "excused"),
        (named.clone(), &pod, CONTROLLER, "excused"),
        (named, &pod, "a tenant who copies the owner", "deny"),
        (json!({"match": {"namespaces": ["sh*"]}}), &pod, "", "excused"),
        (json!({"match": {"namespaces": ["shop"], "names": ["other"]}}), &deployment, "", "deny"),
        (
            json!({"match": {"selector": {"matchLabels": {"app": "web"}}}}),
            &deployment,
            "",
            "excused",
        ),
        (json!({"match": {"names": ["*"]}, "policies": ["other"]}), &pod, "", "deny"),
        (
            json!({"match": {"names": ["*"]}, "expires": "2030-01-01T00:00:01Z"}),
            &pod,
            "",
            "excused",
        ),
        (
            json!({"match": {"names": ["*"]}, "expires": "2030-01-01T01:00:00+01:00"}),
            &pod,
            "",
            "deny",
        ),
    ] {
        let mut exception = json!({"policies": ["p"], "reason": "because"});
        json_patch::merge(&mut exception, &spec);
        let both =
            [policy(&["pods"], &["false"], &json!({})), definition("PolicyException", &exception)];
        assert_eq!(judge(&both, object, &Value::Null, user), [expected], "{spec} for {user}");
    }
}

#[test]
fn a_bad_exception_names_its_field() {
    for (change, expected) in [
        (json!({"policies": []}), "spec.policies: needs"),
        (json!({"match": {"names": [], "selector": {}}}), "spec.match: needs at least one"),
        (json!({"match": {"names": ["*-db"]}}), "spec.match.names[0]: must be"),
        (json!({"match": {"kinds": ["apps/Deployment"]}}), "spec.match.kinds[0]: must be"),
        (json!({"reason": " "}), "spec.reason: must say why"),
        (json!({"expires": "tomorrow"}), "spec.expires: must be a time"),
    ] {
        let mut spec = json!({"policies": ["p"], "match": {"names": ["a"]}, "reason": "because"});
        json_patch::merge(&mut spec, &change);
        let error =
            Definition::read(&definition("PolicyException", &spec)).err().unwrap().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn fields_and_resources_that_do_not_exist_are_found() {
    let both = ["pods", "deployments"];
    let either = "(has(object.spec.template) ? object.spec.template.spec : object.spec)";
    for (resources, expression, expected) in [
        (&["pod"][..], "true", r#"no resource "pod" is served"#),
        (
            &["pods"],
            "size(object.spec.contianers) > 0",
            "validations[0].expression: undefined field 'contianers' in Pod",
        ),
        (&["pods"], "oldObject.?spec.?hostnetwork.orValue(true) == true", "'hostnetwork'"),
        (
            &["pods"],
            "variables.all.filter(c, true).map(c, [c]).all(l, l[0].imgae == '')",
            "'imgae'",
        ),
        (
            &["pods"],
            "variables.typo == 1",
            "spec.variables[1].expression: undefined field 'nodename'",
        ),
        (
            &["pods"],
            "object.metadata.labels.any == object.spec.containers[0].resources.limits['cpu']",
            "",
        ),
        (&["pods"], "object.metadata.labels.all(k, k != '') && dyn(object).any == 1", ""),
        (&["pods/exec"], "object.command == []", ""),
        (&["*"], "object.any == 1", ""),
        (&both, "object.spec.replicas == 1", "undefined field 'replicas' in Pod"),
        (&both, "object.kind == 'Pod' || object.spec.replicas == 1", ""),
        (&both, &format!("{either}.hostNetwork == true"), ""),
        (&both, &format!("{either}.hostNet == true"), "'hostNet' in Deployment, Pod"),
    ] {
        let variables = json!({"variables": [
            {"name": "all", "expression": "object.spec.containers + object.spec.?initContainers.orValue([])"},
            {"name": "typo", "expression": "object.spec.nodename"},
        ]});
        let binding =
            catalog(&[policy(resources, &[expression], &variables)]).definitions.bindings.remove(0);
        let warnings = binding.policy.type_check(&Kinds::default());
        let found: Vec<_> = warnings.iter().map(ToString::to_string).collect();
        assert_eq!(found.len(), usize::from(!expected.is_empty()), "{expression}: {found:?}");
        assert!(found.concat().contains(expected), "{expression}: {found:?}");
    }
}

#[test]
fn the_audit_annotation_lists_fifty_failures_at_most() {
    let audit = json!({"validationActions": ["Audit"]});
    let offline = Offline::new(
        catalog(&[policy(&["pods"], &["false"; 60], &audit)]),
        Key::new(b"key").into(),
        OfflineCluster::default(),
    );
    let request = Kinds::default().request(&Submission {
        object: object("Pod", &json!({})),
        old_object: Value::Null,
        user: UserInfo::default(),
    });
    let verdict = offline.admit(&request, jiff::Timestamp::UNIX_EPOCH).verdict;
    let list: Vec<Value> =
        serde_json::from_str(verdict.audit_annotations.values().next().unwrap()).unwrap();
    assert_eq!(
        list.iter().map(|it| it["expressionIndex"].clone()).collect::<Value>(),
        (0..50).collect::<Value>()
    );
}
