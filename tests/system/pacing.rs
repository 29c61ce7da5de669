//! The budget, and the rollouts that `restart` causes. The simulation has the other rules about time.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, eventually_eq,
    objects::{self, REVISION, annotation, database, secret, with},
    wait_until,
};

/// With the Tracker in the cluster, so that it has a status.
fn paced_shop(arguments: &[&str]) -> Shop {
    let mut shop = Shop::on(Cluster::start());
    shop.cluster.install_lanyard_crds();
    shop.cluster.create(&objects::tracker()).ok();
    shop.lanyard = Lanyard::in_cluster(&shop.cluster).with_arguments(arguments);
    shop.start_lanyard();
    shop
}

fn problems(shop: &Shop) -> Vec<Value> {
    shop.cluster.problems("databases")
}

/// Restarts Lanyard without its limits, and returns when it has done all that it owed.
fn catch_up(shop: &mut Shop) {
    shop.lanyard.stop();
    shop.lanyard = Lanyard::in_cluster(&shop.cluster);
    shop.start_lanyard();
    shop.settle();
}

#[test]
fn the_budget_holds_wake_ups_back_and_none_is_lost() {
    let mut shop = paced_shop(&["--wake-budget", "3/1h"]);
    let (first, db) = shop.add_pair("parent-0", "db");
    let create = |number| shop.cluster.create(&database(&format!("parent-{number}"), &["db"])).ok();
    let mut parents: Vec<_> = (1..8).map(create).collect();
    parents.push(first);
    assert!(parents.iter().all(|parent| annotation(&shop.cluster.get(parent), REVISION).is_some()));
    let wakes =
        |shop: &Shop| parents.iter().map(|parent| shop.writes_to(parent)).collect::<Vec<_>>();
    shop.rotate(&db, "two");
    eventually_eq(
        || problems(&shop).iter().filter(|problem| problem["reason"] == "Throttled").count(),
        &5,
    );
    eventually_eq(|| wakes(&shop).iter().sum::<usize>(), &3);
    assert_eq!(shop.lanyard.metric("lanyard_delayed_wakeups{reason=\"Throttled\"}"), 5);

    catch_up(&mut shop);
    assert_eq!(wakes(&shop), [1; 8]);
}

#[test]
fn a_deployment_rolls_once_for_each_real_change_and_for_nothing_else() {
    let mut shop = Shop::on(Cluster::start_with_controllers());
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"setAnnotation": null, "restart": {}},
    });
    shop.lanyard.write(
        "policies/web.json",
        &with(objects::tracker(), &json!({"metadata": {"name": "web"}, "spec": spec})).to_string(),
    );
    let db = shop.cluster.create(&secret("db", "one")).ok();
    let mut web = objects::deployment("web", "db");
    let variable = json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
    web["spec"]["template"]["spec"]["containers"] =
        json!([{"name": "web", "image": "web:1", "env": [variable]}]);
    let kubectl = |shop: &Shop, arguments: &[&str]| {
        shop.cluster.kubectl(&[&["-n", "shop"], arguments].concat(), &web.to_string()).ok()
    };
    let replica_sets = |shop: &Shop| {
        shop.settle();
        wait_until("the controller", || {
            let web = shop.cluster.get(&web);
            web["status"]["observedGeneration"] == web["metadata"]["generation"]
        });
        shop.cluster.get_path("/apis/apps/v1/replicasets")["items"].as_array().unwrap().len()
    };
    kubectl(&shop, &["apply", "-f", "-"]);
    shop.start_lanyard();
    assert_eq!(replica_sets(&shop), 1, "install");
    shop.rotate(&db, "two");
    assert_eq!(replica_sets(&shop), 2, "a real change");
    shop.cluster.patch(&db, &json!({"stringData": {"unused": "x"}})).ok();
    for command in [&["apply"][..], &["apply", "--server-side"], &["replace"]] {
        kubectl(&shop, &[command, &["-f", "-"]].concat());
    }
    assert_eq!(replica_sets(&shop), 2, "an unused key, and Git applied again");

    shop.lanyard.stop();
    shop.rotate(&db, "three");
    shop.rotate(&db, "four");
    shop.start_lanyard();
    assert_eq!(replica_sets(&shop), 3, "downtime");

    // Older pods would read today's Secret too, so there is nothing to go back to.
    kubectl(&shop, &["rollout", "undo", "deployment/web"]);
    assert_eq!(replica_sets(&shop), 3, "undoing a restart");
    kubectl(&shop, &["set", "image", "deployment/web", "web=web:2"]);
    assert_eq!(replica_sets(&shop), 4);
    shop.rotate(&db, "five");
    assert_eq!(replica_sets(&shop), 5);
    kubectl(&shop, &["rollout", "undo", "deployment/web", "--to-revision=1"]);
    assert_eq!(replica_sets(&shop), 6, "undoing a release is one rollout");
    assert_eq!(
        shop.cluster.get(&web)["spec"]["template"]["spec"]["containers"][0]["image"],
        "web:1"
    );

    shop.cluster.delete(&db).ok();
    assert_eq!(replica_sets(&shop), 6, "new pods could not start");
    shop.cluster.create(&secret("db", "six")).ok();
    assert_eq!(replica_sets(&shop), 7);
}

#[test]
fn an_operator_that_reverts_a_restart_is_reported_and_not_fought() {
    let shop = paced_shop(&[]);
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"setAnnotation": null, "restart": {}},
    });
    let tracker = with(objects::tracker(), &json!({"metadata": {"name": "web"}, "spec": spec}));
    shop.cluster.create(&tracker).ok();
    let (owner, db) = shop.add_pair("orders", "db");
    let uid = &shop.cluster.get(&owner)["metadata"]["uid"];
    let owners = json!([{"apiVersion": "example.com/v1", "kind": "Database", "name": "orders", "uid": uid, "controller": true}]);
    let web =
        with(objects::deployment("web", "db"), &json!({"metadata": {"ownerReferences": owners}}));
    wait_until("the registration", || {
        annotation(&shop.cluster.dry_run(&web).ok(), "revision.lanyard.dev/web").is_some()
    });
    shop.cluster.create(&web).ok();
    let is_stamped =
        || shop.cluster.get(&web)["spec"]["template"]["metadata"]["annotations"].is_object();
    shop.rotate(&db, "two");
    wait_until("the restart", is_stamped);

    shop.cluster.kubectl(&["replace", "-f", "-"], &web.to_string()).ok();
    assert_eq!(shop.cluster.problem_with("web", "does not put it back")["reason"], "Reverted");
    shop.settle();
    assert_eq!((is_stamped(), shop.writes_to(&web)), (false, 1));
    shop.rotate(&db, "three");
    eventually_eq(|| (is_stamped(), shop.cluster.problems("web").len()), &(true, 0));
}
