//! What the webhook configurations ask for, and what still works while Lanyard is down.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{self, config_map, database, policy, rule, secret, with},
    wait_until,
};

/// Each webhook's failure policy and resources, as `Ignore: secrets databases`.
fn webhooks(cluster: &Cluster, kind: &str) -> BTreeMap<String, String> {
    let configuration = cluster.get_path(&format!(
        "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/lanyard"
    ));
    assert_eq!(configuration["metadata"]["name"], "lanyard");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let summary = |webhook: &Value| {
        let resources: Vec<_> = webhook["rules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| text(&rule["resources"][0]))
            .collect();
        (
            text(&webhook["name"]),
            format!("{}: {}", text(&webhook["failurePolicy"]), resources.join(" ")),
        )
    };
    configuration["webhooks"].as_array().into_iter().flatten().map(summary).collect()
}

fn expected<const N: usize>(webhooks: [(&str, &str); N]) -> BTreeMap<String, String> {
    webhooks
        .into_iter()
        .map(|(lane, summary)| (format!("{lane}.lanyard.dev"), summary.to_owned()))
        .collect()
}

#[test]
fn rules_name_just_the_kinds_in_use() {
    let shop = Shop::open();
    let (mutating, validating) =
        (|| webhooks(&shop.cluster, "mutating"), || webhooks(&shop.cluster, "validating"));
    assert_eq!(
        mutating(),
        expected([
            ("tracking", "Ignore: secrets databases"),
            ("own-writes", "Ignore: secrets databases")
        ])
    );
    assert_eq!(
        validating(),
        expected([
            ("tracking", "Ignore: databases"),
            ("guard", "Ignore: secrets"),
            ("definitions", "Ignore: *")
        ])
    );

    let warning = json!({"spec": {"validationActions": ["Warn"], "matchConstraints": {"resourceRules": [rule("", "configmaps")]}}});
    shop.lanyard.write(
        "policies/two.json",
        &format!("{}{}", policy("denying", "true"), with(policy("warning", "true"), &warning)),
    );
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    eventually_eq(
        validating,
        &expected([
            ("closed", "Fail: secrets"),
            ("closed.fail-open", "Ignore: secrets"),
            ("open", "Ignore: configmaps"),
            ("definitions", "Ignore: *"),
        ]),
    );
    assert_eq!(mutating(), expected([]));
}

#[test]
fn an_outage_blocks_only_what_a_fail_closed_policy_covers() {
    let mut shop = Shop::on(Cluster::start_with_controllers());
    let guarded = json!({"spec": {"matchConstraints": {
        "namespaceSelector": {"matchLabels": {"guarded": "yes"}},
        "excludeResourceRules": [with(rule("", "secrets"), &json!({"resourceNames": ["break-glass"], "scope": "Namespaced"}))],
    }}});
    shop.lanyard
        .write("policies/guarded.json", &with(policy("guarded", "true"), &guarded).to_string());
    shop.start_lanyard();
    shop.cluster
        .create(&with(
            objects::namespace("vault"),
            &json!({"metadata": {"labels": {"guarded": "yes"}}}),
        ))
        .ok();
    let in_vault = |object| with(object, &json!({"metadata": {"namespace": "vault"}}));
    shop.cluster.create(&in_vault(secret("before", "x"))).ok();

    shop.lanyard.stop();
    let blocked = shop.cluster.create(&in_vault(secret("during", "x")));
    assert_eq!(blocked.code, 500);
    assert_contains(blocked.message(), "failed calling webhook \"closed-");
    for passing in [
        in_vault(secret("break-glass", "x")),
        in_vault(config_map("a", &json!({}))),
        secret("db", "x"),
        database("orders", &["db"]),
    ] {
        shop.cluster.create(&passing).ok();
    }
    shop.cluster.delete(&objects::namespace("vault")).ok();
    eventually_eq(|| shop.cluster.get(&objects::namespace("vault"))["code"].clone(), &404);
}

#[test]
fn a_policy_that_denies_everything_locks_nobody_out() {
    let mut shop = Shop::on(Cluster::start());
    shop.cluster.install_lanyard_crds();
    shop.start_lanyard();
    let (parent, db) = shop.add_pair("orders", "db");
    shop.lanyard.stop();
    shop.rotate(&db, "second-password");
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
    let lockdown = with(
        policy("lockdown", "false"),
        &json!({"spec": {"matchConstraints": {"resourceRules": [everything]}}}),
    );
    let probe = config_map("probe", &json!({}));
    shop.cluster.create(&lockdown).ok();
    // An invalid Tracker keeps the wake-up owed until the lockdown is in force.
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster
        .create(&with(
            objects::tracker(),
            &json!({"spec": {"references": [{"name": "a", "paths": ["broken"]}]}}),
        ))
        .ok();
    shop.lanyard.start();
    wait_until("the lockdown", || shop.cluster.dry_run(&probe).message().ends_with("not lockdown"));
    assert_eq!(shop.stamp(&parent), None);

    shop.cluster.patch(&objects::tracker(), &objects::tracker()).ok();
    wait_until("Lanyard's own write to pass", || shop.stamp(&parent).is_some());
    let as_person = [
        "--kubeconfig",
        &shop.cluster.service_account(),
        "-n",
        "shop",
        "label",
        "secret",
        "db",
        "a=b",
    ];
    assert_contains(&shop.cluster.kubectl(&as_person, "").stderr, "not lockdown");

    shop.lanyard.stop();
    assert_contains(shop.cluster.dry_run(&probe).message(), "failed calling webhook");
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "shop", "name": "leader"}});
    shop.cluster.create(&lease).ok();
    shop.cluster
        .create(&with(
            secret("webhook-tls", "x"),
            &json!({"metadata": {"namespace": "lanyard-system"}}),
        ))
        .ok();
    shop.lanyard.start();
    shop.cluster.delete(&lockdown).ok();
    wait_until("the lockdown to end", || shop.cluster.dry_run(&probe).is_ok());
}

