//! Whom an exception for a workload covers, with the controllers that make its Pods.

use serde_json::{Value, json};

use super::workloads::{self, cron_job, deployment, job, of_app, pod, pod_spec, pods, run_now};
use crate::support::{
    Cluster, Lanyard, assert_contains, eventually_eq,
    objects::{crd, labels, policy, readiness, rule, widget, with},
    wait_for, wait_until,
};

const PINNED: &str = "object.spec.containers.all(c, !c.image.endsWith(':latest'))";

fn about(name: &str, rules: &[Value], expression: &str) -> Value {
    with(policy(name, expression), &json!({"spec": {"matchConstraints": {"resourceRules": rules}}}))
}

fn excuse(cluster: &Cluster, name: &str, policies: &[&str], objects: &Value) {
    let spec = json!({"policies": policies, "match": objects, "reason": "a test"});
    let exception = json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "PolicyException", "metadata": {"name": name}, "spec": spec});
    cluster.create_strictly(&exception).ok();
    eventually_eq(|| readiness(&cluster.get(&exception)), &"True InForce");
}

#[test]
fn an_exception_covers_a_workload_in_every_request_and_nobody_else() {
    let cluster = workloads::cluster();
    let _lanyard = Lanyard::in_cluster(&cluster).started();
    let label = json!({"expression": "Object{metadata: Object.metadata{labels: {'mesh': 'on'}}}"});
    let mutation = json!([{"patchType": "ApplyConfiguration", "applyConfiguration": label}]);
    let meshed = json!({"spec": {"validations": null, "mutations": mutation}});
    cluster.create(&about("pinned", &[rule("", "pods")], PINNED)).ok();
    cluster.create(&with(about("meshed", &[rule("", "pods")], ""), &meshed)).ok();
    let excused = json!({"kinds": ["Deployment", "CronJob"], "names": ["agent", "backup"]});
    excuse(&cluster, "workloads", &["pinned", "meshed"], &excused);
    excuse(
        &cluster,
        "debug",
        &["pinned", "meshed"],
        &json!({"kinds": ["Pod"], "names": ["debug-*"]}),
    );
    wait_until("both policies", || {
        !cluster.dry_run(&pod("a", "a:latest")).is_ok()
            && labels(&cluster.dry_run(&pod("a", "a:1")).ok()).contains_key("mesh")
    });

    cluster.create(&deployment("agent", "agent:latest")).ok();
    let real = wait_for("the excused pod", || pods(&cluster, "agent").pop());
    let relabelled = cluster.patch(&real, &json!({"metadata": {"labels": {"team": "a"}}})).ok();
    assert!(!labels(&relabelled).contains_key("mesh"));
    let generated = json!({"metadata": {"name": null, "generateName": "debug-"}});
    assert!(labels(&cluster.dry_run(&with(pod("", "a:latest"), &generated)).ok()).is_empty());

    a_pod_earns_nothing_by_its_owner(&cluster, &real);
    a_replica_set_or_job_earns_nothing_by_its_name(&cluster);
    subresources_go_by_their_object(&cluster);
}

fn a_pod_earns_nothing_by_its_owner(cluster: &Cluster, real: &Value) {
    // The ReplicaSet controller leaves a pod alone whose owner has another uid, and the garbage
    // collector one whose owner is of a version that it cannot look up.
    let made_up = json!({"uid": "made-up", "apiVersion": "made.up/v1"});
    let owner = with(real["metadata"]["ownerReferences"][0].clone(), &made_up);
    let hash = &real["metadata"]["labels"]["pod-template-hash"];
    let claim =
        json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}});
    let claiming = |image| with(pod("impostor", image), &claim);
    let with_version = with(claiming("a:latest"), &json!({"metadata": {"resourceVersion": "0"}}));
    for pod in [claiming("a:latest"), with_version] {
        assert_contains(cluster.create(&pod).message(), "not pinned");
    }
    let clean = cluster.create(&claiming("a:1")).ok();
    let unpinned = json!({"spec": pod_spec("a:latest")});
    assert_contains(cluster.patch(&clean, &unpinned).message(), "not pinned");
    let unmeshed = cluster.patch(&clean, &json!({"metadata": {"labels": {"mesh": null}}})).ok();
    assert_eq!(labels(&unmeshed)["mesh"], "on");

    cluster.store_unreviewed(&claiming("a:latest"));
    let audit =
        Lanyard::command(&["audit", "--kubeconfig", &cluster.path("kubeconfig")], "").stdout;
    assert_contains(&audit, "denied: Pod shop/impostor: ");
    assert_contains(&audit, "excused: Pod shop/agent-");
}

