//! The usual scene: a cluster with the namespace `shop`, a Database kind, and a Tracker for it.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{
    Cluster, Lanyard, eventually_eq,
    objects::{self, STAMP, annotation, database, labels, secret},
    wait_until,
};

pub(crate) const TRACKER_FILE: &str = "policies/tracker.json";

pub(crate) struct Shop {
    pub(crate) lanyard: Lanyard,
    pub(crate) cluster: Cluster,
}

impl Shop {
    /// Lanyard has yet to be started.
    pub(crate) fn on(cluster: Cluster) -> Self {
        cluster.create(&objects::namespace("shop")).ok();
        cluster.install_crd(&objects::crd("Database", "Namespaced"));
        Self {
            lanyard: Lanyard::in_cluster(&cluster).with_file(TRACKER_FILE, objects::tracker()),
            cluster,
        }
    }

    pub(crate) fn open() -> Self {
        Self::with_references(&json!([]))
    }

    /// Open, and the Tracker has these references too.
    pub(crate) fn with_references(references: &Value) -> Self {
        let mut shop = Self::on(Cluster::start());
        shop.lanyard.write(TRACKER_FILE, &objects::tracker_with(references).to_string());
        shop.start_lanyard();
        shop
    }

    /// Open, and a second Tracker, `widgets`, is in the cluster with `spec` for its kind Widget.
    pub(crate) fn with_widgets(cluster: Cluster, spec: &Value) -> Self {
        let mut shop = Self::on(cluster);
        shop.cluster.install_lanyard_crds();
        let status = json!({"subresources": {"status": {}}});
        let mut crd = objects::crd("Widget", "Namespaced");
        json_patch::merge(&mut crd["spec"]["versions"][0], &status);
        shop.cluster.install_crd(&crd);
        shop.cluster.create_strictly(&objects::widget_tracker(spec)).ok();
        shop.start_lanyard();
        shop
    }

    /// Returns once the API server is calling both webhooks.
    pub(crate) fn start_lanyard(&mut self) {
        self.lanyard.start();
        wait_until("the registration to take effect", || {
            let reply = self.cluster.dry_run(&database("probe", &["probe"]));
            !reply.warnings.is_empty() && !labels(&reply.ok()).is_empty()
        });
    }

    /// Creates a Secret and a parent for it, and waits until the loop has both.
    pub(crate) fn add_pair(&self, parent: &str, secret_name: &str) -> (Value, Value) {
        let (parent, secret) =
            (database(parent, &[secret_name]), secret(secret_name, "first-password"));
        self.cluster.create(&secret).ok();
        self.cluster.create(&parent).ok();
        eventually_eq(
            || labels(&self.cluster.get(&secret)),
            &objects::tracked_secret_labels(secret_name),
        );
        (parent, secret)
    }

    pub(crate) fn rotate(&self, secret: &Value, password: &str) {
        self.cluster.patch(secret, &json!({"stringData": {"password": password}})).ok();
    }

    pub(crate) fn stamp(&self, parent: &Value) -> Option<String> {
        annotation(&self.cluster.get(parent), STAMP)
    }

    /// Returns when the loop has dealt with every earlier write, so that a test can assert that
    /// something did not happen. Watches are ordered: a new pair that wakes has overtaken nothing.
    pub(crate) fn settle(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("sentinel-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let (parent, secret) = self.add_pair(&name, &name);
        self.rotate(&secret, "second-password");
        wait_until("the sentinel to wake", || self.stamp(&parent).is_some());
        wait_until("the queue to empty", || self.lanyard.metric("lanyard_queue_depth") == 0);
    }

    pub(crate) fn writes_to(&self, object: &Value) -> usize {
        self.cluster.writes_to(object)
    }
}
