//! What `generate` measures at 1,000 namespaces, done by Kyverno's `clone` with `synchronize`.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    generate::{LIMIT, add_namespaces, copies_within, source},
    isolated::isolated,
    measure::{cpu_seconds, megabytes, show, wait_until_idle},
    support::{Cluster, installed::Installed, objects::namespace, wait_until},
};

const COPIES: usize = 1_000;
const BACKGROUND: &str = "kyverno-background-controller";

pub(crate) fn one_rotation() {
    isolated("kyverno-generate", &["kyverno", BACKGROUND], None, || {
        let cluster = Cluster::start();
        cluster.create(&namespace("central")).ok();
        cluster.create(&source()).ok();
        add_namespaces(&cluster, 0..COPIES);
        let admission = Installed::kyverno(&cluster, &json!({}));
        let background = Installed::of_deployment(&cluster, BACKGROUND, "kyverno", BACKGROUND);
        let peers = [
            // With its default, the rotation's requests crowd out its Lease's renewal, and it exits.
            admission.start_with_kubeconfig(&[
                "--webhookServerPort=443",
                "--leaderElectionRetryPeriod=2m",
            ]),
            // The two share one address.
            background.start_with_kubeconfig(&[
                "--metricsPort=8001",
                "--controllerRuntimeMetricsAddress=:8081",
            ]),
        ];
        let pids = peers.each_ref().map(|peer| peer.process.id());
        pids.into_iter().for_each(wait_until_idle);
        wait_until("Kyverno to take the policy", || cluster.create(&policy()).is_ok());
        let Some(seconds) = await_copies(&cluster, "first") else { return show_memory(pids) };
        show("The first copies", seconds, "s");
        wait_until("the end of its queue", || {
            cluster.get_path("/apis/kyverno.io/v2/updaterequests?limit=1")["items"] == json!([])
        });
        pids.into_iter().for_each(wait_until_idle);

        let cpu = || pids.map(cpu_seconds).iter().sum::<f64>();
        let requests = || {
            cluster.requests_by(&admission.user).len() + cluster.requests_by(&background.user).len()
        };
        let requests_before = requests();
        let cpu_before = cpu();
        let start = Instant::now();
        cluster.patch(&source(), &json!({"stringData": {"password": "rotated"}})).ok();
        if await_copies(&cluster, "rotated").is_some() {
            show(&format!("{COPIES} copies: a rotation"), start.elapsed().as_secs_f64(), "s");
        }
        show("  CPU of both controllers", cpu() - cpu_before, "s");
        show("  their API requests", (requests() - requests_before) as f64, "");
        show_memory(pids);
    });
}

/// Returns the seconds that it took, or says how far it got.
fn await_copies(cluster: &Cluster, password: &str) -> Option<f64> {
    let start = Instant::now();
    let done = copies_within(cluster, COPIES, password, LIMIT);
    let seconds = start.elapsed().as_secs_f64();
    if done < COPIES {
        println!(
            "  NOT FINISHED: after {seconds:.0} s, {done} of {COPIES} copies have the {password} value"
        );
    }
    (done == COPIES).then_some(seconds)
}

fn show_memory(pids: [u32; 2]) {
    for (name, pid) in ["admission", "background"].into_iter().zip(pids) {
        show(&format!("  {name} controller, resident"), megabytes(pid, "VmRSS"), "MB");
        show(&format!("  {name} controller, at the peak"), megabytes(pid, "VmHWM"), "MB");
    }
}

fn policy() -> Value {
    let namespaces = json!({"kinds": ["Namespace"], "selector": {"matchLabels": {"pull": "true"}}});
    let generate = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "name": "registry",
        "namespace": "{{request.object.metadata.name}}",
        "clone": {"namespace": "central", "name": "registry"},
        "synchronize": true,
        "generateExisting": true,
    });
    let rule = json!({"name": "copy", "match": {"any": [{"resources": namespaces}]}, "generate": generate});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "pull"}, "spec": {"rules": [rule]}})
}
