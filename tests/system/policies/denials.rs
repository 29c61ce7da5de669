//! What a denial does to a client, and which updates of a stored object get none.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{self, config_map, database, policy, readiness, rule, secret, with},
    wait_until,
};

/// It applies to the objects of one resource that have its name.
fn about(name: &str, (group, resource): (&str, &str), expression: &str, more: &Value) -> Value {
    let rule = with(rule(group, resource), &json!({"resourceNames": [name]}));
    let spec = with(json!({"matchConstraints": {"resourceRules": [rule]}}), more);
    with(policy(name, expression), &json!({"spec": spec}))
}

const CONFIG_MAPS: (&str, &str) = ("", "configmaps");

#[test]
fn denials_delete_nothing_and_old_violations_excuse_no_new_one() {
    let mut shop = Shop::on(Cluster::start());
    let strict = json!([{"name": "login", "paths": ["$.spec.secrets[*]"], "whenMissing": "Deny"}]);
    let tracker = with(objects::tracker(), &json!({"spec": {"references": strict}}));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    shop.cluster.install_lanyard_crds();
    shop.lanyard.start();
    a_forced_apply_leaves_the_stored_object(&shop.cluster);
    taking_a_finalizer_off_is_validated(&shop.cluster);
    the_old_object_is_judged_with_its_own_related_objects(&shop.cluster);
}

/// Stores the policy, and waits until it refuses `probe`.
fn enforce(cluster: &Cluster, policy: &Value, probe: impl Fn() -> String) {
    cluster.create_strictly(policy).ok();
    eventually_eq(|| readiness(&cluster.get(policy)), &"True InForce");
    wait_until("the policy", || probe().contains("denied"));
}

fn a_forced_apply_leaves_the_stored_object(cluster: &Cluster) {
    let apply =
        |object: &Value| cluster.kubectl(&["apply", "--force", "-f", "-"], &object.to_string());
    let patch = |expression: &str| json!({"mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]});
    let params = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "paramRef": {"name": "absent", "parameterNotFoundAction": "Deny"},
    });
    let annotation = json!([{"key": "a", "valueExpression": "string(object.data.absent)"}]);
    let mut edits = Vec::new();
    for (name, expression, more) in [
        ("false", "false", json!({})),
        ("error", "object.data.absent == ''", json!({})),
        ("kyverno", "object.data.absent == ''", json!({"compatibility": "Kyverno"})),
        ("params", "true", params),
        ("annotation", "true", json!({"auditAnnotations": annotation})),
        ("mutation", "true", patch("[JSONPatch{op: 'remove', path: '/absent'}]")),
        ("garbled", "true", patch("[JSONPatch{op: 'add', path: '/data', value: 1}]")),
    ] {
        let stored = config_map(name, &json!({"a": "1"}));
        apply(&stored).ok();
        let probe = || cluster.dry_run(&stored).message().to_owned();
        enforce(cluster, &about(name, CONFIG_MAPS, expression, &more), probe);
        edits.push(config_map(name, &json!({"a": "2"})));
    }
    cluster.create(&secret("db", "first-password")).ok();
    apply(&database("orders", &["db"])).ok();
    edits.push(database("orders", &["absent"]));
    edits.push(about("false", CONFIG_MAPS, "object.", &json!({})));
    for edit in &edits {
        let before = cluster.get(edit);
        let said = apply(edit).stderr;
        assert!(
            said.contains("Error from server (Forbidden)") && said.contains("denied the request"),
            "{said}"
        );
        let after = cluster.get(edit);
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{said}");
    }

    let spelt_out = json!({"validations": [{"expression": "false", "reason": "Invalid"}]});
    let reply = || cluster.dry_run(&config_map("spelt-out", &json!({})));
    enforce(cluster, &about("spelt-out", CONFIG_MAPS, "", &spelt_out), || {
        reply().message().to_owned()
    });
    assert_eq!(reply().code, 422);
}

fn taking_a_finalizer_off_is_validated(cluster: &Cluster) {
    const IS_KEEPER: &str = "request.userInfo.username == 'keeper'";
    const HAS_TEAM: &str = "'team' in object.data";
    let keeps = "has(object.metadata.finalizers) || oldObject != null && !has(oldObject.metadata.finalizers)";
    let but_keeper =
        json!({"matchConditions": [{"name": "a", "expression": format!("!({IS_KEEPER})")}]});
    let through_variable = json!({"variables": [{"name": "may", "expression": IS_KEEPER}]});
    let two = json!({"compatibility": "Kyverno", "validations": [{"expression": HAS_TEAM}, {"expression": keeps, "message": "not hidden"}]});
    for (name, expression, more, passes) in [
        ("protected", keeps, json!({}), false),
        ("hidden", "", two, false),
        ("writer", "variables.may", through_variable, false),
        ("condition", "false", but_keeper.clone(), false),
        ("content", HAS_TEAM, json!({}), true),
        ("content-but-keeper", HAS_TEAM, but_keeper, true),
    ] {
        let plain = config_map(name, &json!({"a": "1"}));
        let held = with(plain.clone(), &json!({"metadata": {"finalizers": ["example.com/keep"]}}));
        cluster.create(&held).ok();
        let probe = || cluster.dry_run(&plain).message().to_owned();
        enforce(cluster, &about(name, CONFIG_MAPS, expression, &more), probe);
        let release = json!({"metadata": {"finalizers": null}});
        let and_more = with(release.clone(), &json!({"data": {"a": "2"}}));
        assert_eq!(cluster.patch(&held, &and_more).code, 403, "{name}");
        let reply = cluster.patch(&held, &release);
        if passes {
            assert_contains(&reply.warnings.concat(), "(an existing violation)");
        } else {
            assert_contains(reply.message(), &format!("denied request: not {name}"));
            let collector = "--as=system:serviceaccount:kube-system:generic-garbage-collector";
            let patch = [
                "patch",
                "configmap",
                name,
                "-n",
                "shop",
                "--type=merge",
                "-p",
                &release.to_string(),
            ];
            cluster
                .kubectl(&[&patch[..], &[collector, "--as-group=system:masters"]].concat(), "")
                .ok();
        }
        assert_eq!(cluster.get(&held)["metadata"]["finalizers"], Value::Null, "{name}");
    }
}

fn the_old_object_is_judged_with_its_own_related_objects(cluster: &Cluster) {
    let approved = json!({"metadata": {"annotations": {"approved": "yes"}}});
    for secret in [with(secret("right", "a"), &approved), secret("wrong", "b")] {
        cluster.create(&secret).ok();
    }
    let expression = "related.login.all(s, s.metadata.?annotations.?approved.hasValue())";
    let more = json!({"tracker": "databases", "existingViolations": "Warn"});
    let [compliant, violating] =
        [("compliant", "right"), ("violating", "wrong")].map(|(name, secret)| {
            let parent = cluster.create(&database(name, &[secret])).ok();
            let probe = || cluster.dry_run(&database(name, &["wrong"])).message().to_owned();
            enforce(cluster, &about(name, ("example.com", "databases"), expression, &more), probe);
            parent
        });
    let moved = json!({"spec": {"secrets": ["wrong"], "size": 2}});
    assert_contains(cluster.patch(&compliant, &moved).message(), "not compliant");
    assert_contains(
        &cluster.patch(&violating, &moved).warnings.concat(),
        "(an existing violation)",
    );
}
