//! Running Helm on the chart.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Cluster, Ran, objects::with, project_path, run};

pub(super) const NAMESPACE: &str = "lanyard-system";

pub(super) fn helm(arguments: &[&str], input: &str) -> Ran {
    let tools = run(&mut Command::new(project_path("scripts/tools.sh")), "").ok();
    // Away from the user's own kubeconfig, plugins and HELM_* settings.
    let home = TempDir::new().unwrap();
    let mut command = Command::new(format!("{}/helm", tools.trim()));
    command.env_clear().env("HOME", home.path()).current_dir(project_path(""));
    run(command.args(["--namespace", NAMESPACE]).args(arguments), input)
}

#[track_caller]
pub(crate) fn helm_on(cluster: &Cluster, arguments: &[&str], input: &str) {
    helm(&[&["--kubeconfig", &cluster.path("kubeconfig")], arguments].concat(), input).ok();
}

pub(super) fn template(values: &Value) -> Ran {
    let values = with(json!({"image": "image.invalid/lanyard:1"}), values);
    helm(&["template", "lanyard", "deploy/chart", "--values", "-"], &values.to_string())
}

pub(super) fn render(values: &Value) -> Vec<Value> {
    serde_saphyr::from_multiple(&template(values).ok()).unwrap()
}

pub(super) fn of_kind(objects: &[Value], kind: &str) -> Vec<Value> {
    objects.iter().filter(|object| object["kind"] == kind).cloned().collect()
}

#[track_caller]
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
