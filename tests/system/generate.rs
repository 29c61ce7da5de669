//! `generate`, with the Trackers of `examples/generate`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, assert_contains, eventually_eq, object_path,
    objects::{self, annotation, config_map, database, in_namespace, namespace, secret, with},
    project_path, wait_until,
};

fn example(name: &str) -> String {
    project_path("examples/generate").join(name).display().to_string()
}

fn source(password: &str) -> Value {
    in_namespace("central", secret("registry", password))
}

fn copy(team: &str) -> Value {
    in_namespace(team, secret("registry", ""))
}

fn pulling(name: &str, pulls: bool) -> Value {
    with(namespace(name), &json!({"metadata": {"labels": {"pull": pulls.to_string()}}}))
}

/// A Tracker for the ConfigMaps with its name as a label.
fn for_config_maps(name: &str, kind: &str, expression: &str, more: &Value) -> Value {
    let parent = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {name: "true"}}});
    let generate = json!([{"apiVersion": "v1", "kind": kind, "expression": expression}]);
    let spec = with(json!({"parent": parent, "onChange": {"generate": generate}}), more);
    json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "Tracker", "metadata": {"name": name}, "spec": spec})
}

fn parent_of(tracker: &str, name: &str) -> Value {
    with(
        config_map(name, &json!({"value": "1"})),
        &json!({"metadata": {"labels": {tracker: "true"}}}),
    )
}

struct Scene(Shop);

impl Scene {
    /// `null` if there is no such object.
    fn stored(&self, object: &Value) -> Value {
        let reply = self.0.cluster.send("GET", &object_path(object), &[], &Value::Null);
        if reply.is_ok() { reply.ok() } else { Value::Null }
    }

    #[track_caller]
    fn await_copy(&self, team: &str) {
        let data = self.stored(&source(""))["data"].take();
        eventually_eq(|| self.stored(&copy(team))["data"].take(), &data);
    }

    fn command(&self, arguments: &[&str]) -> (i32, String) {
        let kubeconfig = self.0.cluster.path("kubeconfig");
        let ran = Lanyard::command(&[arguments, &["--kubeconfig", &kubeconfig]].concat(), "");
        (ran.code.unwrap(), ran.stdout + &ran.stderr)
    }

    fn rotation(&self) -> (i32, String) {
        self.command(&["rotation", "-n", "central", "secret/registry"])
    }
}

#[test]
fn copies_follow_their_source_and_touch_nothing_else() {
    let mut shop = Shop::on(Cluster::start());
    shop.cluster.install_lanyard_crds();
    shop.cluster.create(&objects::tracker()).ok();
    for name in ["pull-secret", "network-policy", "connection-url", "namespace-labels"] {
        shop.cluster.kubectl(&["create", "-f", &example(&format!("{name}.yaml"))], "").ok();
    }
    shop.cluster.create(&namespace("central")).ok();
    shop.lanyard = Lanyard::in_cluster(&shop.cluster)
        .with_arguments(&["--breaker=100/1m", "--log-level=debug"]);
    shop.start_lanyard();
    let mut scene = Scene(shop);
    a_copy_waits_for_its_source_and_is_repaired(&scene);
    a_rotation_writes_each_copy_once_and_goes_through_to_its_users(&mut scene);
    a_stranger_stays_and_another_tools_copy_is_taken_over(&scene);
    the_other_examples_work_and_an_added_rule_is_removed(&scene);
    an_immutable_one_is_made_anew_and_a_failure_keeps_it_and_tells_no_value(&scene);
    a_tracker_that_feeds_itself_is_stopped(&scene);
    one_that_does_not_synchronize_creates_once_for_new_parents(&scene);
    let Shop { lanyard, cluster } = &scene.0;
    let shown =
        [lanyard.log(), cluster.kubectl(&["get", "events,trackers", "-A", "-o", "json"], "").ok()];
    assert!(!shown.concat().to_lowercase().contains("-password"));
}