fn a_replica_set_or_job_earns_nothing_by_its_name(cluster: &Cluster) {
    let backup = cluster.create(&cron_job("backup", "backup:latest")).ok();
    run_now(cluster, &backup);
    wait_until("the excused Job's pod", || pods(cluster, "backup").len() == 1);
    let by_hand = ["create", "job", "by-hand", "--from=cronjob/backup", "-n", "shop"];
    assert_contains(&cluster.kubectl(&by_hand, "").stderr, "not pinned (in the pod template)");

    let replica_set = |image| {
        let mut set = of_app(cluster, "apps/v1", "ReplicaSet", "agent").remove(0);
        set["metadata"] = json!({"namespace": "shop", "name": "agent-own"});
        let labels = json!({"pod-template-hash": "own"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(image)});
        with(set, &json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}))
    };
    for workload in [replica_set("a:1"), job("backup-12345678", "a:1")] {
        assert_contains(cluster.dry_run(&workload).message(), "would pass for those of an excused");
        let meshed = json!({"metadata": {"labels": {"mesh": "on"}}});
        let meshed = with(workload, &json!({"spec": {"template": meshed}}));
        cluster.dry_run(&meshed).ok();
        let unpinned = with(meshed, &json!({"spec": {"template": {"spec": pod_spec("a:latest")}}}));
        assert_contains(cluster.dry_run(&unpinned).message(), "not pinned (in the pod template)");
    }
    // The policy is not about workloads, so one that claims nothing is left to fail on its pods.
    cluster.dry_run(&job("other", "a:latest")).ok();
}

fn subresources_go_by_their_object(cluster: &Cluster) {
    let mut scalable = crd("Widget", "Namespaced");
    let scale =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    scalable["spec"]["versions"][0]["subresources"] = json!({"scale": scale});
    cluster.install_crd(&scalable);
    let large = json!({"metadata": {"labels": {"size": "large"}}});
    let widgets =
        ["agent", "plain"].map(|name| with(widget(name, &[]), &json!({"spec": {"replicas": 1}})));
    let deployments = [deployment("plain", "a:1"), with(deployment("labelled", "a:1"), &large)];
    for object in widgets.iter().chain(&deployments) {
        cluster.create(object).ok();
    }
    let rules = [rule("apps", "deployments/scale"), rule("example.com", "widgets/scale")];
    cluster.create(&about("small", &rules, "object.spec.replicas <= 1")).ok();
    excuse(
        cluster,
        "named",
        &["small"],
        &json!({"kinds": ["Deployment", "Widget"], "names": ["agent"]}),
    );
    excuse(
        cluster,
        "labelled",
        &["small"],
        &json!({"selector": {"matchLabels": {"size": "large"}}}),
    );
    let scale = |object| {
        cluster.kubectl(&["scale", object, "--replicas=2", "--dry-run=server", "-n", "shop"], "")
    };
    for refused in ["deployment/plain", "widget/plain"] {
        wait_until("the policy", || scale(refused).stderr.contains("not small"));
    }
    for excused in ["deployment/agent", "deployment/labelled", "widget/agent"] {
        scale(excused).ok();
    }
}
