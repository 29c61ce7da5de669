//! A hook hears of all that it should, and outside changes never wait behind its own.

use serde_json::{Value, json};

use super::{ask, asking, hooked, keys, obedient};
use crate::support::{
    Answer, Cluster, Hook, Lanyard, Shop, eventually_eq, object_path,
    objects::{self, config_map, in_namespace, namespace, secret, widget, widget_tracker, with},
    wait_for, wait_until,
};

#[test]
fn a_hook_sees_its_own_status_and_every_change_of_what_it_was_sent() {
    let hook = Hook::start(|name, request| {
        let parent = &request["parent"];
        let everywhere = |resource| json!({"apiVersion": "v1", "resource": resource, "labelSelector": {"matchLabels": {"shared": "yes"}}});
        let step = parent["status"]["step"].as_u64().unwrap_or(0);
        Answer::Json(match (name, parent["metadata"]["name"].as_str()) {
            ("customize", _) => {
                json!({"relatedResources": [everywhere("configmaps"), everywhere("secrets")]})
            }
            (_, Some("restless")) => {
                json!({"status": {"step": step + 1, "size": parent["spec"]["size"]}})
            }
            _ => json!({"status": {"step": (step + 1).min(3)}}),
        })
    });
    let allow = json!([{"apiVersion": "v1", "kind": "ConfigMap", "reach": "Anywhere"}, {"apiVersion": "v1", "kind": "Secret"}]);
    let more = json!({"dialect": "Composite", "payloadVersion": "v2", "customize": {"url": hook.url("customize"), "allow": allow}});
    let references = json!([
        {"name": "login", "paths": ["$.spec.secrets[*]"]},
        {"name": "other", "apiVersion": "example.com/v1", "kind": "Database", "expression": "['orders']"},
    ]);
    let spec = with(hooked(&hook, &more), &json!({"references": references}));
    let shop = Shop::with_widgets(Cluster::start(), &spec);
    let cluster = &shop.cluster;
    let shared = json!({"metadata": {"labels": {"shared": "yes"}}});
    for object in [config_map("ca", &json!({})), secret("theirs", "one")] {
        cluster.create(&in_namespace("default", with(object, &shared))).ok();
    }
    let db = cluster.create(&secret("db", "one")).ok();
    let orders = cluster.create(&objects::database("orders", &[])).ok();
    let parent = cluster.create(&widget("a", &["db"])).ok();
    eventually_eq(
        || cluster.get(&parent)["status"].take(),
        &json!({"step": 3, "observedGeneration": 1}),
    );
    shop.settle();
    let sent = || hook.calls("sync", "a").pop().unwrap()["related"].take();
    assert_eq!(hook.calls("sync", "a").len(), 4);
    assert_eq!(keys(&sent()["ConfigMap.v1"]), ["default/ca"]);
    assert_eq!(keys(&sent()["Secret.v1"]), ["shop/db"], "Secrets have no `reach`");

    // More often than the breaker allows, and with the stored revision as it was.
    let revision = || objects::annotation(&cluster.get(&parent), "revision.lanyard.dev/widgets");
    let before = revision();
    for round in 0..12 {
        cluster.patch(&orders, &json!({"status": {"round": round}})).ok();
        eventually_eq(
            || sent()["Database.example.com/v1"]["shop/orders"]["status"]["round"].take(),
            &round,
        );
    }
    cluster.patch(&db, &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    eventually_eq(|| sent()["Secret.v1"]["shop/db"]["metadata"]["labels"]["a"].take(), &"b");
    assert_eq!(revision(), before);

    // One that never comes to rest is slowed, but not for its user's edits.
    let restless = cluster.create(&widget("restless", &[])).ok();
    wait_until("the back-off", || hook.calls("sync", "restless").len() > 12);
    for size in 1..=12 {
        cluster.patch(&restless, &json!({"spec": {"size": size}})).ok();
        eventually_eq(|| cluster.get(&restless)["status"]["size"].take(), &size);
    }
}

#[test]
fn a_copier_keeps_up_with_new_namespaces_and_withdraws_copies_despite_a_refusal() {
    let hook = Hook::start(|_, request| {
        let name = request["object"]["spec"]["name"].as_str().unwrap();
        let namespaces = keys(&request["related"]["Namespace.v1"]).into_iter();
        let wanted = namespaces
            .filter(|it| request["object"]["spec"]["only"].as_str().is_none_or(|only| only == *it));
        Answer::Json(
            json!({"attachments": wanted.map(|it| in_namespace(it, secret(name, "one"))).collect::<Value>()}),
        )
    });
    let cluster = Cluster::start();
    cluster.install_crd(&objects::crd("Widget", "Cluster"));
    let spec = json!({
        "references": [{"name": "teams", "kind": "Namespace", "selector": {"matchLabels": {"team": "yes"}}}],
        "onChange": {"hook": {"attachments": [{"apiVersion": "v1", "kind": "Secret"}]}},
    });
    let tracker = widget_tracker(&with(hooked(&hook, &json!({})), &spec));
    let lanyard = Lanyard::in_cluster(&cluster).with_file("policies/a.json", tracker).started();
    let parent =
        with(widget("a", &[]), &json!({"metadata": {"namespace": null}, "spec": {"name": "old"}}));
    cluster.create(&parent).ok();
    let has = |team: &str, name| cluster.get(&in_namespace(team, secret(name, "")))["code"] != 404;
    for team in (0..25).map(|number| format!("team-{number}")) {
        cluster
            .create(&with(namespace(&team), &json!({"metadata": {"labels": {"team": "yes"}}})))
            .ok();
        wait_until(&team, || has(&team, "old"));
    }

    // No controller runs, so it stays terminating, and refuses the new copy.
    cluster.delete(&namespace("team-0")).ok();
    wait_until("the refusal", || {
        !cluster.dry_run(&in_namespace("team-0", secret("a", ""))).is_ok()
    });
    cluster.patch(&parent, &json!({"spec": {"name": "new", "only": "team-0"}})).ok();
    lanyard.wait_for_log("because it is being terminated");
    assert_eq!(
        [has("team-0", "old"), has("team-1", "old"), has("team-24", "old")],
        [true, false, false]
    );
}

#[test]
fn restored_attachments_become_their_parents_again() {
    let hook = Hook::start(obedient);
    let kinds = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "updateStrategy": "Recreate"},
        {"apiVersion": "v1", "kind": "Secret"},
    ]);
    let mut shop =
        Shop::with_widgets(Cluster::start(), &hooked(&hook, &json!({"attachments": kinds})));
    let owned = [config_map("a", &json!({"a": "b"})), secret("a", "generated")];
    let parent = shop.cluster.create(&asking("a", &json!({"attachments": owned}))).ok();
    let backup = [&owned[0], &owned[1], &parent].map(|object| {
        let stored = wait_for("the object", || Some(shop.cluster.get(object)).filter(|it| it["code"] != 404));
        let lost = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "managedFields": null});
        with(stored, &json!({"metadata": lost}))
    });
    shop.lanyard.stop();
    let restored = backup.map(|object| {
        shop.cluster.send("DELETE", &object_path(&object), &[], &Value::Null).ok();
        shop.cluster.create(&object).ok()
    });
    shop.start_lanyard();
    let uid = |object: &Value| object["metadata"]["uid"].clone();
    let controller =
        |object| shop.cluster.get(object)["metadata"]["ownerReferences"][0]["uid"].take();
    eventually_eq(|| owned.each_ref().map(controller), &[uid(&restored[2]), uid(&restored[2])]);
    shop.settle();
    assert_eq!(
        owned.each_ref().map(|it| uid(&shop.cluster.get(it))),
        [uid(&restored[0]), uid(&restored[1])]
    );
    let last = hook.calls("sync", "a").pop().unwrap();
    assert_eq!(last["attachments"]["Secret.v1"]["a"]["data"], restored[1]["data"]);
    assert_eq!(shop.cluster.problems("widgets"), [Value::Null; 0]);
    ask(&shop, &parent, &json!({"attachments": []}));
    eventually_eq(|| shop.cluster.get(&owned[1])["code"].take(), &404);
}