fn a_copy_waits_for_its_source_and_is_repaired(scene: &Scene) {
    let cluster = &scene.0.cluster;
    cluster.patch(&namespace("shop"), &pulling("shop", true)).ok();
    assert_eq!(cluster.problem_with("pull-secret", "central/registry")["reason"], "Missing");
    cluster.create(&source("first-password")).ok();
    scene.await_copy("shop");
    let edit = json!({"stringData": {"password": "mine", "more": "mine"}, "metadata": {"labels": {"mine": "yes"}}});
    cluster.patch(&copy("shop"), &edit).ok();
    scene.await_copy("shop");
    assert_eq!(scene.stored(&copy("shop"))["metadata"]["labels"]["mine"], "yes");
    cluster.delete(&copy("shop")).ok();
    scene.await_copy("shop");

    let before = scene.stored(&copy("shop"));
    cluster.delete(&source("")).ok();
    cluster.problem_with("pull-secret", "central/registry");
    scene.0.settle();
    assert_eq!(scene.stored(&copy("shop")), before);
    cluster.create(&source("first-password")).ok();
}

fn a_rotation_writes_each_copy_once_and_goes_through_to_its_users(scene: &mut Scene) {
    let user = database("orders", &["registry"]);
    scene.0.cluster.create(&user).ok();
    scene.0.cluster.create(&pulling("lab", true)).ok();
    scene.await_copy("lab");
    scene.0.settle();
    let writes = |scene: &Scene| {
        [copy("shop"), copy("lab"), namespace("lab"), user.clone()].map(|it| scene.0.writes_to(&it))
    };
    let before = writes(scene);
    scene.0.rotate(&source(""), "second-password");
    wait_until("the user's wake-up", || scene.0.stamp(&user).is_some());
    scene.await_copy("lab");
    scene.0.settle();
    assert_eq!(writes(scene), [before[0] + 1, before[1] + 1, before[2], before[3] + 1]);
    let (code, text) = scene.rotation();
    assert_contains(
        &text,
        "woken    Database shop/orders (databases, through Secret shop/registry)",
    );
    assert_eq!(code, 0, "{text}");
    assert_contains(
        &scene.command(&["explain", "-n", "central", "secret/registry"]).1,
        "Generates\n    Secret lab/registry\n",
    );
    assert_contains(
        &scene.command(&["explain", "-n", "lab", "secret/registry"]).1,
        "Generated from\n    Secret central/registry\n",
    );
    assert_contains(
        &scene.command(&["secrets", "-n", "lab"]).1,
        "generated by Tracker pull-secret from Secret central/registry",
    );

    scene.0.lanyard.stop();
    scene.0.rotate(&source(""), "third-password");
    let (code, text) = scene.rotation();
    assert_contains(&text, "Secret lab/registry is not up to date");
    assert_eq!(code, 1);
    scene.0.cluster.patch(&namespace("lab"), &pulling("lab", false)).ok();
    scene.0.start_lanyard();
    scene.await_copy("shop");
    wait_until("the copy to go", || scene.stored(&copy("lab")).is_null());
}

fn a_stranger_stays_and_another_tools_copy_is_taken_over(scene: &Scene) {
    let cluster = &scene.0.cluster;
    let original = scene.stored(&source(""));
    let reflects =
        |name| json!({"annotations": {"reflector.v1.k8s.emberstack.com/reflects": name}});
    let cloned = json!({"labels": {"generate.kyverno.io/source-uid": original["metadata"]["uid"]}});
    let made = [
        ("stranger", reflects("central/other")),
        ("reflector", reflects("central/registry")),
        ("kyverno", cloned),
    ];
    let [stranger, reflected, cloned] = made.map(|(team, metadata)| {
        cluster.create(&namespace(team)).ok();
        let theirs = with(
            in_namespace(team, secret("registry", "third-password")),
            &json!({"metadata": metadata}),
        );
        let theirs = cluster.create(&theirs).ok();
        cluster.patch(&namespace(team), &pulling(team, true)).ok();
        theirs
    });
    assert_eq!(cluster.problem_with("pull-secret", "stranger/registry")["reason"], "Conflict");
    for theirs in [reflected, cloned] {
        wait_until("the takeover", || {
            annotation(&scene.stored(&theirs), "lanyard.dev/owner").is_some()
        });
        let ours = scene.stored(&theirs);
        assert_eq!(
            [&ours["data"], &ours["metadata"]["uid"]],
            [&theirs["data"], &theirs["metadata"]["uid"]]
        );
        let marks =
            json!([ours["metadata"]["labels"], ours["metadata"]["annotations"]]).to_string();
        assert!(!marks.contains("emberstack") && !marks.contains("kyverno.io"), "{marks}");
    }
    cluster.patch(&source(""), &json!({"data": {"password": null, "token": "YQ=="}})).ok();
    scene.await_copy("kyverno");
    cluster.patch(&namespace("stranger"), &pulling("stranger", false)).ok();
    wait_until("the conflict to end", || cluster.problems("pull-secret").is_empty());
    assert_eq!(scene.stored(&stranger), stranger);
}

