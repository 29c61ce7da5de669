//! The same policies and requests, given to the API server's own engine and to Lanyard.
//!
//! One API server stores the policies itself, and another calls Lanyard, which reads them from a
//! file. `lanyard check` is the third party where a case needs no cluster. The cases are the YAML
//! files beside this one.

mod case;
mod kubescape;
mod outcome;

use serde_json::{Value, json};

use self::{
    case::{Case, Probe},
    outcome::Outcome,
};
use crate::support::{Cluster, Lanyard, assert_contains, objects::with, wait_for, wait_until};

const FIXTURES: &str = include_str!("fixtures.yaml");

fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    serde_saphyr::from_str(yaml).unwrap()
}

fn cluster_with_fixtures() -> Cluster {
    let cluster = Cluster::start();
    for object in parse::<Vec<Value>>(FIXTURES) {
        if object["kind"] == "CustomResourceDefinition" {
            cluster.install_crd(&object);
        } else {
            cluster.create(&object).ok();
        }
    }
    cluster
}

fn json_stream(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n")
}

fn compare(yaml: &str) {
    let cases: Vec<Case> = parse(yaml);
    let documents: Vec<_> = cases.iter().flat_map(Case::documents).collect();
    let (native, proxied) = (cluster_with_fixtures(), cluster_with_fixtures());
    for cluster in [&native, &proxied] {
        cases
            .iter()
            .flat_map(Case::probes)
            .filter_map(|probe| probe.existing)
            .for_each(|object| _ = cluster.create(&object).ok());
    }
    for document in &documents {
        native.create(document).ok();
    }
    let lanyard = Lanyard::in_cluster(&proxied)
        .with_file("policies/all.json", json_stream(&documents))
        .with_file("fixtures.json", json_stream(&parse::<Vec<Value>>(FIXTURES)))
        .started();

    // Policies take effect in order, so once the last case holds, a silent one means something.
    let last = cases.last().unwrap().probes().remove(0);
    for cluster in [&native, &proxied] {
        wait_until("the policies to take effect", || {
            last.expect.unmet(&Outcome::on(cluster, &last)).is_none()
        });
    }
    let mut differences = Vec::new();
    for case in &cases {
        for (index, probe) in case.probes().iter().enumerate() {
            let found = compare_one(&native, &proxied, &lanyard, probe);
            differences.extend(
                found.into_iter().map(|difference| format!("{} #{index}: {difference}", case.name)),
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

fn compare_one(
    native: &Cluster,
    proxied: &Cluster,
    lanyard: &Lanyard,
    probe: &Probe,
) -> Vec<String> {
    // The API server finds param kinds and schemas in the background.
    let is_settled = |outcome: &Outcome| {
        !["not yet synced", "There can be a delay"]
            .iter()
            .any(|text| outcome.message.contains(text))
    };
    let expected = wait_for("the API server's own answer", || {
        Some(Outcome::on(native, probe)).filter(is_settled)
    });
    let mut differences = Vec::from_iter(
        probe.expect.unmet(&expected).map(|unmet| format!("the API server {unmet}")),
    );
    let comparable = |outcome: Outcome| {
        if probe.same_text { outcome } else { Outcome { message: String::new(), ..outcome } }
    };
    let (expected, mut actual) = (comparable(expected), comparable(Outcome::on(proxied, probe)));
    if let Some(Value::Array(failures)) = actual.audit_annotations.get_mut("validation_failure")
        && native.minor_version() < 37
    {
        failures.truncate(1);
    }
    if actual != expected {
        differences.push(format!(
            "the webhook differs:\n  {actual:?}\nfrom the API server:\n  {expected:?}"
        ));
    }
    if let Some(offline) = Outcome::offline(lanyard, probe).map(comparable) {
        let verdict =
            |outcome: &Outcome| (outcome.code, outcome.message.clone(), outcome.warnings.clone());
        if verdict(&offline) != verdict(&expected) || probe.expect.lacks_fields(&offline) {
            differences.push(format!(
                "`check` differs:\n  {offline:?}\nfrom the API server:\n  {expected:?}"
            ));
        }
    }
    differences
}

#[test]
fn validating_policies_agree() {
    compare(include_str!("validating.yaml"));
}

#[test]
fn mutating_policies_agree() {
    compare(include_str!("mutating.yaml"));
}

#[test]
fn what_the_api_server_refuses_to_store_lanyard_refuses_to_load() {
    let cluster = Cluster::start();
    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}).to_string();
    for (index, entry) in parse::<Vec<Value>>(include_str!("invalid.yaml")).into_iter().enumerate()
    {
        let field = entry["field"].as_str().unwrap().to_owned();
        let case: Case = serde_json::from_value(with(
            entry,
            &json!({"name": format!("invalid-{index}"), "field": null}),
        ))
        .unwrap();
        let documents = case.documents();
        let refusals: Vec<_> = documents
            .iter()
            .map(|document| cluster.create_strictly(document))
            .filter(|reply| !reply.is_ok())
            .collect();
        assert_eq!(refusals.len(), 1, "{field}: {refusals:?}");
        assert_contains(refusals[0].message(), &field);

        let folder = Lanyard::standalone().with_file("policies/a.json", json_stream(&documents));
        let ran = folder.run(&["check", "-p", "policies", "-"], &manifest);
        assert_eq!(ran.code, Some(2), "{field}");
        assert_contains(&ran.stderr, &field);
    }
}
