//! Argo CD's health checks, run by Lua 5.1. Argo CD itself does not run.

use serde_json::{Value, json};

use super::documents;
use crate::support::{
    installed,
    objects::{config_map, secret, tracker, with},
    run,
};

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{key:?}] = {}", lua(value))).collect())
        }
        Value::Null => "nil".to_owned(),
        scalar => scalar.to_string(),
    }
}

/// Each object with the start of its `<status>: <message>`.
fn samples() -> Vec<(Value, &'static str)> {
    let mut samples = Vec::new();
    for holder in [secret("db", "x"), config_map("settings", &json!({}))] {
        for (annotations, health) in [
            (Value::Null, "Healthy"),
            (json!({"other": "Pending"}), "Healthy"),
            (json!({"lanyard.dev/rotation": "Complete"}), "Healthy"),
            (json!({"lanyard.dev/rotation": "Pending"}), "Progressing"),
            (json!({"lanyard.dev/rotation": "Failed"}), "Degraded"),
        ] {
            let metadata = json!({"metadata": {"annotations": annotations}});
            samples.push((with(holder.clone(), &metadata), health));
        }
    }
    let seen = |generation: u8, status: &str, reason: &str| {
        let other = json!({"type": "Expired", "status": "True"});
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": "why"});
        json!({"observedGeneration": generation, "conditions": [other, ready]})
    };
    for kind in ["Tracker", "AdmissionPolicy", "PolicyException"] {
        for (status, health) in [
            (Value::Null, "Progressing: Lanyard has not seen"),
            (json!({"observedGeneration": -1}), "Progressing: Lanyard has not seen"),
            (seen(1, "True", "InForce"), "Progressing: Lanyard has not seen"),
            (seen(2, "True", "InForce"), "Healthy: why"),
            (seen(2, "True", "Expired"), "Healthy: why"),
            (seen(2, "False", "KindNotInstalled"), "Progressing: why"),
            (seen(2, "False", "Invalid"), "Degraded: why"),
        ] {
            let stored = json!({"kind": kind, "metadata": {"generation": 2}, "status": status});
            samples.push((with(tracker(), &stored), health));
        }
    }
    samples
}

#[test]
fn the_health_checks_follow_the_rotation_and_the_ready_condition() {
    let Some(mut interpreter) = installed("lua5.1") else { return };
    let checks = documents("examples/gitops/argocd-cm.yaml")[0]["data"].take();
    let samples = samples();
    let calls = samples.iter().map(|(object, _)| {
        let group = if object["apiVersion"] == "v1" { "" } else { "lanyard.dev_" };
        let kind = object["kind"].as_str().unwrap();
        let check = checks[format!("resource.customizations.health.{group}{kind}")].as_str();
        // Argo CD gives a check no string library.
        format!(
            "health = setfenv(function() {} end, {{obj = {}, ipairs = ipairs}})()\n\
             print(health.status .. ': ' .. (health.message or ''))",
            check.unwrap(),
            lua(object)
        )
    });
    let output = run(interpreter.arg("-"), calls.collect::<Vec<_>>().join("\n")).ok();
    assert_eq!(output.lines().count(), samples.len());
    for (line, (object, expected)) in output.lines().zip(&samples) {
        assert!(line.starts_with(expected), "{line} for {object}");
    }
}