fn the_other_examples_work_and_an_added_rule_is_removed(scene: &Scene) {
    let cluster = &scene.0.cluster;
    cluster.create(&objects::deployment("web", "registry")).ok();
    cluster.patch(&namespace("shop"), &json!({"metadata": {"labels": {"team": "orders"}}})).ok();
    eventually_eq(
        || scene.stored(&config_map("web-namespace", &Value::Null))["data"]["team"].take(),
        &"orders",
    );

    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"namespace": "shop", "name": "same-team"}});
    wait_until("the NetworkPolicy", || !scene.stored(&policy).is_null());
    let spec = scene.stored(&policy)["spec"].take();
    cluster
        .patch(
            &policy,
            &json!({"spec": {"podSelector": {"matchLabels": {"a": "b"}}, "ingress": [{}]}}),
        )
        .ok();
    eventually_eq(|| scene.stored(&policy)["spec"].take(), &spec);

    cluster.create(&with(secret("login", "b"), &json!({"stringData": {"username": "a"}}))).ok();
    let metadata =
        json!({"namespace": "shop", "name": "db", "annotations": {"example.com/login": "login"}});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 1}]}})).ok();
    let expected = cluster.dry_run(&secret("probe", "postgres://%61:%62@db.shop")).ok();
    eventually_eq(
        || scene.stored(&secret("db-url", ""))["data"]["url"].take(),
        &expected["data"]["password"],
    );
}

fn an_immutable_one_is_made_anew_and_a_failure_keeps_it_and_tells_no_value(scene: &Scene) {
    let cluster = &scene.0.cluster;
    let expression = "related.input.map(s, {'metadata': {'name': 'frozen', 'labels': {'a': object.data.value == 'label' \
                      ? string(base64.decode(s.data.password)).reverse().reverse() + '?' : 'b'}}, 'immutable': true, 'stringData': \
                      {'n': string(int(object.data.value in ['1', '2'] ? object.data.value \
                      : object.data.value == 'label' ? '2' : string(base64.decode(s.data.password))))}})";
    let references = json!({"references": [{"name": "input", "firstOf": [{"name": "input"}], "sendData": true}]});
    cluster.create(&secret("input", "hidden-password")).ok();
    cluster.create_strictly(&for_config_maps("frozen", "Secret", expression, &references)).ok();
    let parent = cluster.create(&parent_of("frozen", "settings")).ok();
    let number = || scene.stored(&secret("frozen", ""))["data"]["n"].take();
    let set = |value| cluster.patch(&parent, &json!({"data": {"value": value}})).ok();
    eventually_eq(number, &"MQ==");
    set("2");
    eventually_eq(number, &"Mg==");
    let before = scene.stored(&secret("frozen", ""));
    set("number");
    assert_eq!(cluster.problem_with("frozen", "generate[0]")["reason"], "GenerateFailed");
    set("label");
    cluster.problem_with("frozen", "metadata.labels: Invalid value");
    assert_eq!(scene.stored(&secret("frozen", "")), before);
}

