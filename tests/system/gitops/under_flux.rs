//! What a commit does when Flux applies it.

use serde_json::{Value, json};

use super::{
    documents,
    flux::{Flux, kustomization},
};
use crate::support::{
    Cluster, Lanyard, Shop, assert_contains, eventually_eq,
    objects::{
        annotation, crd, database, deployment, in_namespace, labels, namespace, policy, readiness,
        secret, tracker, widget_tracker, with,
    },
    wait_for, wait_until,
};

const SUCCEEDED: &str = "ReconciliationSucceeded";
const ROTATION: &str = "lanyard.dev/rotation";
/// No pod gets ready on this password. A Secret's `data` has it as `YmFk`.
const BAD: &str = "bad";

struct Scene<'a> {
    cluster: &'a Cluster,
    flux: Flux<'a>,
}

impl Scene<'_> {
    /// Commits the objects, and returns the Kustomization that applies them.
    fn add(&self, name: &str, spec: &Value, objects: &[Value]) -> Value {
        self.commit(name, objects);
        self.cluster.create(&kustomization(name, spec)).ok()
    }

    fn commit(&self, name: &str, objects: &[Value]) {
        self.flux.commit(name, &[(name, objects)]);
    }

    #[track_caller]
    fn outcome(&self, kustomization: &Value) -> String {
        wait_for("Flux", || {
            self.run_pods();
            self.flux.outcome(kustomization)
        })
    }

    #[track_caller]
    fn expect(&self, kustomization: &Value, part: &str) {
        assert_contains(&self.outcome(kustomization), part);
    }

    #[track_caller]
    fn expect_again(&self, kustomization: &Value, part: &str) {
        self.flux.request(kustomization);
        self.expect(kustomization, part);
    }

    fn replica_sets(&self, namespace: &str) -> Vec<Value> {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
        serde_json::from_value(self.cluster.get_path(&path)["items"].take()).unwrap()
    }

    /// Pods start when their `ReplicaSet` is new, and stay as they are from then on.
    fn run_pods(&self) {
        for stage in ["staging", "prod"] {
            for set in self.replica_sets(stage) {
                let is_new = set["status"]["replicas"] == 0;
                let were_ready = set["status"]["readyReplicas"] == 1;
                let are_ready = if is_new { self.password(stage) != "YmFk" } else { were_ready };
                self.cluster.report_pods(&set, are_ready);
            }
        }
    }

    fn password(&self, stage: &str) -> Value {
        self.cluster.get(&in_namespace(stage, secret("db", "")))["data"]["password"].take()
    }
}

/// One test, because the control plane and Flux take long to start.
#[test]
#[ignore = "needs kustomize-controller in LANYARD_PEERS"]
fn flux_waits_for_what_is_not_done_and_for_nothing_else() {
    let Shop { cluster, .. } = &Shop::on(Cluster::start_with_controllers());
    cluster.install_lanyard_crds();
    let scene = Scene { cluster, flux: Flux::start(cluster) };

    let strict = json!([{"name": "login", "paths": ["$.spec.secrets[*]"], "whenMissing": "Deny", "whenDeleted": "Deny"}]);
    let mut definitions = documents("policies/trackers/workloads.yaml");
    definitions.push(with(tracker(), &json!({"spec": {"references": strict}})));
    definitions.push(policy("plain", "!('plain' in object.data)"));
    let definitions = scene.add("definitions", &json!({}), &definitions);
    scene.expect(&definitions, "AdmissionPolicy/plain status: 'InProgress'");
    let _lanyard = Lanyard::in_cluster(cluster).with_arguments(&["--quiet-period=5s"]).started();
    scene.expect_again(&definitions, SUCCEEDED);
    wait_until("the webhooks", || {
        let reply = cluster.dry_run(&database("probe", &["probe"]));
        !reply.warnings.is_empty() && !labels(&reply.ok()).is_empty()
    });

    // Flux's wait runs out meanwhile.
    let widgets = scene.add("widgets", &json!({}), &[widget_tracker(&json!({}))]);
    an_expired_exception_blocks_nothing(&scene);
    one_commit_adds_a_secret_and_its_user_and_a_denial_deletes_neither(&scene);
    scene.expect(&widgets, "Tracker/widgets status: 'InProgress'");
    cluster.install_crd(&crd("Widget", "Namespaced"));
    scene.expect_again(&widgets, SUCCEEDED);

    each_commit_rolls_once_and_a_bad_one_stops_at_staging(&scene);
}

fn an_expired_exception_blocks_nothing(scene: &Scene) {
    let exception = json!({
        "apiVersion": "lanyard.dev/v1alpha1",
        "kind": "PolicyException",
        "metadata": {"name": "lapsed"},
        "spec": {"policies": ["plain"], "match": {"names": ["a"]}, "reason": "a", "expires": "2020-01-01T00:00:00Z"},
    });
    let exceptions = scene.add("exceptions", &json!({}), std::slice::from_ref(&exception));
    scene.expect(&exceptions, SUCCEEDED);
    assert_eq!(readiness(&scene.cluster.get(&exception)), "True Expired");
}

