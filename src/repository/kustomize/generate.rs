//! `secretGenerator`, `configMapGenerator` and `helmCharts`.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Layer, fields, label};
use crate::{
    api::{
        ObjectKey, names,
        object::{self, items, text},
    },
    compact::HIDDEN,
    repository::{Build, Manifest, build::Origin, files::Files, unseen::Unseen},
    tracking::Related,
};

const GENERATORS: [(&str, &str); 2] =
    [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")];
/// SOPS writes this into a file of any format.
const CIPHERTEXT: &[u8] = b"ENC[AES256_GCM,";
/// kustomize breaks base64 into lines, and its hash covers the breaks.
const LINE_LENGTH: usize = 70;

/// A key, and its value unless that is hidden.
type Entry = (String, Option<Vec<u8>>);

pub(super) fn files_of(kustomization: &Value) -> impl Iterator<Item = &str> {
    let generators = GENERATORS.iter().flat_map(|(field, _)| items(&kustomization[field]));
    generators.flat_map(|it| items(&it["files"])).map(|entry| key_and_path(text(entry)).1)
}

pub(super) fn run(files: &Files, layer: &Layer, build: &mut Build) {
    for (field, kind) in GENERATORS {
        for (origin, generator) in layer.entries(field) {
            if items(&generator["literals"]).iter().any(|it| !text(it).contains('=')) {
                build.errors.push(origin.key("literals").error("each must be KEY=VALUE"));
            }
            let mut manifest = generate(layer, kind, generator, origin);
            if object::entries(&manifest.value["data"]).any(|(_, value)| value == HIDDEN) {
                let reason = "a file of it is encrypted, or not there";
                build.leave_out(format_args!("{}: its values", manifest.location()), reason);
            }
            manifest.is_judged &= !files.is_excluded(manifest.file());
            add(manifest, text(&generator["behavior"]), build);
        }
    }
    for (origin, chart) in layer.entries("helmCharts") {
        add_chart(chart, &origin, build);
    }
}

pub(super) fn add_chart(chart: &Value, origin: &Origin, build: &mut Build) {
    build.unseen.push(Unseen::chart(text(&chart["namespace"])));
    build.leave_out(origin.location(), "it is a chart; check what `helm template` prints");
}

fn generate(layer: &Layer, kind: &str, generator: &Value, origin: Origin) -> Manifest {
    let mut object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": generator["name"]}});
    if !text(&generator["namespace"]).is_empty() {
        object["metadata"]["namespace"] = generator["namespace"].clone();
    }
    let is_secret = kind == "Secret";
    if is_secret {
        object["type"] = generator["type"].as_str().unwrap_or("Opaque").into();
        object["data"] = json!({});
    }
    for (key, value) in entries(layer, generator) {
        let (field, value) = match value {
            None => ("data", HIDDEN.to_owned()),
            Some(bytes) if is_secret => ("data", encode(&bytes)),
            Some(bytes) => String::from_utf8(bytes).map_or_else(
                |error| ("binaryData", encode(error.as_bytes())),
                |text| ("data", text),
            ),
        };
        object[field][key] = value.into();
    }
    let all_options = [&layer.content["generatorOptions"], &generator["options"]];
    let is_set = |option: &str| all_options.iter().any(|options| options[option] == true);
    if is_set("immutable") {
        object["immutable"] = true.into();
    }
    let is_judged = object["data"][Related::ANY_KEY].is_null();
    let mut manifest = Manifest { is_judged, ..Manifest::new(object, origin) };
    manifest.identity.needs_hash = !is_set("disableNameSuffixHash");
    for options in all_options {
        for map in ["labels", "annotations"] {
            label(&mut manifest, map, &options[map], &Value::Null);
        }
    }
    manifest
}

/// A file with secrets is often kept out of Git, so one that is missing is no error.
fn entries(layer: &Layer, generator: &Value) -> Vec<Entry> {
    let read = |path: &str| {
        Some(layer.locate(path)).filter(|it| it.is_file()).and_then(|it| fs::read(it).ok())
    };
    let unless_encrypted =
        |bytes: &[u8]| memchr::memmem::find(bytes, CIPHERTEXT).is_none().then(|| bytes.to_vec());
    let mut entries = Vec::new();
    for path in items(&generator["envs"]).iter().chain(generator.get("env")) {
        let Some(bytes) = read(text(path)) else {
            entries.push((Related::ANY_KEY.to_owned(), None));
            continue;
        };
        let is_encrypted = unless_encrypted(&bytes).is_none();
        for line in crate::manifest::text_of(&bytes).lines().map(str::trim_start) {
            // Any other line may be part of a value, and a finding can show a key.
            if let Some((key, value)) = line.split_once('=')
                && names::is_data_key(key)
                && !(is_encrypted && key.starts_with("sops_"))
            {
                entries.push((key.to_owned(), unless_encrypted(value.as_bytes())));
            }
        }
    }
    for (key, value) in
        items(&generator["literals"]).iter().filter_map(|it| text(it).split_once('='))
    {
        let unquoted =
            ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        entries.push((key.to_owned(), Some(unquoted.unwrap_or(value).into())));
    }
    for (key, path) in items(&generator["files"]).iter().map(|entry| key_and_path(text(entry))) {
        entries.push((key.to_owned(), read(path).and_then(|bytes| unless_encrypted(&bytes))));
    }
    entries
}

/// `key=path`, or a path whose last part is the key.
fn key_and_path(entry: &str) -> (&str, &str) {
    entry.split_once('=').unwrap_or_else(|| (entry.rsplit('/').next().unwrap_or(entry), entry))
}

fn encode(bytes: &[u8]) -> String {
    let encoded = STANDARD.encode(bytes);
    if encoded.len() < LINE_LENGTH {
        return encoded;
    }
    let lines = encoded.as_bytes().chunks(LINE_LENGTH);
    lines.map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

pub(super) fn add(mut new: Manifest, behavior: &str, build: &mut Build) {
    if !["merge", "replace"].contains(&behavior) {
        return build.manifests.push(new);
    }
    let named = build.manifests.iter_mut().filter(|old| {
        old.value["kind"] == new.value["kind"]
            && old.names().any(|(_, name)| name == object::name(&new.value))
    });
    let Some(old) =
        named.min_by_key(|old| !old.names().any(|names| new.names().any(|it| it == names)))
    else {
        if build.unseen.is_empty() {
            let key = ObjectKey::of(&new.value);
            return build.errors.push(new.origin.error(format!("there is no {key} to {behavior}")));
        }
        // The rest of it is in what cannot be read.
        fields::set(new.edit(), &format!("data/{}", Related::ANY_KEY), &"".into());
        return build.manifests.push(Manifest { is_judged: false, ..new });
    };
    object::drop_metadata(new.edit(), &["name", "namespace"]);
    if behavior == "replace" {
        json_patch::merge(
            old.edit(),
            &json!({"data": null, "binaryData": null, "stringData": null}),
        );
        old.origin = new.origin;
        old.is_judged = true;
    }
    json_patch::merge(old.edit(), &new.value);
    old.is_judged &= new.is_judged;
    old.identity.needs_hash &= new.identity.needs_hash;
}
