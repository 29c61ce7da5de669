//! References across namespaces.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, eventually_eq,
    objects::{self, Labels, database, in_namespace, labels, namespace, secret, with},
    wait_until,
};

#[test]
fn a_grant_brings_a_secret_into_reach_and_its_withdrawal_takes_it_out() {
    let mut shop = Shop::on(Cluster::start());
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster.install_lanyard_crds();
    let shared = json!({"name": "shared", "paths": ["$.spec.shared"], "reach": "Granted", "whenDeleted": "Deny"});
    let tracker = shop.cluster.create(&objects::tracker_with(&json!([shared]))).ok();
    shop.start_lanyard();
    shop.cluster.create(&namespace("vault")).ok();
    let tls = shop.cluster.create(&in_namespace("vault", secret("tls", "one"))).ok();
    let naming = |name: &str| {
        with(
            database("orders", &[]),
            &json!({"spec": {"shared": {"namespace": "vault", "name": name}}}),
        )
    };

    let refusal = "spec.shared: Secret vault/tls is in another namespace, and no ReferenceGrant there allows it";
    let for_absent = shop.cluster.dry_run(&naming("absent")).warnings.concat();
    let reply = shop.cluster.create(&naming("tls"));
    assert_eq!(reply.warnings, [format!("Tracker 'databases': {refusal}")]);
    assert_eq!(reply.warnings, [for_absent.replace("absent", "tls")]);
    let parent = reply.ok();
    let problems = || {
        let mut problems = shop.cluster.get(&tracker)["status"]["problems"].take();
        problems
            .get_mut(0)
            .map(|first| first.as_object_mut().unwrap().remove("lastAttemptTime").unwrap());
        problems
    };
    let refused = json!([{"parent": "shop/orders", "reason": "Forbidden", "message": refusal}]);
    eventually_eq(problems, &refused);
    let status = &shop.cluster.get(&tracker)["status"];
    assert_eq!([&status["parents"], &status["failingParents"]], [1, 1]);
    shop.lanyard.wait_for_log(
        "WARN a reference is not followed tracker=\"databases\" parent=\"Database shop/orders\"",
    );
    assert_eq!(labels(&parent), objects::parent_labels(&[]));
    assert!(
        shop.cluster
            .requests_by("lanyard")
            .iter()
            .all(|event| event["objectRef"]["namespace"] != "vault")
    );

    let crd = objects::foreign_crd("gateway.networking.k8s.io/v1", "ReferenceGrant", "Namespaced");
    shop.cluster.install_crd(&crd);
    let grant = json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "ReferenceGrant",
        "metadata": {"namespace": "vault", "name": "shop"},
        "spec": {"from": [{"group": "example.com", "kind": "Database", "namespace": "shop"}], "to": [{"group": "", "kind": "Secret", "name": "tls"}]},
    });
    shop.cluster.create(&grant).ok();
    eventually_eq(problems, &Value::Null);
    wait_until("the wake-up and the guard", || {
        shop.stamp(&parent).is_some()
            && labels(&shop.cluster.get(&tls)).contains_key("lanyard.dev/guarded")
    });
    assert_eq!(labels(&shop.cluster.get(&parent)).len(), 2);
    let denial = shop.cluster.delete(&tls);
    assert!(
        denial
            .message()
            .contains("Secret vault/tls is needed by 1 parent in another namespace; to allow"),
        "{denial:?}"
    );

    shop.cluster
        .patch(&grant, &json!({"spec": {"to": [{"group": "", "kind": "Secret", "name": "other"}]}}))
        .ok();
    eventually_eq(problems, &refused);
    eventually_eq(|| labels(&shop.cluster.get(&tls)), &Labels::new());
    eventually_eq(|| labels(&shop.cluster.get(&parent)), &objects::parent_labels(&[]));
    shop.cluster.delete(&tls).ok();
}

#[test]
fn a_parent_reads_its_own_namespace_and_is_refused_another_out_loud() {
    let shop = Shop::with_references(&json!([
        {"name": "home", "kind": "Namespace", "paths": ["$.spec.namespace"], "whenForbidden": "Deny"},
        {"name": "open", "paths": ["$.spec.anywhere"], "reach": "Anywhere"},
    ]));
    let with_spec = |spec: Value| with(database("orders", &[]), &json!({"spec": spec}));
    let own = shop.cluster.dry_run(&with_spec(json!({"namespace": "shop"})));
    assert_eq!((own.code, own.warnings.len()), (201, 0));
    for name in ["default", "absent"] {
        let other = shop.cluster.dry_run(&with_spec(json!({"namespace": name})));
        let refusal = format!(
            "spec.namespace: Namespace {name} is outside the parent's namespace, so it is not tracked"
        );
        assert!(other.code == 403 && other.message().ends_with(&refusal), "{other:?}");
    }
    let far = shop.cluster.create(&in_namespace("default", secret("far", "one"))).ok();
    shop.cluster
        .create(&with_spec(json!({"anywhere": {"namespace": "default", "name": "far"}})))
        .ok();
    wait_until("the label", || !labels(&shop.cluster.get(&far)).is_empty());
}
