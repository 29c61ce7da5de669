//! The chart's RBAC is enough for what is switched on, and users can add to it.

use std::fs;

use serde_json::{Value, json};

use super::{
    helm::{of_kind, render, text},
    release::Release,
};
use crate::support::{
    Cluster, assert_contains, eventually_eq, needed_corpus,
    objects::{crd, database, labels, namespace, readiness, secret, stand_in_crds, tracker, with},
    project_path, wait_until,
};

fn values(more: &Value) -> Value {
    with(json!({"certificate": {"source": "lanyard"}}), more)
}

/// Runs `act` beside a new process, which has no watch left from wider permissions.
fn with_a_pod(release: &Release, act: impl FnOnce()) {
    let pod = [release.pod().started()];
    release.route_to(&pod);
    act();
    // Killed, with its Lease, so that nobody waits for either.
    drop(pod);
    release.cluster.kubectl(&["delete", "lease", "lanyard", "-n", "lanyard-system"], "").ok();
}

#[test]
fn policies_need_no_secrets_and_a_missing_rule_can_be_added() {
    let release = Release::on(Cluster::start_with_controllers());
    let cluster = &release.cluster;
    cluster.create(&namespace("shop")).ok();
    release.deploy(&values(&json!({"rbac": {"secrets": false}})));
    with_a_pod(&release, || {
        wait_until("a warning", || {
            let warnings = cluster.dry_run(&secret("weak", "changeme")).warnings;
            warnings.concat().contains("placeholder-values")
        });
    });
    // The audit asks, and then says in each policy's status that it may not.
    let mut refusals = release.refusals();
    refusals.retain(|request| !request.ends_with("/api/v1/secrets?&limit=50\""));
    assert_eq!(refusals, [""; 0]);

    release.deploy(&values(&json!({"rbac": {"generate": ["networkpolicies.networking.k8s.io"]}})));
    let example = project_path("examples/generate/network-policy.yaml");
    cluster.kubectl(&["create", "-f", example.to_str().unwrap()], "").ok();
    let team =
        cluster.patch(&namespace("shop"), &json!({"metadata": {"labels": {"team": "a"}}})).ok();
    with_a_pod(&release, || {
        let policies =
            || cluster.kubectl(&["get", "networkpolicies", "-n", "shop", "-o", "name"], "").ok();
        wait_until("the NetworkPolicy", || !policies().is_empty());
        wait_until("the label", || {
            labels(&cluster.get(&team)).contains_key("tracker.lanyard.dev/network-policy")
        });
        cluster.patch(&team, &json!({"metadata": {"labels": {"team": null}}})).ok();
        wait_until("it to go", || policies().is_empty());
    });

    cluster.install_crd(&crd("Database", "Namespaced"));
    let parent = cluster.create(&database("orders", &["db"])).ok();
    with_a_pod(&release, || {
        cluster.create(&tracker()).ok();
        let advice = || advised_rules(&cluster.get(&tracker()));
        wait_until("a rule to add", || !advice().is_empty());
        assert_contains(&readiness(&cluster.get(&tracker())), "False");

        // Each rule must do as it is printed. A refused patch may show only once the list works.
        let mut granted = Vec::new();
        wait_until("the advice to mend the Tracker", || {
            for rule in advice() {
                if !granted.contains(&rule) {
                    assert_eq!(rule["resources"], json!(["databases"]));
                    cluster.create(&aggregated(granted.len(), &rule)).ok();
                    granted.push(rule);
                }
            }
            readiness(&cluster.get(&tracker())).starts_with("True")
                && labels(&cluster.get(&parent)).contains_key("tracker.lanyard.dev/databases")
        });
    });
}

fn advised_rules(tracker: &Value) -> Vec<Value> {
    let lists = ["conditions", "problems"].map(|list| tracker["status"][list].as_array());
    let messages = lists.into_iter().flatten().flatten().filter_map(|it| it["message"].as_str());
    messages
        .filter_map(|message| message.split_once("add the rule ")?.1.split_inclusive('}').next())
        .map(|rule| serde_saphyr::from_str(rule).unwrap())
        .collect()
}

fn aggregated(number: usize, rule: &Value) -> Value {
    let labels = json!({"lanyard.dev/aggregate-to-lanyard": "true"});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": format!("databases-{number}"), "labels": labels},
        "rules": [rule],
    })
}

#[test]
#[ignore = "needs the corpus"]
fn each_shipped_tracker_works_with_only_its_own_rules() {
    let crds = needed_corpus("crds");
    let release = Release::on(Cluster::start());
    let cluster = &release.cluster;
    release.install_crds(&crds, "");
    for crd in stand_in_crds() {
        cluster.install_crd(&crd);
    }
    let samples: Vec<Value> =
        serde_saphyr::from_str(include_str!("../shipped_trackers/samples.yaml")).unwrap();
    let defaults = fs::read_to_string(project_path("deploy/chart/values.yaml")).unwrap();
    let defaults: Value = serde_saphyr::from_str(&defaults).unwrap();

    for file in defaults["trackers"].as_object().unwrap().keys() {
        let [values, off] = [true, false].map(|on| values(&json!({"trackers": {file: on}})));
        let trackers = of_kind(&render(&values), "Tracker");
        assert!(!trackers.is_empty(), "{file}");
        // Made before the Tracker, so that labelling them takes a patch by the loop.
        let objects: Vec<_> = samples
            .iter()
            .filter(|sample| trackers.iter().any(|it| it["metadata"]["name"] == sample["tracker"]))
            .flat_map(|sample| create_sample(cluster, sample))
            .collect();
        let marked = || {
            let is_marked = |it: &&Value| {
                labels(&cluster.get(it)).keys().any(|key| key.starts_with("tracker.lanyard.dev/"))
            };
            objects.iter().filter(is_marked).count()
        };
        release.deploy(&values);
        with_a_pod(&release, || {
            for tracker in &trackers {
                wait_until(file, || readiness(&cluster.get(tracker)).starts_with("True"));
            }
            eventually_eq(marked, &objects.len());
            release.deploy(&off);
            eventually_eq(marked, &0);
            wait_until("the record to be cleared", || {
                let record =
                    cluster.get_path("/api/v1/namespaces/lanyard-system/configmaps/lanyard-record");
                let record = record["data"].to_string();
                trackers.iter().all(|it| !record.contains(text(&it["metadata"]["name"])))
            });
        });
        assert_eq!(release.refusals(), [""; 0], "{file}");
    }
    // With the labels gone, the next upgrade takes the rules away.
    release.deploy(&values(&json!({})));
    let least = &of_kind(&render(&values(&json!({}))), "ClusterRole")[0];
    assert_eq!(cluster.get(least)["rules"], least["rules"]);
}

/// Creates the parent and its related objects, and returns those that get labels.
fn create_sample(cluster: &Cluster, sample: &Value) -> Vec<Value> {
    let home = sample["namespace"].as_str().unwrap_or(text(&sample["tracker"]));
    cluster.create(&namespace(home)).ok();
    let related = sample["related"].as_array().unwrap().iter().map(|related| {
        let kind = related["kind"].as_str().unwrap_or("Secret");
        let metadata = json!({"namespace": home, "name": related["name"]});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"password": "b2xk"}})
    });
    let scope = (sample["parent"]["kind"] != "ClusterIssuer").then_some(home);
    let parent = with(
        sample["parent"].clone(),
        &json!({"metadata": {"name": "sample", "namespace": scope}}),
    );
    let mut created: Vec<_> = related.chain([parent]).map(|it| cluster.create(&it).ok()).collect();
    created.pop_if(|_| sample["unlabelled"] == true);
    created
}
