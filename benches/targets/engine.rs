//! The same 60 policies in the API server's own engine and in Lanyard, through the API server.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::{
    measure::{judge, median, milliseconds, show},
    support::{Cluster, Lanyard, corpus, wait_until},
};

pub(crate) fn added_latency() {
    let Some(folder) = corpus("kubescape") else {
        return;
    };
    let files = fs::read_dir(folder.join("policies")).unwrap();
    let policies: Vec<_> =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let policies = policies
        .join("\n---\n")
        .replace("  validationActions:\n  - Deny", "  validationActions:\n  - Warn");
    let cluster = Cluster::start();
    for file in ["params-crd.yaml", "params.yaml"] {
        let text = fs::read_to_string(folder.join(file)).unwrap();
        wait_until(file, || {
            cluster.kubectl(&["apply", "--server-side", "-f", "-"], &text).code == Some(0)
        });
    }
    let reviews = fs::read_to_string(folder.join("reviews.jsonl")).unwrap();
    let objects = reviews
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["request"]["object"].take());
    let mut pods: Vec<_> = objects.filter(|object| object["kind"] == "Pod").collect();
    for pod in &mut pods {
        pod["metadata"].as_object_mut().unwrap().retain(|field, _| {
            ["name", "namespace", "labels", "annotations"].contains(&field.as_str())
        });
    }
    pods.retain(|pod| cluster.dry_run(pod).is_ok());
    // The API server cuts warnings short past 4 kB, and its policies run in no fixed order.
    let verdict = |pod| {
        let reply = cluster.dry_run(pod);
        let is_whole = reply.warnings.concat().len() < 3800;
        (reply.code, is_whole.then(|| BTreeSet::from_iter(reply.warnings)))
    };
    let verdicts = || pods.iter().map(verdict).collect::<Vec<_>>();
    let latency = || {
        median(
            pods.iter()
                .cycle()
                .take(pods.len() * 4)
                .map(|pod| milliseconds(|| assert!(cluster.dry_run(pod).is_ok()))),
        )
    };
    let is_warned = || {
        pods.iter().take(5).all(|pod| matches!(cluster.dry_run(pod), reply if reply.is_ok() && !reply.warnings.is_empty()))
    };

    let lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/all.yaml", &policies)
        .with_arguments(&["--log-level", "info"]);
    let (silent, bare) = (verdicts(), latency());
    let lanyard = lanyard.started();
    wait_until("Lanyard's policies", is_warned);
    let (expected, ours) = (verdicts(), latency());
    cluster.kubectl(&["delete", "validatingwebhookconfiguration", "lanyard"], "").ok();
    drop(lanyard);
    wait_until("no policies", || verdicts() == silent);
    let bare = f64::midpoint(bare, latency());

    cluster.kubectl(&["create", "-f", "-"], &policies).ok();
    wait_until("the API server's policies", is_warned);
    wait_until("the same verdicts", || verdicts() == expected);
    let native = latency();
    let whole = expected.iter().filter(|(_, warnings)| warnings.is_some()).count();
    println!(
        "  {} Pods get the same verdict from both, {whole} of them with every warning compared",
        pods.len()
    );
    show("A dry-run create with no policy", bare, "ms");
    show("With the policies in the API server", native, "ms");
    show("With them in Lanyard", ours, "ms");
    judge(
        "The API server's added latency over Lanyard's",
        (native - bare) / (ours - bare),
        "times",
        12.0..,
    );
}
