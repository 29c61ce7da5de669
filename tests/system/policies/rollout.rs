//! From Audit to Deny on a cluster that already runs, with the documents of docs/audit.md.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq, object_path,
    objects::{config_map, deployment, in_namespace, namespace, policy, readiness, rule, with},
    project_path, wait_until,
};

const MESSAGE: &str = "a pod must not use the host's network";

/// The policy and the exception.
fn guide() -> [Value; 2] {
    let page = std::fs::read_to_string(project_path("docs/audit.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let documents: Vec<Value> = blocks.map(|text| serde_saphyr::from_str(text).unwrap()).collect();
    documents.try_into().unwrap()
}

fn on_host(name: &str) -> Value {
    with(deployment(name, name), &json!({"spec": {"template": {"spec": {"hostNetwork": true}}}}))
}

/// One of each kind that makes Pods.
fn workloads(name: &str) -> Vec<Value> {
    let base = on_host(name);
    let of_kind = |api_version: &str, kind: &str| {
        with(base.clone(), &json!({"apiVersion": api_version, "kind": kind}))
    };
    let once =
        json!({"spec": {"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}});
    let job = with(of_kind("batch/v1", "Job"), &once);
    let mut cron_job = of_kind("batch/v1", "CronJob");
    cron_job["spec"] = json!({"schedule": "@daily", "jobTemplate": {"spec": job["spec"]}});
    let controller =
        with(of_kind("v1", "ReplicationController"), &json!({"spec": {"selector": null}}));
    let apps = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]
        .map(|kind| of_kind("apps/v1", kind));
    [&apps[..], &[job, cron_job, controller]].concat()
}

#[test]
fn a_policy_goes_from_audit_to_deny_and_wedges_nothing() {
    let cluster = Cluster::launch(&["--controller=replicaset"]);
    let [policy, exception] = guide();
    cluster.install_lanyard_crds();
    for name in ["shop", "monitoring"] {
        cluster.create(&namespace(name)).ok();
    }
    let (old, pods) = (on_host("old"), |namespace: &str| {
        cluster.get_path(&format!("/api/v1/namespaces/{namespace}/pods"))["items"]
            .as_array()
            .unwrap()
            .len()
    });
    cluster.create(&old).ok();
    eventually_eq(|| pods("shop"), &1);
    let mut lanyard = Lanyard::in_cluster(&cluster).started();
    let audit =
        || Lanyard::command(&["audit", "--kubeconfig", &cluster.path("kubeconfig")], "").stdout;
    let amend = |spec: Value| cluster.patch(&policy, &json!({"spec": spec})).ok();

    assert_eq!(cluster.create(&policy).warnings, [""; 0]);
    let audited = r#"lanyard_policy_results_total{policy="no-host-network",result="audit"}"#;
    wait_until("an audit finding", || {
        assert_eq!(cluster.dry_run(&on_host("new")).warnings, [""; 0]);
        lanyard.metric(audited) > 0
    });
    (0..20).for_each(|_| _ = cluster.dry_run(&on_host("new")).ok());
    assert_eq!(lanyard.log().matches("a request has a finding").count(), 10);
    let report = audit();
    assert_contains(&report, "audit: Deployment shop/old: ");
    assert_contains(&report, "3 objects: 0 denied, 0 with warnings, 2 with audit findings");

    amend(json!({"validationActions": ["Warn"]}));
    wait_until("a warning", || {
        cluster.dry_run(&on_host("new")).warnings.concat().contains(MESSAGE)
    });
    amend(json!({"validationActions": ["Deny"], "failurePolicy": "Fail"}));
    wait_until("a denial", || !cluster.dry_run(&on_host("new")).is_ok());
    for workload in workloads("new") {
        assert_contains(
            cluster.dry_run(&workload).message(),
            &format!("{MESSAGE} (in the pod template)"),
        );
    }
    cluster.dry_run(&deployment("new", "new")).ok();
    cluster.patch(&old, &json!({"spec": {"replicas": 0}})).ok();
    let release = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
    assert_contains(cluster.patch(&old, &release).message(), MESSAGE);
    amend(json!({"existingViolations": "Warn"}));
    wait_until("tolerance", || {
        cluster.patch(&old, &release).warnings.concat().contains("an existing violation")
    });
    assert!(!cluster.dry_run(&on_host("new")).is_ok());

    // The exception holds for the pods of the workload, until it expires.
    let agent = in_namespace("monitoring", on_host("node-agent"));
    let exception = with(exception, &json!({"spec": {"match": {"kinds": ["Deployment"]}}}));
    cluster.create_strictly(&exception).ok();
    wait_until("the exception", || cluster.create(&agent).is_ok());
    eventually_eq(|| pods("monitoring"), &1);
    assert!(!cluster.dry_run(&on_host("node-agent")).is_ok(), "it is in another namespace");
    assert_contains(&audit(), "excused: Deployment monitoring/node-agent: ");
    eventually_eq(|| readiness(&cluster.get(&exception)), &"True InForce");
    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    let spec = json!({"policies": ["no-host-network", "typo"], "expires": null});
    cluster.patch(&exception, &json!({"spec": spec})).ok();
    eventually_eq(|| readiness(&cluster.get(&exception)), &"False UnknownPolicy");
    cluster.patch(&exception, &json!({"spec": {"expires": soon.to_string()}})).ok();
    eventually_eq(|| readiness(&cluster.get(&exception)), &"True Expired");
    let condition = cluster.get(&exception)["status"]["conditions"][1].take();
    assert_eq!([&condition["type"], &condition["status"]], ["Expired", "True"]);
    assert_contains(condition["message"].as_str().unwrap(), "it has excused nothing since");
    eventually_eq(|| lanyard.metric(r#"lanyard_definitions_not_in_force{reason="Expired"}"#), &1);
    assert_contains(
        cluster.patch(&agent, &release).warnings.concat().as_str(),
        "an existing violation",
    );
    let renewal = json!({"spec": {"policies": ["no-host-network"], "expires": null}});
    cluster.patch(&exception, &renewal).ok();
    eventually_eq(|| readiness(&cluster.get(&exception)), &"True InForce");
    assert_eq!(cluster.get(&exception)["status"]["conditions"][1], Value::Null);
    let aimless = with(
        exception,
        &json!({"metadata": {"name": "all"}, "spec": {"match": {"kinds": null, "names": null, "namespaces": []}}}),
    );
    assert_contains(cluster.create(&aimless).message(), "spec.match: needs at least one");

    the_garbage_collector_gets_through(&cluster);
    lanyard.stop();
    cluster.patch(&old, &json!({"spec": {"replicas": 2}})).ok();
    assert_contains(cluster.dry_run(&deployment("new", "new")).message(), "failed calling webhook");
}

fn the_garbage_collector_gets_through(cluster: &Cluster) {
    let owner = cluster.create(&config_map("owner", &json!({}))).ok();
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    let dependent = with(
        config_map("owned", &json!({})),
        &json!({"metadata": {"ownerReferences": [reference]}}),
    );
    cluster.create(&dependent).ok();
    let rules = json!({"matchConstraints": {"resourceRules": [rule("", "configmaps")]}});
    cluster.create(&with(policy("ever", "false"), &json!({"spec": rules}))).ok();
    wait_until("the policy", || !cluster.dry_run(&config_map("new", &json!({}))).is_ok());
    let more = json!({"metadata": {"ownerReferences": null, "labels": {"a": "b"}}});
    assert_contains(cluster.patch(&dependent, &more).message(), "not ever");
    cluster
        .send(
            "DELETE",
            &format!("{}?propagationPolicy=Orphan", object_path(&owner)),
            &[],
            &Value::Null,
        )
        .ok();
    eventually_eq(|| cluster.get(&owner)["code"].take(), &404);
    assert_eq!(cluster.get(&dependent)["metadata"]["name"], "owned");
}

#[test]
fn mistakes_show_when_the_policy_is_applied() {
    let cluster = Cluster::launch(&["--no-controllers"]);
    cluster.install_lanyard_crds();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    let about = |name, group, resource, expression| {
        let rules = json!({"matchConstraints": {"resourceRules": [rule(group, resource)]}});
        with(policy(name, expression), &json!({"spec": rules}))
    };
    let in_status = |policy: &Value| {
        let stored = cluster.get(policy);
        let warning = &stored["status"]["typeChecking"]["expressionWarnings"][0]["warning"];
        (readiness(&stored), warning.as_str().unwrap_or_default().to_owned())
    };
    let singular = about("singular", "", "pod", "true");
    wait_until("the webhook", || !cluster.dry_run(&singular).warnings.is_empty());
    let misspelt = about("misspelt", "", "pods", "size(object.spec.contianers) > 0");
    for (policy, expected) in [
        (&singular, r#"no resource "pod" is served"#),
        (&misspelt, "undefined field 'contianers' in Pod"),
    ] {
        assert_contains(&cluster.create(policy).warnings.concat(), expected);
        wait_until("the status", || in_status(policy).1.contains(expected));
    }
    let mended = json!({"spec": {"validations": [{"expression": "has(object.spec.containers)"}]}});
    assert_eq!(cluster.patch(&misspelt, &mended).warnings, [""; 0]);
    eventually_eq(|| in_status(&misspelt), &("True InForce".to_owned(), String::new()));

    // A newer CRD's field must not fail the upgrade that brings the Lanyard for it.
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/future";
    let patch = json!([{"op": "add", "path": field, "value": {"type": "boolean"}}]).to_string();
    cluster
        .kubectl(
            &["patch", "crd", "admissionpolicies.lanyard.dev", "--type=json", "-p", &patch],
            "",
        )
        .ok();
    let future = with(policy("future", "true"), &json!({"spec": {"future": true}}));
    wait_until("the warning", || {
        cluster.dry_run(&future).warnings.concat().contains("spec.future: a newer Lanyard")
    });
    cluster.dry_run(&future).ok();

    // The status follows a CRD that comes after the policy.
    let early = about("early", "example.org", "gadgets", "object.spec.colour != ''");
    assert_contains(&cluster.create(&early).warnings.concat(), r#"no resource "gadgets""#);
    let spec = json!({"type": "object", "properties": {"color": {"type": "string"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "gadgets.example.org"},
        "spec": {
            "group": "example.org",
            "scope": "Namespaced",
            "names": {"kind": "Gadget", "plural": "gadgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.create(&crd).ok();
    eventually_eq(|| in_status(&early).1, &"undefined field 'colour' in Gadget");
}
