//! The Trackers' own tests, in `policies/tests/trackers`.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use super::{FOLDER, documents, text};
use crate::support::project_path;

/// `shipped::every_policy_has_a_suite_that_passes` runs the suites.
#[test]
fn every_reference_chooses_something_in_some_case() {
    let files = fs::read_dir(project_path(FOLDER)).unwrap().map(|file| file.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "yaml")) {
        let name = file.file_stem().unwrap().display();
        let suite = documents(&project_path(&format!("policies/tests/trackers/{name}.test.yaml")));
        let mut tested = BTreeSet::new();
        for case in suite.iter().flat_map(|suite| suite["cases"].as_array().unwrap()) {
            let expected = case["expect"]["references"].as_object().into_iter().flatten();
            let names = expected.filter(|(_, chosen)| chosen[0] != Value::Null);
            tested.extend(names.map(|(name, _)| (text(&case["object"]["kind"]), name.as_str())));
        }
        for tracker in documents(&file) {
            for reference in tracker["spec"]["references"].as_array().into_iter().flatten() {
                let wanted = (text(&tracker["spec"]["parent"]["kind"]), text(&reference["name"]));
                assert!(tested.contains(&wanted), "{name}.test.yaml has no case for {wanted:?}");
            }
        }
    }
}
