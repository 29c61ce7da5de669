//! The corpus's ClusterPolicies, enforced by Kyverno and by Lanyard, through the API server.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    engine::behind_a_service,
    isolated::isolated,
    measure::{judge, megabytes, wait_until_idle},
    policy_engines::{
        NEITHER, OURS, THEIRS, by_name, compare_costs, documents_in, passing_pod, start_kyverno,
    },
    support::{
        Cluster, Lanyard, corpus, eventually_eq,
        kyverno::{enforced, failed_rules},
        objects::{in_namespace, namespace, with},
        wait_until,
    },
};

const CREATES: usize = 151;
/// Kyverno writes an Event for each violation, so the verdicts are compared on a sample.
const SAMPLE: usize = 100;

pub(crate) fn beside_kyverno() {
    let Some(root) = corpus("") else { return };
    isolated("cluster-policies", &["kyverno"], Some(&root), || {
        let cluster = Cluster::start();
        for name in [NEITHER, OURS, THEIRS] {
            cluster.create(&namespace(name)).ok();
        }
        let documents = documents_in(&root.join("kyverno-classic"));
        let policies = choose_policies(&cluster, &documents);
        let pods = sample(&cluster, &documents);
        let stream = stream(&policies);
        let expected = check(&stream, &pods).unwrap();

        cluster.install_lanyard_crds();
        let lanyard = behind_a_service(&cluster);
        // For the look-ups.
        let grant = "create clusterrolebinding reader --clusterrole=cluster-admin --serviceaccount=lanyard-system:lanyard";
        cluster.kubectl(&grant.split(' ').collect::<Vec<_>>(), "").ok();
        let peer = start_kyverno(&cluster, &policies);
        let lanyard = lanyard
            .with_file("policies/all.yaml", stream)
            .with_arguments(&[
                "--log-level=info",
                &format!("--exempt-namespaces={NEITHER},{THEIRS}"),
            ])
            .started();
        let processes = [lanyard.pid(), peer.process.id()];
        let failing = with(passing_pod(), &json!({"spec": {"hostPID": true}}));
        let is_judged = |name| {
            cluster
                .dry_run(&in_namespace(name, failing.clone()))
                .message()
                .contains("denied the request")
        };
        wait_until("both engines", || is_judged(OURS) && is_judged(THEIRS));
        wait_until_idle(processes[1]);
        compare_verdicts(&cluster, &pods, &expected);
        wait_until_idle(processes[1]);
        let [latency, cpu] = compare_costs(&cluster, "kyverno", processes, CREATES);
        judge("Kyverno's added latency over Lanyard's", latency, "times", 10.0..);
        judge("Kyverno's CPU over Lanyard's", cpu, "times", 30.0..);
        judge("Lanyard, resident", megabytes(lanyard.pid(), "VmRSS"), "MB", ..=40.0);
        assert!(is_judged(OURS) && is_judged(THEIRS) && !is_judged(NEITHER));
    });
}

/// The library's policies contradict each other. These are all that admit the timed Pod as it is.
fn choose_policies(cluster: &Cluster, documents: &[Value]) -> Vec<Value> {
    let pod = [cluster.dry_run(&in_namespace(OURS, passing_pod())).ok()];
    let resources = cluster.kubectl(&["api-resources", "--no-headers"], "").ok();
    let served: BTreeSet<_> = resources.split_whitespace().collect();
    // Kyverno never stops looking for a kind that the cluster lacks.
    let is_served = |kind: &Value| {
        let mut parts = kind.as_str().unwrap().split('/');
        parts.all(|it| match it {
            _ if it.contains('.') => it.ends_with(".k8s.io"),
            _ => !it.starts_with(char::is_uppercase) || served.contains(it),
        })
    };
    let is_at_admission = |it: &Value| {
        it["kind"] == "ClusterPolicy"
            && !it["spec"]["rules"].to_string().contains("\"generate\":{")
            && kinds_in(&it["spec"]).into_iter().all(is_served)
    };
    let loading: Vec<_> = by_name(documents, is_at_admission)
        .map(enforced)
        .filter_map(|policy| Some((check(&policy.to_string(), &pod)?.remove(0), policy)))
        .collect();
    let total = loading.len();
    let admits = |(result, _): &(Value, _)| result["allowed"] == true && result["object"].is_null();
    let chosen: Vec<_> = loading.into_iter().filter(admits).map(|(_, policy)| policy).collect();
    println!(
        "  {} of the {total} ClusterPolicies for built-in kinds admit the timed Pod as it is.",
        chosen.len()
    );
    chosen
}

