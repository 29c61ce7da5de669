//! Giving the real Kyverno a ClusterPolicy, and reading its denials.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::objects::with;

/// With every rule enforced everywhere, and failing closed.
pub(crate) fn enforced(policy: Value) -> Value {
    let spec = json!({
        "validationFailureAction": "Enforce",
        "validationFailureActionOverrides": null,
        "failurePolicy": "Fail",
        "webhookConfiguration": null,
    });
    let mut policy = with(policy, &json!({"spec": spec}));
    for rule in policy["spec"]["rules"].as_array_mut().unwrap() {
        if let Some(validate) = rule.get_mut("validate") {
            json_patch::merge(
                validate,
                &json!({"failureAction": null, "failureActionOverrides": null}),
            );
        }
    }
    policy
}

/// For each policy that a denial names, its rules with their messages.
pub(crate) fn failed_rules(denial: &str) -> BTreeMap<String, BTreeMap<String, String>> {
    let Some((_, list)) = denial.split_once("was blocked due to the following policies") else {
        return BTreeMap::new();
    };
    serde_saphyr::from_str(list).unwrap()
}
