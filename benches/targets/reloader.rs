//! Reloader, and then Lanyard's Trackers for its annotations, on the same Secrets and Deployments.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    engine::behind_a_service,
    isolated::isolated,
    measure::{in_parallel, megabytes, show, show_both},
    support::{
        Cluster, eventually_eq,
        installed::Installed,
        objects::{deployment, namespace, secret, with},
        project_path, wait_until,
    },
};

const UNTRACKED: usize = 20_000;
const WORKLOADS: usize = 300;
const AUTO: &str = "reloader.stakater.com/auto";

pub(crate) fn one_rotation() {
    isolated("reloader", &["reloader"], None, || {
        let cluster = Cluster::start();
        fill(&cluster);
        println!(
            "  {WORKLOADS} Deployments read one Secret, beside {UNTRACKED} untracked ones of 10 kB."
        );

        let reloader = Installed::new(&cluster, "reloader", "default", "reloader-reloader");
        let peer = reloader.start(&["--resource-label-selector=reload=true"]);
        check_verdicts(&cluster);
        let with_selector = megabytes(peer.process.id(), "VmRSS");
        drop(peer);
        let peer = reloader.start(&[]);
        let theirs = measure(&cluster, &reloader.user, peer.process.id());
        drop(peer);

        cluster.install_lanyard_crds();
        let trackers = fs::read_to_string(project_path("policies/trackers/reloader.yaml")).unwrap();
        // These are the defaults, which the tests' support would turn off.
        let lanyard = behind_a_service(&cluster)
            .with_file("policies/reloader.yaml", trackers)
            .with_arguments(&["--log-level=info", "--merge-window=1s", "--quiet-period=5s"])
            .started();
        wait_until("an empty queue", || lanyard.metric("lanyard_queue_depth") == 0);
        let ours = measure(&cluster, "lanyard", lanyard.pid());

        println!("  Both restart the same Deployments.");
        let both = |what, figure: fn(&Costs) -> f64, unit| {
            show_both(what, "reloader", [&ours, &theirs].map(figure), unit);
        };
        both("Resident", |costs| costs.resident, "MB");
        show("  if it watches only Secrets that their owners label", with_selector, "MB");
        both("At the peak", |costs| costs.peak, "MB");
        both("From the Secret's write to the first restart", |costs| costs.first, "s");
        both("To the last restart", |costs| costs.last, "s");
        both("API requests", |costs| costs.requests.values().sum::<usize>() as f64, "");
        println!("    lanyard: {:?}\n    reloader: {:?}", ours.requests, theirs.requests);
    });
}

fn fill(cluster: &Cluster) {
    cluster.create(&namespace("shop")).ok();
    let filler = "x".repeat(10_000);
    in_parallel(UNTRACKED, |number| {
        cluster.create(&secret(&format!("other-{number}"), &filler)).ok();
    });
    let labelled = json!({"metadata": {"labels": {"reload": "true"}}});
    for name in ["shared", "trial", "still"] {
        cluster.create(&with(secret(name, "first"), &labelled)).ok();
    }
    let add = |name: &str, reads, annotations: Value| {
        let annotated = json!({"metadata": {"annotations": annotations}});
        cluster.create(&with(deployment(name, reads), &annotated)).ok();
    };
    let exclude = "secrets.exclude.reloader.stakater.com/reload";
    add("reads-it", "trial", json!({AUTO: "true"}));
    add("names-it", "still", json!({"secret.reloader.stakater.com/reload": "trial"}));
    add("excludes-it", "trial", json!({AUTO: "true", exclude: "trial"}));
    add("reads-another", "still", json!({AUTO: "true"}));
    add("not-annotated", "trial", json!({}));
    in_parallel(WORKLOADS, |number| add(&workload(number), "shared", json!({AUTO: "true"})));
}

fn workload(number: usize) -> String {
    format!("web-{number}")
}

struct Costs {
    resident: f64,
    peak: f64,
    first: f64,
    last: f64,
    /// By verb and resource, without watches and the election.
    requests: BTreeMap<String, usize>,
}

/// The times and the requests are those of the API server's audit log.
fn measure(cluster: &Cluster, user: &str, pid: u32) -> Costs {
    check_verdicts(cluster);
    let earlier = requests_at_rest(cluster, user, 0).len();
    let (before, start) = (templates(cluster), Timestamp::now());
    rotate(cluster, "shared");
    let requests = requests_at_rest(cluster, user, earlier + WORKLOADS).split_off(earlier);
    assert_eq!(restarted(cluster, &before), (0..WORKLOADS).map(workload).collect());

    let mut costs = Costs {
        resident: megabytes(pid, "VmRSS"),
        peak: megabytes(pid, "VmHWM"),
        first: f64::INFINITY,
        last: 0.0,
        requests: BTreeMap::new(),
    };
    for request in &requests {
        let text = |pointer| request.pointer(pointer).and_then(Value::as_str);
        let target = text("/objectRef/resource").unwrap_or("discovery");
        let kind = format!("{} {target}", text("/verb").unwrap());
        if kind == "patch deployments" {
            let end = text("/stageTimestamp").unwrap().parse().unwrap();
            let seconds = start.duration_until(end).as_secs_f64();
            (costs.first, costs.last) = (costs.first.min(seconds), costs.last.max(seconds));
        }
        *costs.requests.entry(kind).or_default() += 1;
    }
    costs
}

/// Waits until `user` has made `at_least` requests, and then none for a while.
fn requests_at_rest(cluster: &Cluster, user: &str, at_least: usize) -> Vec<Value> {
    let mut requests = Vec::new();
    wait_until("the requests to end", || {
        std::thread::sleep(Duration::from_secs(3));
        let before = requests.len();
        requests = cluster.requests_by(user);
        requests.retain(|request| request["verb"] != "watch");
        requests.len() == before && before >= at_least
    });
    requests
}

/// Rotates a Secret again until something restarts: Reloader misses what comes before its watch.
fn check_verdicts(cluster: &Cluster) {
    let (before, mut next) = (templates(cluster), Instant::now() + Duration::from_secs(2));
    wait_until("a restart", || {
        if Instant::now() > next {
            rotate(cluster, "trial");
            // Longer than Lanyard's quiet period.
            next += Duration::from_secs(8);
        }
        !restarted(cluster, &before).is_empty()
    });
    let expected = BTreeSet::from(["names-it", "reads-it"].map(str::to_owned));
    eventually_eq(|| restarted(cluster, &before), &expected);
}

fn rotate(cluster: &Cluster, name: &str) {
    let change = json!({"stringData": {"password": Timestamp::now().to_string()}});
    cluster.patch(&secret(name, ""), &change).ok();
}

fn templates(cluster: &Cluster) -> BTreeMap<String, Value> {
    let list = cluster.get_path("/apis/apps/v1/namespaces/shop/deployments");
    let entry = |it: &Value| {
        (it["metadata"]["name"].as_str().unwrap().to_owned(), it["spec"]["template"].clone())
    };
    list["items"].as_array().unwrap().iter().map(entry).collect()
}

fn restarted(cluster: &Cluster, before: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let changed = templates(cluster).into_iter().filter(|(name, now)| *now != before[name]);
    changed.map(|(name, _)| name).collect()
}
