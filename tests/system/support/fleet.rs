//! Two replicas behind one address, each with a way of its own to the API server.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;

use super::{
    Cluster, Lanyard, Proxy, TRACKER_FILE,
    objects::{self, STAMP, annotation, database, labels, secret},
    wait_for, wait_until,
};

pub(crate) struct Fleet {
    pub(crate) replicas: [Lanyard; 2],
    /// Between each replica and the API server.
    pub(crate) networks: [Proxy; 2],
    pub(crate) service: Proxy,
    pub(crate) cluster: Cluster,
}

impl Fleet {
    /// Started, with the namespace `shop` and the usual Tracker. `files` go into `policies`.
    pub(crate) fn on(cluster: Cluster, arguments: &[&str], files: &[Value]) -> Self {
        cluster.create(&objects::namespace("shop")).ok();
        cluster.install_crd(&objects::crd("Database", "Namespaced"));
        let (service, networks) = (Proxy::start(0), [Proxy::start(0), Proxy::start(0)]);
        let kubeconfig = fs::read_to_string(cluster.service_account()).unwrap();
        let url = format!("https://127.0.0.1:{}", service.port);
        let replicas = networks.each_ref().map(|network| {
            network.route_to(&[cluster.port()]);
            let own = kubeconfig
                .replace(&format!(":{}\n", cluster.port()), &format!(":{}\n", network.port));
            let replica = Lanyard::standalone()
                .with_file("kubeconfig", own)
                .with_file(TRACKER_FILE, objects::tracker())
                .with_arguments(&[
                    "--kubeconfig",
                    "kubeconfig",
                    "--register-url",
                    &url,
                    "--cert-secret",
                    "lanyard-tls",
                ])
                .with_arguments(arguments);
            for (number, file) in files.iter().enumerate() {
                replica.write(&format!("policies/{number}.json"), &file.to_string());
            }
            replica.started()
        });
        let fleet = Self { replicas, networks, service, cluster };
        fleet.route_to(&[0, 1]);
        wait_until("the registration", || {
            let reply = fleet.cluster.dry_run(&database("probe", &["probe"]));
            !reply.warnings.is_empty() && !labels(&reply.ok()).is_empty()
        });
        fleet
    }

    pub(crate) fn route_to(&self, replicas: &[usize]) {
        self.service
            .route_to(&replicas.iter().map(|index| self.replicas[*index].port).collect::<Vec<_>>());
    }

    pub(crate) fn leader(&self) -> usize {
        wait_for("a leader", || self.replicas.iter().position(Lanyard::leads))
    }

    /// Creates a Secret and a parent of the same name, and waits until the loop has both.
    pub(crate) fn add_pair(&self, name: &str) -> (Value, Value) {
        let secret = self.cluster.create(&secret(name, "first")).ok();
        let parent = self.cluster.create(&database(name, &[name])).ok();
        wait_until("the labels", || !labels(&self.cluster.get(&secret)).is_empty());
        (parent, secret)
    }

    pub(crate) fn stamp(&self, parent: &Value) -> Option<String> {
        annotation(&self.cluster.get(parent), STAMP)
    }
}

/// Repeats `request` on two threads while `scene` plays, and returns what it complained of.
pub(crate) fn under_load(
    request: impl Fn() -> Result<(), String> + Sync,
    scene: impl FnOnce(),
) -> Vec<String> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    let load = || {
        let results =
            std::iter::repeat_with(&request).take_while(|_| !is_over.load(Ordering::Relaxed));
        let results: Vec<_> = results.collect();
        assert!(results.len() > 10, "there was hardly any load");
        results.into_iter().filter_map(Result::err).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let threads = [scope.spawn(load), scope.spawn(load)];
        let stop = Stop(&is_over);
        scene();
        drop(stop);
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
