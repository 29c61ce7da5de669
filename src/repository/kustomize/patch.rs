//! Strategic merge patches and JSON patches.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Layer, fields, inline, select::Selector};
use crate::{
    api::{
        ObjectKey, TypeRef,
        object::{self, items, text},
        schema::built_in,
    },
    policy,
    repository::{Build, Manifest, build::Origin, files::Files},
};

/// Where in the build the objects are that have or had each name.
#[derive(Default)]
struct Places(HashMap<String, BTreeSet<usize>>);

impl Places {
    fn note(&mut self, place: usize, manifest: &Manifest) {
        for (_, name) in manifest.names() {
            self.0.entry(name.to_owned()).or_default().insert(place);
        }
    }

    /// Without a name, those of all objects.
    fn of(&self, name: Option<&str>, manifests: &[Manifest]) -> Vec<usize> {
        let mut places: Vec<_> = match name {
            Some(name) => self.0.get(name).into_iter().flatten().copied().collect(),
            None => (0..manifests.len()).collect(),
        };
        places.retain(|place| !manifests[*place].value.is_null());
        places
    }
}

pub(super) fn run(files: &Files, layer: &Layer, field: &'static str, build: &mut Build) {
    if layer.entries(field).next().is_none() {
        return;
    }
    let mut places = Places::default();
    for (place, manifest) in build.manifests.iter().enumerate() {
        places.note(place, manifest);
    }
    for (origin, entry) in layer.entries(field) {
        if entry
            .as_str()
            .or(entry["path"].as_str())
            .is_some_and(|path| path.starts_with("http") && path.contains("://"))
        {
            build.leave_out(origin.location(), super::REMOTE);
            build.lacks_patches = true;
        } else if let Err(error) = apply(files, layer, field, &origin, entry, build, &mut places) {
            // It may build on the one that is missing.
            if build.lacks_patches {
                build.leave_out(origin.location(), "it does not apply without a remote patch");
            } else {
                build.errors.push(error);
            }
        }
    }
    // Those that were deleted have kept their places until now.
    build.manifests.retain(|manifest| !manifest.value.is_null());
}

fn apply(
    files: &Files,
    layer: &Layer,
    field: &str,
    origin: &Origin,
    entry: &Value,
    build: &mut Build,
    places: &mut Places,
) -> Result<(), String> {
    let patches = match entry.as_str().or(entry["path"].as_str()) {
        Some(path) => layer.documents(files, origin, path)?,
        None => inline(origin, text(&entry["patch"]))?,
    };
    let selector = entry.get("target").filter(|it| it.is_object()).map(Selector::new);
    for patch in patches.iter().map(|document| &document.value) {
        let targets: Vec<_> = match &selector {
            Some(selector) => {
                let named = places.of(selector.name(), &build.manifests).into_iter();
                named.filter(|place| selector.matches(&build.manifests[*place])).collect()
            }
            None if !patch.is_object() => return Err(origin.error("a JSON patch needs a `target`")),
            None => Vec::from_iter(named_by(patch, &build.manifests, places)),
        };
        if targets.is_empty() && selector.is_none() && build.unseen.is_empty() {
            return Err(origin.error(format!("there is no {} to patch", ObjectKey::of(patch))));
        }
        let mut outcome = Ok(());
        for place in targets {
            let target = &mut build.manifests[place];
            let result = if patch.is_array() {
                by_operations(target, patch, field)
            } else {
                by_merging(target, patch, entry)
            };
            let fault = |cause| {
                origin.error(format!("cannot patch {}: {cause}", ObjectKey::of(&target.value)))
            };
            match result.map_err(fault) {
                Ok(new) => target.replace(new),
                Err(error) => outcome = Err(error),
            }
            places.note(place, target);
        }
        outcome?;
    }
    Ok(())
}

fn named_by(patch: &Value, manifests: &[Manifest], places: &Places) -> Option<usize> {
    let namespace = Some(object::namespace(patch)).filter(|it| !it.is_empty());
    let wanted = (namespace.unwrap_or("default"), object::name(patch));
    let kind = TypeRef::of(patch);
    let named = places.of(Some(wanted.1), manifests).into_iter();
    let named = named.filter(|place| TypeRef::of(&manifests[*place].value).is_same_kind(&kind));
    named.min_by_key(|place| !manifests[*place].names().any(|names| names == wanted))
}

