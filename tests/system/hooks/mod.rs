//! `onChange.hook`: the wire format, attachments, finalizing, `customize`, and hooks that misbehave.

mod credentials;
mod currency;
mod metacontroller;

use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Hook, Shop, assert_contains, eventually_eq,
    objects::{self, config_map, in_namespace, labels, secret, widget, widget_tracker, with},
    wait_for, wait_until,
};

fn hooked(hook: &Hook, more: &Value) -> Value {
    let attachments =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "updateStrategy": "InPlace"}]);
    let base = json!({"sync": {"url": hook.url("sync")}, "attachments": attachments});
    json!({"onChange": {"hook": with(base, more)}})
}

/// Gives each parent what its own spec says.
fn obedient(_: &str, request: &Value) -> Answer {
    let parent = if request["object"].is_null() { &request["parent"] } else { &request["object"] };
    Answer::Json(with(json!({}), parent["spec"].get("answer").unwrap_or(&json!({}))))
}

fn asking(name: &str, answer: &Value) -> Value {
    with(widget(name, &[]), &json!({"spec": {"answer": answer}}))
}

fn ask(shop: &Shop, parent: &Value, answer: &Value) {
    shop.cluster.patch(parent, &json!({"spec": {"answer": answer}})).ok();
}

fn keys(map: &Value) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_hook_is_called_for_each_real_change_and_comes_to_rest() {
    let hook = Hook::start(|_, request| {
        let name = request["object"]["metadata"]["name"].as_str().unwrap();
        let copy = config_map(name, &request["related"]["Secret.v1"]["db"]["data"]);
        Answer::Json(json!({
            "labels": {"seen": "yes", "old": null, "tracker.lanyard.dev/widgets": "ignored"},
            "status": {"seen": true},
            "attachments": [copy],
        }))
    });
    let references = json!([
        {"name": "login", "paths": ["$.spec.secrets[0]"], "sendData": true},
        {"name": "blind", "paths": ["$.spec.secrets[1]"]},
    ]);
    let spec = with(
        hooked(&hook, &json!({})),
        &json!({"references": references, "statusCondition": "Ready"}),
    );
    let mut shop = Shop::with_widgets(Cluster::start(), &spec);
    let (db, copy) = (secret("db", "one"), config_map("a", &Value::Null));
    for secret in [&db, &secret("other", "never-sent")] {
        shop.cluster.kubectl(&["apply", "-f", "-"], &secret.to_string()).ok();
    }
    let parent =
        with(widget("a", &["db", "other"]), &json!({"metadata": {"labels": {"old": "x"}}}));
    let parent = shop.cluster.create(&parent).ok();
    // Each change is one call, and the change of the attachment is another.
    let calls_after = |shop: &Shop, value: &str| {
        eventually_eq(|| shop.cluster.get(&copy)["data"]["password"].clone(), &value);
        shop.settle();
        hook.calls("sync", "a").len()
    };
    assert_eq!(calls_after(&shop, "b25l"), 2);
    let last = hook.calls("sync", "a").pop().unwrap();
    assert_eq!(keys(&last), ["attachments", "controller", "finalizing", "object", "related"]);
    assert_eq!(last["controller"]["metadata"]["name"], "widgets");
    assert_eq!(keys(&last["attachments"]["ConfigMap.v1"]), ["a"]);
    assert_eq!(last["related"]["Secret.v1"]["other"]["keys"], json!(["password"]));
    for hidden in ["never-sent", "bmV2ZXItc2VudA", "last-applied"] {
        assert!(!last.to_string().contains(hidden), "{last}");
    }
    let (stored, owned) = (shop.cluster.get(&parent), shop.cluster.get(&copy));
    assert!(labels(&stored).contains_key("seen") && !labels(&stored).contains_key("old"));
    assert_eq!(objects::readiness(&stored), "True Reconciled");
    assert_eq!(owned["metadata"]["ownerReferences"][0]["uid"], stored["metadata"]["uid"]);
    assert_eq!(labels(&owned)["lanyard.dev/owner-name"], "a");

    shop.rotate(&db, "two");
    assert_eq!(calls_after(&shop, "dHdv"), 4);
    shop.cluster.patch(&copy, &json!({"data": {"password": "drift"}})).ok();
    assert_eq!(calls_after(&shop, "dHdv"), 6);
    let version = shop.cluster.get(&copy)["metadata"]["resourceVersion"].clone();
    shop.lanyard.stop();
    shop.start_lanyard();
    assert_eq!(calls_after(&shop, "dHdv"), 7, "first sight");
    assert_eq!(shop.cluster.get(&copy)["metadata"]["resourceVersion"], version);

    hook.answer_with(|_, _| Answer::Json(json!({"resyncAfterSeconds": 0.2})));
    shop.cluster.patch(&parent, &json!({"spec": {"size": 2}})).ok();
    wait_until("timed calls", || hook.calls("sync", "a").len() > 12);
    assert_eq!(shop.cluster.get(&copy)["code"], 404);
}

