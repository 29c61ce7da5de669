//! An entry that the API server refuses fails only its own definition.

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, assert_contains, eventually_eq,
    objects::{config_map, database, policy, readiness, rule, secret, widget_tracker, with},
    wait_until,
};

fn on(resource: &Value, name: &str) -> Value {
    with(
        policy(name, "false"),
        &json!({"spec": {"matchConstraints": {"resourceRules": [resource]}}}),
    )
}

fn message(cluster: &Cluster, definition: &Value) -> String {
    cluster.get(definition)["status"]["conditions"][0]["message"].as_str().unwrap().to_owned()
}

fn dry_runs(cluster: &Cluster) -> usize {
    let is_dry = |event: &&Value| event["requestURI"].as_str().unwrap().contains("dryRun");
    cluster.requests_by("lanyard").iter().filter(is_dry).count()
}

#[test]
fn a_match_condition_past_the_size_limit_stops_no_other_policy() {
    let mut shop = Shop::on(Cluster::start());
    shop.cluster.install_lanyard_crds();
    let names: Vec<_> = (0..600).map(|number| format!("{number:0200}")).collect();
    let huge = on(&with(rule("", "secrets"), &json!({"resourceNames": names})), "huge");
    shop.cluster.create(&huge).ok();
    shop.start_lanyard();
    let Shop { cluster, lanyard } = &shop;
    eventually_eq(|| readiness(&cluster.get(&huge)), &"False RegistrationFailed");
    let cause = message(cluster, &huge);
    assert_contains(&cause, "exceeds limit");
    assert!(cause.len() < 1000, "{cause}");

    let later = cluster.create(&on(&rule("", "configmaps"), "later")).ok();
    wait_until("the later policy", || {
        cluster.dry_run(&config_map("a", &json!({}))).message().ends_with("not later")
    });
    eventually_eq(|| readiness(&cluster.get(&later)), &"True InForce");
    assert_eq!(readiness(&cluster.get(&huge)), "False RegistrationFailed");

    // An edit that changes no entry makes a pass, but no search.
    let searched = dry_runs(cluster);
    cluster.patch(&later, &json!({"spec": {"validations": [{"expression": "true"}]}})).ok();
    eventually_eq(|| readiness(&cluster.get(&later)), &"True InForce");
    assert_eq!(dry_runs(cluster), searched);
    assert_eq!(lanyard.log().matches("refuses a definition's webhook").count(), 1);

    let few = on(&with(rule("", "secrets"), &json!({"resourceNames": ["db"]})), "huge");
    cluster.patch(&huge, &few).ok();
    eventually_eq(|| readiness(&cluster.get(&huge)), &"True InForce");
    wait_until("the repair", || {
        cluster.dry_run(&secret("db", "x")).message().ends_with("not huge")
    });
}

/// Has the API server refuse validating configurations, as a managed cluster's own guard may.
fn refuse_unless(cluster: &Cluster, expression: &str, denial: &str) {
    let native = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "warden"}, "spec": spec});
    let rules = [rule("admissionregistration.k8s.io", "validatingwebhookconfigurations")];
    let validations = json!([{"expression": expression, "message": denial}]);
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": validations});
    let binding = json!({"policyName": "warden", "validationActions": ["Deny"]});
    cluster.store_unreviewed(&native("ValidatingAdmissionPolicy", spec));
    cluster.store_unreviewed(&native("ValidatingAdmissionPolicyBinding", binding));
    let mut probe = cluster.webhook_configuration("validate");
    probe["metadata"] = json!({"name": "probe"});
    wait_until(denial, || cluster.dry_run(&probe).message().contains(denial));
}

#[test]
fn a_refused_rule_leaves_the_rest_of_its_group_and_a_general_refusal_fails_all() {
    let shop = Shop::with_widgets(Cluster::start(), &json!({}));
    let cluster = &shop.cluster;
    let spares =
        "object.webhooks.all(w, w.rules.all(r, !(r.resources[0] in ['services', 'widgets'])))";
    refuse_unless(cluster, spares, "not on these kinds");
    let odd = cluster.create(&on(&rule("", "services"), "odd")).ok();
    let sound = cluster.create(&on(&rule("", "configmaps"), "sound")).ok();
    wait_until("the sound policy", || {
        cluster.dry_run(&config_map("a", &json!({}))).message().ends_with("not sound")
    });
    assert_contains(&cluster.registered_path("validate", "closed"), "/validate/closed.");
    eventually_eq(|| readiness(&cluster.get(&sound)), &"True InForce");
    for refused in [&odd, &widget_tracker(&json!({}))] {
        eventually_eq(|| readiness(&cluster.get(refused)), &"False RegistrationFailed");
        assert_contains(&message(cluster, refused), "not on these kinds");
    }
    let warnings = cluster.dry_run(&database("a", &["absent"])).warnings;
    assert_contains(&warnings.concat(), "Secret shop/absent does not exist");

    refuse_unless(cluster, "false", "not at all");
    cluster.delete(&odd).ok();
    eventually_eq(|| readiness(&cluster.get(&sound)), &"False RegistrationFailed");
    assert_contains(&message(cluster, &sound), "cannot register the webhooks: ");
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "warden"], "").ok();
    for definition in [&sound, &widget_tracker(&json!({}))] {
        eventually_eq(|| readiness(&cluster.get(definition)), &"True InForce");
    }
}