fn by_merging(target: &Manifest, patch: &Value, entry: &Value) -> Result<Value, String> {
    let mut patch = patch.clone();
    let kept = [
        ("apiVersion", ""),
        ("kind", "allowKindChange"),
        ("metadata/name", "allowNameChange"),
        ("metadata/namespace", ""),
    ];
    for (path, _) in kept.iter().filter(|(_, option)| entry["options"][option] != true) {
        fields::set(&mut patch, path, object::at(&target.value, path.split('/')));
    }
    let schema = built_in::schema(&TypeRef::of(&target.value));
    if schema.is_some() {
        settle_mounts(&mut patch);
    }
    policy::merge_strategically(Value::clone(&target.value), patch, schema.as_ref())
}

/// If a patch has a mount without a `mountPath`, kustomize keeps only the patch's other mounts.
fn settle_mounts(patch: &mut Value) {
    if let Some(Value::Array(mounts)) = patch.get_mut("volumeMounts")
        && mounts.iter().any(|it| it["name"].is_string() && it["mountPath"].is_null())
    {
        mounts.retain(|it| it["mountPath"].is_string());
        mounts.push(json!({"$patch": "replace"}));
    }
    match patch {
        Value::Object(fields) => fields.values_mut().for_each(settle_mounts),
        Value::Array(items) => items.iter_mut().for_each(settle_mounts),
        _ => {}
    }
}

fn by_operations(target: &Manifest, operations: &Value, field: &str) -> Result<Value, String> {
    let mut patched = Value::clone(&target.value);
    // Under `patches` kustomize has annotations of its own on the object, so one can add to them.
    let lacks_annotations = field == "patches" && patched["metadata"]["annotations"].is_null();
    if lacks_annotations && patched["metadata"].is_object() {
        patched["metadata"]["annotations"] = Value::Object(Map::new());
    }
    for (index, operation) in items(operations).iter().enumerate() {
        let mut operation = operation.clone();
        let adds = operation["op"] == "add";
        if let Some(Value::String(path)) = operation.get_mut("path") {
            *path = strict_path(path, &patched, adds);
        }
        // To kustomize, a field that is not there is null.
        let is_absent = patched.pointer(text(&operation["path"])).is_none();
        if operation["op"] == "test" && operation["value"].is_null() && is_absent {
            continue;
        }
        // kustomize replaces a field that is not there.
        if operation["op"] == "replace" && is_absent {
            operation["op"] = "add".into();
        }
        let operation = json_patch::PatchOperation::deserialize(&operation)
            .map_err(|_| format!("operation {} is not one of a JSON patch", index + 1))?;
        json_patch::patch(&mut patched, &[operation]).map_err(|error| {
            format!("operation {} at {}: {}", index + 1, error.path, error.kind)
        })?;
    }
    if lacks_annotations
        && patched["metadata"]["annotations"].as_object().is_some_and(Map::is_empty)
    {
        object::drop_metadata(&mut patched, &["annotations"]);
    }
    if patched.is_object() { Ok(patched) } else { Err("the result is no object".to_owned()) }
}

/// kustomize ignores what stands before the first slash, and counts a negative index from the end.
fn strict_path(written: &str, object: &Value, adds: bool) -> String {
    let Some((_, rest)) = written.split_once('/') else { return written.to_owned() };
    let last = rest.matches('/').count();
    let mut path = String::new();
    for (depth, step) in rest.split('/').enumerate() {
        let from_end = || {
            let back: usize = step.strip_prefix('-')?.parse().ok()?;
            let length = object.pointer(&path)?.as_array()?.len();
            (length + usize::from(adds && depth == last)).checked_sub(back)
        };
        let step = from_end().map_or_else(|| step.to_owned(), |index| index.to_string());
        path = format!("{path}/{step}");
    }
    path
}
