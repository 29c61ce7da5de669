//! Peak memory beside large stored objects: at start, in the background audit, and in the commands.

use std::{fs, process::Command, thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::{
    measure::{cpu_seconds, judge, megabytes},
    support::{
        Answer, Cluster, Hook, Lanyard, Shop, TRACKER_FILE,
        objects::{self, config_map, database, deployment, secret, with},
        project_path, run,
    },
};

const MOST_MEGABYTES: f64 = 192.0;

type Scene = fn(&mut Shop);

const SCENES: [(&str, Scene); 6] = [
    ("10 parents of 110,000 maps", |shop| parents(shop, "other")),
    ("The same, where the Tracker looks", |shop| parents(shop, "secrets")),
    ("The same, with a hook", hooked_parents),
    ("10 opted-in Deployments with 100,000 env entries", deployments),
    ("50 Secrets of 90,000 keys, under the default policies", secrets),
    ("200 tracked ConfigMaps of 1 MB", config_maps),
];

pub(crate) fn a_few_large_objects() {
    for (title, store) in SCENES {
        println!("  {title}");
        let mut shop = Shop::on(Cluster::start());
        shop.lanyard = shop.lanyard.with_arguments(&["--log-level", "info"]);
        store(&mut shop);
        shop.lanyard.write("policies/audited.json", &audited().to_string());
        let Shop { mut lanyard, cluster } = shop;
        lanyard.start();
        judge("  at start", peak_at_rest(&mut lanyard), "MB", ..=MOST_MEGABYTES);

        lanyard = lanyard.with_arguments(&["--audit-interval", "1h"]).started();
        // A pass rests three times as long as it works, and may outlast a test's patience.
        while !lanyard.log().contains("audited") {
            assert_eq!(lanyard.admin("/readyz").0, 200);
            sleep(Duration::from_secs(1));
        }
        assert!(!lanyard.log().contains("the audit is incomplete"), "{}", lanyard.log());
        judge("  in the background audit", peak_at_rest(&mut lanyard), "MB", ..=MOST_MEGABYTES);
        for command in ["secrets", "audit"] {
            let peak = peak_of_command(&lanyard, &cluster, command);
            judge(&format!("  lanyard {command}"), peak, "MB", ..=MOST_MEGABYTES);
        }
    }
}

/// Returns once it leads, has nothing queued, and has hardly computed for two seconds.
fn come_to_rest(lanyard: &Lanyard) {
    loop {
        let before = cpu_seconds(lanyard.pid());
        sleep(Duration::from_secs(2));
        let is_idle = cpu_seconds(lanyard.pid()) - before < 0.03;
        if is_idle && lanyard.leads() && lanyard.metric("lanyard_queue_depth") == 0 {
            return;
        }
    }
}

/// Stops Lanyard.
fn peak_at_rest(lanyard: &mut Lanyard) -> f64 {
    come_to_rest(lanyard);
    let peak = megabytes(lanyard.pid(), "VmHWM");
    lanyard.stop();
    peak
}

/// The kernel keeps the peak of a process that has ended only for its parent, so Python runs it.
fn peak_of_command(folder: &Lanyard, cluster: &Cluster, command: &str) -> f64 {
    const SCRIPT: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let mut python = Command::new("python3");
    python.current_dir(folder.path("")).args(["-c", SCRIPT]).arg(Lanyard::binary().get_program());
    python.args([
        command,
        "-n",
        "shop",
        "-p",
        "policies",
        "--kubeconfig",
        &cluster.path("kubeconfig"),
    ]);
    run(&mut python, "").ok().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Has both audits go through the kinds that the default policies leave out.
fn audited() -> Value {
    let kinds = [("example.com", "databases"), ("apps", "deployments"), ("", "configmaps")];
    let rules = kinds.map(|(group, resource)| objects::rule(group, resource));
    let spec = json!({"spec": {"matchConstraints": {"resourceRules": rules}}});
    with(objects::policy("named", "has(object.metadata.name)"), &spec)
}

fn store(shop: &Shop, count: usize, object: impl Fn(&str) -> Value, content: &Value) {
    for number in 0..count {
        shop.cluster.create(&with(object(&format!("large-{number:03}")), content)).ok();
    }
}

/// Has admission label ten parents. The API server would time out on so many patches at once.
fn admit(shop: &mut Shop, object: impl Fn(&str) -> Value, content: &Value) {
    shop.start_lanyard();
    store(shop, 10, object, content);
    peak_at_rest(&mut shop.lanyard);
}

fn parents(shop: &mut Shop, field: &str) {
    let maps = json!({"spec": {field: vec![json!({"a": 1}); 110_000]}});
    admit(shop, |name| database(name, &[]), &maps);
}

fn hooked_parents(shop: &mut Shop) {
    let hook = Hook::start(|_, _| Answer::Json(json!({"labels": {"seen": "yes"}})));
    let action = json!({"setAnnotation": null, "hook": {"sync": {"url": hook.url("sync")}}});
    let tracker = with(objects::tracker(), &json!({"spec": {"onChange": action}}));
    shop.lanyard.write(TRACKER_FILE, &tracker.to_string());
    parents(shop, "other");
}

fn deployments(shop: &mut Shop) {
    let trackers = fs::read_to_string(project_path("policies/trackers/workloads.yaml")).unwrap();
    shop.lanyard.write("policies/workloads.yaml", &trackers);
    let env: Value = (0..100_000).map(|number| json!({"name": format!("E{number}")})).collect();
    let content = json!({
        "metadata": {"labels": {"lanyard.dev/restart": "true"}},
        "spec": {"template": {"spec": {"containers": [{"name": "a", "image": "a", "env": env}]}}},
    });
    admit(shop, |name| deployment(name, "db"), &content);
}

fn secrets(shop: &mut Shop) {
    for file in fs::read_dir(project_path("policies")).unwrap().flatten() {
        if file.path().extension().is_some_and(|extension| extension == "yaml") {
            fs::copy(file.path(), shop.lanyard.path("policies").join(file.file_name())).unwrap();
        }
    }
    let data: Value = (0..90_000).map(|number| (format!("k{number}"), "eA==")).collect();
    store(shop, 50, |name| secret(name, "a-long-password"), &json!({"data": data}));
}

fn config_maps(shop: &mut Shop) {
    let reference = json!([{"name": "settings", "kind": "ConfigMap", "paths": ["$.spec.maps[*]"]}]);
    shop.lanyard.write(TRACKER_FILE, &objects::tracker_with(&reference).to_string());
    let names: Vec<_> = (0..200).map(|number| format!("large-{number:03}")).collect();
    store(shop, 1, |name| database(name, &[]), &json!({"spec": {"maps": names}}));
    store(
        shop,
        200,
        |name| config_map(name, &json!({})),
        &json!({"data": {"text": "x".repeat(1_000_000)}}),
    );
}
