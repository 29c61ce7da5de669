//! A public policy library, against the verdicts that kube-apiserver 1.34.3 gave.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Lanyard, needed_corpus};

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
#[ignore = "needs the corpus"]
fn every_recorded_verdict_is_ours_with_its_code_and_message() {
    let folder = needed_corpus("kubescape");
    let path = |file: &str| folder.join(file).to_str().unwrap().to_owned();
    let reviews = json_lines(&folder.join("reviews.jsonl"));
    let (mut verdicts, mut denials) = (0, 0);
    for recorded in json_lines(&folder.join("verdicts.jsonl")) {
        let mut expected = BTreeMap::new();
        for denial in recorded["denied"].as_array().unwrap() {
            let uids = denial["uids"].as_array().unwrap().iter();
            expected.extend(
                uids.map(|uid| (uid.as_str().unwrap(), json!([denial["code"], denial["message"]]))),
            );
        }
        let policy = path(recorded["file"].as_str().unwrap());
        let arguments = [
            "check",
            "-o",
            "json",
            "-p",
            &policy,
            "--with",
            &path("params.yaml"),
            &path("reviews.jsonl"),
        ];
        let ran = Lanyard::command(&arguments, "");
        let report: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
        for (review, result) in reviews.iter().zip(report["results"].as_array().unwrap()) {
            let uid = review["request"]["uid"].as_str().unwrap();
            let actual =
                result["findings"].get(0).map(|first| json!([first["code"], first["message"]]));
            assert_eq!(actual.as_ref(), expected.get(uid), "{policy} on {uid}");
            verdicts += 1;
            denials += usize::from(result["allowed"] == false);
        }
    }
    assert_eq!((verdicts, denials), (25_080, 8_441));
}
