//! A rotation from its dry run to the revocation. The test stands in for the controllers and the kubelet.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{opted_in, shipped, template};
use crate::support::{
    Cluster, Lanyard, Ran, Shop, assert_contains, eventually_eq, object_path,
    objects::{self, annotation, database, in_namespace, secret, with},
    wait_until,
};

struct Scene {
    shop: Shop,
    db: Value,
    web: Value,
}

/// Times in a cluster have only seconds.
fn next_second() {
    let second = Timestamp::now().as_second();
    wait_until("the next second", || Timestamp::now().as_second() > second);
}

impl Scene {
    fn open() -> Self {
        let mut shop = Shop::on(Cluster::start());
        shop.cluster.install_lanyard_crds();
        shop.cluster.kubectl(&["create", "-f", "-"], &shipped("workloads")).ok();
        shop.cluster.create(&objects::tracker()).ok();
        shop.lanyard = Lanyard::in_cluster(&shop.cluster);
        shop.start_lanyard();
        let db = shop.cluster.create(&secret("db", "first-password")).ok();
        let mut web = opted_in("web", "db");
        let password = json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
        web["spec"]["template"]["spec"]["containers"] =
            json!([{"name": "web", "image": "web", "env": [password]}]);
        wait_until("the webhook for Deployments", || {
            objects::labels(&shop.cluster.dry_run(&web).ok()).len() > 1
        });
        shop.cluster.create(&web).ok();
        shop.cluster.create(&database("orders", &["db"])).ok();
        let scene = Self { shop, db, web };
        scene.await_state("Complete");
        scene.finish_rollout();
        scene
    }

    fn rotation(&self, arguments: &[&str]) -> Ran {
        let kubeconfig = self.shop.cluster.path("kubeconfig");
        let ran = Lanyard::command(
            &[&["rotation", "--kubeconfig", &kubeconfig, "-n", "shop"], arguments].concat(),
            "",
        );
        assert!(
            ![&ran.stdout, &ran.stderr].iter().any(|text| text.contains("-password")),
            "{}",
            ran.stdout
        );
        ran
    }

    /// The exit code, and the lines after the first.
    fn answer(&self) -> (i32, String) {
        let ran = self.rotation(&["secret/db"]);
        (
            ran.code.unwrap(),
            ran.stdout.split_once('\n').map_or(ran.stderr, |(_, rest)| rest.to_owned()),
        )
    }

    #[track_caller]
    fn await_answer(&self, code: i32, part: &str) {
        let has_part = || {
            let (code, text) = self.answer();
            (code, if text.contains(part) { part.to_owned() } else { text })
        };
        eventually_eq(has_part, &(code, part.to_owned()));
    }

    #[track_caller]
    fn await_state(&self, state: &str) {
        let stored = || {
            annotation(&self.shop.cluster.get(&self.db), "lanyard.dev/rotation").unwrap_or_default()
        };
        eventually_eq(stored, &state);
    }

    fn set_status(&self, mut status: Value) {
        status["observedGeneration"] =
            self.shop.cluster.get(&self.web)["metadata"]["generation"].take();
        let headers = [("content-type", "application/merge-patch+json")];
        let path = format!("{}/status", object_path(&self.web));
        self.shop.cluster.send("PATCH", &path, &headers, &json!({"status": status})).ok();
    }

    fn finish_rollout(&self) {
        self.set_status(json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": null}));
    }

    /// It is of the present template, and stays when it is deleted until it is let go.
    fn add_pod(&self, name: &str, is_controlled: bool) -> Value {
        let owners = is_controlled.then(|| json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true}]));
        let metadata = json!({"namespace": "shop", "name": name, "finalizers": ["example.com/kubelet"], "ownerReferences": owners});
        let pod = with(
            template(&self.shop.cluster, &self.web),
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
        );
        self.shop.cluster.create(&pod).ok()
    }

    fn remove_pod(&self, pod: &Value) {
        self.shop.cluster.delete(pod).ok();
        self.shop.cluster.patch(pod, &json!({"metadata": {"finalizers": null}})).ok();
    }

    fn await_restart(&self, before: &Value) {
        wait_until("the restart", || template(&self.shop.cluster, &self.web) != *before);
    }
}

