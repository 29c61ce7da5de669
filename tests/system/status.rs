//! What `Tracker.status`, Events and `statusCondition` say, and when.

use serde_json::{Value, json};

use crate::support::{
    Answer, Cluster, Hook, Shop, TRACKER_FILE, assert_contains, eventually_eq,
    objects::{self, database, readiness, secret, widget, widget_tracker, with},
    wait_for, wait_until,
};

fn conditions(shop: &Shop, parent: &Value) -> Vec<Value> {
    shop.cluster.get(parent)["status"]["conditions"].as_array().cloned().unwrap_or_default()
}

#[test]
fn a_condition_follows_the_references_and_goes_when_it_no_longer_holds() {
    let shop = Shop::with_widgets(Cluster::start(), &json!({"statusCondition": "Ready"}));
    let parent = shop.cluster.create(&widget("a", &["db"])).ok();
    let state = || readiness(&shop.cluster.get(&parent));
    eventually_eq(state, &"False Missing");
    let since = conditions(&shop, &parent)[0]["lastTransitionTime"].clone();
    let first = shop.cluster.problem_with("widgets", "shop/db does not exist");
    let later = wait_for("another attempt", || {
        let problem = shop.cluster.problems("widgets").pop()?;
        (problem["lastAttemptTime"].as_str() > first["lastAttemptTime"].as_str()).then_some(problem)
    });
    assert!(later["nextAttemptTime"].as_str() >= later["lastAttemptTime"].as_str(), "{later}");

    shop.cluster.patch(&parent, &json!({"spec": {"secrets": ["other"]}})).ok();
    eventually_eq(
        || (state(), conditions(&shop, &parent)[0]["message"].clone()),
        &("False Missing".to_owned(), json!("Secret shop/other does not exist")),
    );
    assert_eq!(conditions(&shop, &parent)[0]["lastTransitionTime"], since);
    shop.cluster.create(&secret("other", "one")).ok();
    eventually_eq(
        || (state(), shop.cluster.problems("widgets")),
        &("True Resolved".to_owned(), Vec::new()),
    );
    assert_ne!(conditions(&shop, &parent)[0]["lastTransitionTime"], since);
    wait_until("the Event", || {
        shop.cluster.events_of(&parent).concat().contains("Normal Recovered")
    });
    assert_contains(
        &shop.cluster.events_of(&parent).concat(),
        "Warning Missing Tracker 'widgets': Secret shop/other does not",
    );

    let mut all = conditions(&shop, &parent);
    all.push(json!({"type": "Theirs", "status": "True"}));
    let patch = json!({"status": {"conditions": all}}).to_string();
    shop.cluster
        .kubectl(
            &[
                "-n",
                "shop",
                "patch",
                "widget",
                "a",
                "--subresource=status",
                "--type=merge",
                "-p",
                &patch,
            ],
            "",
        )
        .ok();
    let types =
        || conditions(&shop, &parent).iter().map(|one| one["type"].clone()).collect::<Vec<_>>();
    let tracker = widget_tracker(&json!({}));
    shop.cluster.patch(&tracker, &json!({"spec": {"statusCondition": "Renamed"}})).ok();
    eventually_eq(types, &["Theirs", "Renamed"]);
    shop.cluster.delete(&tracker).ok();
    eventually_eq(types, &["Theirs"]);
}

#[test]
fn a_condition_comes_to_rest_on_a_kind_without_a_status_subresource() {
    let mut shop = Shop::on(Cluster::start());
    let tracker = with(objects::tracker(), &json!({"spec": {"statusCondition": "Ready"}}));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    shop.start_lanyard();
    let parent = shop.cluster.create(&database("orders", &[])).ok();
    eventually_eq(|| readiness(&shop.cluster.get(&parent)), &"True Resolved");
    shop.settle();
    assert_eq!(shop.writes_to(&parent), 1);
}

#[test]
fn retry_after_is_honoured_and_a_rate_limit_hides_no_cause_even_after_a_restart() {
    let hook = Hook::start(|_, _| Answer::Raw(500, "", "disk is full".to_owned()));
    let spec = json!({"statusCondition": "Ready", "onChange": {"hook": {"sync": {"url": hook.url("sync")}}}});
    let mut shop = Shop::with_widgets(Cluster::start(), &spec);
    let parent = shop.cluster.create(&widget("a", &[])).ok();
    eventually_eq(|| readiness(&shop.cluster.get(&parent)), &"False HookFailed");
    shop.lanyard.stop();
    hook.answer_with(|_, _| Answer::Raw(429, "retry-after: 3600\r\n", "slow down".to_owned()));
    shop.start_lanyard();
    let problem = shop.cluster.problem_with("widgets", "disk is full; throttled until 2");
    let time = |field: &str| {
        problem[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    };
    assert!(
        (3599..=3601).contains(&(time("nextAttemptTime") - time("lastAttemptTime"))),
        "{problem}"
    );
    eventually_eq(|| conditions(&shop, &parent)[0]["message"].clone(), &problem["message"]);

    let calls = hook.calls("sync", "a").len();
    shop.cluster.patch(&parent, &json!({"spec": {"size": 2}})).ok();
    shop.settle();
    assert_eq!(hook.calls("sync", "a").len(), calls);
    assert_eq!(readiness(&shop.cluster.get(&parent)), "not observed");
}

#[test]
fn a_stamp_that_is_refused_shows_with_its_cause_and_is_written_in_the_end() {
    let shop =
        Shop::with_widgets(Cluster::start(), &json!({"onChange": {"setLabel": {"key": "wake"}}}));
    let frozen = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "frozen"},
        "spec": {
            "matchConstraints": {"resourceRules": [objects::rule("example.com", "widgets")]},
            "validations": [{"expression": "!has(object.metadata.labels.wake)", "message": "widgets are frozen"}],
        },
    });
    let binding = json!({
        "apiVersion": frozen["apiVersion"], "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "frozen"},
        "spec": {"policyName": "frozen", "validationActions": ["Deny"]},
    });
    let db = shop.cluster.create(&secret("db", "one")).ok();
    let parent = shop.cluster.create(&widget("a", &["db"])).ok();
    shop.cluster.create(&frozen).ok();
    shop.cluster.create(&binding).ok();
    let probe = with(widget("b", &[]), &json!({"metadata": {"labels": {"wake": "a"}}}));
    wait_until("the policy", || !shop.cluster.dry_run(&probe).is_ok());
    shop.rotate(&db, "two");
    assert_eq!(
        shop.cluster.problem_with("widgets", "widgets are frozen")["reason"],
        "RequestFailed"
    );
    shop.cluster.delete(&binding).ok();
    let is_woken = || objects::labels(&shop.cluster.get(&parent)).contains_key("wake");
    eventually_eq(|| (is_woken(), shop.cluster.problems("widgets").len()), &(true, 0));
    wait_until("the Event", || {
        shop.cluster.events_of(&parent).concat().contains("Normal InputsChanged")
    });
}
