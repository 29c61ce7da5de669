//! Kyverno's and Gatekeeper's files, loaded as they are and converted.

mod admission;
mod classic;
mod classic_commands;
mod classic_in_cluster;
mod classic_library;
mod gatekeeper;
mod generate;
mod generated;
mod kyverno;
mod libraries;
mod real_kyverno;

use serde_json::{Value, json};

use crate::support::{Lanyard, Ran, assert_contains, objects::with};

fn stream(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{document}\n")).collect::<Vec<_>>().concat()
}

fn run_check(policies: &str, objects: &[Value], options: &[&str]) -> Ran {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    std::fs::write(&file, policies).unwrap();
    let own = ["check", "-p", file.path().to_str().unwrap(), "-o", "json", "--print-mutated", "-"];
    Lanyard::command(&[&own[..], &["--no-built-in-trackers"], options].concat(), &stream(objects))
}

/// The result for each object.
#[track_caller]
fn results(policies: &str, objects: &[Value], options: &[&str]) -> Vec<Value> {
    let ran = run_check(policies, objects, options);
    assert_ne!(ran.code, Some(2), "{}{}", ran.stdout, ran.stderr);
    let results = items(&serde_json::from_str::<Value>(&ran.stdout).unwrap()["results"]).to_vec();
    assert_eq!(results.len(), objects.len());
    results
}

/// The same, which must not change once the policies are converted.
#[track_caller]
fn check(policies: &str, objects: &[Value], options: &[&str]) -> Vec<Value> {
    let converted = Lanyard::command(&["convert", "-"], policies).ok();
    let direct = results(policies, objects, options);
    assert_eq!(direct, results(&converted, objects, options));
    direct
}

/// For each object, the actions of its findings.
#[track_caller]
fn effects(policies: &[Value], objects: &[Value], options: &[&str]) -> Vec<String> {
    let of = |result: &Value| {
        items(&result["findings"])
            .iter()
            .map(|it| match text(&it["effect"]) {
                "denied" => "deny",
                "warning" => "warn",
                other => other,
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    results(&stream(policies), objects, options).iter().map(of).collect()
}

/// Both `-p` and `convert` must refuse them, with this text.
#[track_caller]
fn assert_refused(policies: &[Value], error: &str) {
    let policies = stream(policies);
    let converted = Lanyard::command(&["convert", "-"], &policies);
    for (ran, file) in [(run_check(&policies, &[pod()], &[]), ".yaml:"), (converted, "<stdin>:")] {
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""), "{error}");
        assert_contains(&ran.stderr, file);
        assert_contains(&ran.stderr, error);
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "nginx"}]},
    })
}

fn deployment_of(pod: &Value) -> Value {
    let labels = &pod["metadata"]["labels"];
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": pod["metadata"], "spec": spec})
}

fn cron_job_of(pod: &Value) -> Value {
    let template = json!({"spec": with(pod["spec"].clone(), &json!({"restartPolicy": "Never"}))});
    let spec = json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": pod["metadata"], "spec": spec})
}

/// An AdmissionReview for an object whose plural is its kind and an `s`.
fn review(operation: &str, object: &Value, old_object: &Value) -> Value {
    let subject = if object.is_null() { old_object } else { object };
    let api_version = text(&subject["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = format!("{}s", text(&subject["kind"]).to_lowercase());
    let request = json!({
        "uid": "1",
        "kind": {"group": group, "version": version, "kind": subject["kind"]},
        "resource": {"group": group, "version": version, "resource": resource},
        "name": text(&subject["metadata"]["name"]),
        "namespace": text(&subject["metadata"]["namespace"]),
        "operation": operation,
        "object": object,
        "oldObject": old_object,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
