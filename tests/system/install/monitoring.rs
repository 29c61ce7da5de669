//! The chart's alerts and its dashboard's queries, evaluated by Prometheus' `promtool`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::helm::{NAMESPACE, of_kind, render, text};
use crate::support::{assert_contains, installed, project_path, run};

/// Each series with its values by the minute, in a sound installation and in a troubled one.
const SERIES: [(&str, &str, &str, &str); 17] = [
    ("up", "", "1x40", "0x40"),
    ("lanyard_leader", "", "1x40", "0x40"),
    ("lanyard_certificate_expiry_timestamp_seconds", "", "2000000x40", "9000x40"),
    ("lanyard_watch_healthy", r#"kind="Secret""#, "1x40", "0x40"),
    ("lanyard_definitions_not_in_force", r#"reason="Invalid""#, "0x40", "1x40"),
    ("lanyard_definitions_not_in_force", r#"reason="Expired""#, "1x40", "1x40"),
    ("lanyard_reviews_total", r#"phase="mutate", result="error""#, "3x40", "0+1x40"),
    ("lanyard_review_duration_seconds_bucket", r#"le="0.2""#, "0+9x40", "0x40"),
    ("lanyard_review_duration_seconds_bucket", r#"le="3.2""#, "0+9x40", "0+9x40"),
    ("lanyard_review_duration_seconds_bucket", r#"le="+Inf""#, "0+9x40", "0+9x40"),
    ("lanyard_delayed_wakeups", r#"reason="Halted""#, "0x40", "1x40"),
    ("lanyard_delayed_wakeups", r#"reason="Suspended""#, "5x40", "0x40"),
    ("lanyard_failing_parents", r#"tracker="a""#, "0x40", "1x40"),
    ("lanyard_policy_violations", r#"policy="a""#, "1x40", "1x40"),
    ("lanyard_policy_results_total", r#"policy="a", result="warn""#, "0+1x40", "0+1x40"),
    ("lanyard_wakeups_total", r#"tracker="a""#, "0+1x40", "0x40"),
    ("lanyard_reconciles_total", r#"role="parent", result="ok""#, "0+1x40", "0x40"),
];
const IDLE: [&str; 3] =
    ["lanyard_queue_depth", "lanyard_events_dropped_total", "lanyard_refused_calls_total"];

/// The alerts' rules, and then a rule that records each panel's query.
fn rules() -> [Vec<Value>; 2] {
    let on = json!({"enabled": true});
    let objects = render(&json!({"prometheusRule": on, "grafanaDashboard": on}));
    let alerts = of_kind(&objects, "PrometheusRule")[0]["spec"]["groups"][0]["rules"].take();
    let map = &of_kind(&objects, "ConfigMap")[0];
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&map["data"]["lanyard.json"])).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| {
        let query = text(&panel["targets"][0]["expr"]);
        let query = query.replace("$namespace", NAMESPACE).replace("$__rate_interval", "5m");
        json!({"record": "panel", "expr": query, "labels": {"title": panel["title"]}})
    });
    [serde_json::from_value(alerts).unwrap(), panels.collect()]
}

#[test]
fn each_alert_fires_only_on_trouble_and_each_panel_has_data() {
    let Some(mut promtool) = installed("promtool") else { return };
    let [alerts, panels] = rules();
    let documented = fs::read_to_string(project_path("docs/serving.md")).unwrap();
    for name in SERIES[1..].iter().map(|series| series.0).chain(IDLE) {
        assert_contains(&documented, &format!("`{}`", name.trim_end_matches("_bucket")));
    }
    let case = |is_troubled: bool, firing: &[Value]| {
        let all = SERIES.into_iter().chain(IDLE.map(|name| (name, "", "0x40", "0x40")));
        let series = all.map(|(name, labels, sound, troubled)| {
            let series = format!(r#"{name}{{job="lanyard", namespace="{NAMESPACE}", {labels}}}"#);
            json!({"series": series, "values": if is_troubled { troubled } else { sound }})
        });
        let expect = |series: &str, label: &str, names: Vec<&Value>| {
            let sample = |name| json!({"labels": format!("{{{label}={name}}}"), "value": 1});
            let samples: Value = names.into_iter().map(sample).collect();
            json!({"expr": format!("group by ({label}) ({series})"), "eval_time": "35m", "exp_samples": samples})
        };
        let firing = firing.iter().map(|rule| &rule["alert"]).collect();
        let titles = panels.iter().map(|rule| &rule["labels"]["title"]).collect();
        json!({"interval": "1m", "input_series": series.collect::<Value>(), "promql_expr_test": [
            expect(r#"ALERTS{alertstate="firing"}"#, "alertname", firing),
            expect("panel", "title", titles),
        ]})
    };
    let groups = json!([{"name": "alerts", "rules": alerts}, {"name": "panels", "rules": panels}]);
    let tests = json!({"rule_files": ["rules"], "tests": [case(false, &[]), case(true, &alerts)]});
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("rules"), json!({"groups": groups}).to_string()).unwrap();
    fs::write(folder.path().join("tests"), tests.to_string()).unwrap();
    run(promtool.current_dir(&folder).args(["test", "rules", "tests"]), "").ok();
}
