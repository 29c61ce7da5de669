//! Where an object may name a Secret although no Tracker says so.

use serde_json::Value;

use crate::api::{ObjectKey, TypeRef, names, object};

/// Where a chart's values are. Only the chart knows which of them name a Secret.
const VALUES: [(&str, &str, &str); 4] = [
    ("helm.toolkit.fluxcd.io", "HelmRelease", "/spec/values"),
    ("helm.cattle.io", "HelmChart", "/spec/valuesContent"),
    ("argoproj.io", "Application", "/spec/source/helm"),
    ("argoproj.io", "Application", "/spec/sources"),
];
/// The fields that say in which namespace those charts are installed.
const TARGETS: [&str; 2] = ["/spec/targetNamespace", "/spec/destination/namespace"];
const ANNOTATIONS: [&str; 3] = [
    "/metadata/annotations",
    "/spec/template/metadata/annotations",
    "/spec/jobTemplate/spec/template/metadata/annotations",
];
/// These repeat the names of other things, which a Secret often shares.
const BOOKKEEPING: [&str; 4] =
    ["lanyard.dev/", "meta.helm.sh/", "argocd.argoproj.io/tracking-id", object::LAST_APPLIED];
/// Fields that speak of a secret, and name something else.
const NO_NAMES: [&str; 4] = ["key", "secretKey", "secretStoreRef", "externalSecretName"];

/// A word that may be a Secret's name.
pub(super) struct Mention {
    /// Empty for any.
    pub(super) namespace: String,
    pub(super) name: String,
}

/// Those in its annotations, in a chart's values and, if it `has_free_fields`, in those about secrets.
pub(super) fn within(object: &Value, has_free_fields: bool) -> Vec<Mention> {
    let (kind, key) = (TypeRef::of(object), ObjectKey::of(object));
    let mut found = Vec::new();
    let home = if kind.is_namespace() { &key.name } else { &key.namespace };
    // What has a controller mostly repeats that one's annotations.
    let annotations = ANNOTATIONS.iter().filter(|_| !object::is_controlled(object));
    for (key_name, text) in
        annotations.filter_map(|it| object.pointer(it)).flat_map(object::entries)
    {
        if !BOOKKEEPING.iter().any(|part| key_name.contains(part))
            && !object::is_manifest_copy(text)
        {
            add_words(text, home, &mut found);
        }
    }
    for (_, _, pointer) in VALUES.iter().filter(|it| (it.0, it.1) == (kind.group(), &kind.kind)) {
        let target = TARGETS.iter().find_map(|pointer| object.pointer(pointer)?.as_str());
        let values = object.pointer(pointer).unwrap_or(&Value::Null);
        add_strings(values, target.unwrap_or(&key.namespace), &mut found);
    }
    if has_free_fields {
        let fields = object.as_object().into_iter().flatten();
        for (name, field) in fields.filter(|(name, _)| !["metadata", "status"].contains(&&***name))
        {
            add_fields(field, ["", name], &key.namespace, &mut found);
        }
    }
    found
}

/// `path` ends with the field that holds `value`.
fn add_fields(value: &Value, path: [&str; 2], namespace: &str, found: &mut Vec<Mention>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|(name, _)| !NO_NAMES.contains(&&***name)) {
                // As in `secretName` and `secretNamespace`.
                let beside =
                    fields.get(&format!("{name}space")).or_else(|| fields.get("namespace"));
                let beside = beside.map(object::text).filter(|it| names::is_dns_label(it));
                add_fields(field, [path[1], name], beside.unwrap_or(namespace), found);
            }
        }
        Value::Array(items) => {
            for item in items {
                add_fields(item, path, namespace, found);
            }
        }
        Value::String(text) if path.iter().any(|name| name.to_lowercase().contains("secret")) => {
            add_words(text, namespace, found);
        }
        _ => {}
    }
}

fn add_strings(value: &Value, namespace: &str, found: &mut Vec<Mention>) {
    match value {
        Value::Object(fields) => {
            fields.values().for_each(|field| add_strings(field, namespace, found));
        }
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, namespace, found)),
        other => add_words(object::text(other), namespace, found),
    }
}

/// `a/b` may be a namespace and a name, or a name and a key.
fn add_words(text: &str, namespace: &str, found: &mut Vec<Mention>) {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-./_".contains(c));
    for word in words.filter(|word| !word.is_empty()) {
        let mut add = |namespace: &str, name: &str| {
            found.push(Mention { namespace: namespace.to_owned(), name: name.to_owned() });
        };
        match word.split('/').collect::<Vec<_>>()[..] {
            [name] => add(namespace, name),
            [first, name] if !first.is_empty() => {
                add(first, name);
                add(namespace, first);
            }
            _ => {}
        }
    }
}