#[test]
fn attachments_follow_their_strategy_and_only_lanyards_own_are_touched() {
    let hook = Hook::start(obedient);
    let attachments = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "updateStrategy": "Recreate"},
        {"apiVersion": "v1", "kind": "Secret", "updateStrategy": "InPlace"},
        {"apiVersion": "v1", "kind": "ServiceAccount"},
    ]);
    let more = json!({"dialect": "Composite", "payloadVersion": "v2", "attachments": attachments});
    let shop = Shop::with_widgets(Cluster::start(), &hooked(&hook, &more));
    let children = |value: &str| {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "shop", "name": "a", "labels": {"v": value}}});
        let frozen = with(config_map("a", &json!({"v": value})), &json!({"immutable": true}));
        [frozen, with(secret("a", "own-password"), &json!({"stringData": {value: "x"}})), account]
    };
    let parent = shop.cluster.create(&asking("a", &json!({"children": children("one")}))).ok();
    let [map, login, account] = children("one").map(|child| {
        wait_for("a child", || {
            Some(shop.cluster.get(&child)).filter(|stored| stored["code"] != 404)
        })
    });
    shop.cluster.patch(&login, &json!({"stringData": {"token": "from-the-cluster"}})).ok();
    ask(&shop, &parent, &json!({"children": children("two")}));
    eventually_eq(|| shop.cluster.get(&map)["data"].clone(), &json!({"v": "two"}));
    shop.settle();
    assert_ne!(shop.cluster.get(&map)["metadata"]["uid"], map["metadata"]["uid"]);
    assert_eq!(keys(&shop.cluster.get(&login)["data"]), ["password", "token", "two"]);
    assert_eq!(labels(&shop.cluster.get(&account))["v"], "one");
    let last = hook.calls("sync", "a").pop().unwrap();
    assert_eq!(keys(&last["children"]["Secret.v1"]["shop/a"]["data"]), ["password", "two"]);

    // Somebody's object with the same name, and even with a copy of the marks.
    let marks = json!({"metadata": {"labels": map["metadata"]["labels"], "annotations": map["metadata"]["annotations"]}});
    let foreign = with(config_map("theirs", &json!({"v": "theirs"})), &marks);
    shop.cluster.store_unreviewed(&foreign);
    for (child, cause) in [
        (in_namespace("default", config_map("b", &json!({}))), "outside the parent's namespace"),
        (objects::deployment("b", "b"), "is not among the Tracker's `attachments`"),
    ] {
        ask(&shop, &parent, &json!({"children": [child]}));
        shop.cluster.problem_with("widgets", cause);
    }
    for (child, cause) in [
        (config_map("theirs", &json!({})), "ConfigMap shop/theirs already exists"),
        (config_map("a", &json!({"not a key": ""})), "a valid config key"),
    ] {
        ask(&shop, &parent, &json!({"children": [child, children("two")[1]]}));
        shop.cluster.problem_with("widgets", cause);
    }
    assert_eq!(
        [&map, &login].map(|kept| shop.cluster.get(kept)["code"].clone()),
        [Value::Null, Value::Null]
    );
    ask(&shop, &parent, &json!({"children": []}));
    eventually_eq(
        || [&map, &login, &account].map(|child| shop.cluster.get(child)["code"] == 404),
        &[true; 3],
    );
    assert_eq!(shop.cluster.get(&foreign)["data"]["v"], "theirs");
}

