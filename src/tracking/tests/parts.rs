//! The parts of a parent that admission reads, against the whole of it.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, TypeRef},
    compact::Compact,
    manifest,
    tracking::{Parent, Tracker},
};

const SEEDS: u64 = 24;

fn texts_in(folder: &str, extension: &str) -> Vec<String> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let files: BTreeSet<_> = files.map(|file| file.unwrap().path()).collect();
    let files = files.iter().filter(|file| file.extension().is_some_and(|it| it == extension));
    files.map(|file| fs::read_to_string(file).unwrap()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

fn random_value(words: &[&str], depth: u32, rng: &mut Rng) -> Value {
    let word = |rng: &mut Rng| words[rng.usize(..words.len())];
    match rng.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => rng.bool().into(),
        1 => rng.u8(..3).into(),
        2 => word(rng).into(),
        3 => json!([random_value(words, depth - 1, rng)]),
        _ => (0..4).map(|_| (word(rng), random_value(words, depth - 1, rng))).collect(),
    }
}

/// Gives the object, its `spec` and its `status` about half of the words as further fields.
fn filled(mut object: Value, words: &[&str], rng: &mut Rng) -> Value {
    json_patch::merge(&mut object, &json!({"spec": {}, "status": {}}));
    for place in ["", "/spec", "/status"] {
        let fields = object.pointer_mut(place).unwrap().as_object_mut().unwrap();
        for word in words {
            if rng.bool() {
                fields.entry(*word).or_insert_with(|| random_value(words, 1, rng));
            }
        }
    }
    object
}

fn describe(parent: &Parent) -> (String, Vec<Value>) {
    (format!("{parent:?}"), parent.matches.iter().map(|matched| matched.kept.to_tree()).collect())
}

/// The fields are named after the words of the Tracker and the strings in `tracking::extract`, so a
/// field that new code reads is tried without being listed here.
#[test]
fn each_shipped_tracker_reads_the_same_parent_from_the_parts_as_from_the_whole() {
    let samples = include_bytes!("../../../tests/system/shipped_trackers/samples.yaml");
    let samples = manifest::parse_any("samples", samples).unwrap().remove(0).value;
    let code = texts_in("src/tracking/extract", "rs");
    let strings = code.iter().flat_map(|text| text.split('"').skip(1).step_by(2));
    let in_code: BTreeSet<_> = strings.filter(|text| !text.contains(' ')).flat_map(words).collect();
    let texts = texts_in("policies/trackers", "yaml");
    let documents = texts.iter().flat_map(|text| manifest::parse("", text.as_bytes()).unwrap());
    let shipped: Vec<_> =
        documents.filter(|document| document.value["kind"] == "Tracker").collect();
    assert!(shipped.len() > 20);
    for document in shipped {
        let name = document.value["metadata"]["name"].as_str().unwrap();
        let spec = &document.value["spec"];
        let trackers = [Arc::new(Tracker::compile(name, manifest::decode(spec).unwrap()).unwrap())];
        let kind = &trackers[0].parent;
        let text = spec.to_string();
        let words = Vec::from_iter(&in_code | &words(&text).collect());
        let annotations = json!({"reloader.stakater.com/auto": "true"});
        let mut bases = vec![json!({"apiVersion": kind.api_version, "kind": kind.kind})];
        let parents = samples.as_array().unwrap().iter().map(|sample| &sample["parent"]);
        bases.extend(parents.filter(|parent| TypeRef::of(parent) == *kind).cloned());
        let mut is_selected = false;
        for seed in 0..SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let mut object = rng.choice(&bases).unwrap().clone();
            let metadata = json!({"namespace": "shop", "name": "a", "annotations": annotations});
            json_patch::merge(&mut object, &json!({"metadata": metadata}));
            let object = filled(object, &words, rng);
            let key = ObjectKey::of(&object);
            let whole = Parent::read(key.clone(), &object, &trackers, &[]);
            let parts = Parent::read_within(key, Compact::of(&object).view(), &trackers, None);
            assert_eq!(describe(&parts), describe(&whole), "{name}, seed {seed}");
            is_selected |= !whole.matches.is_empty();
        }
        assert!(is_selected, "{name} took none of the objects for a parent");
    }
}