fn kinds_in(value: &Value) -> Vec<&Value> {
    let children = value.as_array().into_iter().flatten();
    let children = children.chain(value.as_object().into_iter().flat_map(|it| it.values()));
    let own = value["resources"]["kinds"].as_array().into_iter().flatten();
    own.chain(children.flat_map(kinds_in)).collect()
}

/// Valid Pods from all over the corpus, with the API server's defaults.
fn sample(cluster: &Cluster, documents: &[Value]) -> Vec<Value> {
    let pods: Vec<_> = documents.iter().filter(|it| it["kind"] == "Pod").collect();
    let replies = pods.iter().step_by(pods.len().div_ceil(SAMPLE)).map(|pod| {
        // A real Pod has its token's volume, and some mutations fail without any.
        let mut pod = in_namespace(OURS, (*pod).clone());
        if pod["spec"]["volumes"].is_null() {
            pod["spec"]["volumes"] = json!([{"name": "token", "emptyDir": {}}]);
        }
        cluster.dry_run(&pod)
    });
    replies.filter_map(|reply| reply.is_ok().then_some(reply.body)).collect()
}

/// The API server passes on the denial of only one of Lanyard's webhooks, so `check` gives all of
/// its violations, and the served ones must be among those.
fn compare_verdicts(cluster: &Cluster, pods: &[Value], results: &[Value]) {
    let mut violations = 0;
    let mut violated = BTreeSet::new();
    for (pod, result) in pods.iter().zip(results) {
        let findings = result["findings"].as_array().into_iter().flatten();
        let sources = findings.filter(|it| it["effect"] == "denied").map(|it| &it["source"]);
        let ours: BTreeSet<_> =
            sources.map(|it| it.as_str().unwrap().split('.').next().unwrap().to_owned()).collect();
        let served = cluster.dry_run(pod);
        let is_named = ours.iter().any(|name| served.message().contains(name));
        assert!(if ours.is_empty() { served.is_ok() } else { is_named }, "{served:?}");
        let theirs = || {
            let reply = cluster.dry_run(&in_namespace(THEIRS, pod.clone()));
            let has_failed = |name| reply.message().contains(&format!("mutation policy {name} "));
            // Either engine stops at a mutation that fails.
            let mutations = ours.iter().filter(|name| has_failed(*name)).cloned();
            failed_rules(reply.message()).into_keys().chain(mutations).collect::<BTreeSet<_>>()
        };
        let name = &pod["metadata"]["name"];
        eventually_eq(|| (name, theirs()), &(name, ours.clone()));
        violations += ours.len();
        violated.extend(ours);
    }
    assert!(pods.len() > SAMPLE / 2 && violations > 0);
    println!(
        "  Both find the same {violations} violations, of {} policies, in {} of the corpus's Pods.",
        violated.len(),
        pods.len()
    );
}

/// The result for each object. `None` if the policies do not load.
fn check(policies: &str, objects: &[Value]) -> Option<Vec<Value>> {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    std::fs::write(&file, policies).unwrap();
    let path = file.path().to_str().unwrap();
    let ran = Lanyard::command(
        &["check", "-p", path, "-o", "json", "--print-mutated", "-"],
        &stream(objects),
    );
    let report: Value = serde_json::from_str(&ran.stdout).ok().filter(|_| ran.code != Some(2))?;
    report["results"].as_array().cloned()
}

fn stream(documents: &[Value]) -> String {
    documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}
