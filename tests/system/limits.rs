//! What is past a limit is refused within bounds on memory, and what is large but real passes.

use std::thread;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Lanyard, Shop, assert_contains, megabytes,
    objects::{self, config_map, database, labels, policy, review_of, with},
    run, wait_until,
};

/// `count` maps of one field each, the shape that takes most memory for its size.
fn update_with_maps(count: usize) -> String {
    let mut parent = database("big", &[]);
    parent["spec"]["maps"] = "MAPS".into();
    let review =
        with(review_of(&parent), &json!({"request": {"operation": "UPDATE", "oldObject": parent}}));
    review
        .to_string()
        .replace("\"MAPS\"", &format!("[{}]", vec![r#"{"name":"aaaaaaaaaaaa"}"#; count].join(",")))
}

/// Past this much data, the process is refused memory and dies.
fn cap_memory(lanyard: &Lanyard, bytes: usize) {
    let arguments = [format!("--pid={}", lanyard.pid()), format!("--data={bytes}")];
    run(std::process::Command::new("prlimit").args(arguments), "").ok();
}

#[test]
fn two_objects_of_3_mib_pass_and_more_fragmented_ones_are_refused_under_a_cap_on_memory() {
    let lanyard = Lanyard::standalone().with_file("policies/a.json", objects::tracker()).started();
    cap_memory(&lanyard, 300 << 20);
    let (real, excessive) = (update_with_maps(135_000), update_with_maps(300_000));
    assert!(real.len() > 6 << 20 && excessive.len() < 16 << 20);
    for path in ["/mutate", "/validate"] {
        assert_eq!(lanyard.post(path, real.as_bytes(), &[]).0, 200);
        let (code, reply) = lanyard.post(path, excessive.as_bytes(), &[]);
        assert_eq!(code, 400);
        assert_contains(&reply, "an object may have 150,000 maps");
    }
}

#[test]
fn large_reviews_at_once_take_little_memory_and_give_it_back() {
    let lanyard = Lanyard::standalone().with_file("policies/a.json", objects::tracker()).started();
    let memory = |field| megabytes(lanyard.pid(), field);
    // The Tracker looks at each of the maps, and so they all become a tree.
    let review = update_with_maps(135_000).replace(r#""secrets":[]"#, r#""none":[]"#);
    let (review, before) = (review.replace(r#""maps":"#, r#""secrets":"#), memory("VmRSS"));
    let is_answered = |path| lanyard.post(path, review.as_bytes(), &[]).0 == 200;
    thread::scope(|scope| {
        for path in ["/mutate", "/validate", "/mutate"] {
            scope.spawn(move || wait_until("an answer", || is_answered(path)));
        }
    });
    let taken = memory("VmHWM") - before;
    assert!((84.0..178.0).contains(&taken), "one tree at a time takes some 100 MB, not {taken}");
    wait_until("the memory to go back", || memory("VmRSS") < before + 41.0);
}

#[test]
fn a_costly_review_gets_the_verdict_that_a_cheap_one_would() {
    let on_maps = |name: &str, expression: &str| {
        with(
            policy(name, expression),
            &json!({"spec": {"matchConstraints": {"resourceRules": [objects::rule("", "configmaps")]}}}),
        )
    };
    let pairs = on_maps(
        "distinct",
        "object.data.all(a, object.data.all(b, a == b || object.data[a] != object.data[b]))",
    );
    let managed = on_maps("managed", "object.metadata.managedFields[0].manager == 'kubectl'");
    let lanyard = Lanyard::standalone()
        .with_file("policies/a.json", pairs)
        .with_file("policies/b.json", managed)
        .started();
    let verdict = |keys: usize, last: &str| {
        let mut data: Value =
            (0..keys).map(|number| (format!("k{number}"), number.to_string())).collect();
        data["z"] = last.into();
        let object = with(
            config_map("a", &data),
            &json!({"metadata": {"managedFields": [{"manager": "kubectl"}]}}),
        );
        let response = lanyard.review("/validate", &review_of(&object));
        response["status"]["message"].as_str().unwrap_or("allowed").to_owned()
    };
    for keys in [3, 200] {
        assert_eq!(verdict(keys, "new"), "allowed");
        assert!(verdict(keys, "99").ends_with(if keys == 3 { "allowed" } else { "not distinct" }));
    }
    assert_contains(&verdict(1000, "new"), "cost limit exceeded");
}

#[test]
fn large_stored_parents_are_watched_and_audited_one_tree_at_a_time() {
    let shop = Shop::on(Cluster::start());
    let maps = json!({"spec": {"secrets": [], "maps": vec![json!({"a": 1}); 60_000]}});
    let parents = [0, 1, 2, 3, 4].map(|number| database(&format!("big-{number}"), &[]));
    for parent in &parents {
        shop.cluster.create(&with(parent.clone(), &maps)).ok();
    }
    let rules =
        json!({"matchConstraints": {"resourceRules": [objects::rule("example.com", "databases")]}});
    let small = with(policy("small", "size(object.spec.maps) < 9"), &json!({"spec": rules}));
    let small = with(small, &json!({"spec": {"validationActions": ["Audit"]}}));
    let lanyard = (shop.lanyard.with_file("policies/small.json", small))
        .with_arguments(&["--audit-interval", "1h"])
        .started();
    wait_until("the audit", || lanyard.metric(r#"lanyard_policy_violations{policy="small"}"#) == 5);
    for parent in &parents {
        wait_until("the labels", || !labels(&shop.cluster.get(parent)).is_empty());
    }
    let peak = megabytes(lanyard.pid(), "VmHWM");
    assert!(peak < 192.0, "the five trees would take 200 MB, and the peak is {peak}");
}

#[test]
fn a_list_whose_pages_are_too_large_asks_for_fewer_and_gives_each_object_once() {
    let cluster = Cluster::start();
    cluster.create(&objects::namespace("shop")).ok();
    // By name, the large ones come after a page of small ones, and before more.
    let names: Vec<_> = (0..260).map(|number| format!("map-{number:03}")).collect();
    for (number, name) in names.iter().enumerate() {
        let size = if (200..210).contains(&number) { 1_000_000 } else { 1 };
        cluster.create(&config_map(name, &json!({"text": "x".repeat(size)}))).ok();
    }
    let rules = json!({"matchConstraints": {"resourceRules": [objects::rule("", "configmaps")]}});
    let folder = Lanyard::standalone()
        .with_file("a.json", with(policy("none", "false"), &json!({"spec": rules})));
    let kubeconfig = cluster.path("lanyard.kubeconfig");
    let ran = folder.run(
        &["audit", "--kubeconfig", &kubeconfig, "-n", "shop", "-p", "a.json", "-o", "json"],
        "",
    );
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let judged =
        report["results"].as_array().unwrap().iter().map(|result| result["name"].as_str().unwrap());
    assert_eq!(judged.collect::<Vec<_>>(), names);

    let limit_of = |event: &Value| {
        let (_, query) = event["requestURI"].as_str()?.split_once("/configmaps?")?;
        query.split('&').find_map(|pair| pair.strip_prefix("limit=")?.parse::<u32>().ok())
    };
    let limits: Vec<_> = cluster.requests_by("lanyard").iter().filter_map(limit_of).collect();
    let fewest = limits.iter().min().unwrap();
    assert!(*fewest < 9 && limits.last().unwrap() > fewest, "{limits:?}");
}
