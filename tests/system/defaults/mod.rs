//! The API server's defaults in the offline commands.

mod generate;
mod server;

use serde_json::{Value, json};

use crate::support::{Lanyard, assert_contains, objects::with};

fn stream<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents.into_iter().map(Value::to_string).collect::<Vec<_>>().join("\n")
}

/// What `check` says of each object.
fn results<'a>(
    policies: &str,
    params: &str,
    objects: impl IntoIterator<Item = &'a Value>,
) -> Vec<Value> {
    let folder = Lanyard::standalone().with_file("a.json", policies).with_file("with.json", params);
    let arguments =
        "check -p a.json --with with.json -o json --print-mutated --no-built-in-trackers -";
    let ran = folder.run(&arguments.split(' ').collect::<Vec<_>>(), &stream(objects));
    assert_ne!(ran.code, Some(2), "{}", ran.stderr);
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["results"].as_array().unwrap().clone()
}

fn policy(group: &str, resource: &str, spec: &Value) -> String {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let spec = with(json!({"matchConstraints": {"resourceRules": [rule]}}), spec);
    json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "AdmissionPolicy", "metadata": {"name": "a"}, "spec": spec})
        .to_string()
}

/// A policy on Deployments with one JSON patch.
fn patching(expression: &str) -> String {
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    policy("apps", "deployments", &json!({"mutations": [mutation]}))
}

fn deployment() -> Value {
    let resources = json!({"limits": {"cpu": "1"}});
    let container = json!({"name": "a", "image": "nginx", "ports": [{"containerPort": 80}], "resources": resources});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"strategy": {}, "template": {"metadata": {}, "spec": {"hostNetwork": true, "containers": [container]}}},
        "status": {},
    })
}

const CONTAINERS: &str = "/spec/template/spec/containers";

#[test]
fn a_mutated_manifest_is_printed_with_what_the_mutation_wrote_and_no_default() {
    let add = |path: &str, value: &str| {
        format!("[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]")
    };
    let (last, pull) = (format!("{CONTAINERS}/-"), format!("{CONTAINERS}/0/imagePullPolicy"));
    let unless_set = format!("has(object.spec.replicas) ? [] : {}", add("/spec/replicas", "2"));
    for (expression, change) in [
        (add("/metadata/name", "'web'"), None),
        (unless_set, None),
        (add("/spec/replicas", "object.spec.replicas + 1"), Some(("/spec/replicas", json!(2)))),
        (add(&pull, "'Always'"), Some((&*pull, json!("Always")))),
        (add(&last, "{'name': 'b'}"), Some((&*last, json!({"name": "b", "resources": {}})))),
    ] {
        let expected = change.map(|(path, value)| {
            let patch = json!([{"op": "add", "path": path, "value": value}]);
            let (mut object, patch) = (deployment(), serde_json::from_value(patch).unwrap());
            json_patch::patch(&mut object, &json_patch::Patch(patch)).unwrap();
            object
        });
        let result = results(&patching(&expression), "", [&deployment()]).remove(0);
        assert_eq!(result["mutated"], expected.is_some(), "{expression}");
        assert_eq!(result.get("object"), expected.as_ref(), "{expression}");
    }
}

#[test]
fn an_expected_patch_may_leave_out_the_defaults_or_build_on_them() {
    let expression = format!(
        "[JSONPatch{{op: 'add', path: '{CONTAINERS}/-', value: {{'name': 'b'}}}}, \
         JSONPatch{{op: 'add', path: '/spec/replicas', value: 2}}]"
    );
    let case = |op: &str, pull_policy: Option<&str>| {
        let container = with(json!({"name": "b"}), &json!({"imagePullPolicy": pull_policy}));
        let patch = json!([
            {"op": "add", "path": format!("{CONTAINERS}/-"), "value": container},
            {"op": op, "path": "/spec/replicas", "value": 2},
        ]);
        json!({"name": op, "object": deployment(), "expect": {"verdict": "Allow", "patch": patch}})
    };
    let cases =
        [case("add", None), case("replace", Some("IfNotPresent")), case("add", Some("Never"))];
    let folder = Lanyard::standalone()
        .with_file("a.json", patching(&expression))
        .with_file("a.test.yaml", json!({"policies": ["a.json"], "cases": cases}));
    let output = folder.run(&["test", "a.test.yaml"], "").stdout;
    assert_contains(&output, "/containers/1/imagePullPolicy: \"Never\"");
    assert_contains(&output, "2 passed, 1 failed");
}

#[test]
fn the_pod_of_a_workload_has_the_defaults_of_a_pod() {
    let seen = "'%s'.format([[object.spec.enableServiceLinks, object.spec.serviceAccount, object.status.qosClass] \
        + object.spec.containers.map(c, [c.resources.requests.cpu, c.ports[0].hostPort, c.imagePullPolicy])])";
    let validations = json!([{"expression": "false", "messageExpression": seen}]);
    let policy = policy("", "pods", &json!({"validations": validations}));
    let folder = Lanyard::standalone().with_file("a.json", policy);
    let arguments = ["check", "-p", "a.json", "--expand-pod-templates", "-"];
    let output = folder.run(&arguments, &deployment().to_string()).stdout;
    assert_contains(&output, r#"[true, "default", "Burstable", ["1", 80, "Always"]]"#);
}

#[test]
fn the_steps_of_a_kyverno_policy_see_no_decoding_and_no_defaults_between_them() {
    let step = |path: &str, value: &str| {
        let expression = format!("[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]");
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})
    };
    let has_default = "string(has(object.spec.template.spec.containers[1].imagePullPolicy))";
    let mutations = [
        step(&format!("{CONTAINERS}/-"), "{'name': 'b'}"),
        step("/metadata/labels", "{}"),
        step("/metadata/labels/saw", has_default),
    ];
    let policy = policy("apps", "deployments", &json!({"mutations": mutations}));
    let theirs = json!({"apiVersion": "policies.kyverno.io/v1alpha1", "kind": "MutatingPolicy"});
    let policy = with(serde_json::from_str(&policy).unwrap(), &theirs).to_string();
    let result = results(&policy, "", [&deployment()]).remove(0);
    assert_eq!(result["object"]["metadata"]["labels"], json!({"saw": "false"}), "{result}");
}
