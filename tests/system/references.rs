//! Chains, selectors, other kinds, and what a Tracker makes of a broken reference.

use serde_json::{Value, json};

use crate::support::{
    Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{
        self, Labels, STAMP, annotation, config_map, database, in_namespace, labels, namespace,
        secret, with,
    },
    wait_until,
};

fn is_tracked(shop: &Shop, object: &Value) -> bool {
    labels(&shop.cluster.get(object)).contains_key("lanyard.dev/tracked")
}

#[test]
fn a_chain_wakes_when_its_winner_changes_and_not_for_a_shadowed_tier() {
    let tiers = json!([
        {"name": "broker"},
        {"namespace": "system", "nameExpression": "object.metadata.namespace + '-broker'"},
        {"namespace": "system", "name": "broker"},
    ]);
    let shop = Shop::with_references(&json!([{"name": "credentials", "firstOf": tiers}]));
    shop.cluster.create(&namespace("system")).ok();
    let own = secret("broker", "own");
    let [managed, fallback] =
        ["shop-broker", "broker"].map(|name| in_namespace("system", secret(name, name)));
    let reply = shop.cluster.create(&database("orders", &[]));
    let tried = "Secret shop/broker, Secret system/shop-broker, Secret system/broker";
    assert_eq!(
        reply.warnings,
        [format!("Tracker 'databases': none of these exists for `credentials`: {tried}")]
    );
    let parent = reply.ok();
    assert_eq!(labels(&parent).len(), 4, "one label for each tier, and the Tracker's");
    shop.settle();

    let expect_wakes = |count: usize, step: &str| {
        shop.settle();
        assert_eq!(shop.writes_to(&parent), count, "{step}");
    };
    shop.cluster.create(&fallback).ok();
    expect_wakes(1, "the first to exist");
    let quiet_from = shop.lanyard.log().len();
    shop.cluster.create(&own).ok();
    expect_wakes(2, "a higher tier appears");
    shop.cluster.create(&managed).ok();
    shop.rotate(&fallback, "changed");
    expect_wakes(2, "shadowed tiers appear and change");
    assert!([&own, &managed, &fallback].iter().all(|tier| is_tracked(&shop, tier)));
    shop.cluster.delete(&own).ok();
    expect_wakes(3, "the winner goes");
    shop.rotate(&managed, "changed");
    expect_wakes(4, "the new winner changes");

    assert_eq!(shop.cluster.create(&database("invoices", &[])).warnings, [""; 0]);
    shop.settle();
    let log = shop.lanyard.log();
    let above_debug = log[quiet_from..].lines().filter(|line| !line.contains(" DEBUG "));
    let above_debug = above_debug.filter(|line| !line.contains("a request has a finding"));
    assert_eq!(above_debug.filter(|line| line.contains("broker")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_selector_wakes_on_create_change_delete_entering_and_leaving() {
    let requirements = json!([{"key": "root-key", "operator": "Exists"}, {"key": "restored", "operator": "DoesNotExist"}]);
    let shop = Shop::with_references(
        &json!([{"name": "keys", "namespace": "default", "selector": {"matchExpressions": requirements}}]),
    );
    let reply = shop.cluster.create(&database("monitor", &[]));
    assert_eq!(reply.warnings, [""; 0], "selecting nothing is normal");
    let parent = reply.ok();
    assert_eq!(labels(&parent), objects::parent_labels(&[]));
    let labelled = |labels: Value| json!({"metadata": {"labels": labels}});
    let key =
        |name: &str, labels| with(in_namespace("default", secret(name, "one")), &labelled(labels));
    let (first, restored) = (
        key("first", json!({"root-key": ""})),
        key("restored", json!({"root-key": "", "restored": ""})),
    );
    shop.settle();

    let mut wakes = 0;
    let mut expect = |is_wake: bool, step: &str| {
        wakes += usize::from(is_wake);
        eventually_eq(|| shop.writes_to(&parent), &wakes);
        shop.settle();
        assert_eq!(shop.writes_to(&parent), wakes, "{step}");
    };
    assert!(labels(&shop.cluster.create(&first).ok()).contains_key("lanyard.dev/tracked"));
    expect(true, "create");
    shop.rotate(&first, "two");
    expect(true, "change");
    shop.cluster.create(&restored).ok();
    shop.cluster.create(&in_namespace("shop", first.clone())).ok();
    shop.cluster.patch(&first, &labelled(json!({"other": "label"}))).ok();
    expect(false, "what is not selected, and a label that does not matter");
    assert!(!is_tracked(&shop, &restored));
    shop.cluster.patch(&restored, &labelled(json!({"restored": null}))).ok();
    expect(true, "entering");
    shop.cluster.patch(&first, &labelled(json!({"root-key": null}))).ok();
    expect(true, "leaving");
    assert!(is_tracked(&shop, &restored) && !is_tracked(&shop, &first));
    shop.cluster.delete(&restored).ok();
    expect(true, "delete");

    let unnamed = shop
        .cluster
        .create(&with(
            key("", json!({"root-key": ""})),
            &json!({"metadata": {"name": null, "generateName": "key-"}}),
        ))
        .ok();
    assert!(
        labels(&unnamed).contains_key("lanyard.dev/tracked")
            && !labels(&unnamed).contains_key("lanyard.dev/id")
    );
    expect(true, "a generated name");
    assert!(labels(&shop.cluster.get(&unnamed)).contains_key("lanyard.dev/id"));
}

#[test]
fn any_kind_can_be_related_and_later_references_and_policies_read_it() {
    let shop = Shop::with_references(&json!([
        {"name": "home", "kind": "Namespace", "firstOf": [{"nameExpression": "object.metadata.namespace"}]},
        {"name": "settings", "kind": "ConfigMap", "expression": "related.home.map(ns, ns.metadata.labels.?tier.orValue(''))"},
        {"name": "peer", "apiVersion": "example.com/v1", "kind": "Widget", "paths": ["$.spec.widget"], "whenMissing": "Allow"},
    ]));
    let spec = json!({"spec": {"tracker": "databases", "matchConstraints": {"resourceRules": [objects::rule("example.com", "databases")]}}});
    let expression = "related.settings.all(map, map.keys == ['size'] && !has(map.data) && map.metadata.name == 'gold')";
    shop.lanyard.write(
        "policies/sized.json",
        &with(objects::policy("sized", expression), &spec).to_string(),
    );
    let gold = shop.cluster.create(&config_map("gold", &json!({"size": "1"}))).ok();
    let parent =
        shop.cluster.create(&with(database("orders", &[]), &json!({"spec": {"widget": "w"}}))).ok();
    assert_eq!(
        parent["metadata"]["labels"]["ref.lanyard.dev/c60c27324291bb23a4b13db77db54f4a"],
        "true"
    );
    shop.settle();
    let mut stamp = None;
    let mut expect_wake = |step: &str| {
        wait_until(step, || shop.stamp(&parent) != stamp);
        shop.settle();
        stamp = shop.stamp(&parent);
    };

    shop.cluster.patch(&namespace("shop"), &json!({"metadata": {"labels": {"tier": "gold"}}})).ok();
    expect_wake("a label of the Namespace");
    wait_until("the ConfigMap to be labelled", || is_tracked(&shop, &gold));
    assert!(!is_tracked(&shop, &namespace("shop")));
    shop.cluster.patch(&gold, &json!({"data": {"size": "2"}})).ok();
    expect_wake("the ConfigMap's data");

    shop.cluster.install_crd(&objects::crd("Widget", "Namespaced"));
    let widget = shop.cluster.create(&with(database("w", &[]), &json!({"kind": "Widget"}))).ok();
    expect_wake("an object of a kind that was not installed");
    shop.cluster.patch(&widget, &json!({"status": {"ready": true}})).ok();
    shop.settle();
    assert_eq!((shop.stamp(&parent), labels(&shop.cluster.get(&widget))), (stamp, Labels::new()));

    shop.cluster.dry_run(&database("probe", &[])).ok();
    shop.cluster.patch(&gold, &json!({"data": {"extra": "1"}})).ok();
    assert!(shop.cluster.dry_run(&database("probe", &[])).message().ends_with("not sized"));
}

#[test]
fn a_config_map_can_be_parent_and_related_at_once() {
    let shop = Shop::with_references(
        &json!([{"name": "settings", "kind": "ConfigMap", "paths": ["$.spec.settings"]}]),
    );
    let spec = json!({"parent": {"apiVersion": "v1", "kind": "ConfigMap"}, "references": [{"name": "login", "paths": ["$.data.secret"]}]});
    shop.lanyard.write(
        "policies/maps.json",
        &with(objects::tracker(), &json!({"metadata": {"name": "maps"}, "spec": spec})).to_string(),
    );
    let db = shop.cluster.create(&secret("db", "one")).ok();
    let map = shop.cluster.create(&config_map("settings", &json!({"secret": "db"}))).ok();
    let parent = shop
        .cluster
        .create(&with(database("orders", &[]), &json!({"spec": {"settings": "settings"}})))
        .ok();
    let has = |key: &str| labels(&shop.cluster.get(&map)).contains_key(key);
    wait_until("both sets of marks", || {
        has("lanyard.dev/tracked") && has("tracker.lanyard.dev/maps") && is_tracked(&shop, &db)
    });
    shop.settle();
    let writes = shop.writes_to(&map);

    shop.rotate(&db, "two");
    shop.settle();
    assert_eq!((shop.writes_to(&map), shop.stamp(&parent)), (writes + 1, None));
    shop.cluster.delete(&parent).ok();
    wait_until("the related marks to go", || {
        !has("lanyard.dev/tracked") && !has("tracker.lanyard.dev/databases")
    });
    assert!(
        has("tracker.lanyard.dev/maps")
            && annotation(&shop.cluster.get(&map), "revision.lanyard.dev/maps").is_some()
    );
}

#[test]
fn only_a_new_violation_is_denied_and_only_its_kind_fails_closed() {
    let mut shop = Shop::with_references(
        &json!([{"name": "strict", "paths": ["$.spec.strict[*]"], "requiredKeys": ["password"], "whenMissing": "Deny"}]),
    );
    let strict = |names: Value| with(database("orders", &[]), &json!({"spec": {"strict": names}}));
    let tried = shop.cluster.dry_run(&strict(json!(["db"])));
    let warning =
        "Tracker 'databases': Secret shop/db does not exist; a real write would be denied";
    assert_eq!((tried.code, tried.warnings), (201, vec![warning.to_owned()]));
    let reply = shop.cluster.create(&strict(json!(["db"])));
    assert_eq!((reply.code, &reply.body["reason"]), (403, &json!("Forbidden")));
    assert!(
        reply.message().ends_with("Tracker 'databases': Secret shop/db does not exist"),
        "{reply:?}"
    );
    shop.cluster.create(&with(secret("keyless", ""), &json!({"stringData": null}))).ok();
    assert_contains(
        shop.cluster.create(&strict(json!(["keyless"]))).message(),
        "Secret shop/keyless has no key \"password\"",
    );
    assert_contains(
        &shop.cluster.dry_run(&strict(json!(["keyless"]))).warnings.concat(),
        "has no key \"password\"; a real write would be denied",
    );

    let db = shop.cluster.create(&secret("db", "one")).ok();
    let parent = shop
        .cluster
        .create(&with(
            strict(json!(["db"])),
            &json!({"metadata": {"finalizers": ["example.com/a"]}}),
        ))
        .ok();
    shop.cluster.delete(&db).ok();
    let moved =
        shop.cluster.patch(&parent, &strict(json!([{"name": "spare", "optional": true}, "db"])));
    assert_eq!(
        (moved.code, moved.warnings),
        (200, vec!["Tracker 'databases': Secret shop/db does not exist".to_owned()])
    );
    assert_contains(
        shop.cluster.patch(&parent, &strict(json!(["db", "other"]))).message(),
        "shop/other does not exist",
    );

    shop.lanyard.stop();
    wait_until("the outage to block", || {
        shop.cluster
            .dry_run(&database("probe", &[]))
            .message()
            .contains("failed calling webhook \"references-")
    });
    shop.cluster.create(&secret("during", "one")).ok();
    shop.cluster.delete(&parent).ok();
    shop.cluster.patch(&parent, &json!({"metadata": {"finalizers": null}})).ok();
    assert_eq!(shop.cluster.get(&parent)["code"], 404);
}

#[test]
fn a_tracker_can_select_its_parents_leave_them_unlabelled_and_stamp_a_label() {
    let shop = Shop::open();
    let parent = json!({"selector": {"matchLabels": {"app": "a"}}, "namespaceSelector": {"matchLabels": {"tier": "gold"}}, "when": "object.spec.active"});
    let spec = json!({"parent": parent, "labelParents": false, "references": [{"name": "tls", "paths": ["$.spec.tls"]}], "onChange": {"setAnnotation": null, "setLabel": {"key": STAMP}}});
    let picky = with(objects::tracker(), &json!({"metadata": {"name": "picky"}, "spec": spec}));
    shop.lanyard.write("policies/picky.json", &picky.to_string());
    let tls = shop.cluster.create(&secret("tls", "one")).ok();
    let parents = [("chosen", "a", true), ("other-label", "b", true), ("inactive", "a", false)].map(|(name, app, active)| {
        let fields = json!({"metadata": {"labels": {"app": app}}, "spec": {"tls": "tls", "active": active}});
        shop.cluster.create(&with(database(name, &[]), &fields)).ok()
    });
    shop.lanyard.wait_for_log("trackers=2");
    shop.settle();
    assert!(!is_tracked(&shop, &tls), "the namespace is not selected");

    let revision =
        |parent: &Value| annotation(&shop.cluster.get(parent), "revision.lanyard.dev/picky");
    shop.cluster.patch(&namespace("shop"), &json!({"metadata": {"labels": {"tier": "gold"}}})).ok();
    wait_until("a revision", || revision(&parents[0]).is_some() && is_tracked(&shop, &tls));
    shop.rotate(&tls, "two");
    shop.settle();
    assert_eq!(
        parents.each_ref().map(|parent| labels(&shop.cluster.get(parent)).contains_key(STAMP)),
        [true, false, false]
    );
    assert!(!labels(&shop.cluster.get(&parents[0])).contains_key("tracker.lanyard.dev/picky"));

    std::fs::remove_file(shop.lanyard.path("policies/picky.json")).unwrap();
    wait_until("the clean-up", || revision(&parents[0]).is_none() && !is_tracked(&shop, &tls));
}

#[test]
fn an_invalid_tracker_is_refused_with_its_field_and_a_too_costly_parent_fails_alone() {
    let shop = Shop::open();
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster.install_lanyard_crds();
    for (reference, error) in [
        (
            json!({"paths": ["$.a"], "expression": "[]"}),
            "needs exactly one of paths, podSpec, expression, firstOf and selector",
        ),
        (json!({"firstOf": [{"namespace": "a"}]}), "spec.references[0].firstOf[0]: Invalid value"),
        (
            json!({"paths": ["$.a"], "whenMising": "Deny"}),
            "unknown field \"spec.references[0].whenMising\"",
        ),
        (
            json!({"paths": ["$.a"], "reach": "Everywhere"}),
            "spec.references[0].reach: Unsupported value",
        ),
        (
            json!({"paths": ["$.a", "spec.b"]}),
            "Tracker databases is invalid: spec.references[0].paths[1]: not a JSONPath",
        ),
        (
            json!({"expression": "objekt.a"}),
            "Tracker databases is invalid: spec.references[0].expression: ",
        ),
    ] {
        let tracker = with(
            objects::tracker(),
            &json!({"spec": {"references": [with(reference, &json!({"name": "a"}))]}}),
        );
        assert_contains(shop.cluster.create_strictly(&tracker).message(), error);
    }
    assert_contains(
        shop.cluster.create(&objects::policy("a", "1 +")).message(),
        "spec.validations[0].expression",
    );

    // Its cost is a hundredth of the square of the text's length.
    let when = "object.spec.?text.orValue('').contains(object.spec.?text.orValue(''))";
    let tracker = with(objects::tracker(), &json!({"spec": {"parent": {"when": when}}}));
    shop.cluster.create(&tracker).ok();
    let with_text = |name, length| {
        with(database(name, &["db"]), &json!({"spec": {"text": "a".repeat(length)}}))
    };
    let too_costly = with_text("too-costly", 20_000);
    wait_until("the warning", || {
        shop.cluster.dry_run(&too_costly).warnings.concat().contains("cost limit exceeded")
    });
    shop.cluster.create(&too_costly).ok();
    // This one outruns only the first try, on the serving thread.
    let costly = shop.cluster.create(&with_text("costly", 5000)).ok();
    assert_eq!(labels(&costly), objects::parent_labels(&["db"]));
    let problem = || {
        let problems = shop.cluster.get(&tracker)["status"]["problems"].take();
        let is_it = |problem: &&Value| problem["parent"] == "shop/too-costly";
        Some(problems.as_array()?.iter().find(is_it)?["reason"].clone())
    };
    eventually_eq(problem, &Some(json!("Malformed")));
    shop.settle();
}
