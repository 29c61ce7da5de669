//! Lanyard's reading of kustomizations, beside the real program's.

use std::process::Command;

use serde_json::{Value, json};

use super::unpacked;
use crate::support::{
    Lanyard, TOOLS,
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
