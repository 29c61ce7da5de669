//! Lanyard's reading of kustomizations, beside the real program's.

use std::process::Command;

use serde_json::{Value, json};

use super::{check, findings, reader, unpacked};
use crate::support::{
    Lanyard, TOOLS, assert_contains,
    objects::{policy, rule, with},
    run,
};

/// Every root is a folder in `roots`.
const FILES: &str = include_str!("kustomize.txt");

/// The whole objects that `check` judges, which a mutation of each makes it print.
fn judged(folder: &Lanyard, input: &str, text: &str) -> Vec<Value> {
    let arguments = ["check", "-p", "mark.json", "--print-mutated", "-o", "json", input];
    let report: Value = serde_json::from_str(&folder.run(&arguments, text).ok()).unwrap();
    let results = report["results"].as_array().unwrap().iter();
    let mut objects: Vec<_> = results.map(|result| result["object"].clone()).collect();
    objects.sort_by_key(|it| format!("{} {}", it["kind"], it["metadata"]["name"]));
    objects
}

#[test]
fn each_root_gives_the_objects_that_kubectl_kustomize_gives() {
    let mark = "[JSONPatch{op: 'add', path: '/metadata/finalizers', value: ['a/b']}]";
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule("*", "*")]},
        "validations": null,
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": mark}}],
    });
    let folder =
        unpacked(FILES).with_file("mark.json", with(policy("mark", ""), &json!({"spec": spec})));
    for (root, count) in [("prod", 12), ("twins", 22), ("plugins", 11)] {
        let root = format!("repo/roots/{root}");
        let built =
            run(Command::new(TOOLS.join("kubectl")).arg("kustomize").arg(folder.path(&root)), "")
                .ok();
        let (expected, own) = (judged(&folder, "-", &built), judged(&folder, &root, ""));
        assert_eq!((expected.len(), own.len()), (count, count), "{root}");
        for (own, expected) in own.iter().zip(&expected) {
            assert!(expected.is_object());
            assert_eq!(own, expected, "{root}");
        }
    }
}

#[test]
fn what_kustomize_refuses_is_an_error() {
    for (kustomization, cause) in [
        ("namespce: shop", "namespce: is not a field of a kustomization"),
        ("# resources: []", "kustomization.yaml:1:1: the kustomization is empty"),
        ("kind: Kustomization\nresources:", "the kustomization is empty"),
        ("namespace: ''\n---\nresources: []", "the kustomization is empty"),
        ("---\n# Ours\n---\nresources: []", "the kustomization is empty"),
        ("kind: Kustomisation\nresources: []", "kind: must be Kustomization or"),
        ("apiVersion: v1\nkind: Kustomization\nresources: []", "apiVersion: must be kustomize."),
        ("resources: v1.2/bare.yaml", "resources: must be a list"),
        ("resources: [v1.2/gone.yaml]", "there is no file or folder"),
        ("resources: [v1.2/bare.yaml]", "a resource needs `metadata`"),
        ("secretGenerator: [{name: a, literals: [MARKED]}]", "literals: each must be KEY=VALUE"),
        ("patchesStrategicMerge: ['stringData: MARKED']", "to patch"),
    ] {
        let folder = unpacked(&format!(
            "
== kustomization.yaml
{kustomization}
== v1.2/bare.yaml
{{apiVersion: example.com/v1, kind: Broker, spec: {{}}}}"
        ));
        let ran = check(&folder, &[], &["repo"]);
        assert_eq!(ran.code, Some(2), "{kustomization}");
        assert_contains(&ran.stderr, cause);
        let real =
            run(Command::new(TOOLS.join("kubectl")).arg("kustomize").arg(folder.path("repo")), "");
        assert_ne!(real.code, Some(0), "{kustomization}");
        assert!(!ran.stderr.contains("MARKED"), "{}", ran.stderr);
    }
}

#[test]
fn a_field_counts_in_any_case() {
    let web = reader("web", &["db/a"]);
    let files =
        format!("\n== kustomization.yaml\nResources: [a.yaml]\nnameprefix: a-\n== a.yaml\n{web}");
    let missing = "Deployment default/a-web: Secret default/db does not exist";
    assert_eq!(findings(&unpacked(&files), &[], &[]), [missing]);
}

#[test]
fn only_the_first_document_counts_and_a_patch_finds_what_an_earlier_one_left() {
    let folder = unpacked(&format!(
        "
== kustomization.yaml
resources: [a.yaml]
patches:
- patch: '{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: gone}}, $patch: delete}}'
- {{target: {{name: web}}, patch: '[{{op: replace, path: /metadata/name, value: site}}]'}}
- {{target: {{name: site}}, patch: '[{{op: add, path: /metadata/namespace, value: shop}}]'}}
- {{target: {{}}, patch: '[{{op: add, path: /spec/replicas, value: 2}}]'}}
---
namePrefix: a-
== a.yaml
{}{}",
        reader("gone", &["db/a"]),
        reader("web", &["db/a"]),
    ));
    assert_eq!(
        findings(&folder, &[], &[]),
        ["Deployment shop/site: Secret shop/db does not exist"]
    );
    assert_contains(&check(&folder, &[], &["-v", "repo"]).stderr, "first document");
}

#[test]
fn a_secret_from_ksops_may_replace_that_of_a_base() {
    let layer = |folder: &str, resource: &str, key: &str, behavior: &str| {
        format!(
            "
== {folder}/kustomization.yaml
{{resources: [{resource}], generators: [ksops.yaml]}}
== {folder}/ksops.yaml
{{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {{name: a}}, files: [db.yaml]}}
== {folder}/db.yaml
apiVersion: v1
kind: Secret
metadata: {{name: db, annotations: {{kustomize.config.k8s.io/behavior: {behavior}}}}}
stringData: {{{key}: 'ENC[AES256_GCM,data:Zm9v]'}}
sops: {{}}"
        )
    };
    let folder = unpacked(&format!(
        "{}{}\n== base/web.yaml\n{}",
        layer("base", "web.yaml", "old", "create"),
        layer("prod", "../base", "new", "replace"),
        reader("web", &["db/old", "db/new"]),
    ));
    let missing = r#"Deployment default/web: Secret default/db has no key "old""#;
    assert_eq!(findings(&folder, &[], &[]), [missing]);
}

#[test]
fn a_submodule_that_is_not_checked_out_is_remote() {
    let folder = unpacked("\n== prod/kustomization.yaml\nresources: [../shared/web]");
    std::fs::create_dir(folder.path("repo/shared")).unwrap();
    assert_eq!(check(&folder, &[], &["repo"]).code, Some(2));
    folder.write("repo/.gitmodules", "[submodule \"shared\"]\n\tpath = shared\n");
    let ran = check(&folder, &[], &["--verbose", "repo"]);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert_contains(&ran.stderr, "a submodule that is not checked out");
}
