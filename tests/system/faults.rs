//! Two replicas under load, while things break. Each fault covers one change of a Secret, which must
//! wake its parent exactly once; the load changes nothing that matters, and must never be refused.

use std::{
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};

use crate::support::{
    Cluster, Fleet, Lanyard, Proxy, eventually_eq,
    objects::{self, labels, secret},
    under_load, wait_for, wait_until,
};

struct Scene<'a> {
    cluster: &'a Cluster,
    replicas: &'a mut [Lanyard; 2],
    networks: &'a [Proxy; 2],
    pair: (Value, Value),
    changes: usize,
}

impl Scene<'_> {
    fn leader(&self) -> usize {
        wait_for("a leader", || self.replicas.iter().position(Lanyard::leads))
    }

    fn change(&mut self) {
        self.changes += 1;
        self.cluster
            .patch(&self.pair.1, &json!({"stringData": {"password": self.changes.to_string()}}))
            .ok();
    }

    #[track_caller]
    fn is_woken(&self) {
        eventually_eq(|| self.cluster.writes_to(&self.pair.0), &self.changes);
    }

    fn kubectl(&self, command: &str) {
        self.cluster.kubectl(&command.split(' ').collect::<Vec<_>>(), "").ok();
    }
}

fn play(cluster: Cluster, faults: impl FnOnce(&mut Scene<'_>)) -> Fleet {
    let mut fleet = Fleet::on(cluster, &["--breaker", "100/1s"], &[]);
    let (pair, (bystander, steady)) = (fleet.add_pair("db"), fleet.add_pair("steady"));
    let (Fleet { cluster, replicas, networks, .. }, count) = (&mut fleet, AtomicU32::new(0));
    let cluster = &*cluster;
    let load = || {
        let label = json!({"metadata": {"labels": {"round": count.fetch_add(1, Ordering::Relaxed).to_string()}}});
        let reply = cluster.patch(&steady, &label);
        std::thread::sleep(std::time::Duration::from_millis(50));
        if reply.is_ok() || reply.code == 0 { Ok(()) } else { Err(reply.message().to_owned()) }
    };
    let mut scene = Scene { cluster, replicas, networks, pair, changes: 0 };
    let refusals = under_load(load, || faults(&mut scene));
    scene.change();
    scene.is_woken();
    assert_eq!((refusals, fleet.stamp(&bystander)), (Vec::new(), None));
    fleet
}

#[test]
fn kills_a_stall_a_lost_key_and_a_lost_kind_lose_no_wake_up() {
    let fleet = play(Cluster::start(), |scene| {
        let mut random = fastrand::Rng::with_seed(1);
        for is_leader in [true, false, true] {
            let victim = scene.leader() ^ usize::from(!is_leader);
            scene.change();
            // Somewhere in the few milliseconds between the change and the stamp.
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..20)));
            scene.replicas[victim].kill();
            scene.replicas[victim].start();
            scene.is_woken();
        }

        let stalled = scene.leader();
        scene.networks[stalled].stall();
        scene.networks[stalled].route_to(&[]);
        scene.change();
        scene.is_woken();
        scene.networks[stalled].route_to(&[scene.cluster.port()]);
        scene.networks[stalled].cut();

        let key = objects::in_namespace("lanyard-system", secret("lanyard-fingerprint-key", ""));
        let before = scene.cluster.get(&key);
        scene.cluster.delete(&key).ok();
        scene.change();
        eventually_eq(|| scene.cluster.get(&key)["data"].clone(), &before["data"]);
        scene.is_woken();
    });

    let (crd, db) = (objects::crd("Database", "Namespaced"), secret("db", ""));
    fleet.cluster.delete(&crd).ok();
    wait_until("the labels to go", || {
        fleet.cluster.get(&crd)["code"] == 404 && labels(&fleet.cluster.get(&db)).is_empty()
    });
    fleet.cluster.install_crd(&crd);
    let (parent, db) = fleet.add_pair("again");
    wait_until("its revision", || {
        objects::annotation(&fleet.cluster.get(&parent), objects::REVISION).is_some()
    });
    assert_eq!(fleet.stamp(&parent), None);
    fleet.cluster.patch(&db, &json!({"stringData": {"password": "two"}})).ok();
    wait_until("its stamp", || fleet.stamp(&parent).is_some());
}

