//! From nothing to an installation with Lanyard's own CA, through an upgrade, and back.

use serde_json::{Value, json};

use super::{
    helm::{helm_on, of_kind, render},
    leftovers::{leftovers, marks},
    release::{CONFIGURATIONS, Release},
    traffic::{enforced_during, strict_values, violation, wait_for_enforcement},
};
use crate::support::{
    Cluster, Lanyard, assert_contains, curl, eventually_eq,
    objects::{deployment, labels, namespace, readiness, secret, with},
    wait_until,
};

#[test]
fn helm_installs_upgrades_without_a_gap_and_leaves_nothing() {
    let release = Release::on(Cluster::start());
    let cluster = &release.cluster;
    let values = with(strict_values(), &json!({"certificate": {"source": "lanyard"}}));
    cluster.create(&namespace("shop")).ok();
    release.deploy(&values);
    let mut pods = [release.pod().started(), release.pod().started()];
    release.route_to(&pods);
    wait_for_enforcement(cluster);
    default_policies_are_in_force(cluster);
    for pod in &pods {
        let path = cluster.registered_path("validate", "closed");
        let code = |path| curl(&["--insecure", "--data", "{}", &pod.url(path)], b"").0;
        assert_eq!([&path, "/validate/closed", "/validate"].map(code), [400, 403, 403]);
    }

    let restarts = json!({"metadata": {"labels": {"lanyard.dev/restart": "true"}}});
    let tracked = [secret("db", "s3cr3t"), with(deployment("web", "db"), &restarts)];
    let untouched = tracked.each_ref().map(|object| marks(&cluster.create(object).ok()));
    assert_eq!(release.refusals(), [""; 0]);

    let upgrade = json!({"image": "image.invalid/lanyard:2", "trackers": {"workloads": true}});
    let values = with(values, &upgrade);
    enforced_during(cluster, || {
        release.deploy(&values);
        release.roll(&mut pods, || release.pod().started());
        for object in &tracked {
            let label = "tracker.lanyard.dev/deployments";
            wait_until(label, || labels(&cluster.get(object)).contains_key(label));
        }
        helm_and_lanyard_share_no_field(&release, &values);
    });

    alerts_use_metrics_that_exist(&pods);
    an_upgrade_undoes_the_break_glass(&release, &values);

    helm_on(cluster, &["uninstall", "lanyard"], "");
    // Writes pass again before the pods are gone, and the pods cannot undo that.
    wait_until("the policy to lapse", || cluster.dry_run(&violation()).is_ok());
    for pod in &pods {
        pod.terminate();
    }
    assert_eq!(pods.each_mut().map(Lanyard::exit_code), [Some(0); 2]);
    Lanyard::command(&["uninstall", "--crds", "--kubeconfig", &cluster.path("kubeconfig")], "")
        .ok();
    assert_eq!(tracked.each_ref().map(|object| marks(&cluster.get(object))), untouched);
    eventually_eq(|| leftovers(cluster), &[""; 0]);
}

fn default_policies_are_in_force(cluster: &Cluster) {
    let stored = || cluster.get_path("/apis/lanyard.dev/v1alpha1/admissionpolicies");
    wait_until("every policy to be ready", || {
        stored()["items"].as_array().unwrap().iter().all(|it| readiness(it).starts_with("True"))
    });
    let warnings = cluster.dry_run(&secret("weak", "changeme")).warnings;
    assert_contains(&warnings.concat(), "placeholder-values");
}

/// Helm applies on the server without force, so a shared field would fail it or change the object.
fn helm_and_lanyard_share_no_field(release: &Release, values: &Value) {
    let stored = || CONFIGURATIONS.map(|path| release.cluster.get_path(path));
    wait_until("the Trackers' webhooks", || {
        stored().iter().all(|it| it["webhooks"].to_string().contains("tracking.lanyard.dev"))
    });
    let generations = || stored().map(|it| it["metadata"]["generation"].as_u64().unwrap());
    let before = generations();
    release.deploy(values);
    assert_eq!(generations(), before);
}

fn alerts_use_metrics_that_exist(pods: &[Lanyard]) {
    let objects = render(&json!({"prometheusRule": {"enabled": true}}));
    let rules = of_kind(&objects, "PrometheusRule")[0]["spec"].to_string();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with("lanyard_")).collect();
    assert!(!metrics.is_empty());
    for metric in metrics {
        let has_it = |pod: &Lanyard| {
            pod.admin("/metrics")
                .1
                .lines()
                .any(|line| line.split(['{', ' ']).next() == Some(metric))
        };
        wait_until(metric, || pods.iter().any(has_it));
    }
}

fn an_upgrade_undoes_the_break_glass(release: &Release, values: &Value) {
    let cluster = &release.cluster;
    let kinds = "mutatingwebhookconfiguration,validatingwebhookconfiguration";
    cluster.kubectl(&["delete", kinds, "lanyard"], "").ok();
    wait_until("writes to pass", || cluster.dry_run(&violation()).is_ok());
    release.deploy(values);
    wait_for_enforcement(cluster);
}