#[test]
fn each_policy_gets_the_version_that_it_was_written_for() {
    let cluster = Cluster::start();
    let on_version = |version: &str, expression: &str| {
        let rule = with(
            rule("autoscaling", "horizontalpodautoscalers"),
            &json!({"apiVersions": [version]}),
        );
        with(
            policy(version, expression),
            &json!({"spec": {"validationActions": ["Warn"], "matchConstraints": {"resourceRules": [rule]}}}),
        )
    };
    let v1 = on_version("v1", "object.spec.targetCPUUtilizationPercentage < 90");
    let v2 = on_version("v2", "object.spec.metrics[0].resource.target.averageUtilization < 90");
    let _lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/both.json", format!("{v1}{v2}"))
        .started();
    let scaler = json!({
        "apiVersion": "autoscaling/v1",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": "default", "name": "web"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3, "targetCPUUtilizationPercentage": 95},
    });
    let warnings =
        || cluster.dry_run(&scaler).warnings.into_iter().collect::<std::collections::BTreeSet<_>>();
    eventually_eq(
        warnings,
        &["v1", "v2"]
            .map(|name| format!("Validation failed for AdmissionPolicy '{name}': not {name}"))
            .into(),
    );
}

#[test]
fn readiness_waits_for_the_definitions_and_a_missing_permission_shows_with_its_rule() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    cluster.install_crd(&objects::crd("Database", "Namespaced"));
    let tracker = cluster.create(&objects::tracker()).ok();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "create", "patch"]},
        {"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["list", "watch"]},
    ]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "limited"}, "rules": rules});
    cluster.create(&role).ok();
    cluster
        .kubectl(
            &["create", "clusterrolebinding", "limited", "--clusterrole=limited", "--user=limited"],
            "",
        )
        .ok();
    let kubeconfig = std::fs::read_to_string(cluster.path("kubeconfig"))
        .unwrap()
        .replace("{token:", "{as: limited, token:");
    let mut lanyard = Lanyard::standalone()
        .with_file("kubeconfig", kubeconfig)
        .with_arguments(&["--kubeconfig", "kubeconfig"]);
    lanyard.spawn();
    wait_until("the cause", || {
        lanyard.admin("/readyz").1.contains("cannot list resource \"trackers\"")
    });
    assert_eq!(lanyard.admin("/healthz"), (200, "ok\n".to_owned()));
    assert_eq!(lanyard.admin("/readyz").0, 503);

    let mut rules = rules;
    rules[1]["apiGroups"] = json!(["example.com", "lanyard.dev"]);
    cluster.patch(&role, &json!({"rules": rules})).ok();
    eventually_eq(|| objects::readiness(&cluster.get(&tracker)), &"False WatchFailed");
    assert_contains(
        cluster.get(&tracker)["status"]["conditions"][0]["message"].as_str().unwrap(),
        r#"add the rule {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch]}"#,
    );
    let is_healthy =
        || lanyard.admin("/metrics").1.contains("lanyard_watch_healthy{kind=\"Secret\"} 1");
    assert_eq!((lanyard.admin("/readyz").0, is_healthy()), (200, false));

    cluster
        .patch(&role, &json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}))
        .ok();
    wait_until("the watch", is_healthy);
    eventually_eq(|| objects::readiness(&cluster.get(&tracker)), &"True InForce");
}

#[test]
fn kube_system_is_judged_while_lanyard_is_up_and_passes_while_it_is_down() {
    let cluster = Cluster::start();
    for name in ["shop", "exempt"] {
        cluster.create(&objects::namespace(name)).ok();
    }
    let appending = "[JSONPatch{op: 'add', path: '/metadata/labels/seen', value: object.metadata.labels.seen + 'x'}]";
    let spec = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule("", "pods"), rule("rbac.authorization.k8s.io", "clusterroles")]},
        "matchConditions": [{"name": "a", "expression": "object.metadata.?labels.seen.hasValue()"}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": appending}}],
    }});
    let mut lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/a.json", with(policy("good", "object.metadata.name == 'good'"), &spec))
        .with_arguments(&["--exempt-namespaces=exempt"])
        .started();
    let pod = |namespace: &str, name: &str| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {"seen": "x"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}})
    };
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "good", "labels": {"seen": "x"}}});
    let seen = |object: &Value| objects::labels(&cluster.dry_run(object).ok())["seen"].clone();
    for namespace in ["shop", "kube-system"] {
        wait_until("a denial", || {
            cluster.dry_run(&pod(namespace, "bad")).message().ends_with("not good")
        });
        eventually_eq(|| seen(&pod(namespace, "good")), &"xx");
    }
    assert_eq!([&role, &pod("exempt", "bad")].map(seen), ["xx", "x"]);

    lanyard.stop();
    for blocked in [&pod("shop", "good"), &role] {
        assert_contains(
            cluster.dry_run(blocked).message(),
            "failed calling webhook \"closed.lanyard.dev",
        );
    }
    assert_eq!([&pod("kube-system", "bad"), &pod("exempt", "bad")].map(seen), ["x", "x"]);
    let misplaced = ["uninstall", "--kubeconfig", &cluster.path("kubeconfig"), "-n", "exempt"];
    assert_contains(&Lanyard::command(&misplaced, "").stderr, "installed in lanyard-system");

    lanyard.with_arguments(&["--fail-open-namespaces="]).started().stop();
    wait_until("kube-system to fail closed", || {
        cluster.dry_run(&pod("kube-system", "good")).message().contains("failed calling webhook")
    });
}
