//! The Go operator of `examples/controller-runtime`, beside the same reconciler with all Secrets cached.

use std::{process::Command, time::Duration};

use tempfile::TempDir;

use crate::{
    measure::{in_parallel, megabytes, show},
    support::{
        Cluster, Shop, eventually_eq,
        objects::{readiness, secret},
        operator::{self, EXAMPLE, Operator, bundled, database},
        project_path, report_skip, run,
    },
};

const PARENTS: usize = 100;
const UNTRACKED: usize = 20_000;
const UPDATES: usize = 1_000;

pub(crate) fn beside_a_cache_of_all_secrets() {
    if !operator::has_go() {
        return report_skip("go is missing");
    }
    let folder = TempDir::new().unwrap();
    let usual = project_path("benches/targets/inputs/usual-operator.go");
    let sources = [("With Lanyard's labels", ".".into()), ("With all Secrets cached", usual)];
    let programs = sources.map(|(title, source)| {
        let (program, mut go) = (folder.path().join(title), Command::new("go"));
        go.current_dir(project_path(EXAMPLE)).args(["build", "-o"]).args([&program, &source]);
        run(&mut go, "").ok();
        (title, program)
    });

    let shop = operator::shop(&["--log-level", "info"]);
    let (cluster, filler) = (&shop.cluster, "x".repeat(10_000));
    in_parallel(UNTRACKED, |number| {
        cluster.create(&secret(&format!("other-{number}"), &filler)).ok();
    });
    let names: Vec<_> = (0..PARENTS).map(|number| format!("pair-{number}")).collect();
    for name in &names {
        cluster.create(&database(name, name)).ok();
        cluster.create(&secret(name, "first")).ok();
    }
    // The API server watches Secrets too.
    let without_operator = events_for_updates(&shop, &filler, "none");

    println!("  {PARENTS} parents, and {UNTRACKED} untracked Secrets of 10 kB");
    for (title, program) in programs {
        let operator = Operator::start(&program, cluster, &[]);
        // The first rotation may come before the operator's list. The second needs its watch.
        for password in ["listed", "watched"] {
            for name in &names {
                shop.rotate(&secret(name, ""), password);
            }
            for parent in names.iter().map(|name| database(name, name)) {
                eventually_eq(|| bundled(cluster, &parent), &format!("password={password}"));
                eventually_eq(|| readiness(&cluster.get(&parent)), &"True Bundled");
            }
        }
        let events = events_for_updates(&shop, &filler, title) - without_operator;
        let pid = operator.process.id();
        show(&format!("{title}: resident"), megabytes(pid, "VmRSS"), "MB");
        show("  at the peak", megabytes(pid, "VmHWM"), "MB");
        // The count takes in a few events that the updates did not cause.
        let each = events.max(0.0) / UPDATES as f64;
        show("  watch events for each update of an untracked Secret", each, "");
    }
}

fn events_for_updates(shop: &Shop, filler: &str, round: &str) -> f64 {
    let before = secret_events_at_rest(&shop.cluster);
    for number in 0..UPDATES {
        shop.rotate(&secret(&format!("other-{number}"), ""), &format!("{filler}{round}"));
    }
    secret_events_at_rest(&shop.cluster) - before
}

/// How many events the API server has sent to all who watch Secrets, by its own count.
fn secret_events_at_rest(cluster: &Cluster) -> f64 {
    let mut last = None;
    loop {
        let page = cluster.kubectl(&["get", "--raw", "/metrics"], "").ok();
        let count: u32 = page
            .lines()
            .filter(|line| line.starts_with("apiserver_watch_events_total{"))
            .filter(|line| line.contains("resource=\"secrets\""))
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap())
            .sum();
        assert!(count > 0, "the API server does not count watch events by resource");
        if last.replace(count) == Some(count) {
            return count.into();
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
