//! The limits on a parent's expressions.

use serde_json::{Value, json};

use super::{Model, compile, database};
use crate::{api::ObjectKey, cel::Allowance, compact::Compact, tracking::Parent};

/// Its cost is a few times the square of the count of items.
const COSTLY: &str = "object.spec.secrets.all(a, object.spec.secrets.all(b, a == b))";

#[test]
fn every_expression_of_a_parent_counts_against_the_allowance() {
    let text = format!("{COSTLY} ? 'a' : 'b'");
    let list = format!("[{text}]");
    let reference = |mut fields: Value| {
        fields["name"] = "costly".into();
        json!({"references": [{"name": "first", "paths": ["$.spec.none"]}, fields]})
    };
    let restart = |options| json!({"onChange": {"setAnnotation": null, "restart": options}});
    for change in [
        json!({"parent": {"when": COSTLY}}),
        json!({"parent": {"when": "variables.a"}, "variables": [{"name": "a", "expression": COSTLY}]}),
        reference(json!({"paths": ["$.a"], "when": COSTLY})),
        reference(json!({"paths": ["$.a"], "exclude": list})),
        reference(json!({"expression": list})),
        reference(json!({"expression": list, "when": "size(related.first) > 0"})),
        reference(json!({"firstOf": [{"nameExpression": text}]})),
        restart(json!({"delayExpression": text})),
        restart(json!({"staged": {"readyWhen": COSTLY}})),
    ] {
        let trackers = [compile(&change).unwrap()];
        let runs_out = |items| {
            let object = database("orders", &json!(vec!["a"; items]));
            let allowance = Allowance::new(1000);
            let key = ObjectKey::of(&object);
            Parent::read_within(key, Compact::of(&object).view(), &trackers, Some(&allowance));
            allowance.has_run_out()
        };
        assert_eq!([2, 100].map(runs_out), [false, true], "{change}");
    }
}

#[test]
fn the_expressions_of_a_parent_share_one_budget() {
    // Each costs 810,000, which one expression may.
    let expression = "object.spec.secrets.contains(object.spec.secrets) ? [] : []";
    let reference = |index| json!({"name": format!("r{index}"), "expression": expression});
    let references: Vec<_> = (0..13).map(reference).collect();
    let problems =
        Model::new(&json!({"references": references}), &json!("a".repeat(9000))).problems();
    assert_eq!(problems.len(), 1, "{problems:?}");
    assert!(problems[0].contains("`r12`") && problems[0].contains("budget"), "{problems:?}");
}
