//! An installation beside the other writers of its registration, and beside users' own Helm releases.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    helm::{helm, text},
    release::{CONFIGURATIONS, Release},
};
use crate::support::{
    Cluster, Lanyard, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{self, annotation, database, labels, namespace, policy, readiness, secret, with},
    wait_until,
};

const VALIDATING: &str = CONFIGURATIONS[1];

fn installed() -> (Release, [Lanyard; 1]) {
    let release = Release::on(Cluster::start());
    release.cluster.create(&namespace("shop")).ok();
    release.deploy(&json!({"certificate": {"source": "lanyard"}}));
    let pod = [release.pod().started()];
    release.route_to(&pod);
    (release, pod)
}

fn entries(cluster: &Cluster) -> Vec<Value> {
    cluster.get_path(VALIDATING)["webhooks"].as_array().unwrap().clone()
}

#[test]
fn an_entry_goes_whoever_owns_a_field_of_it() {
    let (release, _pod) = installed();
    let cluster = &release.cluster;
    let selecting = |team: &str| {
        let selector = json!({"objectSelector": {"matchLabels": {"team": team}}});
        with(policy(team, "false"), &json!({"spec": {"matchConstraints": selector}}))
    };
    let teams = || -> Vec<Value> {
        let closed = entries(cluster).into_iter().filter(|entry| entry["failurePolicy"] == "Fail");
        closed
            .map(|entry| entry["objectSelector"]["matchExpressions"][0]["values"][0].clone())
            .collect()
    };
    cluster.create(&selecting("first")).ok();
    eventually_eq(teams, &["first"]);

    let mut claims: Vec<_> = entries(cluster)
        .iter()
        .map(|it| json!({"name": it["name"], "clientConfig": {"caBundle": it["clientConfig"]["caBundle"]}}))
        .collect();
    let foreign = json!({"name": "theirs.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1"}, "failurePolicy": "Ignore"});
    claims.push(foreign);
    let claim = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "lanyard"}, "webhooks": claims});
    cluster
        .kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &claim.to_string())
        .ok();

    cluster.delete(&selecting("first")).ok();
    let second = cluster.create(&selecting("second")).ok();
    eventually_eq(teams, &["second"]);
    eventually_eq(|| readiness(&cluster.get(&second)), &"True InForce");
    let labelled = with(secret("a", "x"), &json!({"metadata": {"labels": {"team": "second"}}}));
    wait_until("the denial", || cluster.dry_run(&labelled).message().ends_with("not second"));
    let names: Vec<_> = entries(cluster).iter().map(|it| text(&it["name"]).to_owned()).collect();
    assert_eq!(names[..2], ["anchor.lanyard.dev", "theirs.example.com"]);
}

#[test]
fn writing_back_against_another_editor_backs_off() {
    let (release, [pod]) = installed();
    let cluster = &release.cluster;
    for path in CONFIGURATIONS {
        let opt_out = annotation(&cluster.get_path(path), "admissions.enforcer/disabled");
        assert_eq!(opt_out.as_deref(), Some("true"));
    }
    wait_until("the registration", || entries(cluster).len() > 1);
    let exclusion = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
    let is_edited =
        |entry: &Value| entry["namespaceSelector"].to_string().contains("control-plane");
    // A stand-in for AKS's admissions enforcer, but for its opt-out. Returns whether it had to edit.
    let enforce = || {
        let mut stored = cluster.get_path(VALIDATING);
        let all = stored["webhooks"].as_array_mut().unwrap().iter_mut();
        let lacking: Vec<_> = all.filter(|entry| !is_edited(entry)).collect();
        if lacking.is_empty() {
            return false;
        }
        for entry in lacking {
            let before = entry["namespaceSelector"]["matchExpressions"].as_array().cloned();
            let after = before.into_iter().flatten().chain([exclusion.clone()]);
            entry["namespaceSelector"]["matchExpressions"] = after.collect();
        }
        cluster.send("PUT", VALIDATING, &[("content-type", "application/json")], &stored).is_ok()
    };
    let (started, mut edits) = (Instant::now(), 0);
    wait_until("the third pause", || {
        edits += u32::from(enforce());
        pod.log().contains(r#""seconds":32"#)
    });
    assert!(edits <= 4 && started.elapsed() >= Duration::from_secs(10), "{edits} edits");
    wait_until("the edit to stand", || !enforce());

    // A change of the rules does not wait.
    let new = cluster.create(&policy("new", "false")).ok();
    wait_until("the denial", || cluster.dry_run(&secret("a", "x")).message().ends_with("not new"));
    eventually_eq(|| readiness(&cluster.get(&new)), &"True InForce");
}

#[test]
fn helm_renames_and_uninstalls_a_guarded_secret_that_allows_it() {
    let mut shop = Shop::on(Cluster::start());
    let strict = json!({"name": "strict", "paths": ["$.spec.login"], "whenMissing": "Deny", "whenDeleted": "Deny"});
    let tracker = objects::tracker_with(&json!([strict]));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    shop.start_lanyard();
    let chart = TempDir::new().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")
        .unwrap();
    let run = |arguments: &[&str]| {
        let scope = ["--kubeconfig", &shop.cluster.path("kubeconfig"), "--namespace", "shop"];
        helm(&[&scope, arguments].concat(), "")
    };
    let upgrade = |name: &str, key: &str, annotations: Value| {
        let mut login = with(secret(name, ""), &json!({"stringData": null, "data": {key: "eA=="}}));
        login["metadata"]["annotations"] = annotations;
        let user =
            with(database(name, &[]), &json!({"spec": {"login": {"name": name, "key": key}}}));
        for (file, object) in [("secret", &login), ("user", &user)] {
            let text = serde_saphyr::to_string(object).unwrap();
            fs::write(chart.path().join(format!("templates/{file}.yaml")), text).unwrap();
        }
        let ran = run(&["upgrade", "--install", "app", chart.path().to_str().unwrap()]);
        wait_until("the guard", || {
            labels(&shop.cluster.get(&login)).contains_key("lanyard.dev/guarded")
        });
        shop.settle();
        ran
    };
    let allowed = || json!({"lanyard.dev/allow-delete": "true"});
    let keys = |name: &str| shop.cluster.get(&secret(name, ""))["data"].take();

    upgrade("a", "old", json!({})).ok();
    assert_contains(&upgrade("a", "new", json!({})).stderr, "lanyard.dev/allow-delete=true");
    upgrade("a", "new", allowed()).ok();
    assert_eq!(keys("a"), json!({"new": "eA=="}));
    upgrade("b", "new", allowed()).ok();
    assert_eq!((keys("a"), keys("b")), (Value::Null, json!({"new": "eA=="})));
    run(&["uninstall", "app"]).ok();
    assert_eq!(keys("b"), Value::Null);
}
