//! The requests that a change or a wait costs, by the API server's own account.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Shop, assert_contains, count_requests, eventually_eq,
    objects::{self, REVISION, annotation, database, labels, secret, with},
    wait_until,
};

fn all_of(shop: &Shop, path: &str) -> Vec<Value> {
    shop.cluster.get_path(path)["items"].as_array().unwrap().clone()
}

fn parents(shop: &Shop) -> Vec<Value> {
    all_of(shop, "/apis/example.com/v1/databases")
}

/// The `count` of each Event for a stamp.
fn repeats(shop: &Shop) -> Vec<u64> {
    let events = all_of(shop, "/api/v1/events?fieldSelector=reason=InputsChanged");
    events.iter().map(|event| event["count"].as_u64().unwrap()).collect()
}

fn rest(shop: &Shop) {
    wait_until("the queue to empty", || shop.lanyard.metric("lanyard_queue_depth") == 0);
}

/// Lanyard's requests from the start of `scene` until it rests, but for discovery and watches.
fn requests_for(shop: &Shop, scene: impl FnOnce()) -> Vec<Value> {
    rest(shop);
    let before = shop.cluster.requests_by("lanyard").len();
    scene();
    rest(shop);
    let mut requests = shop.cluster.requests_by("lanyard").split_off(before);
    requests.retain(|event| event["objectRef"].is_object() && event["verb"] != "watch");
    requests
}

#[test]
fn the_parents_of_a_secret_share_one_read_and_each_costs_a_patch_and_an_event() {
    const PARENTS: usize = 40;
    let shop = Shop::open();
    let (_, db) = shop.add_pair("first", "db");
    for number in 1..PARENTS {
        shop.cluster.create(&database(&format!("p{number}"), &["db"])).ok();
    }
    wait_until("the watch", || {
        shop.lanyard.metric("lanyard_watch_events_total{kind=\"Database\"}") >= PARENTS as u64
    });
    for round in [1, 2] {
        let requests = requests_for(&shop, || {
            shop.rotate(&db, &round.to_string());
            eventually_eq(|| repeats(&shop), &[round; PARENTS]);
        });
        let counts = [("get", "secrets"), ("patch", "databases"), ("patch", "events")]
            .map(|(verb, resource)| count_requests(&requests, verb, resource));
        assert_eq!((counts, requests.len()), ([1, PARENTS, PARENTS], 1 + 2 * PARENTS));
    }
    assert!(parents(&shop).iter().all(|parent| annotation(parent, objects::STAMP).is_some()));
}

#[test]
fn the_parents_of_a_selector_share_its_members_but_not_their_terms() {
    const PARENTS: usize = 25;
    let selecting = |name: &str, options: &Value| {
        with(json!({"name": name, "selector": {"matchLabels": {"pool": "a"}}}), options)
    };
    let references = json!([
        selecting("guarded", &json!({"whenDeleted": "Deny"})),
        selecting("users", &json!({"requiredKeys": ["user"]})),
    ]);
    let shop = Shop::with_references(&references);
    let members = [0, 1, 2].map(|number| {
        let user = (number != 1).then_some("app");
        let member = json!({"metadata": {"labels": {"pool": "a"}}, "stringData": {"user": user}});
        shop.cluster.create(&with(secret(&format!("m{number}"), "first"), &member)).ok()
    });
    wait_until("the watch", || {
        shop.lanyard.metric("lanyard_watch_events_total{kind=\"Secret\"}") == 3
    });
    for number in 0..PARENTS {
        let reply = shop.cluster.create(&database(&format!("p{number}"), &[]));
        assert_eq!(reply.warnings, ["Tracker 'databases': Secret shop/m1 has no key \"user\""]);
    }
    for member in &members {
        wait_until("the guard", || {
            labels(&shop.cluster.get(member)).contains_key("lanyard.dev/guarded")
        });
    }
    eventually_eq(|| all_of(&shop, "/api/v1/events?fieldSelector=reason=Missing").len(), &PARENTS);

    let requests = requests_for(&shop, || {
        shop.rotate(&members[2], "second");
        eventually_eq(|| repeats(&shop), &[1; PARENTS]);
    });
    let patches = ["databases", "events"].map(|kind| count_requests(&requests, "patch", kind));
    assert_eq!((patches, requests.len()), ([PARENTS; 2], 2 * PARENTS));

    let requests = requests_for(&shop, || {
        let denial = shop.cluster.delete(&members[2]);
        assert_contains(denial.message(), "Secret shop/m2 is needed by Database shop/p0, ");
        assert_contains(denial.message(), ", 20 more");
    });
    let [gets, lists] = [("get", "databases"), ("list", "secrets")]
        .map(|(verb, resource)| count_requests(&requests, verb, resource));
    // A review reads ten parents at most, and the API server asks again after a denial.
    assert!(gets <= 20 && lists <= 2 && requests.len() == gets + lists, "{requests:?}");
}

