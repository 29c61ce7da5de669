//! Strategic merge patches and JSON patches.

use serde::Deserialize;
use serde_json::Value;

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

pub(super) fn run(files: &Files, layer: &Layer, field: &'static str, build: &mut Build) {
    for (origin, entry) in layer.entries(field) {
        if entry
            .as_str()
            .or(entry["path"].as_str())
            .is_some_and(|path| path.starts_with("http") && path.contains("://"))
        {
            build.leave_out(origin.location(), super::REMOTE);
            build.lacks_patches = true;
        } else if let Err(error) = apply(files, layer, &origin, entry, build) {
            // It may build on the one that is missing.
            if build.lacks_patches {
                build.leave_out(origin.location(), "it does not apply without a remote patch");
            } else {
                build.errors.push(error);
            }
        }
    }
}

fn apply(
    files: &Files,
    layer: &Layer,
    origin: &Origin,
    entry: &Value,
    build: &mut Build,
) -> Result<(), String> {
    let patches = match entry.as_str().or(entry["path"].as_str()) {
        Some(path) => layer.documents(files, origin, path)?,
        None => inline(origin, text(&entry["patch"]))?,
    };
    let selector = entry.get("target").filter(|it| it.is_object()).map(Selector::new);
    for patch in patches.iter().map(|document| &document.value) {
        let targets: Vec<_> = match &selector {
            Some(selector) => {
                build.manifests.iter_mut().filter(|it| selector.matches(it)).collect()
            }
            None if !patch.is_object() => return Err(origin.error("a JSON patch needs a `target`")),
            None => Vec::from_iter(named_by(patch, &mut build.manifests)),
        };
        if targets.is_empty() && selector.is_none() && build.unseen.is_empty() {
            return Err(origin.error(format!("there is no {} to patch", ObjectKey::of(patch))));
        }
        let mut outcome = Ok(());
        for target in targets {
            let result = if patch.is_array() {
                by_operations(target, patch)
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
        }
        build.manifests.retain(|manifest| !manifest.value.is_null());
        outcome?;
    }
    Ok(())
}

fn named_by<'a>(patch: &Value, manifests: &'a mut [Manifest]) -> Option<&'a mut Manifest> {
    let namespace = Some(object::namespace(patch)).filter(|it| !it.is_empty());
    let wanted = (namespace.unwrap_or("default"), object::name(patch));
    let named = manifests.iter_mut().filter(|manifest| {
        manifest.value["kind"] == patch["kind"]
            && manifest.names().any(|(_, name)| name == wanted.1)
            && TypeRef::of(&manifest.value).is_same_kind(&TypeRef::of(patch))
    });
    named.min_by_key(|manifest| !manifest.names().any(|names| names == wanted))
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
    policy::merge_strategically(Value::clone(&target.value), patch, schema.as_ref())
}

fn by_operations(target: &Manifest, operations: &Value) -> Result<Value, String> {
    let mut patched = Value::clone(&target.value);
    for (index, operation) in items(operations).iter().enumerate() {
        let mut operation = operation.clone();
        // kustomize replaces a field that is not there.
        if operation["op"] == "replace" && patched.pointer(text(&operation["path"])).is_none() {
            operation["op"] = "add".into();
        }
        let operation = json_patch::PatchOperation::deserialize(&operation)
            .map_err(|_| format!("operation {} is not one of a JSON patch", index + 1))?;
        json_patch::patch(&mut patched, &[operation]).map_err(|error| {
            format!("operation {} at {}: {}", index + 1, error.path, error.kind)
        })?;
    }
    if patched.is_object() { Ok(patched) } else { Err("the result is no object".to_owned()) }
}
