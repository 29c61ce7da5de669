//! The guard on deleting what is in use, and the deletions that it must never hold up.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{self, database, in_namespace, labels, namespace, secret, with},
    wait_until,
};

fn guarding_shop() -> Shop {
    let mut shop = Shop::on(Cluster::start_with_controllers());
    let guarded =
        json!([{"name": "guarded", "paths": ["$.spec.guarded[*]"], "whenDeleted": "Deny"}]);
    shop.lanyard.write(TRACKER_FILE, &objects::tracker_with(&guarded).to_string());
    shop.start_lanyard();
    shop
}

fn needing(name: &str, hits: &Value) -> Value {
    with(database(name, &[]), &json!({"spec": {"guarded": hits}}))
}

fn wait_until_guarded(shop: &Shop, secret: &Value) {
    wait_until("the guard", || {
        labels(&shop.cluster.get(secret)).contains_key("lanyard.dev/guarded")
    });
}

fn wait_until_gone(shop: &Shop, object: &Value) {
    eventually_eq(|| shop.cluster.get(object)["code"].clone(), &404);
}

#[test]
fn what_is_in_use_cannot_be_deleted_and_the_denial_names_who_needs_it() {
    let mut shop = guarding_shop();
    let db = shop
        .cluster
        .create(&with(secret("db", "one"), &json!({"stringData": {"spare": "x"}})))
        .ok();
    let [optional, warned] =
        ["optional", "warned"].map(|name| shop.cluster.create(&secret(name, "one")).ok());
    let orders = shop
        .cluster
        .create(&needing(
            "orders",
            &json!([{"name": "db", "key": "password"}, {"name": "optional", "optional": true}]),
        ))
        .ok();
    let invoices = shop
        .cluster
        .create(&with(needing("invoices", &json!(["db"])), &database("invoices", &["warned"])))
        .ok();
    wait_until_guarded(&shop, &db);
    shop.settle();

    let denial = shop.cluster.delete(&db);
    assert_eq!(denial.code, 403);
    assert_contains(
        denial.message(),
        "Tracker 'databases': Secret shop/db is needed by Database shop/invoices, Database shop/orders",
    );
    let without = |key: &str| shop.cluster.patch(&db, &json!({"data": {key: null}}));
    assert!(
        without("password")
            .message()
            .ends_with("the key \"password\" of Secret shop/db is needed by Database shop/orders; to allow this, annotate the Secret with lanyard.dev/allow-delete=true")
    );
    without("spare").ok();
    let warning = shop.cluster.delete(&warned);
    assert_eq!(
        (warning.code, warning.warnings),
        (
            200,
            vec![
                "Tracker 'databases': Secret shop/warned is needed by Database shop/invoices"
                    .to_owned()
            ]
        )
    );
    let silent = shop.cluster.delete(&optional);
    assert_eq!((silent.code, silent.warnings.len()), (200, 0));

    shop.lanyard.stop();
    assert_contains(
        shop.cluster.delete(&db).message(),
        "failed calling webhook \"guard-closed.lanyard.dev\"",
    );
    shop.rotate(&db, "rotated-during-the-outage");
    shop.cluster.delete(&shop.cluster.create(&secret("unguarded", "one")).ok()).ok();

    shop.lanyard.start();
    shop.cluster.delete(&orders).ok();
    shop.cluster.delete(&invoices).ok();
    // At once: the index may not have heard yet, and a live read settles it.
    shop.cluster.delete(&db).ok();
}

#[test]
fn namespaces_collections_and_finalizing_parents_always_go() {
    let mut shop = guarding_shop();
    let scene = |shop: &Shop, space: &str| {
        shop.cluster.create(&namespace(space)).ok();
        let parent = shop
            .cluster
            .create(&in_namespace(space, needing("orders", &json!(["db", "owned"]))))
            .ok();
        let reference = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "orders", "uid": parent["metadata"]["uid"], "blockOwnerDeletion": true});
        let owned =
            with(secret("owned", "one"), &json!({"metadata": {"ownerReferences": [reference]}}));
        let secrets = [secret("db", "one"), owned]
            .map(|secret| shop.cluster.create(&in_namespace(space, secret)).ok());
        for secret in &secrets {
            wait_until_guarded(shop, secret);
        }
        (parent, secrets)
    };
    let scenes = ["up", "down"].map(|when| {
        ["namespace", "collection", "finalizer", "foreground"]
            .map(|what| scene(&shop, &format!("{what}-{when}")))
    });

    for (when, [_, collection, finalizer, foreground]) in ["up", "down"].into_iter().zip(scenes) {
        if when == "down" {
            shop.lanyard.stop();
        }
        let (cluster, doomed) = (&shop.cluster, namespace(&format!("namespace-{when}")));
        cluster.delete(&doomed).ok();

        for plural in
            ["api/v1/namespaces/{}/secrets", "apis/example.com/v1/namespaces/{}/databases"]
        {
            cluster
                .send(
                    "DELETE",
                    &format!("/{}", plural.replace("{}", &format!("collection-{when}"))),
                    &[],
                    &Value::Null,
                )
                .ok();
        }
        wait_until_gone(&shop, &collection.1[0]);

        let (parent, [db, _]) = finalizer;
        cluster.patch(&parent, &json!({"metadata": {"finalizers": ["example.com/a"]}})).ok();
        cluster.delete(&parent).ok();
        if when == "up" {
            cluster.delete(&db).ok();
        }
        cluster.patch(&parent, &json!({"metadata": {"finalizers": null}})).ok();
        wait_until_gone(&shop, &parent);

        let (parent, [db, owned]) = foreground;
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Foreground"});
        cluster
            .send(
                "DELETE",
                &crate::support::object_path(&parent),
                &[("content-type", "application/json")],
                &options,
            )
            .ok();
        for gone in [&parent, &owned, &doomed] {
            wait_until_gone(&shop, gone);
        }
        assert_eq!(cluster.get(&db)["kind"], "Secret", "a Secret outlives its only parent");
    }
}

#[test]
fn the_annotation_turns_a_denial_into_a_warning_and_holds_in_an_outage() {
    let mut shop = guarding_shop();
    let names = ["annotated", "same-update", "otherwise", "outage"];
    let hits = names.map(|name| json!({"name": name, "key": "password"}));
    shop.cluster.create(&needing("orders", &json!(hits))).ok();
    let [annotated, same_update, otherwise, outage] =
        names.map(|name| shop.cluster.create(&secret(name, "one")).ok());
    shop.settle();
    let allow =
        |value: &str| json!({"metadata": {"annotations": {"lanyard.dev/allow-delete": value}}});
    let mut without_key = allow("true");
    without_key["data"]["password"] = Value::Null;

    shop.cluster.patch(&annotated, &allow("true")).ok();
    for reply in [shop.cluster.delete(&annotated), shop.cluster.patch(&same_update, &without_key)] {
        assert_eq!(reply.code, 200, "{reply:?}");
        assert!(reply.warnings.concat().ends_with("needed by Database shop/orders"), "{reply:?}");
    }
    shop.cluster.patch(&otherwise, &allow("false")).ok();
    assert_contains(shop.cluster.delete(&otherwise).message(), "lanyard.dev/allow-delete=true");

    shop.lanyard.stop();
    assert_contains(shop.cluster.delete(&outage).message(), "failed calling webhook");
    shop.cluster.patch(&outage, &without_key).ok();
    shop.cluster.delete(&outage).ok();
}
