//! Owner labels, and the labels that a Tracker adds.

use serde_json::{Value, json};

use crate::support::{
    Shop, eventually_eq,
    objects::{Labels, annotation, database, in_namespace, labels, namespace, secret, with},
    wait_until,
};

fn writing(name: &str, output: &str) -> Value {
    with(database(name, &[]), &json!({"spec": {"secretName": output}}))
}

fn owner(object: &Value) -> Value {
    annotation(object, "lanyard.dev/owner")
        .map_or(Value::Null, |record| serde_json::from_str(&record).unwrap())
}

#[test]
fn an_output_names_its_oldest_claimant_and_wakes_only_its_readers() {
    let shop = Shop::with_references(
        &json!([{"name": "result", "paths": ["$.spec.secretName"], "role": "Output", "whenDeleted": "Deny"}]),
    );
    let reply = shop.cluster.create(&writing("writer", "result"));
    assert_eq!(reply.warnings, [""; 0], "an Output need not exist");
    let writer = reply.ok();
    let reader = shop.cluster.create(&database("reader", &["result"])).ok();
    shop.settle();

    let result = shop.cluster.create(&secret("result", "one")).ok();
    let record = |parent: &Value| {
        let metadata = &parent["metadata"];
        json!({"group": "example.com", "kind": "Database", "namespace": "shop", "name": metadata["name"], "uid": metadata["uid"], "tracker": "databases", "role": "Output"})
    };
    assert_eq!(owner(&result), record(&writer));
    let owner_labels = ["group", "kind", "namespace", "name"]
        .map(|field| labels(&result)[&format!("lanyard.dev/owner-{field}")].clone());
    assert_eq!(owner_labels, ["example.com", "Database", "shop", "writer"]);
    assert!(
        result["metadata"]["ownerReferences"].is_null()
            && !labels(&result).contains_key("lanyard.dev/guarded")
    );
    shop.rotate(&result, "two");
    shop.settle();
    assert!(shop.stamp(&writer).is_none() && shop.stamp(&reader).is_some());

    let rival = shop.cluster.create(&writing("another", "result"));
    assert_eq!(
        rival.warnings,
        ["Tracker 'databases': Secret shop/result is already the output of Database shop/writer"]
    );
    shop.settle();
    assert_eq!(owner(&shop.cluster.get(&result)), record(&writer));
    shop.cluster.delete(&writer).ok();
    eventually_eq(|| owner(&shop.cluster.get(&result)), &record(&rival.body));
    shop.cluster.delete(&rival.body).ok();
    eventually_eq(
        || labels(&shop.cluster.get(&result)),
        &crate::support::objects::tracked_secret_labels("result"),
    );
    assert_eq!(owner(&shop.cluster.get(&result)), Value::Null);
}

#[test]
fn the_longest_names_copies_and_restores_get_valid_and_true_owners() {
    let shop = Shop::with_references(
        &json!([{"name": "result", "paths": ["$.spec.secretName"], "role": "Output", "whenClaimed": "Deny"}]),
    );
    let (space, name) = ("n".repeat(63), "a".repeat(253));
    shop.cluster.create(&namespace(&space)).ok();
    let manifest = in_namespace(&space, writing(&name, &name));
    let output = shop.cluster.create(&in_namespace(&space, secret(&name, "one"))).ok();
    let parent = shop.cluster.create(&manifest).ok();
    eventually_eq(|| owner(&shop.cluster.get(&output))["name"].clone(), &name);
    let backup = shop.cluster.get(&output);
    assert_eq!(labels(&backup)["lanyard.dev/owner-namespace"], space);
    assert_eq!(labels(&backup)["lanyard.dev/owner-name"].len(), 63);
    assert_eq!(shop.cluster.create(&in_namespace(&space, writing("late", &name))).code, 403);

    let as_new = |object: &Value, name: &str| {
        with(
            object.clone(),
            &json!({"metadata": {"name": name, "uid": null, "resourceVersion": null}}),
        )
    };
    let copy = shop.cluster.create(&as_new(&backup, "copy")).ok();
    assert_eq!((labels(&copy), owner(&copy)), (Labels::new(), Value::Null));

    shop.cluster.delete(&parent).ok();
    shop.cluster.delete(&output).ok();
    let restored = shop.cluster.create(&as_new(&parent, &name)).ok();
    shop.cluster.create(&as_new(&backup, &name)).ok();
    eventually_eq(
        || owner(&shop.cluster.get(&output))["uid"].clone(),
        &restored["metadata"]["uid"],
    );
}

#[test]
fn added_labels_come_and_go_and_leave_the_users_own_alone() {
    let added = json!({"cnpg.io/reload": "", "team": "lanyard", "tier": "lanyard"});
    let shop = Shop::with_references(
        &json!([{"name": "watched", "paths": ["$.spec.watched"], "addLabels": added}]),
    );
    let manifest = with(secret("db", "one"), &json!({"metadata": {"labels": {"team": "mine"}}}));
    let db = shop.cluster.create(&manifest).ok();
    let parent = shop
        .cluster
        .create(&with(database("orders", &[]), &json!({"spec": {"watched": "db"}})))
        .ok();
    let state = || {
        let db = shop.cluster.get(&db);
        let mut plain = labels(&db);
        plain.retain(|key, _| !key.contains("lanyard.dev/"));
        (json!(plain), annotation(&db, "lanyard.dev/added-labels").unwrap_or_default())
    };
    let all = (
        json!({"cnpg.io/reload": "", "team": "mine", "tier": "lanyard"}),
        "cnpg.io/reload,tier".to_owned(),
    );
    eventually_eq(state, &all);
    shop.cluster.kubectl(&["replace", "-f", "-"], &manifest.to_string()).ok();
    assert_eq!(state(), all);

    shop.cluster.patch(&db, &json!({"metadata": {"labels": {"tier": "mine"}}})).ok();
    shop.settle();
    assert_eq!(
        state(),
        (
            json!({"cnpg.io/reload": "", "team": "mine", "tier": "mine"}),
            "cnpg.io/reload".to_owned()
        )
    );
    shop.cluster.delete(&parent).ok();
    wait_until("the labels to go", || {
        state() == (json!({"team": "mine", "tier": "mine"}), String::new())
    });
}

#[test]
fn a_label_that_another_tracker_selects_against_comes_to_rest() {
    let unwatched = json!({"matchLabels": {"kind": "key"}, "matchExpressions": [{"key": "watched", "operator": "DoesNotExist"}]});
    let shop = Shop::with_references(&json!([{"name": "keys", "selector": unwatched}]));
    let spec = json!({"references": [{"name": "all", "selector": {"matchLabels": {"kind": "key"}}, "addLabels": {"watched": ""}}], "onChange": null});
    let labeller = with(
        crate::support::objects::tracker(),
        &json!({"metadata": {"name": "labeller"}, "spec": spec}),
    );
    let key = shop
        .cluster
        .create(&with(secret("key", "one"), &json!({"metadata": {"labels": {"kind": "key"}}})))
        .ok();
    shop.cluster.create(&database("monitor", &[])).ok();
    shop.lanyard.write("policies/labeller.json", &labeller.to_string());
    wait_until("the label", || labels(&shop.cluster.get(&key)).contains_key("watched"));
    shop.settle();
    let writes = shop.writes_to(&key);
    shop.settle();
    assert_eq!(shop.writes_to(&key), writes);
}
