//! The ClusterPolicies of Kyverno's public library.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::{
    items,
    libraries::{documents, files_named, read},
    results, stream, text,
};
use crate::support::{
    Cluster, Lanyard, needed_corpus,
    objects::{in_namespace, with},
    wait_until,
};

/// The cases that cannot pass, by the reason that `lanyard test` gives.
const REFUSED: [(&str, usize); 2] =
    [("is not built into Kubernetes", 1), ("`imageRegistry` is not supported", 6)];
const CASE: &str = "lanyard.dev/case";

#[test]
#[ignore = "needs the corpus"]
fn the_library_passes_its_own_tests() {
    let root = needed_corpus("kyverno-classic");
    let ran = Lanyard::command(&["test", root.to_str().unwrap()], "");
    assert_eq!(ran.stderr, "");
    let failures: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("     +")).collect();
    for (reason, count) in REFUSED {
        assert_eq!(
            failures.iter().filter(|it| it.contains(reason)).count(),
            count,
            "{failures:#?}"
        );
    }
    assert_eq!(ran.stdout.lines().last(), Some("1659 passed, 7 failed"), "{failures:#?}");
}

/// Each policy is bound to the objects that carry its number, so that one denial cannot hide another.
#[test]
#[ignore = "needs the corpus"]
fn the_api_server_accepts_the_native_policies_and_gives_the_same_verdicts() {
    let root = needed_corpus("kyverno-classic");
    let (mut policies, mut cases) = (Vec::new(), Vec::new());
    for path in files_named("kyverno-test.yaml", &root) {
        let suite = documents(&fs::read_to_string(&path).unwrap()).remove(0);
        let all = |field: &str| {
            items(&suite[field])
                .iter()
                .flat_map(|file| documents(&read(&path, file)))
                .collect::<Vec<_>>()
        };
        let name = format!("n{}", policies.len());
        cases.extend(
            all("resources")
                .into_iter()
                .filter(Value::is_object)
                .map(|object| (name.clone(), object)),
        );
        policies.extend(
            all("policies")
                .into_iter()
                .map(|it| with(it, &json!({"metadata": {"name": name}})))
                .take(1),
        );
    }
    let rules = policies.iter().flat_map(|policy| items(&policy["spec"]["rules"]));
    let validating = rules.filter(|rule| rule.get("validate").is_some()).count();
    let convert = |options: &[&str]| {
        let printed = Lanyard::command(
            &[&["convert", "--skip-unsupported", "-"], options].concat(),
            &stream(&policies),
        );
        documents(&printed.ok())
    };
    let bound = |it: Value, field: &str| {
        let selector =
            json!({"matchLabels": {CASE: text(&it["metadata"]["name"]).split('.').next()}});
        with(
            it,
            &json!({"spec": {field: {"objectSelector": selector}, "validationActions": ["Deny"]}}),
        )
    };
    let is_binding = |it: &Value| text(&it["kind"]).ends_with("Binding");
    let native: Vec<_> = (convert(&["--native"]).into_iter())
        .map(|it| if is_binding(&it) { bound(it, "matchResources") } else { it })
        .collect();
    let names: BTreeSet<_> = native.iter().map(|it| text(&it["metadata"]["name"])).collect();
    assert!(names.len() * 100 >= validating * 80, "{} of {validating} rules", names.len());
    let own = convert(&[]).into_iter().filter(|it| names.contains(text(&it["metadata"]["name"])));
    let own: Vec<_> = own.map(|it| bound(it, "matchConstraints")).collect();

    let cluster = Cluster::start();
    cluster.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "default"}}));
    let last = documents(
        &Lanyard::command(
            &["convert", "--native", "-"],
            &super::classic::cluster_policy(&[super::classic::pinned()]).to_string(),
        )
        .ok(),
    );
    let last = [last[0].clone(), bound(last[1].clone(), "matchResources")];
    cluster.kubectl(&["create", "-f", "-"], &stream(&[&native[..], &last].concat())).ok();
    let labelled =
        |name: &str, object: Value| with(object, &json!({"metadata": {"labels": {CASE: name}}}));
    wait_until("the last binding", || {
        cluster
            .dry_run(&labelled("p", in_namespace("default", super::pod())))
            .message()
            .contains("pin the tag")
    });

    // CI takes a sample. The server's answer without the label is the object as a policy sees it.
    let step = if std::env::var_os("LANYARD_ALL_CASES").is_some() { 1 } else { 8 };
    let (mut objects, mut verdicts) = (Vec::new(), Vec::new());
    for (name, object) in cases.into_iter().step_by(step) {
        let is_cluster_scoped = ["Cluster", "Namespace", "StorageClass"]
            .iter()
            .any(|it| text(&object["kind"]).starts_with(it));
        let object = if is_cluster_scoped { object } else { in_namespace("default", object) };
        let plain = cluster.dry_run(&object);
        if plain.is_ok() {
            verdicts.push(cluster.dry_run(&labelled(&name, object)).is_ok());
            objects.push(labelled(&name, plain.body));
        }
    }
    for ((result, verdict), object) in
        results(&stream(&own), &objects, &[]).iter().zip(&verdicts).zip(&objects)
    {
        assert_eq!(result["allowed"], *verdict, "{result}\n{object}");
    }
    let denied = verdicts.iter().filter(|is_allowed| !**is_allowed).count();
    assert!(denied > 20 && verdicts.len() - denied > 20);
    println!(
        "{} of {validating} rules are native; {} verdicts agree, {denied} of them denials",
        names.len(),
        verdicts.len()
    );
}
