//! What one change costs when many parents follow it, and what it costs to wait for one.

use std::{collections::HashMap, thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::{
    measure::{cpu_seconds, in_parallel, judge, milliseconds, show},
    support::{
        Shop, TRACKER_FILE, count_requests, object_path,
        objects::{self, database, secret, with},
        wait_until,
    },
    tracking::{rest, shop},
};

/// With the renewals of the Lease.
fn requests(shop: &Shop) -> Vec<Value> {
    shop.cluster.audit_events("\"username\":\"lanyard\"")
}

fn wake_ups(shop: &Shop) -> u64 {
    shop.lanyard.metric("lanyard_wakeups_total{tracker=\"databases\"}")
}

/// Returns when the queues are empty and the last Event has been written.
fn settle(shop: &Shop) {
    let mut last = None;
    loop {
        rest(shop);
        let now = Some(cpu_seconds(shop.lanyard.pid()));
        if std::mem::replace(&mut last, now) == now {
            return;
        }
        sleep(Duration::from_millis(300));
    }
}

fn rotate_and_wait(shop: &Shop, secret: &Value, password: &str, parents: usize) {
    let before = wake_ups(shop);
    shop.rotate(secret, password);
    wait_until("the wake-ups", || wake_ups(shop) >= before + parents as u64);
}

pub(crate) fn one_rotation() {
    const PARENTS: usize = 3000;
    let mut shop = shop();
    shop.start_lanyard();
    let (_, db) = shop.add_pair("first", "db");
    in_parallel(PARENTS - 1, |number| {
        shop.cluster.create(&database(&format!("p{number}"), &["db"])).ok();
    });
    settle(&shop);
    let before = requests(&shop).len();
    let time = milliseconds(|| rotate_and_wait(&shop, &db, "second", PARENTS));
    settle(&shop);
    let requests = requests(&shop).split_off(before);
    let count = |verbs: &[&str], resource| {
        verbs.iter().map(|verb| count_requests(&requests, verb, resource)).sum::<usize>() as f64
    };
    let reads = ["secrets", "databases", "events"].map(|kind| count(&["get", "list"], kind));
    show(&format!("One rotation with {PARENTS} parents"), time / 1e3, "s");
    judge("  patches a parent", count(&["patch"], "databases") / PARENTS as f64, "", ..=1.0);
    let events = count(&["create", "patch"], "events");
    judge("  writes of Events a parent", events / PARENTS as f64, "", ..=1.0);
    judge("  reads in all", reads.iter().sum(), "", ..=5.0);
}

pub(crate) fn one_of_a_selection() {
    let mut shop = shop();
    let pool =
        json!({"name": "pool", "selector": {"matchLabels": {"pool": "a"}}, "whenDeleted": "Deny"});
    shop.lanyard.write(TRACKER_FILE, &objects::tracker_with(&json!([pool])).to_string());
    let member = |number: usize| {
        let labels = json!({"metadata": {"labels": {"pool": "a"}}});
        with(secret(&format!("member-{number}"), "first"), &labels)
    };
    let mut created = (0, 0);
    // The kernel counts in hundredths of a second, so the small size takes more rounds.
    let [small, large] = [(30, 100, 20), (300, 1000, 4)].map(|(parents, secrets, rounds)| {
        in_parallel(parents - created.0, |number| {
            shop.cluster.create(&database(&format!("p{}", created.0 + number), &[])).ok();
        });
        in_parallel(secrets - created.1, |number| {
            shop.cluster.create(&member(created.1 + number)).ok();
        });
        created = (parents, secrets);
        shop.start_lanyard();
        wait_until("the labels", || {
            let guarded =
                shop.cluster.get_path("/api/v1/secrets?labelSelector=lanyard.dev/guarded");
            guarded["items"].as_array().unwrap().len() == secrets
        });
        let cpu_of = |work: &dyn Fn(u32)| {
            settle(&shop);
            let before = cpu_seconds(shop.lanyard.pid());
            (0..rounds).for_each(work);
            settle(&shop);
            (cpu_seconds(shop.lanyard.pid()) - before) * 1e3 / f64::from(rounds)
        };
        let change = cpu_of(&|round| {
            rotate_and_wait(&shop, &member(0), &format!("{secrets}-{round}"), parents);
            rest(&shop);
        });
        let path = format!("{}?dryRun=All", object_path(&member(0)));
        let delete = cpu_of(&|_| {
            let reply = shop.cluster.send("DELETE", &path, &[], &Value::Null);
            assert!(reply.message().contains("is needed by"), "{reply:?}");
        });
        shop.lanyard.stop();
        [change, delete]
    });
    for (index, what, most) in [(0, "a change", 550.0), (1, "a dry-run DELETE", 470.0)] {
        show(&format!("CPU for {what}: 30 parents of 100 Secrets"), small[index], "ms");
        judge("  300 parents of 1,000 Secrets", large[index], "ms", ..=most);
        let growth = large[index] / small[index];
        judge("  growth, which is 10 for a sum and 100 for a product", growth, "times", ..=15.0);
    }
}

pub(crate) fn missing_secrets() {
    const PARENTS: usize = 2000;
    let seconds =
        std::env::var("LANYARD_REST_SECONDS").map_or(40_u32, |text| text.parse().unwrap());
    let mut shop = shop();
    shop.cluster.install_lanyard_crds();
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster.create(&objects::tracker()).ok();
    let name = |number: usize| format!("p{number}");
    in_parallel(PARENTS, |number| {
        shop.cluster.create(&database(&name(number), &[&name(number)])).ok();
    });
    shop.lanyard.start();
    wait_until("the revisions", || {
        let all = shop.cluster.get_path("/apis/example.com/v1/databases");
        let mut all = all["items"].as_array().unwrap().iter();
        all.all(|parent| objects::annotation(parent, objects::REVISION).is_some())
    });
    wait_until("an Event for each parent", || {
        sleep(Duration::from_secs(1));
        count_requests(&requests(&shop), "patch", "events") >= PARENTS
    });
    // For the Tracker's status.
    sleep(Duration::from_secs(5));
    let before = requests(&shop).len();
    sleep(Duration::from_secs(seconds.into()));
    let mut at_start = requests(&shop);
    let mut at_rest = at_start.split_off(before);
    at_rest.retain(|event| event["verb"] != "watch");
    let [first, later] =
        [&at_start, &at_rest].map(|all| count_requests(all, "get", "secrets") as f64);
    let mut by_second = HashMap::<_, u32>::new();
    for event in &at_rest {
        let time: jiff::Timestamp = event["stageTimestamp"].as_str().unwrap().parse().unwrap();
        *by_second.entry(time.as_second()).or_default() += 1;
    }
    let (rested, busiest) = (f64::from(seconds), by_second.into_values().max().unwrap_or_default());
    show(&format!("{PARENTS} parents of missing Secrets: GETs at the start"), first, "");
    show(&format!("  GETs in the next {seconds} s"), later, "");
    judge("  GETs in five minutes, at that rate", first + later * 300.0 / rested, "", ..=3999.0);
    judge("  requests at rest, with the Lease's", at_rest.len() as f64 / rested, "a s", ..=2.0);
    judge("  in the busiest second", busiest.into(), "", ..=5.0);

    shop.cluster.store_unreviewed(&secret(&name(0), "first"));
    let woken = milliseconds(|| {
        wait_until("the wake-up", || shop.stamp(&database(&name(0), &[])).is_some());
    });
    judge("From a Secret that admission missed to its parent's stamp", woken, "ms", ..=1000.0);
}
