//! The two projects' public libraries, judged by their own test suites.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{check, items, review, stream, text};
use crate::support::{Lanyard, assert_contains, needed_corpus};

/// The policies that need more than the request, each with the function that says so.
const REFUSED: [(&str, &str); 2] = [
    ("block-stale-images", "`image.GetMetadata` is not supported"),
    ("check-nvidia-gpus", "`image.GetMetadata` is not supported"),
];

pub(super) fn files_named(name: &str, folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| {
        if path.is_dir() {
            files_named(name, &path)
        } else {
            Vec::from_iter(path.ends_with(name).then_some(path))
        }
    };
    paths.flat_map(within).collect()
}

/// The file that a suite names.
pub(super) fn read(suite: &Path, relative: &Value) -> String {
    fs::read_to_string(suite.parent().unwrap().join(text(relative))).unwrap()
}

pub(super) fn documents(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    serde_saphyr::from_multiple_with_options(yaml, options).unwrap()
}

#[test]
#[ignore = "needs the corpus"]
fn gatekeepers_library_passes_its_suites() {
    let root = needed_corpus("gatekeeper");
    let mut cases = 0;
    for path in files_named("suite.yaml", &root) {
        for test in items(&documents(&fs::read_to_string(&path).unwrap())[0]["tests"]) {
            let policies = [&test["template"], &test["constraint"]].map(|file| read(&path, file));
            let object_of = |case: &Value| match documents(&read(&path, &case["object"])).remove(0)
            {
                // These reviews leave out all but the operation and the objects.
                Value::Object(partial) if partial["kind"] == "AdmissionReview" => {
                    let request = &partial["request"];
                    review(text(&request["operation"]), &request["object"], &request["oldObject"])
                }
                object => object,
            };
            let objects: Vec<_> = items(&test["cases"]).iter().map(object_of).collect();
            let results = check(&policies.join("\n---\n"), &objects, &[]);
            for (case, result) in items(&test["cases"]).iter().zip(results) {
                let holds =
                    items(&case["assertions"]).iter().all(|it| assertion_holds(it, &result));
                assert!(holds, "{}: {case}\n{result:#}", path.display());
                cases += 1;
            }
        }
    }
    assert!(cases > 0);
    println!("{cases} cases");
}

fn assertion_holds(assertion: &Value, result: &Value) -> bool {
    let pattern = regex::Regex::new(text(&assertion["message"])).unwrap();
    let messages = items(&result["findings"]).iter().map(|finding| text(&finding["message"]));
    let count = messages.filter(|it| pattern.is_match(it)).count();
    !has_error(result)
        && match &assertion["violations"] {
            Value::Number(wanted) => wanted.as_u64() == Some(count as u64),
            wanted => (*wanted == false || wanted == "no") == (count == 0),
        }
}

fn has_error(result: &Value) -> bool {
    result["findings"].to_string().contains("resulted in error")
}

#[test]
#[ignore = "needs the corpus"]
fn kyvernos_library_passes_its_suites() {
    let root = needed_corpus("kyverno");
    let (mut loaded, mut cases, mut failures) = (BTreeSet::new(), 0, Vec::new());
    for path in files_named("kyverno-test.yaml", &root) {
        let suite = documents(&fs::read_to_string(&path).unwrap()).remove(0);
        let files = |field: &str| {
            items(&suite[field]).iter().map(|file| read(&path, file)).collect::<Vec<_>>()
        };
        let policies: Vec<_> = files("policies");
        if let Some((_, cause)) =
            REFUSED.iter().find(|(name, _)| suite["results"][0]["policy"] == *name)
        {
            assert_contains(&Lanyard::command(&["convert", "-"], &policies[0]).stderr, cause);
            continue;
        }
        let objects: Vec<_> = files("resources").iter().flat_map(|file| documents(file)).collect();
        let namespaces = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
        fs::write(&namespaces, stream(&cluster_of(&path, &suite))).unwrap();
        let options = ["--with", namespaces.path().to_str().unwrap()];
        let results = check(&policies.join("\n---\n"), &objects, &options);
        loaded.extend(policies);
        for expected in items(&suite["results"]) {
            for name in items(&expected["resources"]).iter().map(text) {
                let is_meant = |(_, result): &(&Value, &Value)| {
                    let own = [text(&result["namespace"]), text(&result["name"])];
                    result["kind"] == expected["kind"] && (name == own[1] || name == own.join("/"))
                };
                let meant: Vec<_> = objects.iter().zip(&results).filter(is_meant).collect();
                if meant.is_empty()
                    || !meant
                        .iter()
                        .all(|(object, result)| result_holds(&path, expected, object, result))
                {
                    failures.push(format!(
                        "{}: {name} of {expected}: {}",
                        path.display(),
                        json!(meant.first().map(|it| it.1))
                    ));
                }
                cases += 1;
            }
        }
    }
    assert!(cases > 0 && failures.is_empty(), "of {cases} cases:\n{}", failures.join("\n"));
    println!("{} policies loaded, {} refused, {cases} cases", loaded.len(), REFUSED.len());
}

/// The objects that a suite's values and context describe.
fn cluster_of(path: &Path, suite: &Value) -> Vec<Value> {
    let values = suite.get("variables").map(|file| documents(&read(path, file)).remove(0));
    let namespace =
        |metadata| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    let context = suite.get("context").map(|file| documents(&read(path, file)).remove(0));
    let stored = items(&context.unwrap_or_default()["spec"]["resources"]).to_vec();
    items(&values.unwrap_or_default()["namespaceSelector"])
        .iter()
        .map(namespace)
        .chain(stored)
        .collect()
}

fn result_holds(path: &Path, expected: &Value, object: &Value, result: &Value) -> bool {
    let is_flagged = items(&result["findings"]).iter().any(|it| it["source"] == expected["policy"]);
    let wants_failure = expected["result"] == "fail";
    let Some(file) = expected.get("patchedResources") else {
        return is_flagged == wants_failure && !has_error(result) && result["mutated"] == false;
    };
    let patched = documents(&read(path, file));
    let is_it =
        |it: &&Value| it["kind"] == result["kind"] && it["metadata"]["name"] == result["name"];
    let actual = result.get("object").unwrap_or(object);
    // For a mutation, `fail` says that the result is not the object in the file.
    let is_equal = patched.iter().find(is_it).is_some_and(|it| decode_alike(it, actual));
    !is_flagged && is_equal != wants_failure
}

/// Whether they are equal but for what the API server drops, adds or respells on reading them.
fn decode_alike(one: &Value, other: &Value) -> bool {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, other.to_string()).unwrap();
    let old = file.path().to_str().unwrap();
    let arguments = ["eval", "object == oldObject", "-f", "-", "--old-object", old];
    Lanyard::command(&arguments, &one.to_string()).ok().trim() == "true"
}
