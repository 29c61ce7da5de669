//! The Trackers' paths against the CRDs' schemas, and against what `lanyard draft` makes of those.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};
use serde_json_path::JsonPath;

use super::{FOLDER, documents, text, trackers};
use crate::support::{Lanyard, corpus, needed_corpus, objects::namespace, project_path};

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

fn query<'a>(path: &str, object: &'a Value) -> Vec<(String, &'a Value)> {
    let found = JsonPath::parse(path).unwrap().query_located(object);
    found.iter().map(|hit| (hit.location().to_json_pointer(), hit.node())).collect()
}

/// A kind of parent, a place in it, and the kind of object that is named there.
type Place = (String, String, String);

/// The schema of the Tracker's parent.
fn schema<'a>(tracker: &Value, crds: &'a [Value]) -> Option<&'a Value> {
    let parent = &tracker["spec"]["parent"];
    let crd = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == parent["kind"])?;
    let (_, version) = text(&parent["apiVersion"]).split_once('/')?;
    let version = crd["spec"]["versions"].as_array()?.iter().find(|it| it["name"] == version)?;
    Some(&version["schema"]["openAPIV3Schema"])
}

/// Where the Trackers' `paths` lead to a Secret or ConfigMap, with the role of each.
fn places(trackers: &[Value], crds: &[Value]) -> BTreeSet<(Place, bool)> {
    let mut places = BTreeSet::new();
    for tracker in trackers {
        let Some(schema) = schema(tracker, crds) else { continue };
        let parent = text(&tracker["spec"]["parent"]["kind"]);
        let references = tracker["spec"]["references"].as_array().unwrap();
        for kind in ["Secret", "ConfigMap"] {
            let object = specimen(schema, kind);
            for one in
                references.iter().filter(|it| it["kind"].as_str().unwrap_or("Secret") == kind)
            {
                let paths = one["paths"].as_array().into_iter().flatten();
                for (place, _) in paths.flat_map(|path| query(text(path), &object)) {
                    // A path to an object's name leads to the same Secret as one to the object.
                    let place = place.trim_end_matches("/name").trim_end_matches("/secretName");
                    let place = [parent, place, kind].map(str::to_owned).into();
                    places.insert((place, one["role"] == "Output"));
                }
            }
        }
    }
    places
}

fn without_roles(places: &BTreeSet<(Place, bool)>) -> BTreeSet<&Place> {
    places.iter().map(|(place, _)| place).collect()
}

fn crds(folder: &Path) -> Vec<Value> {
    fs::read_dir(folder).unwrap().flat_map(|file| documents(&file.unwrap().path())).collect()
}

#[test]
fn no_path_or_expression_draws_a_warning() {
    let (folder, crds) = (project_path(FOLDER), corpus("crds"));
    let mut arguments = vec!["check", "-p", folder.to_str().unwrap(), "-"];
    arguments.extend(crds.iter().flat_map(|crds| ["--with", crds.to_str().unwrap()]));
    let ran = Lanyard::command(&arguments, &namespace("shop").to_string());
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}

#[test]
#[ignore = "needs the corpus"]
fn every_key_selector_has_a_path() {
    let folder = needed_corpus("crds");
    let (trackers, crds) = (trackers(), crds(&folder));
    let places = places(&trackers, &crds);
    for tracker in &trackers {
        let Some(schema) = schema(tracker, &crds) else { continue };
        let parent = text(&tracker["spec"]["parent"]["kind"]);
        for (wanted, _) in query("$.spec..[?@.name && @.key]", &specimen(schema, "Secret")) {
            let is_covered =
                places.iter().any(|((of, place, _), _)| of == parent && *place == wanted);
            assert!(is_covered, "no path leads to {parent}{wanted}");
        }
    }
}

/// docs/testing.md states these figures.
#[test]
#[ignore = "needs the corpus"]
fn drafts_find_the_same_places() {
    let folder = needed_corpus("crds");
    let output = Lanyard::command(&["draft", folder.to_str().unwrap()], "").ok();
    let (drafts, crds) = (serde_saphyr::from_multiple(&output).unwrap(), crds(&folder));
    let (shipped, drafted) = (places(&trackers(), &crds), places(&drafts, &crds));
    let (wanted, found) = (without_roles(&shipped), without_roles(&drafted));
    let missed: Vec<_> = wanted.difference(&found).collect();
    let wrong: Vec<_> = found.difference(&wanted).collect();
    let other_role: Vec<_> =
        drafted.difference(&shipped).filter(|(place, _)| wanted.contains(place)).collect();
    let report = format!(
        "{} shipped, {} drafted\nmissed: {missed:?}\nwrong: {wrong:?}\nother role: {other_role:?}",
        wanted.len(),
        found.len()
    );
    println!("{report}");
    assert!(missed.len() * 10 <= wanted.len() && wrong.len() * 50 <= found.len(), "{report}");
    assert!(wanted.len() > 300 && other_role.is_empty(), "{report}");

    let project = Lanyard::standalone().with_file("policies/drafts.yaml", &output);
    let arguments = ["check", "--with", folder.to_str().unwrap(), "-"];
    let ran = project.run(&arguments, &namespace("shop").to_string());
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}