fn one_commit_adds_a_secret_and_its_user_and_a_denial_deletes_neither(scene: &Scene) {
    const ALLOW_DELETE: &str = "lanyard.dev/allow-delete";
    let cluster = scene.cluster;
    let login =
        |key: &str| with(secret("db", ""), &json!({"stringData": null, "data": {key: "eA=="}}));
    let user = |name: &str, key: &str| {
        with(database("orders", &[]), &json!({"spec": {"secrets": [{"name": name, "key": key}]}}))
    };
    let first = [login("old"), user("db", "old")];
    let orders = scene.add("orders", &json!({"force": true}), &first);
    scene.expect(&orders, SUCCEEDED);
    wait_until("the guard", || labels(&cluster.get(&first[0])).contains_key("lanyard.dev/guarded"));
    let identities = || first.each_ref().map(|it| cluster.get(it)["metadata"]["uid"].take());
    let before = identities();
    for (commit, denial) in [
        ([login("old"), user("absent", "old")], "Secret shop/absent does not exist"),
        ([with(login("old"), &login("plain")), user("db", "old")], "not plain"),
        ([login("new"), user("db", "new")], "needed by Database shop/orders"),
    ] {
        scene.commit("orders", &commit);
        let outcome = scene.outcome(&orders);
        assert_contains(&outcome, "denied the request");
        assert_contains(&outcome, denial);
        assert_eq!(identities(), before);
    }

    let allowing = json!({"metadata": {"annotations": {ALLOW_DELETE: "true"}}});
    scene.commit("orders", &[with(login("new"), &allowing), user("db", "new")]);
    scene.expect(&orders, SUCCEEDED);
    assert_eq!(cluster.get(&first[0])["data"], login("new")["data"]);

    scene.commit("orders", &[login("new"), user("db", "new")]);
    scene.expect(&orders, SUCCEEDED);
    for (manager, stays) in [("kubectl-annotate", false), ("flux-client-side-apply", true)] {
        let (pair, manager) =
            (format!("{ALLOW_DELETE}=true"), format!("--field-manager={manager}"));
        cluster.kubectl(&["-n", "shop", "annotate", "secret/db", &pair, &manager], "").ok();
        scene.expect_again(&orders, SUCCEEDED);
        assert_eq!(annotation(&cluster.get(&first[0]), ALLOW_DELETE).is_some(), stays);
    }
}

fn each_commit_rolls_once_and_a_bad_one_stops_at_staging(scene: &Scene) {
    let cluster = scene.cluster;
    let commit = |password: &str, image: &str| {
        let opted_in = json!({"labels": {"lanyard.dev/restart": "true"}});
        let more = json!({"metadata": opted_in, "spec": {"progressDeadlineSeconds": 20}});
        let mut web = with(deployment("web", "db"), &more);
        web["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        let [staging, prod] = ["staging", "prod"].map(|stage| {
            let within = |object| in_namespace(stage, object);
            [namespace(stage), within(secret("db", password)), within(web.clone())]
        });
        scene.flux.commit("shop", &[("staging", &staging), ("prod", &prod)]);
    };
    let rotation =
        || annotation(&cluster.get(&in_namespace("staging", secret("db", ""))), ROTATION);
    let rollouts = |stage| scene.replica_sets(stage).len();
    let [staging, prod] = &<[Value; 2]>::try_from(documents("examples/gitops/flux.yaml")).unwrap();
    let prod_follows = |count: usize| {
        wait_until("prod", || {
            scene.outcome(prod).starts_with(SUCCEEDED) && rollouts("prod") >= count
        });
        assert_eq!(scene.password("prod"), scene.password("staging"));
    };

    commit("first", "web:1");
    for kustomization in [staging, prod] {
        cluster.create_strictly(kustomization).ok();
    }
    scene.expect(staging, SUCCEEDED);
    prod_follows(1);
    for (password, image, count) in [("second", "web:1", 2), ("third", "web:2", 3)] {
        commit(password, image);
        scene.expect(staging, SUCCEEDED);
        assert_eq!((rollouts("staging"), rotation().as_deref()), (count, Some("Complete")));
        prod_follows(count);
    }

    // Drift correction finds nothing to undo.
    let objects = [secret("db", ""), deployment("web", "db")].map(|it| in_namespace("staging", it));
    let versions =
        || objects.each_ref().map(|it| cluster.get(it)["metadata"]["resourceVersion"].take());
    let before = versions();
    scene.expect_again(staging, SUCCEEDED);
    assert_eq!(versions(), before);

    let good = scene.password("prod");
    commit(BAD, "web:2");
    scene.expect(staging, "status: 'Failed'");
    eventually_eq(rotation, &Some("Failed".to_owned()));
    scene.expect_again(staging, "Secret/staging/db status: 'Failed'");
    scene.expect(prod, "DependencyNotReady");
    assert_eq!((scene.password("prod"), rollouts("prod")), (good, 3));

    // Flux may give up on the repair at once, since the Deployment still shows the failure.
    commit("repaired", "web:2");
    scene.outcome(staging);
    wait_until("the repair", || {
        scene.run_pods();
        rotation().as_deref() == Some("Complete")
    });
    scene.expect_again(staging, SUCCEEDED);
    prod_follows(4);
    assert_eq!(["staging", "prod"].map(rollouts), [5, 4]);
}
