//! What the API server takes to test a policy's `matchConditions`, against the call that this saves.

use serde_json::{Value, json};

use crate::{
    engine::{behind_a_service, sample_pod},
    measure::{judge, median, milliseconds, show},
    support::{
        Cluster,
        objects::{in_namespace, namespace, policy, rule, with},
        wait_until,
    },
};

const ROUNDS: usize = 1001;
const REVIEWS: &str = "lanyard_review_duration_seconds_count{phase=\"validate\"}";

/// A name, the path that its conditions compare, and how many policies have one.
const CASES: [(&str, &str, usize); 3] = [
    ("request", "request.name", 1),
    ("object", "object.spec.serviceAccountName", 1),
    ("many", "object.spec.serviceAccountName", 30),
];

pub(crate) fn against_the_call() {
    let cluster = Cluster::start();
    let mut policies = String::new();
    // Each namespace has a webhook of its own.
    let mut namespaces = vec!["bare".to_owned()];
    for (case, path, count) in CASES {
        for form in ["lifted", "called"] {
            let name = format!("{case}-{form}");
            for number in 0..count {
                let test = format!("{path} == 'other-{number}'");
                // A macro keeps a condition out of the registration.
                let test = if form == "lifted" { test } else { format!("[0].all(it, {test})") };
                policies += &refusing(&name, number, &test).to_string();
                policies += "\n---\n";
            }
            namespaces.push(name);
        }
    }
    for name in &namespaces {
        cluster.create(&namespace(name)).ok();
    }
    let lanyard = behind_a_service(&cluster)
        .with_file("policies/all.yaml", policies)
        .with_arguments(&["--log-level=info"])
        .started();
    let pods: Vec<_> = namespaces.iter().map(|name| in_namespace(name, sample_pod())).collect();
    let chosen =
        json!({"metadata": {"name": "other-0"}, "spec": {"serviceAccountName": "other-0"}});
    for (name, pod) in namespaces.iter().zip(&pods).skip(1) {
        let refusal = format!("not {name}-0");
        let chosen = with(pod.clone(), &chosen);
        wait_until(name, || cluster.dry_run(&chosen).message().ends_with(&refusal));
        let before = lanyard.metric(REVIEWS);
        cluster.dry_run(pod).ok();
        assert_eq!(lanyard.metric(REVIEWS) - before, u64::from(name.ends_with("called")), "{name}");
    }

    let round = || pods.iter().map(|pod| milliseconds(|| assert!(cluster.dry_run(pod).is_ok())));
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| round().collect()).collect();
    let latency = |position: usize| median(rounds.iter().map(|round| round[position]));
    let bare = latency(0);
    show("A dry-run create of a Pod, with no policy", bare, "ms");
    for (index, (_, path, count)) in CASES.into_iter().enumerate() {
        let [lifted, called] = [1, 2].map(|offset| latency(2 * index + offset) - bare);
        show(&format!("{count} on {path}: the conditions add"), lifted, "ms");
        show("  the call adds", called, "ms");
        judge("  the conditions over the call", lifted / called, "", ..=1.0);
    }
}

/// It refuses the Pods in one namespace that meet the condition.
fn refusing(namespace: &str, number: usize, condition: &str) -> Value {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule("", "pods")], "namespaceSelector": selector},
        "matchConditions": [{"name": "chosen", "expression": condition}],
    });
    with(policy(&format!("{namespace}-{number}"), "false"), &json!({"spec": spec}))
}
