//! What must hold beside a CA injector, be it cert-manager's or the stand-in.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::release::CONFIGURATIONS;
use crate::support::{
    Cluster, eventually_eq,
    objects::{policy, readiness, secret, with},
    wait_until,
};

/// The field manager of cert-manager's injector.
pub(super) const INJECTOR: &str = "cert-manager-cainjector";

pub(super) fn entries(configuration: &Value) -> &[Value] {
    configuration["webhooks"].as_array().unwrap()
}

pub(super) fn bundle_of(entry: &Value) -> String {
    let encoded = entry["clientConfig"]["caBundle"].as_str().unwrap_or_default();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

fn all_entries(cluster: &Cluster) -> Vec<Value> {
    CONFIGURATIONS.map(|path| entries(&cluster.get_path(path)).to_vec()).concat()
}

/// The different bundles among all entries.
pub(super) fn bundles(cluster: &Cluster) -> Vec<String> {
    all_entries(cluster).iter().map(bundle_of).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Until the injector has applied each entry's name and bundle, and nothing else.
pub(super) fn wait_for_injector(cluster: &Cluster) {
    wait_until("the injector to co-own every entry", || {
        CONFIGURATIONS.map(|path| cluster.get_path(path)).iter().all(|configuration| {
            let owned = json!({".": {}, "f:name": {}, "f:clientConfig": {"f:caBundle": {}}});
            let key = |entry: &Value| format!("k:{}", json!({"name": entry["name"]}));
            let owned: Value =
                entries(configuration).iter().map(|it| (key(it), owned.clone())).collect();
            configuration["metadata"]["managedFields"].as_array().unwrap().iter().any(|it| {
                it["manager"] == INJECTOR
                    && it["operation"] == "Apply"
                    && it["fieldsV1"] == json!({"f:webhooks": owned})
            })
        })
    });
}

/// A policy with a selector has an entry of its own. `inject` lets the injector see that.
pub(super) fn a_dropped_entry_goes(cluster: &Cluster, inject: impl Fn()) {
    let teams = ["red", "blue"];
    let selected = || -> Vec<&str> {
        let selectors: Value =
            all_entries(cluster).iter().map(|it| it["objectSelector"].clone()).collect();
        teams
            .into_iter()
            .filter(|team| selectors.to_string().contains(&format!("{team:?}")))
            .collect()
    };
    for team in teams {
        let labels = json!({"team": team});
        let spec = json!({
            "validationActions": ["Deny"],
            "failurePolicy": "Fail",
            "matchConstraints": {"objectSelector": {"matchLabels": labels}},
        });
        let policy = with(policy(team, "false"), &json!({"spec": spec}));
        cluster.create(&policy).ok();
        eventually_eq(selected, &[team]);
        let write = with(secret("db", "s3cr3t"), &json!({"metadata": {"labels": labels}}));
        wait_until("the denial", || {
            cluster.dry_run(&write).message().contains(&format!("not {team}"))
        });
        wait_until("the policy to be ready", || {
            readiness(&cluster.get(&policy)).starts_with("True")
        });
        inject();
        cluster.delete(&policy).ok();
    }
    eventually_eq(selected, &[""; 0]);
}
