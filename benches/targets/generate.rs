//! One Secret, copied into many namespaces.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    measure::{in_parallel, judge, megabytes, milliseconds, show},
    support::{
        Cluster, Lanyard, count_requests,
        objects::{in_namespace, namespace, secret, with},
        project_path,
    },
};

const REST: Duration = Duration::from_secs(20);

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

/// Returns when the source and `count` copies have this password.
pub(crate) fn await_copies(cluster: &Cluster, count: usize, password: &str) {
    copies_within(cluster, count, password, Duration::MAX);
}

/// The same, or when the `limit` is up. Returns how many copies have it.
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

/// Returns the seconds until the last copy has the new value.
pub(crate) fn rotate(cluster: &Cluster, count: usize) -> f64 {
    let password = format!("rotated-{count}");
    1e-3 * milliseconds(|| {
        cluster.patch(&source(), &json!({"stringData": {"password": password}})).ok();
        await_copies(cluster, count, &password);
    })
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
        await_copies(&cluster, count, &password);
        while lanyard.metric("lanyard_queue_depth") > 0
            || writes(&requests_within(&cluster, Duration::from_secs(3))) > 0
        {}
        let before = cluster.requests_by("lanyard").len();
        let seconds = rotate(&cluster, count);
        password = format!("rotated-{count}");
        show(&format!("{count} copies: a rotation"), seconds, "s");
        let requests = &cluster.requests_by("lanyard")[before..];
        judge("  writes for each copy", writes(requests) as f64 / count as f64, "", ..=1.0);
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
    requests
        .iter()
        .filter(|it| !["get", "list", "watch"].contains(&it["verb"].as_str().unwrap()))
        .count()
}

fn requests_within(cluster: &Cluster, time: Duration) -> Vec<Value> {
    let before = cluster.requests_by("lanyard").len();
    sleep(time);
    cluster.requests_by("lanyard").split_off(before)
}