#[test]
fn a_rotation_is_seen_through() {
    let mut scene = Scene::open();
    a_dry_run_names_what_would_happen(&scene);
    let pod = it_is_complete_only_when_the_last_old_pod_has_gone(&scene);
    a_pod_is_trusted_past_an_unused_key_but_not_past_an_exemption(&scene);
    scene.remove_pod(&pod);
    a_freeze_shows_everywhere_and_a_failure_ends_with_its_repair(&scene);
    it_is_never_wrongly_complete(&mut scene);
}

fn a_dry_run_names_what_would_happen(Scene { shop, db, .. }: &Scene) {
    shop.cluster.create(&objects::namespace("other")).ok();
    shop.cluster.create(&in_namespace("other", database("unrelated", &["db"]))).ok();
    let warnings = |patch: Value| {
        let headers = [("content-type", "application/merge-patch+json")];
        shop.cluster
            .send("PATCH", &format!("{}?dryRun=All", object_path(db)), &headers, &patch)
            .warnings
    };
    let wakes = "Tracker 'databases': this change would wake Database shop/orders";
    let restarts = "Tracker 'deployments': this change would restart Deployment shop/web";
    eventually_eq(
        || warnings(json!({"stringData": {"password": "second-password"}})),
        &[wakes, restarts],
    );
    assert_eq!(warnings(json!({"stringData": {"unused": "x"}})), [wakes]);
    assert_eq!(warnings(json!({"metadata": {"labels": {"a": "b"}}})), [""; 0]);
}

/// Returns the new pod.
fn it_is_complete_only_when_the_last_old_pod_has_gone(scene: &Scene) -> Value {
    let cluster = &scene.shop.cluster;
    let [old, bare] = [("web-old", true), ("debug", false)]
        .map(|(name, is_controlled)| scene.add_pod(name, is_controlled));
    let before = template(cluster, &scene.web);
    let written = cluster.patch(&scene.db, &json!({"stringData": {"password": "second-password"}}));
    assert_eq!(written.warnings, [""; 0]);
    assert_eq!(annotation(&written.ok(), "lanyard.dev/rotation").unwrap(), "Pending");
    scene.await_restart(&before);
    let new = scene.add_pod("web-new", true);
    assert_eq!(
        annotation(&new, "cause.lanyard.dev/deployments").unwrap(),
        "Secret shop/db has changed"
    );
    let expected = "  rolling  Deployment shop/web (deployments)
  woken    Database shop/orders (databases)
  older    Pod shop/debug: it may have started before the change, and no Tracker restarts it
Not yet: 1 of 2 users not done, and 1 older pod that no Tracker restarts
";
    scene.await_answer(1, expected);

    let writes = cluster.writes_to(&scene.db);
    cluster.delete(&old).ok();
    scene.finish_rollout();
    let condition = r"--for=jsonpath={.metadata.annotations.lanyard\.dev/rotation}=Complete";
    cluster.kubectl(&["-n", "shop", "wait", "secret/db", condition, "--timeout=60s"], "").ok();
    eventually_eq(|| cluster.writes_to(&scene.db), &(writes + 1));
    scene.remove_pod(&bare);
    scene.await_answer(
        1,
        "rolling  Deployment shop/web (deployments): the old pod web-old is terminating",
    );
    assert_eq!(scene.rotation(&["secret/db", "--wait", "1s"]).code, Some(1));
    let report: Value = std::thread::scope(|scope| {
        let waiting =
            scope.spawn(|| scene.rotation(&["secret/db", "--wait", "1m", "-o", "json"]).ok());
        scene.remove_pod(&old);
        serde_json::from_str(&waiting.join().unwrap()).unwrap()
    });
    let states: Vec<_> =
        report["users"].as_array().unwrap().iter().map(|user| &user["state"]).collect();
    assert_eq!(
        json!([report["complete"], report["rotation"], states]),
        json!([true, "Complete", ["current", "woken"]])
    );
    new
}

