//! One Secret, copied into many namespaces.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    measure::{cpu_seconds, in_parallel, judge, megabytes, milliseconds, show},
    support::{
        Cluster, Lanyard, count_requests,
        objects::{in_namespace, namespace, secret, with},
        project_path,
    },
};

const REST: Duration = Duration::from_secs(20);
/// For the first copies, and again for the rotation.
pub(crate) const LIMIT: Duration = Duration::from_mins(5);

pub(crate) fn source() -> Value {
    in_namespace("central", secret("registry", "first"))
}

pub(crate) fn add_namespaces(cluster: &Cluster, numbers: std::ops::Range<usize>) {
    in_parallel(numbers.len(), |offset| {
        let name = format!("team-{}", numbers.start + offset);
        cluster
            .create(&with(namespace(&name), &json!({"metadata": {"labels": {"pull": "true"}}})))
            .ok();
    });
}

/// Waits until `count` copies have this password, or the `limit` is up. Returns how many have it.
pub(crate) fn copies_within(
    cluster: &Cluster,
    count: usize,
    password: &str,
    limit: Duration,
) -> usize {
    let start = Instant::now();
    let encoded = BASE64_STANDARD.encode(password);
    let path = "/api/v1/secrets?fieldSelector=metadata.name=registry&resourceVersion=0";
    loop {
        let mut current = 0;
        let took = milliseconds(|| {
            let all = cluster.get_path(path);
            current = all["items"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["data"]["password"] == encoded)
                .count();
        });
        if current > count || start.elapsed() > limit {
            return current.saturating_sub(1);
        }
        // The list must not take much of the two cores.
        sleep(Duration::from_secs_f64(took * 5e-3));
    }
}

/// Returns the seconds until the last write by the audit log, and Lanyard's requests. It lists the
/// copies only when Lanyard is done, since that takes a share of the cores which grows with them.
fn rotate(cluster: &Cluster, lanyard: &Lanyard, count: usize, password: &str) -> (f64, Vec<Value>) {
    let before = cluster.requests_by("lanyard").len();
    let woken = || lanyard.metric("lanyard_wakeups_total{tracker=\"pull-secret\"}");
    let expected = woken() + count as u64;
    let start = Timestamp::now();
    cluster.patch(&source(), &json!({"stringData": {"password": password}})).ok();
    while woken() < expected && Timestamp::now() < start + LIMIT {
        sleep(Duration::from_secs(1));
    }
    assert_eq!(copies_within(cluster, count, password, LIMIT), count);
    let requests = cluster.requests_by("lanyard").split_off(before);
    let last = requests.iter().rfind(|it| is_write(it)).unwrap();
    let end: Timestamp = last["stageTimestamp"].as_str().unwrap().parse().unwrap();
    (end.duration_since(start).as_secs_f64(), requests)
}

pub(crate) fn many_copies() {
    let cluster = Cluster::start();
    cluster.install_lanyard_crds();
    cluster.create(&namespace("central")).ok();
    cluster.create(&source()).ok();
    let tracker = fs::read_to_string(project_path("examples/generate/pull-secret.yaml")).unwrap();
    let mut lanyard = Lanyard::in_cluster(&cluster)
        .with_file("policies/tracker.yaml", tracker)
        .with_arguments(&["--log-level=info"]);
    let (mut created, mut password) = (0, "first".to_owned());
    let [small, large] = [1_000, 10_000].map(|count| {
        add_namespaces(&cluster, created..count);
        created = count;
        lanyard.start();
        assert_eq!(copies_within(&cluster, count, &password, LIMIT), count);
        while lanyard.metric("lanyard_queue_depth") > 0
            || writes(&requests_within(&cluster, Duration::from_secs(3))) > 0
        {}
        password = format!("rotated-{count}");
        let cpu_before = cpu_seconds(lanyard.pid());
        let (seconds, requests) = rotate(&cluster, &lanyard, count, &password);
        show(&format!("{count} copies: a rotation"), seconds, "s");
        show("  Lanyard's CPU", cpu_seconds(lanyard.pid()) - cpu_before, "s");
        judge("  writes for each copy", writes(&requests) as f64 / count as f64, "", ..=1.0);
        let of_source: Vec<_> = requests
            .iter()
            .filter(|it| it["objectRef"]["namespace"] == "central")
            .cloned()
            .collect();
        judge(
            "  reads of the source",
            count_requests(&of_source, "get", "secrets") as f64,
            "",
            ..=20.0,
        );
        judge("  writes at rest", writes(&requests_within(&cluster, REST)) as f64, "", ..=0.0);
        show("  resident", megabytes(lanyard.pid(), "VmRSS"), "MB");
        judge("  at the peak", megabytes(lanyard.pid(), "VmHWM"), "MB", ..=60.0);
        lanyard.stop();
        seconds
    });
    judge("time for ten times the copies", large / small, "times", ..=10.0);
}

fn writes(requests: &[Value]) -> usize {
    requests.iter().filter(|it| is_write(it)).count()
}

fn is_write(request: &Value) -> bool {
    !["get", "list", "watch"].contains(&request["verb"].as_str().unwrap())
}

fn requests_within(cluster: &Cluster, time: Duration) -> Vec<Value> {
    let before = cluster.requests_by("lanyard").len();
    sleep(time);
    cluster.requests_by("lanyard").split_off(before)
}
