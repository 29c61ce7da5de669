//! What tracking costs: memory, start-up, one event, a wake-up's latency, and doing nothing.

use std::{
    io::{BufRead, BufReader},
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    measure::{Process, cpu_seconds, in_parallel, judge, median, megabytes, milliseconds, show},
    peers,
    support::{
        Cluster, Shop, TRACKER_FILE,
        objects::{self, database, secret},
        wait_until,
    },
};

/// Pacing is lifted, so that it is not what is measured.
const FLAGS: [&str; 6] =
    ["--log-level", "info", "--wake-budget", "1000000/1s", "--breaker", "1000000/1s"];

pub(crate) fn shop() -> Shop {
    let mut shop = Shop::on(Cluster::start());
    shop.lanyard = shop.lanyard.with_arguments(&FLAGS);
    shop
}

fn pair_name(number: usize) -> String {
    format!("pair-{number}")
}

fn add_pairs(shop: &Shop, numbers: std::ops::Range<usize>) {
    in_parallel(numbers.len(), |offset| {
        let name = pair_name(numbers.start + offset);
        shop.cluster.create(&secret(&name, "first")).ok();
        shop.cluster.create(&database(&name, &[&name])).ok();
    });
}

pub(crate) fn rest(shop: &Shop) {
    while shop.lanyard.metric("lanyard_queue_depth") > 0 {
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Starts Lanyard on objects that already have their labels. Returns how long it took to be ready,
/// with nothing left in its queue.
fn restart(shop: &mut Shop) -> f64 {
    shop.lanyard.start();
    rest(shop);
    shop.lanyard.stop();
    milliseconds(|| {
        shop.lanyard.start();
        rest(shop);
    })
}

pub(crate) fn beside_untracked_secrets() {
    let (mut shop, mut created) = (shop(), 0);
    add_pairs(&shop, 0..100);
    let filler = "x".repeat(10_000);
    let add_untracked = |shop: &Shop, first: usize, count| {
        in_parallel(count, |offset| {
            _ = shop.cluster.create(&secret(&format!("other-{}", first + offset), &filler)).ok();
        });
    };
    for count in [2_000, 20_000] {
        add_untracked(&shop, created, count - 200 - created);
        restart(&mut shop);
        let events = || shop.lanyard.metric("lanyard_watch_events_total{kind=\"Secret\"}");
        let before = events();
        add_untracked(&shop, count - 200, 200);
        created = count;
        let pid = shop.lanyard.pid();
        judge(
            &format!("Beside {count} untracked Secrets: resident"),
            megabytes(pid, "VmRSS"),
            "MB",
            ..=25.0,
        );
        judge("  at the peak", megabytes(pid, "VmHWM"), "MB", ..=40.0);
        judge("  watch events for the last 200 of them", (events() - before) as f64, "", ..=0.0);
        let mut reflector = peers::spawn(&["reflector", &shop.cluster.path("kubeconfig")]);
        let cached =
            BufReader::new(reflector.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        show(
            &format!("  a plain reflector of all {cached}"),
            megabytes(reflector.0.id(), "VmRSS"),
            "MB",
        );
        shop.lanyard.stop();
    }
}

pub(crate) fn many_pairs() {
    const EVENTS: usize = 1000;
    let (mut shop, mut created) = (shop(), 0);
    let [small, large] = [1_000, 10_000].map(|count| {
        add_pairs(&shop, created..count);
        created = count;
        let start_up = restart(&mut shop);
        let pid = shop.lanyard.pid();
        let (memory, before) = (megabytes(pid, "VmRSS"), cpu_seconds(pid));
        for number in 0..EVENTS {
            shop.rotate(&secret(&pair_name(number), ""), &count.to_string());
        }
        wait_until("the wake-ups", || {
            shop.lanyard.metric("lanyard_wakeups_total{tracker=\"databases\"}") >= EVENTS as u64
        });
        let event = (cpu_seconds(pid) - before) * 1e3 / EVENTS as f64;
        shop.lanyard.stop();
        show(
            &format!("{count} pairs"),
            memory,
            &format!("MB, {start_up:.0} ms to start, {event:.2} ms of CPU a rotation"),
        );
        [memory, start_up, event]
    });
    judge("Memory for each further pair", (large[0] - small[0]) / 9.0, "kB", ..=3.0);
    judge("Start-up for ten times the pairs", large[1] / small[1], "times", ..=11.0);
    judge("A rotation's CPU among ten times the pairs", large[2] / small[2], "times", ..=1.2);
}

pub(crate) fn many_pairs_beside_untracked_secrets() {
    const UNTRACKED: usize = 100_000;
    let (mut shop, mut created) = (shop(), 0);
    in_parallel(UNTRACKED, |number| {
        shop.cluster.create(&secret(&format!("other-{number}"), "first")).ok();
    });
    let [small, large] = [3_000, 30_000].map(|count| {
        // With their labels, both sides take one patch each, and no read.
        in_parallel(count - created, |offset| {
            let name = pair_name(created + offset);
            let labels = json!({"metadata": {"labels": objects::tracked_secret_labels(&name)}});
            shop.cluster.create(&objects::with(secret(&name, "first"), &labels)).ok();
            let labels = json!({"metadata": {"labels": objects::parent_labels(&[&name])}});
            shop.cluster.create(&objects::with(database(&name, &[&name]), &labels)).ok();
        });
        created = count;
        let start_up = restart(&mut shop);
        let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| megabytes(shop.lanyard.pid(), field));
        shop.lanyard.stop();
        judge(
            &format!("{count} pairs beside {UNTRACKED} untracked Secrets"),
            resident,
            "MB",
            ..=120.0,
        );
        show("  at the peak", peak, "MB");
        show("  until it is ready and at rest", start_up / 1e3, "s");
        start_up
    });
    judge("Start-up for ten times the pairs", large / small, "times", ..=11.0);
}

pub(crate) fn latency_and_idleness() {
    const SAMPLES: usize = 301;
    let mut shop = shop();
    shop.cluster.install_lanyard_crds();
    std::fs::remove_file(shop.lanyard.path(TRACKER_FILE)).unwrap();
    shop.cluster.create(&objects::tracker()).ok();
    add_pairs(&shop, 0..100);
    shop.start_lanyard();
    let (_, db) = shop.add_pair("orders", "db");
    let plain = shop.cluster.create(&objects::config_map("plain", &json!({}))).ok();
    rest(&shop);
    let mut kubectl: Command = shop.cluster.kubectl_command();
    // From the cache: without a resourceVersion, the watch waits for a progress notice from etcd.
    let mut watch = Process::spawn(kubectl.args([
        "get",
        "--raw",
        "/apis/example.com/v1/databases?watch=1&resourceVersion=0&fieldSelector=metadata.name=orders",
    ]));
    let mut events = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let first = events.next().unwrap().unwrap();
    assert!(first.contains("\"ADDED\""), "{first}");
    let mut sample = |round: usize| {
        // Each starts on a quiet machine, after the last wake-up's Event has been written.
        std::thread::sleep(Duration::from_millis(20));
        let bare = milliseconds(|| {
            _ = shop.cluster.patch(&plain, &json!({"data": {"round": round.to_string()}})).ok();
        });
        std::thread::sleep(Duration::from_millis(20));
        let sent = Instant::now();
        let written = milliseconds(|| shop.rotate(&db, &round.to_string()));
        assert!(events.next().unwrap().unwrap().contains(objects::STAMP));
        let stamped = sent.elapsed().as_secs_f64() * 1e3;
        [bare, stamped, stamped - written]
    };
    let samples: Vec<_> = (0..SAMPLES).map(&mut sample).collect();
    let [bare, stamped, after] =
        [0, 1, 2].map(|figure| median(samples.iter().map(|sample| sample[figure])));
    show("A bare patch's round trip", bare, "ms");
    show("From sending a Secret's write to seeing its parent's stamp", stamped, "ms");
    show("  of which after the write was answered", after, "ms");
    judge("The whole over the bare patch", stamped / bare, "times", ..=4.0);

    std::thread::sleep(Duration::from_secs(3));
    let requests = || shop.cluster.audit_events("\"username\":\"lanyard\"");
    let before = requests().len();
    std::thread::sleep(Duration::from_mins(1));
    let is_lease =
        |event: &Value| event["objectRef"]["resource"] == "leases" && event["verb"] == "patch";
    let (renewals, others): (Vec<_>, Vec<_>) = requests()
        .split_off(before)
        .into_iter()
        .filter(|event| event["verb"] != "watch")
        .partition(is_lease);
    show("Renewals of the Lease in an idle minute", renewals.len() as f64, "");
    judge("Other requests, but for watches", others.len() as f64, "", ..=0.0);
}
