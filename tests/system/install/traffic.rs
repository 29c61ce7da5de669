//! Writes that show any gap in enforcement, and any failed call. They go to `shop`.

use std::{
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{Cluster, assert_contains, objects::config_map, run, wait_until};

const DENIAL: &str = "holds a private key";

/// The chart's values for a policy that denies and fails closed.
pub(super) fn strict_values() -> Value {
    json!({
        "policies": {"config-map-private-keys": true},
        "policyOverrides": {"config-map-private-keys": {"failurePolicy": "Fail"}},
    })
}

pub(super) fn violation() -> Value {
    config_map("bad", &json!({"key": format!("-----BEGIN PRIVATE KEY-----\n{}", "A".repeat(64))}))
}

pub(super) fn wait_for_enforcement(cluster: &Cluster) {
    wait_until("enforcement", || cluster.dry_run(&violation()).message().contains(DENIAL));
}

/// Whether a new connection to `address` gets this certificate.
pub(super) fn serves(address: &str, certificate: &str) -> bool {
    let arguments = ["s_client", "-connect", address, "-servername", "lanyard.lanyard-system.svc"];
    run(Command::new("openssl").args(arguments), "").stdout.contains(certificate.trim())
}

/// Throughout `act`, each bad write must be denied by the policy and each good one must pass.
pub(super) fn enforced_during(cluster: &Cluster, act: impl FnOnce()) {
    thread::scope(|scope| {
        // Dropped by a panic too, which ends the traffic.
        let (running, stopped) = mpsc::channel::<()>();
        let traffic = scope.spawn(move || {
            let mut rounds = 0;
            while stopped.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout)
            {
                assert_contains(cluster.dry_run(&violation()).message(), DENIAL);
                cluster.dry_run(&config_map("good", &json!({"key": "value"}))).ok();
                rounds += 1;
            }
            rounds
        });
        act();
        drop(running);
        assert!(traffic.join().unwrap() >= 10, "too little traffic to show anything");
    });
}
