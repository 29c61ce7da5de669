//! The Rust API, inside the test's own process.

mod beside;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::runtime::{Controller, controller::Action, reflector::ObjectRef, watcher};
use lanyard::{Builder, Failure, Outcome, Reconciler, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{
    Cluster, eventually_eq,
    objects::{self, annotation, readiness, secret, widget, widget_tracker},
    wait_until,
};

/// Lanyard runs until the runtime is dropped.
fn embed(cluster: &Cluster, spec: &Value, builder: Builder) -> Runtime {
    cluster.create(&objects::namespace("shop")).ok();
    cluster.install_lanyard_crds();
    cluster.install_crd(&objects::crd("Widget", "Namespaced"));
    cluster.create_strictly(&widget_tracker(spec)).ok();
    let (runtime, any_port) = (Runtime::new().unwrap(), "127.0.0.1:0".parse().unwrap());
    let builder = builder.kubeconfig(cluster.service_account()).cert_dir(cluster.path("certs"));
    runtime.spawn(builder.listen(any_port, any_port).run_until(std::future::pending()));
    runtime
}

struct Moody;

impl Reconciler for Moody {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        match request.parent::<Value>()?["metadata"]["name"].as_str().unwrap() {
            "panics" => panic!("out of luck"),
            "hangs" => std::future::pending().await,
            "mistypes" => request.related::<Value>("logins").map(|_| Outcome::new()),
            _ => Ok(Outcome::new().annotation("done", Some("yes"))),
        }
    }
}

#[test]
fn a_reconciler_that_panics_or_hangs_affects_its_own_parent_only() {
    let (cluster, spec) =
        (Cluster::start(), json!({"onChange": {"reconciler": {"timeout": "2s"}}}));
    let _lanyard = embed(&cluster, &spec, Builder::new().reconciler("widgets", Moody));
    for (name, cause) in [
        ("panics", "the reconciler panicked: out of luck"),
        ("hangs", "did not finish within 2s"),
        ("mistypes", "has no reference \"logins\""),
    ] {
        cluster.create(&widget(name, &[])).ok();
        assert_eq!(cluster.problem_with("widgets", cause)["parent"], format!("shop/{name}"));
    }
    let sound = cluster.create(&widget("sound", &[])).ok();
    wait_until("the sound one", || annotation(&cluster.get(&sound), "done").is_some());

    let unknown = objects::with(widget_tracker(&spec), &json!({"metadata": {"name": "unknown"}}));
    cluster.create(&unknown).ok();
    eventually_eq(|| readiness(&cluster.get(&unknown)), &"False NoReconciler");
}

#[test]
fn wakeups_drive_a_kube_controller() {
    let spec = json!({
        "parent": {"apiVersion": "apps/v1", "kind": "Deployment"},
        "references": [{"name": "secrets", "podSpec": "$.spec.template.spec"}],
        "onChange": {"reconciler": {}},
    });
    let (cluster, (reconciler, wakeups)) = (Cluster::start(), lanyard::wakeups());
    let runtime = embed(&cluster, &spec, Builder::new().reconciler("widgets", reconciler));
    let db = cluster.create(&secret("db", "one")).ok();
    let web = cluster.create(&objects::deployment("web", "db")).ok();
    let revision = || annotation(&cluster.get(&web), "revision.lanyard.dev/widgets");
    wait_until("first sight", || {
        revision().is_some() && annotation(&cluster.get(&db), objects::FINGERPRINT).is_some()
    });

    let reasons = Arc::new(Mutex::new(Vec::new()));
    let _inside = runtime.enter();
    let kubeconfig = kube::config::Kubeconfig::read_from(cluster.path("kubeconfig")).unwrap();
    let deployments = kube::Api::<Deployment>::all(kubeconfig.try_into().unwrap());
    let woken = reasons.clone();
    let triggers = wakeups.map(move |parent| {
        woken.lock().push("wake-up");
        ObjectRef::new(&parent.name).within(&parent.namespace.unwrap())
    });
    // Its own watch is silent after the list, so every later reconcile is due to a wake-up.
    let (store, writer) = kube::runtime::reflector::store();
    let listed = kube::runtime::reflector(writer, watcher(deployments, watcher::Config::default()));
    let listed = kube::runtime::WatchStreamExt::applied_objects(listed).filter(|_| async { false });
    let controller = Controller::for_stream(listed, store).reconcile_on(triggers).run(
        async |_, reasons: Arc<Mutex<Vec<&str>>>| {
            reasons.lock().push("reconcile");
            Ok::<_, std::io::Error>(Action::await_change())
        },
        |_, _, _| Action::requeue(Duration::from_secs(1)),
        reasons.clone(),
    );
    runtime.spawn(controller.for_each(|_| async {}));
    let before = revision();
    cluster.patch(&web, &json!({"spec": {"replicas": 2}})).ok();
    cluster.patch(&db, &json!({"stringData": {"password": "two"}})).ok();
    wait_until("the revision", || revision() != before);
    eventually_eq(|| reasons.lock().clone(), &["wake-up", "reconcile"]);
}
