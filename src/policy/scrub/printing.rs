//! Making a whole object fit to print.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{REDACTED, SecretValues, cover, holders};
use crate::api::{object, review::Request};

/// Fields that say what something is or refers to.
const NAMING: [&str; 7] =
    ["apiVersion", "kind", "name", "generateName", "namespace", "key", "type"];
/// Maps whose keys anyone may choose, so that `name` means nothing in them.
const FREE_FORM: [&str; 5] = ["annotations", "labels", "data", "stringData", "binaryData"];

/// Hides values in what became of the request's object: its own if it is a Secret, and the `given`.
pub(crate) fn redact(objects: &mut [Value], request: &Request, given: &SecretValues) {
    let mut own = SecretValues::default();
    if request.is_about_secret() {
        let versions = [&request.object, &request.old_object].map(|it| holders(it.view()));
        objects.iter().chain(&versions).for_each(|copy| own.add(copy));
        objects.iter_mut().for_each(blank_data);
    }
    if [&own, given].iter().all(|values| values.keys.is_empty() && values.long.is_empty()) {
        return;
    }
    // A name that only a mutation brought may be a copy of a value.
    let (mut original, mut found) = (request.object.to_tree(), Vec::new());
    strings(&mut original, false, false, &mut found);
    let names: BTreeSet<_> =
        found.into_iter().filter_map(|(text, is_name)| is_name.then_some(&*text)).collect();

    let mut found = Vec::new();
    for object in objects {
        strings(object, false, false, &mut found);
    }
    found.retain(|(text, is_name)| *text != REDACTED && !(*is_name && names.contains(&**text)));
    // As one text, so that the values are gone through once.
    let joined = found.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join("\0");
    let (hidden, mut start) = (cover::find(&joined, &[&own, given]), 0);
    for (text, _) in found {
        let end = start + text.len();
        *text = cover::apply(text, &hidden[start..end]);
        start = end + 1;
    }
}

/// Collects each string with whether it is a name.
fn strings<'a>(
    value: &'a mut Value,
    is_name: bool,
    is_free_form: bool,
    found: &mut Vec<(&'a mut String, bool)>,
) {
    match value {
        Value::String(text) => found.push((text, is_name)),
        Value::Array(items) => {
            for item in items {
                strings(item, false, is_free_form, found);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let is_name = !is_free_form && NAMING.contains(&key.as_str());
                strings(field, is_name, is_free_form || FREE_FORM.contains(&key.as_str()), found);
            }
        }
        _ => {}
    }
}

fn blank_data(secret: &mut Value) {
    for field in ["data", "stringData"] {
        match secret.get_mut(field) {
            Some(Value::Object(values)) => {
                values.values_mut().for_each(|value| *value = REDACTED.into());
            }
            Some(other) => *other = REDACTED.into(),
            None => {}
        }
    }
    if let Some(Value::Object(annotations)) = secret.pointer_mut("/metadata/annotations") {
        for (key, value) in annotations {
            if key == object::LAST_APPLIED || object::is_packed_copy(object::text(value)) {
                *value = REDACTED.into();
            }
        }
    }
}