#[test]
fn an_apply_with_the_oldest_version_creates_but_never_overwrites() {
    let cluster = Cluster::start();
    let object = with(
        config_map("a", &json!({})),
        &json!({"metadata": {"namespace": "default", "resourceVersion": "1"}}),
    );
    let path = format!("{}?fieldManager=test&force=true", crate::support::object_path(&object));
    let apply = || {
        cluster
            .send("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], &object)
            .code
    };
    assert_eq!([apply(), apply()], [201, 409]);
}

#[test]
fn a_hook_that_misbehaves_affects_its_own_parent_and_deletes_nothing() {
    let hook = Hook::start(obedient);
    let references = json!({"references": [{"name": "login", "paths": ["$.spec.secrets[*]"], "sendData": true}]});
    let spec = with(hooked(&hook, &json!({"sync": {"timeout": "3s"}})), &references);
    let shop = Shop::with_widgets(Cluster::start(), &spec);
    let (kept, raw) =
        (config_map("kept", &json!({})), |code, body: &str| Answer::Raw(code, "", body.to_owned()));
    shop.cluster.create(&secret("db", "marked-password")).ok();
    let bad =
        with(asking("bad", &json!({"attachments": [kept]})), &json!({"spec": {"secrets": ["db"]}}));
    let (bad, good) =
        (shop.cluster.create(&bad).ok(), shop.cluster.create(&widget("good", &[])).ok());
    wait_until("the attachment", || shop.cluster.get(&kept)["code"] != 404);
    for (round, (answer, cause)) in [
        (Answer::Never, "no answer within 3s"),
        (raw(200, "<html>"), "the reply is not a JSON object"),
        (raw(200, r#"{"error": "oops"}"#), "unknown field \"error\", and no `attachments`"),
        (raw(200, r#"{"attachments": [7]}"#), "must be a list of objects"),
        (raw(200, r#"{"labels": {"a": 7}}"#), "labels.a: has the wrong type"),
        (raw(200, r#"{"labels": {"a": "b c"}}"#), "is not valid for a label"),
        (raw(200, &" ".repeat(9 << 20)), "larger than 8 MiB"),
        (raw(204, ""), "204 No Content"),
        (Answer::Raw(307, "location: /elsewhere\r\n", String::new()), "redirects are not followed"),
        (
            raw(500, "Traceback:\n  File \"a.py\"\nKeyError: marked-password"),
            "KeyError: [redacted]",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        hook.answer_with(move |name, request| {
            if request["object"]["metadata"]["name"] == "bad" {
                answer.clone()
            } else {
                obedient(name, request)
            }
        });
        shop.cluster.patch(&bad, &json!({"spec": {"round": round}})).ok();
        ask(&shop, &good, &json!({"status": {"round": round}}));
        assert_eq!(shop.cluster.problem_with("widgets", cause)["parent"], "shop/bad");
        eventually_eq(|| shop.cluster.get(&good)["status"]["round"].clone(), &round);
        assert_eq!(shop.cluster.get(&kept)["kind"], "ConfigMap", "{cause}");
    }
    let said = shop.lanyard.log() + &shop.cluster.events_of(&bad).concat();
    assert_contains(&said, "Warning HookFailed Tracker 'widgets': sync: ");
    assert!(
        !said.contains("marked-password")
            && !said.contains("a.py")
            && hook.calls("elsewhere", "bad").is_empty()
    );

    // A reference that is not followed would look like one that found nothing.
    hook.answer_with(|_, _| Answer::Json(json!({})));
    let elsewhere = json!({"spec": {"secrets": [{"namespace": "default", "name": "db"}]}});
    shop.lanyard.wait_for_log("KeyError");
    shop.cluster.patch(&good, &with(elsewhere, &json!({"spec": {"answer": null}}))).ok();
    shop.cluster.problem_with("widgets", "is in another namespace");
    shop.settle();
    assert!(
        hook.calls("sync", "good")
            .iter()
            .all(|call| call["object"]["spec"]["secrets"] == json!([]))
    );
}

#[test]
fn a_parent_is_finalized_when_it_goes_or_leaves_and_released_when_its_tracker_goes() {
    let hook = Hook::start(|name, request| match name {
        "sync" => obedient(name, request),
        _ => {
            Answer::Json(json!({"finalized": request["attachments"]["ConfigMap.v1"] == json!({})}))
        }
    });
    let selector =
        json!({"parent": {"selector": {"matchLabels": {"on": "yes"}}}, "references": null});
    let spec = with(hooked(&hook, &json!({"finalize": {"url": hook.url("finalize")}})), &selector);
    let mut tracker = spec.clone();
    tracker["references"] = Value::Null;
    let mut shop = Shop::with_widgets(Cluster::start(), &tracker);
    let [deleted, leaving, orphan] = ["deleted", "leaving", "orphan"].map(|name| {
        let owned = config_map(name, &json!({}));
        let metadata =
            json!({"metadata": {"labels": {"on": "yes"}, "finalizers": ["example.com/other"]}});
        let parent = shop
            .cluster
            .create(&with(asking(name, &json!({"attachments": [owned]})), &metadata))
            .ok();
        wait_until("the attachment", || shop.cluster.get(&owned)["code"] != 404);
        (parent, owned)
    });
    let state = |shop: &Shop, (parent, owned): &(Value, Value)| {
        (
            shop.cluster.get(parent)["metadata"]["finalizers"].clone(),
            shop.cluster.get(owned)["code"] != 404,
        )
    };
    assert_eq!(
        state(&shop, &deleted),
        (json!(["example.com/other", "finalizer.lanyard.dev/widgets"]), true)
    );
    shop.cluster.delete(&deleted.0).ok();
    shop.cluster.patch(&leaving.0, &json!({"metadata": {"labels": {"on": "no"}}})).ok();
    for pair in [&deleted, &leaving] {
        eventually_eq(|| state(&shop, pair), &(json!(["example.com/other"]), false));
    }
    assert!(hook.calls("finalize", "leaving").iter().all(|call| call["finalizing"] == true));
    eventually_eq(|| labels(&shop.cluster.get(&leaving.0)).len(), &1);

    shop.lanyard.stop();
    shop.cluster.delete(&widget_tracker(&spec)).ok();
    shop.start_lanyard();
    eventually_eq(|| state(&shop, &orphan), &(json!(["example.com/other"]), true));
}

#[test]
fn customize_rules_are_references_under_the_scope_rule() {
    let hook = Hook::start(|name, request| match name {
        "customize" => {
            Answer::Json(json!({"relatedResources": request["parent"]["spec"]["rules"]}))
        }
        _ => Answer::Json(json!({})),
    });
    let allow = json!([
        {"apiVersion": "v1", "kind": "Secret", "sendData": true},
        {"apiVersion": "v1", "kind": "ConfigMap", "reach": "Anywhere"},
    ]);
    let customize = json!({"customize": {"url": hook.url("customize"), "allow": allow}});
    let mut shop = Shop::with_widgets(Cluster::start(), &hooked(&hook, &customize));
    let marked = |object| with(object, &json!({"metadata": {"labels": {"shared": "yes"}}}));
    let rule = |resource: &str, rest: Value| {
        with(json!({"apiVersion": "v1", "resource": resource}), &rest)
    };
    let shared = json!({"matchLabels": {"shared": "yes"}});
    let foreign =
        shop.cluster.create(&in_namespace("default", marked(secret("db", "theirs")))).ok();
    let named = shop.cluster.create(&secret("named", "one")).ok();
    shop.cluster.create(&in_namespace("default", config_map("ca", &json!({"a": "b"})))).ok();
    let rules = json!([
        rule("secrets", json!({"names": ["named", "absent"]})),
        rule("secrets", json!({"labelSelector": shared})),
        rule("configmaps", json!({"namespaceSelector": shared})),
        rule("namespaces", json!({"names": ["shop"]})),
    ]);
    let parent =
        shop.cluster.create(&with(widget("a", &[]), &json!({"spec": {"rules": rules}}))).ok();
    let sent = |pointer: &str| {
        hook.calls("sync", "a").pop().and_then(|call| call.pointer(pointer).cloned())
    };
    let has = |pointer: &str, value: &str| eventually_eq(|| sent(pointer), &Some(json!(value)));
    has("/related/Namespace.v1/shop/kind", "Namespace");
    assert_eq!(sent("/related/ConfigMap.v1"), Some(json!({})));
    // Or the rotation could get the labels at admission, and leave the loop nothing to write.
    eventually_eq(|| shop.writes_to(&named), &1);
    shop.rotate(&named, "two");
    has("/related/Secret.v1/named/data/password", "dHdv");
    shop.cluster.create(&marked(secret("selected", "one"))).ok();
    has("/related/Secret.v1/selected/data/password", "b25l");
    shop.cluster.patch(&objects::namespace("default"), &marked(json!({}))).ok();
    has("/related/ConfigMap.v1/default~1ca/data/a", "b");
    assert_eq!(keys(&sent("/related/Secret.v1").unwrap()), ["named", "selected"]);
    assert_eq!(hook.calls("customize", "a").len(), 1);
    shop.lanyard.stop();
    let calls = hook.calls("sync", "a").len();
    shop.start_lanyard();
    wait_until("the call at first sight", || hook.calls("sync", "a").len() > calls);
    shop.settle();
    assert_eq!(shop.writes_to(&named), 1, "its labels outlast a restart");
    assert!(!labels(&shop.cluster.get(&named)).is_empty());

    let calls = hook.calls("sync", "a").len();
    for (rule, cause) in [
        (
            rule("secrets", json!({"namespace": "default", "names": ["db"]})),
            "default/db is in another namespace",
        ),
        (
            rule("secrets", json!({"namespace": "default", "labelSelector": shared})),
            "Secret in default is out of",
        ),
        (
            rule("secrets", json!({"namespaceSelector": {}, "labelSelector": shared})),
            "Secret in the whole cluster is out of",
        ),
        (rule("namespaces", json!({"names": ["default"]})), "Namespace default is outside"),
        (rule("nodes", json!({})), "nodes (v1) is not an installed kind in `allow`"),
        (
            rule("secrets", json!({"names": ["a"], "labelSelector": shared})),
            "`names` goes with no selector",
        ),
    ] {
        shop.cluster.patch(&parent, &json!({"spec": {"rules": [rule]}})).ok();
        shop.cluster.problem_with("widgets", cause);
    }
    assert_eq!((hook.calls("sync", "a").len(), shop.writes_to(&foreign)), (calls, 0));
    eventually_eq(|| labels(&shop.cluster.get(&named)).len(), &0);
}

#[test]
fn finalizing_lets_a_namespace_go_and_leaves_orphans_alone() {
    let hook = Hook::start(|name, request| match (name, obedient(name, request)) {
        ("customize", _) if request["parent"]["metadata"]["deletionTimestamp"].is_string() => {
            Answer::Json(json!({"relatedResources": [{"apiVersion": "v1", "resource": "nodes"}]}))
        }
        ("customize", _) => Answer::Json(json!({})),
        ("finalize", _) if request["object"]["metadata"]["name"] == "orphaning" => {
            Answer::Json(json!({"finalized": true}))
        }
        (_, Answer::Json(answer)) => Answer::Json(with(answer, &json!({"finalized": true}))),
        (_, other) => other,
    });
    let more = json!({"finalize": {"url": hook.url("finalize")}, "customize": {"url": hook.url("customize")}});
    let shop = Shop::with_widgets(Cluster::start_with_controllers(), &hooked(&hook, &more));
    let [orphan, _] = ["orphaning", "plain"].map(|name| {
        let owned = config_map(name, &json!({}));
        shop.cluster.create(&asking(name, &json!({"attachments": [owned]}))).ok();
        wait_until("the attachment", || shop.cluster.get(&owned)["code"] != 404);
        owned
    });
    shop.cluster
        .kubectl(
            &["-n", "shop", "delete", "widget", "orphaning", "--cascade=orphan", "--timeout=80s"],
            "",
        )
        .ok();
    assert_eq!(shop.cluster.get(&orphan)["kind"], "ConfigMap");
    shop.cluster.delete(&objects::namespace("shop")).ok();
    wait_until("the namespace to go", || {
        shop.cluster.get(&objects::namespace("shop"))["code"] == 404
    });
    assert!(!hook.calls("finalize", "plain").is_empty());
}

#[test]
fn the_longest_names_get_valid_attachments_and_events() {
    let hook = Hook::start(obedient);
    let shop = Shop::with_widgets(Cluster::start(), &json!({}));
    let [tracker, namespace, name] = [63, 63, 253].map(|length| "a".repeat(length));
    shop.cluster.create(&objects::namespace(&namespace)).ok();
    let own = json!({"metadata": {"name": tracker}});
    shop.cluster.create(&with(widget_tracker(&hooked(&hook, &json!({}))), &own)).ok();
    let owned = in_namespace(&namespace, config_map(&name, &json!({})));
    let parent = with(
        asking(&name, &json!({"attachments": [owned]})),
        &json!({"spec": {"secrets": ["absent"]}}),
    );
    shop.cluster.create(&in_namespace(&namespace, parent.clone())).ok();
    wait_until("the attachment", || shop.cluster.get(&owned)["code"] != 404);
    wait_until("the Event", || {
        shop.cluster.events_of(&parent).concat().contains(&format!("Missing Tracker '{tracker}'"))
    });
}

#[test]
fn an_attachments_strings_are_stored_as_given() {
    let basic = (0..0x100).chain([0x2028, 0x2029, 0xd7ff, 0xe000, 0xfeff, 0xfffd, 0xfffe, 0xffff]);
    let characters = basic.chain([0x1f600, 0x0010_ffff]).map(|code| char::from_u32(code).unwrap());
    let data: Value =
        characters.map(|it| (format!("{:x}", u32::from(it)), format!("a {it} b{it}"))).collect();
    let free =
        json!({"<<": {"a\u{85}b": "yes"}, "k".repeat(2000): "0x10", "numbers": [1e21, -0.5, 7]});
    let owned = [config_map("a", &data), with(objects::database("a", &[]), &json!({"spec": free}))];
    let answer = json!({"attachments": owned});
    let hook = Hook::start(move |_, _| Answer::Json(answer.clone()));
    let kinds = [("v1", "ConfigMap"), ("example.com/v1", "Database")].map(
        |(version, kind)| json!({"apiVersion": version, "kind": kind, "updateStrategy": "InPlace"}),
    );
    let shop = Shop::with_widgets(Cluster::start(), &hooked(&hook, &json!({"attachments": kinds})));
    shop.cluster.create(&widget("a", &[])).ok();
    eventually_eq(|| shop.cluster.get(&owned[0])["data"].take(), &data);
    eventually_eq(|| shop.cluster.get(&owned[1])["spec"].take(), &owned[1]["spec"]);
}

#[test]
fn packed_copies_of_a_secret_reach_no_hook() {
    let owned = secret("owned", "own-password");
    let answer = json!({"attachments": [owned]});
    let hook = Hook::start(move |_, _| Answer::Json(answer.clone()));
    let references = json!([
        {"name": "blind", "paths": ["$.spec.secrets[0]"]},
        {"name": "sent", "paths": ["$.spec.secrets[1]"], "sendData": true},
    ]);
    let spec = hooked(&hook, &json!({"attachments": [{"apiVersion": "v1", "kind": "Secret"}]}));
    let shop =
        Shop::with_widgets(Cluster::start(), &with(spec, &json!({"references": references})));
    let (packed, harmless) = objects::packed_copies();
    let annotations = json!({"metadata": {"annotations": with(packed.clone(), &harmless)}});
    for name in ["blind", "sent"] {
        shop.cluster.create(&with(secret(name, "current-password"), &annotations)).ok();
    }
    shop.cluster.create(&widget("a", &["blind", "sent"])).ok();
    wait_until("the attachment", || shop.cluster.patch(&owned, &annotations).is_ok());
    let secrets = wait_for("a call with all three", || {
        let last = hook.calls("sync", "a").pop()?;
        let (related, owned) =
            (&last["related"]["Secret.v1"], &last["attachments"]["Secret.v1"]["owned"]);
        owned["metadata"]["annotations"].get("note")?;
        Some([&related["blind"], &related["sent"], owned].map(Value::clone))
    });
    for secret in secrets {
        let mut sent = secret["metadata"]["annotations"].as_object().unwrap().clone();
        sent.retain(|key, _| !key.starts_with("lanyard.dev/"));
        assert_eq!(Value::Object(sent), harmless);
    }
}