#[test]
fn a_restart_a_compaction_rate_limits_and_lost_permissions_lose_no_wake_up() {
    // Without its cache, the API server can resume a watch only from what etcd still has.
    let flags = [
        "--no-controllers",
        "--apiserver=--watch-cache=false",
        "--apiserver=--etcd-compaction-interval=1s",
    ];
    play(Cluster::launch(&flags), |scene| {
        let lists = |cluster: &Cluster| {
            let is_relist = |event: &&Value| {
                event["verb"] == "list" && event["objectRef"]["resource"] == "databases"
            };
            cluster.requests_by("lanyard").iter().filter(is_relist).count()
        };
        let (before, version) = (
            lists(scene.cluster),
            scene.cluster.get_path("/api/v1/secrets")["metadata"]["resourceVersion"].take(),
        );
        for network in scene.networks {
            network.route_to(&[]);
            network.cut();
        }
        scene.change();
        let past = format!(
            "/api/v1/namespaces?resourceVersionMatch=Exact&resourceVersion={}",
            version.as_str().unwrap()
        );
        wait_until("the compaction", || scene.cluster.get_path(&past)["code"] == 410);
        for network in scene.networks {
            network.route_to(&[scene.cluster.port()]);
        }
        scene.is_woken();
        wait_until("a list after the 410", || lists(scene.cluster) > before);

        scene.cluster.restart_api_server();
        scene.change();
        scene.is_woken();

        let version = "flowcontrol.apiserver.k8s.io/v1";
        let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
        let level = json!({"apiVersion": version, "kind": "PriorityLevelConfiguration", "metadata": {"name": "none"}, "spec": {"type": "Limited", "limited": limited}});
        let subject = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "lanyard-system", "name": "lanyard"}});
        let rule = json!({"verbs": ["create", "patch"], "apiGroups": ["*"], "resources": ["configmaps", "databases"], "namespaces": ["shop"]});
        let spec = json!({"matchingPrecedence": 5, "priorityLevelConfiguration": {"name": "none"}, "rules": [{"subjects": [subject], "resourceRules": [rule]}]});
        let schema = json!({"apiVersion": version, "kind": "FlowSchema", "metadata": {"name": "none"}, "spec": spec});
        scene.cluster.create(&schema).ok();
        scene.cluster.create(&level).ok();
        let as_lanyard = [("impersonate-user", "system:serviceaccount:lanyard-system:lanyard")];
        let nothing = "/apis/example.com/v1/namespaces/shop/databases/nothing";
        let levels = || {
            let dump = ["get", "--raw", "/debug/api_priority_and_fairness/dump_priority_levels"];
            scene.cluster.kubectl(&dump, "").ok().replace(' ', "")
        };
        wait_until("the level", || levels().contains("\nnone,"));
        // A level without seats still lets one request in. This one takes it, and never sends its body.
        let mut hog = scene.cluster.kubectl_command();
        hog.args([
            "--as",
            as_lanyard[0].1,
            "create",
            "-f",
            "-",
            "--raw",
            "/api/v1/namespaces/shop/configmaps",
        ]);
        let mut hog = hog.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the seat to be taken", || levels().contains("\nnone,0,false,false,0,1,"));
        scene.change();
        scene.replicas[scene.leader()].wait_for_log("throttled until");
        scene.cluster.delete(&schema).ok();
        hog.kill().unwrap();
        hog.wait().unwrap();
        scene.is_woken();

        scene.kubectl("delete clusterrolebinding test-kinds");
        wait_until("the refusal", || {
            scene.cluster.send("GET", nothing, &as_lanyard, &Value::Null).code == 403
        });
        scene.networks.iter().for_each(Proxy::cut);
        scene.change();
        scene.replicas[scene.leader()].wait_for_log("cannot patch resource");
        assert!(
            !labels(&scene.cluster.get(&scene.pair.1)).is_empty(),
            "not knowing is not absence"
        );
        scene.kubectl("create clusterrolebinding test-kinds --clusterrole=test-kinds --serviceaccount=lanyard-system:lanyard");
        scene.is_woken();
    });
}