fn a_pod_is_trusted_past_an_unused_key_but_not_past_an_exemption(scene: &Scene) {
    let Scene { shop, db, web } = scene;
    next_second();
    shop.cluster.patch(db, &json!({"stringData": {"unused": "x"}})).ok();
    scene.await_answer(0, "Complete: no pod with an older value can be left");

    let record = || annotation(&shop.cluster.get(web), "inputs.lanyard.dev/deployments").unwrap();
    let exempt =
        |value: Value| json!({"metadata": {"annotations": {"lanyard.dev/restart": value}}});
    shop.cluster
        .patch(
            db,
            &with(exempt("false".into()), &json!({"stringData": {"password": "exempt-password"}})),
        )
        .ok();
    wait_until("the exemption to be recorded", || record().contains("exempt"));
    scene.await_answer(1, "older    Pod shop/web-new");
    shop.cluster.patch(db, &exempt(Value::Null)).ok();
    wait_until("its end to be recorded", || record().contains("lifted"));
    scene.finish_rollout();
    scene.await_answer(1, "current  Deployment shop/web (deployments)\n  woken    Database shop/orders (databases)\n  older    Pod shop/web-new");
}

fn a_freeze_shows_everywhere_and_a_failure_ends_with_its_repair(scene: &Scene) {
    let Scene { shop, db, web } = scene;
    let before = template(&shop.cluster, web);
    shop.cluster.kubectl(&["annotate", "namespace", "shop", "lanyard.dev/suspend=true"], "").ok();
    shop.rotate(db, "third-password");
    let why = "Suspended: its wake-up waits while its Namespace has lanyard.dev/suspend";
    scene.await_answer(1, &format!("waiting  Deployment shop/web (deployments): {why}"));
    let explain = [
        "explain",
        "--kubeconfig",
        &shop.cluster.path("kubeconfig"),
        "-n",
        "shop",
        "deployment/web",
    ];
    assert_contains(&Lanyard::command(&explain, "").ok(), why);
    eventually_eq(|| shop.lanyard.metric("lanyard_delayed_wakeups{reason=\"Suspended\"}"), &2);
    assert_eq!(shop.lanyard.metric("lanyard_failing_parents{tracker=\"deployments\"}"), 0);
    assert_eq!(template(&shop.cluster, web), before);

    shop.cluster.kubectl(&["annotate", "namespace", "shop", "lanyard.dev/suspend-"], "").ok();
    scene.await_restart(&before);
    let stuck =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    scene.set_status(json!({"replicas": 2, "conditions": [stuck]}));
    scene.await_state("Failed");
    scene.await_answer(
        1,
        "failed   Deployment shop/web (deployments): its rollout has passed its deadline",
    );
    scene.finish_rollout();
    scene.await_state("Complete");
    scene.await_answer(0, "Complete");
}

fn it_is_never_wrongly_complete(scene: &mut Scene) {
    let cannot_tell = |arguments: &[&str], cause: &str| {
        let ran = scene.rotation(arguments);
        assert_eq!(ran.code, Some(2), "{}", ran.stdout);
        assert_contains(&[ran.stdout, ran.stderr].concat(), cause);
    };
    cannot_tell(&["secret/absent"], "Secret shop/absent does not exist");
    cannot_tell(&["deployment/web"], "secret/NAME or configmap/NAME");

    scene.shop.lanyard.stop();
    scene.shop.rotate(&scene.db, "fourth-password");
    scene.await_state("Complete");
    assert_eq!(scene.answer().0, 1);
    scene.await_answer(1, "waiting  Deployment shop/web (deployments): Lanyard has yet to wake it");
    scene.shop.cluster.kubectl(&["delete", "tracker", "deployments", "databases"], "").ok();
    scene.await_answer(2, "it has the label of the Tracker 'deployments'");
    scene.shop.cluster.create(&objects::tracker()).ok();
    scene
        .shop
        .cluster
        .kubectl(&["-n", "lanyard-system", "delete", "secret", "lanyard-fingerprint-key"], "")
        .ok();
    scene.await_answer(2, "cannot read Lanyard's key");
}
