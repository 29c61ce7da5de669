//! The background audit of 2,000 and 20,000 objects, and what it costs admission.

use std::{fs, time::Duration};

use serde_json::{Value, json};

use crate::{
    engine::{behind_a_service, install_kubescape_params, kubescape_policies, sample_pod},
    measure::{cpu_seconds, in_parallel, judge, median, megabytes, milliseconds, show},
    support::{
        Cluster, Lanyard, corpus,
        objects::{self, with},
        wait_until,
    },
};

const NAMESPACES: usize = 20;
const FLAGS: [&str; 6] = ["--log-level", "info", "--log-format", "json", "--audit-interval", "1h"];

pub(crate) fn many_objects() {
    let (Some(kubescape), Some(crds)) = (corpus("kubescape"), corpus("openreports")) else {
        return;
    };
    let (cluster, pod) = (Cluster::start(), sample_pod());
    install_kubescape_params(&cluster, &kubescape);
    for file in fs::read_dir(crds).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        cluster.install_crd(&serde_saphyr::from_str(&text).unwrap());
    }
    for name in (0..NAMESPACES).map(|number| format!("team-{number}")).chain(["shop".to_owned()]) {
        cluster.create(&objects::namespace(&name)).ok();
    }
    let mut lanyard = behind_a_service(&cluster)
        .with_file("policies/all.yaml", kubescape_policies(&kubescape))
        .with_arguments(&FLAGS);
    let mut created = 0;
    let [small, large] = [2_000, 20_000].map(|count| {
        in_parallel(count - created, |offset| {
            cluster.create(&object(created + offset, &pod)).ok();
        });
        created = count;
        let seconds = measure(&cluster, &mut lanyard, count, &pod);
        lanyard.stop();
        seconds
    });
    judge("A pass over ten times the objects", large / small, "times", ..=10.0);
}

/// Of ten objects, one is a Pod and one a Deployment. Both break several policies.
fn object(number: usize, pod: &Value) -> Value {
    let (api_version, kind, fields) = match number % 10 {
        0 => ("v1", "Pod", pod.clone()),
        1 => {
            let labels = &pod["metadata"]["labels"];
            let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
            let spec = json!({"selector": {"matchLabels": labels}, "template": template});
            ("apps/v1", "Deployment", json!({"metadata": {"labels": labels}, "spec": spec}))
        }
        2 | 3 => ("v1", "ServiceAccount", json!({"automountServiceAccountToken": false})),
        4 | 5 => {
            let rule = json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get"]});
            ("rbac.authorization.k8s.io/v1", "Role", json!({"rules": [rule]}))
        }
        _ => ("v1", "ConfigMap", json!({"data": {"settings": "x".repeat(1000)}})),
    };
    let namespace = format!("team-{}", number / 10 % NAMESPACES);
    let metadata = json!({"namespace": namespace, "name": format!("object-{number}")});
    with(fields, &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
}

/// Returns the seconds of a pass over the unchanged cluster.
fn measure(cluster: &Cluster, lanyard: &mut Lanyard, count: usize, pod: &Value) -> f64 {
    let writes = || {
        let events = cluster.audit_events("\"apiGroup\":\"openreports.io\"");
        events.iter().filter(|event| event["verb"] != "get" && event["verb"] != "list").count()
    };
    // Spaced out, so that the samples spread evenly over a pass and do not hold it up.
    let review = || {
        std::thread::sleep(Duration::from_millis(20));
        milliseconds(|| assert!(!cluster.dry_run(pod).warnings.is_empty()))
    };
    // Starts Lanyard, and takes samples until its reports are current.
    let run = |lanyard: &mut Lanyard| {
        let known = passes(lanyard).len();
        lanyard.start();
        wait_until("the webhook", || !cluster.dry_run(pod).warnings.is_empty());
        std::thread::sleep(Duration::from_secs(1));
        let mut samples = Vec::new();
        loop {
            samples.extend((0..5).map(|_| review()));
            let new = passes(lanyard).split_off(known);
            if new.last().is_some_and(|pass| pass["reports_behind"] == false) {
                let peak = megabytes(lanyard.pid(), "VmHWM");
                let idle = median((0..301).map(|_| review()));
                return (new, peak, median(samples), idle);
            }
        }
    };
    let seconds = |pass: &Value| pass["seconds"].as_f64().unwrap();
    let latency = |during: f64, idle: f64| {
        show("    a dry-run create meanwhile", during, &format!("ms, and {idle:.2} ms afterwards"));
        judge("    what the audit adds to it", (during / idle - 1.0) * 100.0, "%", ..=10.0);
    };

    let before = writes();
    let (first, first_peak, during, idle) = run(lanyard);
    let (written, found) = (writes(), &first[0]);
    assert!(found["objects"].as_u64().unwrap() >= count as u64 && written > before, "{found}");
    println!("  {count} objects, with {} violations", found["violations"]);
    show("  Until the first counts", seconds(found), "s");
    let all = first.iter().map(seconds).sum();
    show(&format!("  Until {} new reports are written", written - before), all, "s");
    latency(during, idle);

    lanyard.stop();
    let (second, second_peak, during, idle) = run(lanyard);
    assert_eq!(second[0]["violations"], found["violations"]);
    show("  A second pass, after a restart", seconds(&second[0]), "s");
    latency(during, idle);
    judge("    reports that it writes", (writes() - written) as f64, "", ..=0.0);
    show("    CPU of that process, with its reviews", cpu_seconds(lanyard.pid()), "s");
    judge("  Resident at the peak", first_peak.max(second_peak), "MB", ..=60.0);
    seconds(&second[0])
}

/// What the log says of each pass.
fn passes(lanyard: &Lanyard) -> Vec<Value> {
    let log = lanyard.log();
    assert!(!log.contains("the audit is incomplete"), "{log}");
    let lines = log.lines().filter(|line| line.contains("\"audited\""));
    lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
}
