//! Two replicas: both serve admission, and one writes.

use serde_json::json;

use crate::support::{
    Cluster, Fleet, eventually_eq,
    objects::{policy, secret},
    under_load, wait_until,
};

/// A fail-closed policy lets the Secret through only if some replica answers.
fn admitted(cluster: &Cluster) -> Result<(), String> {
    let reply = cluster.dry_run(&secret("load", "a"));
    if reply.is_ok() { Ok(()) } else { Err(reply.message().to_owned()) }
}

fn strict_fleet(arguments: &[&str]) -> Fleet {
    let fleet =
        Fleet::on(Cluster::start(), arguments, &[policy("named", "object.metadata.name != 'bad'")]);
    wait_until("the policy", || {
        fleet.cluster.dry_run(&secret("bad", "a")).message().ends_with("not named")
    });
    fleet
}

#[test]
fn a_rolling_restart_under_load_fails_no_request_and_wakes_nobody() {
    let mut fleet = strict_fleet(&["--shutdown-delay", "3s"]);
    let (parent, _) = fleet.add_pair("db");
    let Fleet { replicas, service, cluster, .. } = &mut fleet;
    let ports = [replicas[0].port, replicas[1].port];
    let failures = under_load(
        || admitted(cluster),
        || {
            for (index, replica) in replicas.iter_mut().enumerate() {
                replica.terminate();
                wait_until("the probe to fail", || replica.admin("/readyz").0 != 200);
                service.route_to(&[ports[1 - index]]);
                assert_eq!(replica.exit_code(), Some(0));
                replica.start();
                service.route_to(&ports);
            }
        },
    );
    assert_eq!((failures, fleet.stamp(&parent)), (Vec::new(), None));
    assert!(fleet.replicas.iter().all(|replica| replica.log().contains("reviewed")));
}

#[test]
fn another_takes_over_from_a_leader_that_is_killed_or_cut_off_and_no_wake_up_is_lost_or_doubled() {
    let mut fleet = Fleet::on(Cluster::start(), &[], &[]);
    let (parent, db) = fleet.add_pair("db");
    let (first, second) = (fleet.leader(), 1 - fleet.leader());
    let rotate = |fleet: &Fleet, password: &str| {
        fleet.cluster.patch(&db, &json!({"stringData": {"password": password}})).ok()
    };
    let lease = |fleet: &Fleet, field: &str| {
        let lease = fleet
            .cluster
            .get_path("/apis/coordination.k8s.io/v1/namespaces/lanyard-system/leases/lanyard");
        lease["spec"][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    rotate(&fleet, "two");
    eventually_eq(|| fleet.cluster.writes_to(&parent), &1);
    assert!(!fleet.replicas[second].leads() && !fleet.replicas[second].log().contains("patched"));

    fleet.replicas[first].kill();
    fleet.route_to(&[second]);
    let last_renewal = lease(&fleet, "renewTime");
    rotate(&fleet, "three");
    eventually_eq(|| fleet.cluster.writes_to(&parent), &2);
    assert!(
        lease(&fleet, "acquireTime").duration_since(last_renewal).as_secs() >= 12,
        "it did not wait"
    );

    fleet.replicas[first].start();
    fleet.route_to(&[first]);
    fleet.networks[second].route_to(&[]);
    fleet.networks[second].stall();
    rotate(&fleet, "four");
    wait_until("the next leader", || fleet.replicas[first].leads());
    assert!(fleet.replicas[second].log().contains("no longer writing"), "it stepped down first");
    eventually_eq(|| fleet.cluster.writes_to(&parent), &3);

    fleet.networks[second].route_to(&[fleet.cluster.port()]);
    fleet.networks[second].cut();
    fleet.route_to(&[second]);
    fleet.replicas[first].stop();
    let (sentinel, secret) = fleet.add_pair("sentinel");
    fleet.cluster.patch(&secret, &json!({"stringData": {"password": "two"}})).ok();
    wait_until("the sentinel", || fleet.stamp(&sentinel).is_some());
    assert_eq!(fleet.cluster.writes_to(&parent), 3);
}

#[test]
fn lanyards_own_leaf_and_ca_rotate_under_traffic_with_no_failed_call() {
    let fleet = strict_fleet(&["--cert-lifetime", "8s"]);
    let stored = |key: &str| {
        fleet.cluster.get_path("/api/v1/namespaces/lanyard-system/secrets/lanyard-tls")["data"][key]
            .clone()
    };
    let expiry =
        |index: usize| fleet.replicas[index].metric("lanyard_certificate_expiry_timestamp_seconds");
    let turn = parking_lot::Mutex::new(());
    let failures = under_load(
        || {
            // An open connection would outlast any certificate. It is closed while no call is on it.
            let _turn = turn.lock();
            fleet.service.hang_up();
            admitted(&fleet.cluster)
        },
        || {
            let first = stored("signer.crt");
            wait_until("another CA", || stored("signer.crt") != first);
            let before = expiry(0).max(expiry(1));
            wait_until("another leaf on both", || expiry(0).min(expiry(1)) > before);
        },
    );
    assert_eq!(failures, Vec::<String>::new());
}
