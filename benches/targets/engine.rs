//! The same 60 policies in the API server's own engine and in Lanyard, through the API server.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};

use crate::{
    measure::{judge, median, milliseconds, show},
    support::{
        Cluster, Lanyard, corpus,
        objects::{self, with},
        project_path, wait_until,
    },
};

pub(crate) fn added_latency() {
    let Some(folder) = corpus("kubescape") else {
        return;
    };
    let policies = kubescape_policies(&folder);
    let cluster = Cluster::start();
    install_kubescape_params(&cluster, &folder);
    cluster.create(&objects::namespace("shop")).ok();
    let pod = sample_pod();
    let changes = [
        json!({}),
        json!({"hostNetwork": true}),
        json!({"hostPID": true, "hostIPC": true}),
        json!({"securityContext": null}),
        json!({"volumes": [{"name": "scratch", "hostPath": {"path": "/var/run/docker.sock"}}]}),
    ];
    let verdict = |change| {
        let reply = cluster.dry_run(&with(pod.clone(), &json!({"spec": change})));
        assert!(reply.warnings.concat().len() < 3800, "past 4 kB, warnings are cut short");
        (reply.code, BTreeSet::from_iter(reply.warnings))
    };
    let verdicts = || changes.each_ref().map(verdict);
    let latency =
        || median((0..601).map(|_| milliseconds(|| assert!(cluster.dry_run(&pod).is_ok()))));
    let is_warned = || matches!(verdict(&changes[1]), (201, warnings) if !warnings.is_empty());

    let lanyard = behind_a_service(&cluster)
        .with_file("policies/all.yaml", &policies)
        .with_arguments(&["--log-level", "info"]);
    let (silent, bare) = (verdicts(), latency());
    let lanyard = lanyard.started();
    wait_until("Lanyard's policies", is_warned);
    let (expected, ours) = (verdicts(), latency());
    let metrics = lanyard.admin("/metrics").1;
    let [seconds, reviews] = ["sum", "count"].map(|part| {
        let series = format!("lanyard_review_duration_seconds_{part}{{phase=\"validate\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok()).unwrap()
    });
    cluster.kubectl(&["delete", "validatingwebhookconfiguration", "lanyard"], "").ok();
    drop(lanyard);
    wait_until("no policies", || verdicts() == silent);
    let bare = f64::midpoint(bare, latency());

    cluster.kubectl(&["create", "-f", "-"], &policies).ok();
    wait_until("the API server's policies", is_warned);
    wait_until("the same verdicts", || verdicts() == expected);
    let native = latency();
    let counts = expected.map(|(_, warnings)| warnings.len());
    println!("  Both give five Pods the same warnings: {counts:?}. The first Pod is timed.");
    show("A dry-run create with no policy", bare, "ms");
    show("With the policies in the API server", native, "ms");
    show("With them in Lanyard", ours, "ms");
    judge("  of which in Lanyard's handler, on average", seconds * 1e3 / reviews, "ms", ..=0.3);
    judge(
        "The API server's added latency over Lanyard's",
        (native - bare) / (ours - bare),
        "times",
        12.0..,
    );
}

/// All bound as Warn.
pub(crate) fn kubescape_policies(folder: &Path) -> String {
    let files = fs::read_dir(folder.join("policies")).unwrap();
    let policies: Vec<_> =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    policies
        .join("\n---\n")
        .replace("  validationActions:\n  - Deny", "  validationActions:\n  - Warn")
}

pub(crate) fn install_kubescape_params(cluster: &Cluster, folder: &Path) {
    for file in ["params-crd.yaml", "params.yaml"] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        wait_until(file, || {
            cluster.kubectl(&["apply", "--server-side", "-f", "-"], &text).code == Some(0)
        });
    }
}

pub(crate) fn sample_pod() -> Value {
    let pod = fs::read_to_string(project_path("benches/targets/inputs/pod.yaml")).unwrap();
    serde_saphyr::from_str(&pod).unwrap()
}

/// As in a real cluster, where the API server speaks HTTP/1.1 to a webhook. The Service leads to
/// localhost, and not to a cluster address.
pub(crate) fn behind_a_service(cluster: &Cluster) -> Lanyard {
    let (lanyard, kubeconfig) = (Lanyard::standalone(), cluster.service_account());
    let metadata = json!({"namespace": "lanyard-system", "name": "lanyard"});
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}))
        .ok();
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let empty = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "lanyard"}});
        cluster.create(&empty).ok();
    }
    let service = format!("lanyard:{}", lanyard.port);
    lanyard.with_arguments(&[
        "--kubeconfig",
        &kubeconfig,
        "--register-service",
        &service,
        "--cert-secret",
        "tls",
    ])
}
