//! Imported and converted policies in the API server's write path.

use serde_json::{Value, json};

use super::{cron_job_of, deployment_of, gatekeeper, items, kyverno, pod, stream, text};
use crate::support::{
    Cluster, Lanyard,
    objects::{config_map, in_namespace, namespace, rule, with},
    wait_until,
};

fn policies() -> String {
    let hostname = kyverno::mutating(&json!({}), &["Object{spec: Object.spec{hostname: 'set'}}"]);
    let named = with(rule("", "configmaps"), &json!({"resourceNames": ["made"]}));
    let named = json!({"matchConstraints": {"resourceRules": [named]}});
    let owner = kyverno::mutating(&named, &["Object{data: {'owner': 'set'}}"]);
    let source = json!({"validations": [{
        "expression": "variables.params.key in variables.anyObject.data",
        "messageExpression": "'needs ' + variables.params.key",
    }]});
    let objects = json!({
        "kinds": [{"apiGroups": [""], "kinds": ["ConfigMap"]}],
        "namespaces": ["sh*"],
        "excludedNamespaces": ["shed"],
    });
    stream(&[
        kyverno::validating(&json!({"evaluation": {"background": {"enabled": false}}})),
        with(hostname, &json!({"metadata": {"name": "hostname"}})),
        with(owner, &json!({"metadata": {"name": "owner"}})),
        gatekeeper::template(&source, &json!({"properties": {"key": {"default": "owner"}}})),
        gatekeeper::constraint(&json!({"match": objects, "parameters": {}})),
    ])
}

fn assert_verdicts(cluster: &Cluster) {
    let bare = config_map("bare", &json!({"a": "b"}));
    let pinned =
        with(pod(), &json!({"spec": {"containers": [{"name": "web", "image": "nginx:1"}]}}));
    let hostname = || {
        cluster.dry_run(&deployment_of(&pinned)).body["spec"]["template"]["spec"]["hostname"]
            .clone()
    };
    for (object, denial) in [
        (pod(), "'theirs' denied request: pin the tag"),
        (deployment_of(&pod()), "'theirs' denied request: pin the tag"),
        (cron_job_of(&pod()), "'theirs' denied request: pin the tag"),
        (bare.clone(), "'ours' denied request: needs owner"),
    ] {
        wait_until(denial, || cluster.dry_run(&object).message().ends_with(denial));
    }
    wait_until("the mutation", || hostname() == "set");
    assert_eq!(cluster.dry_run(&pinned).ok()["spec"]["hostname"], "set");
    cluster.dry_run(&config_map("owned", &json!({"owner": "b"}))).ok();
    let generated =
        with(bare.clone(), &json!({"metadata": {"name": null, "generateName": "made-"}}));
    wait_until("the generated name to match", || cluster.dry_run(&generated).is_ok());
    for spared in ["shed", "default"] {
        cluster.dry_run(&in_namespace(spared, bare.clone())).ok();
    }
}

#[test]
fn converted_policies_apply_and_give_the_verdicts_of_their_files() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    for name in ["shop", "shed"] {
        cluster.create(&namespace(name)).ok();
    }
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "shop"}});
    cluster.create(&account).ok();
    cluster.create(&with(pod(), &json!({"metadata": {"name": "old"}}))).ok();
    cluster.create(&config_map("old", &json!({"a": "b"}))).ok();

    let lanyard = Lanyard::in_cluster(&cluster).with_file("theirs.yaml", policies());
    let lanyard = lanyard.with_arguments(&["-p", "theirs.yaml"]).started();
    assert_verdicts(&cluster);

    let converted = lanyard.run(&["convert", "theirs.yaml"], "").ok();
    lanyard.write("theirs.yaml", "");
    wait_until("the files' policies to go", || cluster.dry_run(&deployment_of(&pod())).is_ok());
    cluster.kubectl(&["apply", "--validate=strict", "-f", "-"], &converted).ok();
    assert_verdicts(&cluster);

    // The stored Pod breaks a policy too, but that one is not for the background.
    let audit =
        Lanyard::command(&["audit", "--kubeconfig", &cluster.path("kubeconfig"), "-o", "json"], "");
    let report: Value = serde_json::from_str(&audit.stdout).unwrap();
    let findings = items(&report["results"]).iter().flat_map(|result| items(&result["findings"]));
    assert_eq!(findings.map(|it| text(&it["source"])).collect::<Vec<_>>(), ["ours"]);
}

#[test]
fn an_alpha_binding_denies_without_its_params() {
    let native = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule("", "pods")]},
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "validations": [{"expression": "true"}],
    });
    let binding =
        json!({"policyName": "a", "validationActions": ["Deny"], "paramRef": {"name": "absent"}});
    let files = [
        native("ValidatingAdmissionPolicy", policy),
        native("ValidatingAdmissionPolicyBinding", binding),
    ];
    assert_eq!(super::effects(&files, &[pod()], &[]), ["deny"]);
}
