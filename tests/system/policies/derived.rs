//! Kyverno's policies on Pods, beside the controllers of workloads that are older than they are.

use serde_json::{Value, json};

use super::workloads::{self, cron_job, deployment, job, of_app, pod, pod_spec, pods, run_now};
use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq,
    objects::{policy, rule, with},
    wait_for, wait_until,
};

fn of_kyverno(kind: &str, spec: &Value) -> Value {
    let pods = with(rule("", "pods"), &json!({"apiVersions": ["v1"]}));
    let spec = with(json!({"matchConstraints": {"resourceRules": [pods]}}), spec);
    let metadata = json!({"name": kind.to_lowercase()});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn no_service_links() -> Value {
    let expression = "Object{spec: Object.spec{enableServiceLinks: false}}";
    json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}])
}

fn store_converted(cluster: &Cluster, policy: &Value) {
    let converted = Lanyard::command(&["convert", "-"], &policy.to_string());
    assert_eq!(converted.stderr, "");
    assert_eq!(cluster.kubectl(&["apply", "-f", "-"], &converted.ok()).stderr, "");
}

fn set_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": pod_spec(image)}}})
}

#[test]
fn generated_rules_leave_alone_what_controllers_derive() {
    let cluster = workloads::cluster();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    a_repair_ends_its_rollout_and_history_is_no_violation(&cluster);
    a_mutation_multiplies_and_breaks_nothing(&cluster);
    a_mutation_that_names_the_kind_gets_a_warning(&cluster);
}

fn a_repair_ends_its_rollout_and_history_is_no_violation(cluster: &Cluster) {
    let web = cluster.create(&deployment("web", "web:latest")).ok();
    let report = cluster.create(&cron_job("report", "report:latest")).ok();
    let run = run_now(cluster, &report);
    wait_until("the pods", || ["web", "report"].iter().all(|app| pods(cluster, app).len() == 1));
    let pinned = json!([{"expression": "object.spec.containers.all(c, !c.image.endsWith(':latest'))", "message": "pin it"}]);
    store_converted(cluster, &of_kyverno("ValidatingPolicy", &json!({"validations": pinned})));
    wait_until("the policy", || {
        cluster.dry_run(&pod("a", "a:latest")).message().ends_with("pin it")
    });
    let by_hand = ["create", "job", "by-hand", "--from=cronjob/report", "-n", "shop"];
    assert_contains(&cluster.kubectl(&by_hand, "").stderr, "pin it");

    cluster.patch(&web, &set_image("web:1")).ok();
    let image = |pod: &Value| pod["spec"]["containers"][0]["image"].clone();
    eventually_eq(|| pods(cluster, "web").iter().map(image).collect::<Vec<_>>(), &["web:1"]);
    cluster.patch(&report, &json!({"spec": {"jobTemplate": set_image("report:1")}})).ok();
    // The Job controller deletes the pod, and takes its own finalizer off it.
    cluster.patch(&run, &json!({"spec": {"suspend": true}})).ok();
    wait_until("the Job's pod to go", || pods(cluster, "report").is_empty());
    let audit = Lanyard::command(&["audit", "--kubeconfig", &cluster.path("kubeconfig")], "");
    assert_contains(&audit.ok(), " 0 denied");
}

fn a_mutation_multiplies_and_breaks_nothing(cluster: &Cluster) {
    let api = cluster.create(&deployment("api", "api:1")).ok();
    let backup = cluster.create(&cron_job("backup", "backup:1")).ok();
    let once = cluster.create(&job("once", "once:1")).ok();
    wait_until("the first pod", || pods(cluster, "api").len() == 1);
    let mutations = json!({"mutations": no_service_links()});
    store_converted(cluster, &of_kyverno("MutatingPolicy", &mutations));
    let is_mutated = |pod: &Value| pod["spec"]["enableServiceLinks"] == false;
    wait_until("the policy", || is_mutated(&cluster.dry_run(&pod("a", "a:1")).ok()));

    // No policy sees Lanyard's own restart, so the Deployment's template stays as it was.
    let restart = json!({"spec": {"template": {"metadata": {"annotations": {"restart": "1"}}}}});
    cluster.store_unreviewed(&with(deployment("api", "api:1"), &restart));
    cluster.kubectl(&["scale", "deployment/api", "--replicas=2", "-n", "shop"], "").ok();
    eventually_eq(|| pods(cluster, "api").iter().map(is_mutated).collect::<Vec<_>>(), &[true; 2]);
    assert_eq!(of_app(cluster, "apps/v1", "ReplicaSet", "api").len(), 2);
    assert_eq!(cluster.get(&api)["status"]["collisionCount"], Value::Null);

    let run = run_now(cluster, &backup);
    assert!(is_mutated(&wait_for("the Job's pod", || pods(cluster, "backup").pop())));
    for job in [&run, &once] {
        let labelled = cluster.patch(job, &json!({"metadata": {"labels": {"team": "a"}}})).ok();
        assert!(!is_mutated(&labelled["spec"]["template"]));
    }
    assert!(is_mutated(&cluster.dry_run(&job("new", "new:1")).ok()["spec"]["template"]));
}

fn a_mutation_that_names_the_kind_gets_a_warning(cluster: &Cluster) {
    for (group, resource, harm) in
        [("apps", "replicasets", "ReplicaSets without end"), ("batch", "jobs", "older Job fails")]
    {
        let patch = json!({"expression": "[JSONPatch{op: 'add', path: '/spec/a', value: 1}]"});
        let spec = json!({
            "matchConstraints": {"resourceRules": [rule(group, resource)]},
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
        });
        let own = with(policy("direct", "true"), &json!({"spec": spec}));
        let theirs = of_kyverno("MutatingPolicy", &spec).to_string();
        let folder = Lanyard::standalone().with_file("policies/own.json", &own);
        for said in [
            cluster.dry_run(&own).warnings.concat(),
            folder.run(&["check", "-"], &pod("a", "a:1").to_string()).stderr,
            Lanyard::command(&["convert", "-"], &theirs).stderr,
        ] {
            assert_contains(&said, "spec.matchConstraints.resourceRules[0].resources[0]: ");
            assert_eq!(said.matches(harm).count(), 1, "{said}");
        }
        let unowned = json!([{"name": "a", "expression": "!has(object.metadata.ownerReferences)"}]);
        let careful = with(own, &json!({"spec": {"matchConditions": unowned}}));
        assert_eq!(cluster.dry_run(&careful).warnings, [""; 0]);
    }
}
