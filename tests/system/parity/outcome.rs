//! What became of a request, less what differs between a webhook and the built-in engine by nature.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::case::Probe;
use crate::support::{Cluster, Lanyard, collection_path, object_path, objects::with, wait_for};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Outcome {
    /// Zero if the request was allowed.
    pub(super) code: u16,
    pub(super) reason: Value,
    pub(super) message: String,
    pub(super) warnings: BTreeSet<String>,
    pub(super) audit_annotations: BTreeMap<String, Value>,
    pub(super) object: Value,
}

impl Outcome {
    /// A dry run, so that it can be repeated.
    pub(super) fn on(cluster: &Cluster, probe: &Probe) -> Self {
        let path = if probe.existing.is_some() {
            object_path(&probe.object)
        } else {
            collection_path(&probe.object)
        };
        let body = if probe.method == "DELETE" {
            &Value::Null
        } else {
            probe.body.as_ref().unwrap_or(&probe.object)
        };
        let mut headers = vec![(
            "content-type",
            if probe.method == "PATCH" {
                "application/merge-patch+json"
            } else {
                "application/json"
            },
        )];
        headers.extend(probe.user.as_deref().map(|user| ("impersonate-user", user)));
        let reply = cluster.send(
            &probe.method,
            &format!("{path}{}?dryRun=All", probe.subresource),
            &headers,
            body,
        );

        let event = wait_for("the audit event", || cluster.audit_events(&reply.audit_id).pop());
        let mut outcome = Self {
            warnings: reply.warnings.iter().cloned().collect(),
            audit_annotations: policy_annotations(&event),
            ..Self::default()
        };
        if !reply.is_ok() {
            let prefixes = [" is forbidden: ", "\" denied the request: "];
            let message = prefixes
                .iter()
                .find_map(|prefix| reply.message().split_once(prefix))
                .map_or(reply.message(), |(_, rest)| rest);
            (outcome.code, outcome.reason, outcome.message) =
                (reply.code, reply.body["reason"].clone(), message.to_owned());
        } else if probe.method != "DELETE" {
            let own = ["uid", "creationTimestamp", "resourceVersion", "managedFields"]
                .map(|field| (field, Value::Null));
            outcome.object = with(reply.body, &json!({"metadata": BTreeMap::from(own)}));
        }
        outcome
    }

    /// `None` unless it is a create that needs no cluster.
    pub(super) fn offline(lanyard: &Lanyard, probe: &Probe) -> Option<Self> {
        if probe.needs_cluster || probe.existing.is_some() {
            return None;
        }
        let user = probe.user.as_deref().unwrap_or("admin");
        let arguments = [
            "check",
            "--no-built-in-trackers",
            "-p",
            "policies",
            "--with",
            "fixtures.json",
            "--as",
            user,
            "-o",
            "json",
            "--print-mutated",
            "-",
        ];
        let ran = lanyard.run(&arguments, &probe.object.to_string());
        let report: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
        let result = &report["results"][0];
        let findings = |effect: &'static str| {
            result["findings"]
                .as_array()
                .unwrap()
                .iter()
                .filter(move |finding| finding["effect"] == effect)
        };
        let text = |finding: &Value| finding["message"].as_str().unwrap().to_owned();
        let denial = findings("denied").next();
        Some(Self {
            code: denial.map_or(0, |denial| denial["code"].as_u64().unwrap().try_into().unwrap()),
            message: denial.map(text).unwrap_or_default(),
            warnings: findings("warning").map(text).collect(),
            object: result.get("object").unwrap_or(&probe.object).clone(),
            ..Self::default()
        })
    }
}

/// Under the keys that Lanyard gives them, without the webhook's name.
fn policy_annotations(event: &Value) -> BTreeMap<String, Value> {
    let mut annotations = BTreeMap::new();
    for (key, value) in event["annotations"].as_object().into_iter().flatten() {
        let (prefix, name) = key.split_once('/').unwrap();
        let key = match prefix {
            "validation.policy.admission.k8s.io" => name.to_owned(),
            webhook if webhook.ends_with(".lanyard.dev") => name.to_owned(),
            other if other.ends_with(".k8s.io") || other.ends_with(".kubernetes.io") => continue,
            policy => format!("{policy}_{name}"),
        };
        annotations.insert(
            key,
            serde_json::from_str(value.as_str().unwrap()).unwrap_or_else(|_| value.clone()),
        );
    }
    annotations
}