#[test]
fn many_missing_secrets_are_not_read_again_and_one_that_admission_misses_wakes_its_parent() {
    const PARENTS: usize = 300;
    let mut shop = Shop::on(Cluster::start());
    let name = |number: usize| format!("p{number}");
    for number in 0..PARENTS {
        shop.cluster.create(&database(&name(number), &[&name(number)])).ok();
    }
    shop.lanyard.start();
    wait_until("the revisions", || {
        parents(&shop).iter().all(|parent| annotation(parent, REVISION).is_some())
    });
    let reads =
        |shop: &Shop| count_requests(&shop.cluster.requests_by("lanyard"), "get", "secrets");
    // One each, and some more for those that were found missing before there were many.
    let at_rest = reads(&shop);
    assert!(at_rest < 2 * PARENTS, "{at_rest}");
    std::thread::sleep(Duration::from_secs(4));
    shop.cluster.store_unreviewed(&secret("stranger", "first"));
    let arrives = |shop: &Shop, number| {
        let parent = database(&name(number), &[]);
        wait_until("the wake-up", || shop.stamp(&parent).is_some());
        let found = || labels(&shop.cluster.get(&secret(&name(number), "")));
        eventually_eq(found, &objects::tracked_secret_labels(&name(number)));
    };
    shop.cluster.store_unreviewed(&secret(&name(0), "first"));
    arrives(&shop, 0);
    let requests = shop.cluster.requests_by("lanyard");
    let on_secrets = requests.iter().filter(|event| event["objectRef"]["resource"] == "secrets");
    for read in on_secrets.filter(|event| event["verb"] == "get").skip(at_rest) {
        assert_eq!(read["objectRef"]["name"], name(0));
    }

    shop.lanyard.stop();
    shop.cluster.create(&secret(&name(1), "first")).ok();
    shop.lanyard.start();
    arrives(&shop, 1);
    let is_stamped = |parent: &&Value| annotation(parent, objects::STAMP).is_some();
    assert_eq!(parents(&shop).iter().filter(is_stamped).count(), 2);
}

#[test]
fn a_start_reads_no_secret_and_gets_none_that_is_untracked() {
    const PAIRS: usize = 20;
    let mut shop = Shop::open();
    for number in 0..PAIRS {
        shop.add_pair(&format!("p{number}"), &format!("p{number}"));
    }
    for number in 0..250 {
        shop.cluster.create(&secret(&format!("other-{number}"), "first")).ok();
    }
    shop.lanyard.stop();
    let before = shop.cluster.requests_by("lanyard").len();
    shop.lanyard.start();
    wait_until("the Lease", || shop.lanyard.leads());
    rest(&shop);
    let mut requests = shop.cluster.requests_by("lanyard").split_off(before);
    requests.retain(|event| event["objectRef"]["namespace"] != "lanyard-system");
    for resource in ["secrets", "databases"] {
        let counts = ["list", "get", "patch"].map(|verb| count_requests(&requests, verb, resource));
        assert_eq!(counts, [1, 0, 0], "{resource}");
    }
    assert_eq!(shop.lanyard.metric("lanyard_watch_events_total{kind=\"Secret\"}"), PAIRS as u64);
}
