//! Paths against the schema of a Deployment.

use serde_json::{Value, json};

use super::compile;
use crate::api::schema::built_in;

const POD: &str = "$.spec.template.spec";

fn warnings(change: &Value) -> Vec<String> {
    let mut change = change.clone();
    change["parent"] = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let tracker = compile(&change).unwrap();
    let found = tracker.type_check(&built_in::schema(&tracker.parent).unwrap());
    found.iter().map(|warning| warning.to_string().replace(POD, "POD")).collect()
}

fn of_paths(paths: &[&str]) -> Vec<String> {
    let paths: Vec<_> = paths.iter().map(|path| path.replace("POD", POD)).collect();
    warnings(&json!({"references": [{"name": "a", "paths": paths}]}))
}

#[test]
fn a_path_that_can_match_draws_no_warning() {
    let paths = [
        "$.metadata.annotations['a.b/c, \\'d\\' ]']",
        "$ .spec [ \"template\" ].spec['vol\\u0075mes'][0, -1, 1:3].secret",
        "POD['containers','initContainers'][*].env[*].valueFrom.secretKeyRef",
        "POD.volumes[?@.name == 'a,@.b]' && match(@.name, 'x'), ?@.secret.items[?@.key]].secret",
        "POD.volumes[?length(@['name']) > 1.5 && @.name != $.metadata.name].*",
        "POD.imagePullSecrets[?@]",
        "$..secretKeyRef",
        "$..['secretRef', 'secretName']",
        "$..*..name",
        "$..['example.com/secret']",
        "$.metadata.labels.größe",
        "$.metadata.managedFields[*].fieldsV1.any[*].thing",
    ];
    assert_eq!(of_paths(&paths), [""; 0]);
}

#[test]
fn a_path_that_cannot_says_where_it_ends() {
    for (path, warning) in [
        (
            "POD.volumes[*].secert",
            "undefined field 'secert' in POD.volumes[*] of Deployment; did you mean 'secret'?",
        ),
        ("POD['containers','sidecars'][*].name", "undefined field 'sidecars' in POD of Deployment"),
        (
            "POD.volumes.secret",
            "undefined field 'secret' in POD.volumes of Deployment, which is a list; add [*]",
        ),
        (
            "POD.volumes[?@.Name == 'a'].secret",
            "undefined field 'Name' in POD.volumes[*] of Deployment; did you mean 'name'?",
        ),
        ("$..vaultRef", "undefined field 'vaultRef' in $ of Deployment"),
        ("POD.hostname[*]", "POD.hostname in Deployment is no list"),
        ("POD.affinity[0]", "POD.affinity in Deployment is no list"),
        ("POD.imagePullSecrets", "POD.imagePullSecrets in Deployment is a list; add [*]"),
        (
            "$.spec.replicas",
            "$.spec.replicas in Deployment is neither a name nor an object with `name` or `secretName`",
        ),
    ] {
        assert_eq!(of_paths(&[path]), [format!("spec.references[0].paths[0]: {warning}")]);
    }
}

#[test]
fn the_other_paths_and_key_fields_are_checked_too() {
    let keys = format!("{POD}.containers[*].env[*].valueFrom.secretKeyRef");
    let found = warnings(&json!({
        "references": [
            {"name": "a", "podSpec": "$.spec.template"},
            {"name": "b", "paths": [keys], "keyField": ["key", "kye"]},
        ],
        "onChange": {"setAnnotation": null, "restart": {"templatePath": "$.spec.templat"}},
    }));
    assert_eq!(
        found,
        [
            "spec.references[0].podSpec: $.spec.template in Deployment is not a pod spec",
            "spec.references[1].keyField: undefined field 'kye' in the hits of Deployment; did you mean 'key'?",
            "spec.onChange.restart.templatePath: undefined field 'templat' in $.spec of Deployment; did you mean 'template'?",
        ]
    );
}

#[test]
fn fields_of_another_release_are_named_once_and_hide_no_misspelling() {
    let newer = (0..60).map(|index| format!("$.spec.provider{}.login{index}", index / 2));
    let paths: Vec<_> = newer.chain(["$.spek".to_owned()]).collect();
    let found = of_paths(&paths.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(found.len(), 20);
    assert!(found[0].contains("'spek'") && found[2].contains("'provider1'"), "{found:?}");
}
