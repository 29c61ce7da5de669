//! The Trackers' paths against the CRDs' schemas, in both directions.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use serde_json_path::JsonPath;

use super::{documents, text, trackers};
use crate::support::corpus;

/// An object with every field of the schema. Where a field can name a kind, it names `kind`.
fn specimen(schema: &Value, kind: &str) -> Value {
    if let Some(fields) = schema["properties"].as_object() {
        fields.iter().map(|(name, field)| (name.clone(), specimen(field, kind))).collect()
    } else if schema["items"].is_object() {
        json!([specimen(&schema["items"], kind)])
    } else if schema["additionalProperties"].is_object() {
        json!({"any": specimen(&schema["additionalProperties"], kind)})
    } else if schema["enum"].as_array().is_some_and(|values| values.contains(&json!(kind))) {
        json!(kind)
    } else {
        schema["type"].clone()
    }
}

/// One path for each member of a `['a','b']`, so that a good one cannot hide a misspelt one.
fn alternatives(path: &str) -> Vec<String> {
    let Some((start, rest)) = path.split_once("['") else {
        return vec![path.to_owned()];
    };
    let (members, end) = rest.split_once("']").unwrap();
    members.split("','").flat_map(|name| alternatives(&format!("{start}.{name}{end}"))).collect()
}

fn query<'a>(path: &str, object: &'a Value) -> Vec<(String, &'a Value)> {
    let found = JsonPath::parse(path).unwrap().query_located(object);
    found.iter().map(|hit| (hit.location().to_json_pointer(), hit.node())).collect()
}

#[test]
fn every_path_is_in_the_schema_and_every_key_selector_has_a_path() {
    let Some(folder) = corpus("crds") else { return };
    let trackers = trackers();
    let mut unchecked: BTreeSet<_> =
        trackers.iter().map(|tracker| text(&tracker["spec"]["parent"]["kind"])).collect();
    for crd in fs::read_dir(folder).unwrap().flat_map(|file| documents(&file.unwrap().path())) {
        let kind = text(&crd["spec"]["names"]["kind"]);
        let Some(tracker) = trackers.iter().find(|it| it["spec"]["parent"]["kind"] == kind) else {
            continue;
        };
        let (_, version) = text(&tracker["spec"]["parent"]["apiVersion"]).split_once('/').unwrap();
        let versions = crd["spec"]["versions"].as_array().unwrap();
        let version = versions.iter().find(|it| it["name"] == version).unwrap();
        let schema = &version["schema"]["openAPIV3Schema"];

        let mut covered = BTreeSet::new();
        for reference in tracker["spec"]["references"].as_array().unwrap() {
            let object = specimen(schema, reference["kind"].as_str().unwrap_or("Secret"));
            let paths = reference["paths"].as_array().into_iter().flatten();
            for path in paths.flat_map(|path| alternatives(text(path))) {
                let hits = query(&path, &object);
                assert!(!hits.is_empty(), "{kind} has no {path}");
                for (place, hit) in hits {
                    assert!(hit == "string" || hit["name"] == "string", "{kind}{place} is no name");
                    // A path to a selector's name takes the whole Secret.
                    covered.insert(place.trim_end_matches("/name").to_owned());
                }
            }
        }
        for (place, _) in query("$.spec..[?@.name && @.key]", &specimen(schema, "Secret")) {
            assert!(covered.contains(&place), "no path leads to {kind}{place}");
        }
        unchecked.remove(kind);
    }
    // The corpus has no CRD for them. The samples use each of their paths.
    let built_in =
        ["CronJob", "DaemonSet", "Deployment", "ExternalSecret", "Ingress", "StatefulSet"];
    assert_eq!(unchecked, built_in.into());
}
