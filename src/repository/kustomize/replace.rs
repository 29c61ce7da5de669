//! `replacements` and `vars`: copying one field to others.

use serde_json::{Value, json};

use super::{Layer, fields, select::Selector};
use crate::{
    api::{
        TypeRef,
        object::{self, items, text},
    },
    compact::HIDDEN,
    repository::{Build, files::Files},
};

const DEFAULT_PATH: &str = "metadata.name";

pub(super) fn run(files: &Files, layer: &Layer, build: &mut Build) {
    for (origin, entry) in layer.entries("replacements") {
        let written = match entry["path"].as_str().map(|path| layer.documents(files, &origin, path))
        {
            Some(Ok(documents)) => documents.iter().map(|it| it.value.clone()).collect(),
            Some(Err(error)) => {
                build.errors.push(error);
                continue;
            }
            None => vec![entry.clone()],
        };
        let each = written
            .iter()
            .flat_map(|it| if it.is_array() { items(it) } else { std::slice::from_ref(it) });
        for replacement in each {
            let Some(value) = source(replacement, build) else {
                build.errors.push(origin.error("its `source` is not there"));
                continue;
            };
            for target in items(&replacement["targets"]) {
                write(target, &value, build);
            }
        }
    }
}

/// Replaces `$(NAME)` wherever it stands, while kustomize has a list of places.
pub(super) fn fill_in_vars(build: &mut Build) {
    for var in build.configured("vars") {
        let path = var["fieldref"]["fieldPath"].as_str().or(var["fieldref"]["fieldpath"].as_str());
        let path = path.unwrap_or(DEFAULT_PATH).replace('[', ".").replace(']', "");
        let wanted = json!({"source": {"kind": var["objref"]["kind"], "name": var["objref"]["name"], "fieldPath": path}});
        let value = source(&wanted, build).map_or(HIDDEN.to_owned(), |it| fields::as_text(&it));
        let written = format!("$({})", text(&var["name"]));
        for manifest in &mut build.manifests {
            object::edit_strings(manifest.edit(), &|text| *text = text.replace(&written, &value));
        }
    }
}

fn source(replacement: &Value, build: &Build) -> Option<Value> {
    if let Some(value) = replacement.get("sourceValue") {
        return Some(value.clone());
    }
    let source = &replacement["source"];
    let selector = Selector::new(source);
    let Some(manifest) = build.manifests.iter().find(|it| selector.matches(it)) else {
        return (!build.unseen.is_empty()).then(|| HIDDEN.into());
    };
    let steps = fields::dotted(source["fieldPath"].as_str().unwrap_or(DEFAULT_PATH));
    // In another object nothing would keep a Secret's value out of the findings.
    if TypeRef::of(&manifest.value).is_secret() && steps.first().is_none_or(|it| it != "metadata") {
        return Some(HIDDEN.into());
    }
    let mut found = None;
    fields::visit(&mut Value::clone(&manifest.value), &steps, false, &mut |it| {
        found = Some(it.take());
    });
    match text(&source["options"]["delimiter"]) {
        "" => found.or_else(|| (!manifest.is_judged).then(|| HIDDEN.into())),
        delimiter => {
            let index = source["options"]["index"].as_u64().unwrap_or_default().try_into().ok()?;
            fields::as_text(&found?).split(delimiter).nth(index).map(Value::from)
        }
    }
}

fn write(target: &Value, value: &Value, build: &mut Build) {
    let selector = Selector::new(&target["select"]);
    let rejected: Vec<_> = items(&target["reject"]).iter().map(Selector::new).collect();
    let mut paths: Vec<_> =
        items(&target["fieldPaths"]).iter().map(|it| fields::dotted(text(it))).collect();
    if paths.is_empty() {
        paths.push(fields::dotted(DEFAULT_PATH));
    }
    let options = &target["options"];
    for manifest in &mut build.manifests {
        if selector.matches(manifest) && !rejected.iter().any(|it| it.matches(manifest)) {
            let mut changed = Value::clone(&manifest.value);
            for steps in paths.iter().filter(|steps| !steps.is_empty()) {
                fields::visit(&mut changed, steps, options["create"] == true, &mut |field| {
                    *field = replaced(field, value, options);
                });
            }
            manifest.replace(changed);
        }
    }
}

/// A scalar keeps its type. With a `delimiter`, one part of it is replaced, or added at either end.
fn replaced(old: &Value, new: &Value, options: &Value) -> Value {
    let new_text = fields::as_text(new);
    match (text(&options["delimiter"]), old) {
        ("", Value::String(_)) if !new.is_object() && !new.is_array() => new_text.into(),
        ("", Value::Number(_) | Value::Bool(_)) => new_text.parse().unwrap_or_else(|_| new.clone()),
        ("", _) => new.clone(),
        (delimiter, _) => {
            let old = fields::as_text(old);
            let mut parts: Vec<_> = old.split(delimiter).collect();
            match usize::try_from(options["index"].as_i64().unwrap_or_default()) {
                Ok(index) if index < parts.len() => parts[index] = &new_text,
                Ok(_) => parts.push(&new_text),
                Err(_) => parts.insert(0, &new_text),
            }
            parts.join(delimiter).into()
        }
    }
}