fn a_tracker_that_feeds_itself_is_stopped(scene: &Scene) {
    let cluster = &scene.0.cluster;
    let next = |label| {
        format!(
            "{{'metadata': {{'name': object.metadata.name + '-x', 'labels': {{'{label}': 'true'}}}}}}"
        )
    };
    for (name, label) in [("ping", "pong"), ("pong", "ping")] {
        cluster.create(&for_config_maps(name, "ConfigMap", &next(label), &json!({}))).ok();
    }
    cluster.create(&parent_of("ping", "ball")).ok();
    let problem = cluster.problem_with("ping", "this Tracker itself");
    assert_eq!([&problem["reason"], &problem["parent"]], ["FeedsItself", "shop/ball-x-x"]);
    assert!(scene.stored(&config_map("ball-x-x-x", &Value::Null)).is_null());
}

fn one_that_does_not_synchronize_creates_once_for_new_parents(scene: &Scene) {
    let cluster = &scene.0.cluster;
    let older = cluster.create(&parent_of("once", "older")).ok();
    let created: jiff::Timestamp =
        older["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    wait_until("the next second", || jiff::Timestamp::now().as_second() > created.as_second());
    let options = json!({"onChange": {"synchronize": false, "generateExisting": false}});
    let tracker = for_config_maps(
        "once",
        "Secret",
        "{'metadata': {'name': object.metadata.name}, 'stringData': object.data}",
        &options,
    );
    cluster.create_strictly(&tracker).ok();
    wait_until("the Tracker", || objects::readiness(&cluster.get(&tracker)).starts_with("True"));
    let newer = cluster.create(&parent_of("once", "newer")).ok();
    wait_until("the record", || {
        annotation(&cluster.get(&newer), "handled.lanyard.dev/once").is_some()
    });
    assert!(cluster.get(&secret("newer", ""))["metadata"]["ownerReferences"].is_null());
    assert!(scene.stored(&secret("older", "")).is_null());
    cluster.delete(&secret("newer", "")).ok();
    for parent in [&newer, &older] {
        cluster.patch(parent, &json!({"data": {"value": "2"}})).ok();
    }
    eventually_eq(|| scene.stored(&secret("older", ""))["data"]["value"].take(), &"Mg==");
    assert!(scene.stored(&secret("newer", "")).is_null());
}

#[test]
fn offline_a_generated_object_exists_and_a_test_can_expect_it() {
    let suite = example("generate.test.yaml");
    assert_contains(&Lanyard::command(&["test", &suite], "").ok(), "4 ");
    let folder = tempfile::TempDir::new().unwrap();
    let wrong = fs::read_to_string(&suite)
        .unwrap()
        .replace("%6d%65", "wrong")
        .replace("name: same-team", "name: other");
    let wrong = wrong
        .replace("policies: [", "policies: [@")
        .replace(".yaml, ", ".yaml, @")
        .replace("[@", &format!("[{}", example("")))
        .replace(", @", &format!(", {}", example("")));
    let file = folder.path().join("wrong.test.yaml");
    fs::write(&file, wrong).unwrap();
    let ran = Lanyard::command(&["test", file.to_str().unwrap()], "");
    for line in [
        "- generated Secret db-url has another .data.url",
        "- generated NetworkPolicy other",
        "+ generated NetworkPolicy shop/same-team",
    ] {
        assert_contains(&ran.stdout, line);
    }
    assert_eq!(ran.code, Some(1));

    let databases = folder.path().join("databases.json");
    fs::write(&databases, objects::tracker().to_string()).unwrap();
    let check = |pulls| {
        let objects =
            [source("first-password"), pulling("shop", pulls), database("orders", &["registry"])];
        let arguments =
            ["check", "-p", &example("pull-secret.yaml"), "-p", databases.to_str().unwrap(), "-"];
        Lanyard::command(&arguments, &objects.map(|it| it.to_string()).join("\n---\n")).ok()
    };
    assert_contains(&check(false), "Secret shop/registry does not exist");
    assert!(!check(true).contains("does not exist"));
}
