//! Whether ten times the input costs about ten times as much.

use serde_json::{Value, json};

use crate::{
    measure::{judge, median, milliseconds},
    support::{
        Lanyard,
        objects::{self, config_map, database, deployment, policy, secret, with},
    },
};

fn lines(documents: impl Iterator<Item = Value>) -> String {
    documents.map(|document| document.to_string() + "\n").collect()
}

/// For a size: the policies, and the manifests to check against them.
type Case = fn(usize) -> [String; 2];

pub(crate) fn ten_times_the_input() {
    let cases: [(&str, usize, Case); 6] = [
        ("objects in a file", 2000, |count| {
            [
                policy("a", "true").to_string(),
                lines((0..count).map(|number| secret(&format!("s{number}"), "a"))),
            ]
        }),
        ("keys in an object", 20_000, |count| {
            let data = (0..count).map(|number| (format!("k{number}"), "a")).collect();
            let rules = json!({"spec": {"matchConstraints": {"resourceRules": [objects::rule("", "configmaps")]}}});
            [
                with(policy("a", "size(object.data) > 0"), &rules).to_string(),
                config_map("a", &data).to_string(),
            ]
        }),
        ("policies that all deny", 100, |count| {
            let secrets = (0..100).map(|number| secret(&format!("s{number}"), "a"));
            [lines((0..count).map(|number| policy(&format!("p{number}"), "false"))), lines(secrets)]
        }),
        ("references of each parent", 25, |count| {
            let names: Vec<_> = (0..count).map(|number| format!("s{number}")).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            [
                objects::tracker().to_string(),
                lines((0..100).map(|number| database(&format!("p{number}"), &names))),
            ]
        }),
        ("workloads whose Secret is misspelt", 500, |count| {
            let pair = |number| {
                [
                    deployment(&format!("w{number}"), &format!("{number}-lgoin")),
                    secret(&format!("{number}-login"), "a"),
                ]
            };
            [policy("a", "true").to_string(), lines((0..count).flat_map(pair))]
        }),
        ("parents of one Secret", 1000, |count| {
            let parents = (0..count).map(|number| database(&format!("p{number}"), &["db"]));
            [objects::tracker().to_string(), lines(parents.chain([secret("db", "a")]))]
        }),
    ];
    for (what, usual, case) in cases {
        let [small, large] = [usual, usual * 10].map(|size| {
            let [policies, manifests] = case(size);
            let folder = Lanyard::standalone()
                .with_file("policies/a.json", policies)
                .with_file("input.json", manifests);
            median((0..5).map(|_| {
                milliseconds(|| assert!(folder.run(&["check", "input.json"], "").code < Some(2)))
            }))
        });
        judge(&format!("`check` of ten times {usual} {what}"), large / small, "times", ..=15.0);
    }
    ten_times_the_overlays();
}

/// For some overlays of one base: what a file at the repository's top has, and its name.
type Top = fn(&[String]) -> (&'static str, String);

fn ten_times_the_overlays() {
    const USUAL: usize = 200;
    let cases: [(&str, Top); 4] = [
        ("overlays that are each a root", |_| ("empty.yaml", String::new())),
        ("overlays that lack a Secret", |_| {
            ("base/web.json", deployment("web", "other").to_string())
        }),
        ("overlays in one kustomization", |overlays| {
            ("kustomization.yaml", json!({"resources": overlays}).to_string())
        }),
        ("overlays that Flux deploys", |overlays| {
            let order = |name| json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": name}, "spec": {"path": name}});
            ("flux.json", lines(overlays.iter().map(order)))
        }),
    ];
    for (what, top) in cases {
        let [small, large] = [USUAL, USUAL * 10].map(|size| {
            let folder = Lanyard::standalone()
                .with_file("policies/a.json", policy("a", "true").to_string())
                .with_file("repo/base/kustomization.yaml", "resources: [web.json]")
                .with_file("repo/base/web.json", deployment("web", "db").to_string());
            let overlays: Vec<_> = (0..size).map(|number| format!("o{number}")).collect();
            for name in &overlays {
                let own = json!({"namePrefix": name, "resources": ["../base", "db.json"]});
                folder.write(&format!("repo/{name}/kustomization.yaml"), &own.to_string());
                folder.write(&format!("repo/{name}/db.json"), &secret("db", "a").to_string());
            }
            let (file, content) = top(&overlays);
            folder.write(&format!("repo/{file}"), &content);
            median((0..5).map(|_| milliseconds(|| _ = folder.run(&["check", "repo"], "").ok())))
        });
        judge(&format!("`check` of ten times {USUAL} {what}"), large / small, "times", ..=15.0);
    }
}
