//! Where an object may name a Secret although no Tracker says so.

use crate::{
    api::{ObjectKey, TypeRef, names, object},
    compact::{Compact, View},
};

/// Where a chart's values are. Only the chart knows which of them name a Secret.
const VALUES: [(&str, &str, &str); 4] = [
    ("helm.toolkit.fluxcd.io", "HelmRelease", "spec.values"),
    ("helm.cattle.io", "HelmChart", "spec.valuesContent"),
    ("argoproj.io", "Application", "spec.source.helm"),
    ("argoproj.io", "Application", "spec.sources"),
];
/// The fields that say in which namespace those charts are installed.
const TARGETS: [&str; 2] = ["spec.targetNamespace", "spec.destination.namespace"];
const ANNOTATIONS: [&str; 3] = [
    "metadata.annotations",
    "spec.template.metadata.annotations",
    "spec.jobTemplate.spec.template.metadata.annotations",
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
pub(super) fn within(stored: &Compact, has_free_fields: bool) -> Vec<Mention> {
    let outline = stored.outline();
    let kind = TypeRef::of(&outline);
    let key = ObjectKey::of(&outline);
    let at = |path: &str| stored.view().at(path.split('.'));
    let mut found = Vec::new();
    let home = if kind.is_namespace() { &key.name } else { &key.namespace };
    // What has a controller mostly repeats that one's annotations.
    let annotations = ANNOTATIONS.iter().filter(|_| !object::is_controlled(&outline));
    for [name, text] in annotations.flat_map(|path| at(path).entries()) {
        if !BOOKKEEPING.iter().any(|part| name.text().contains(part))
            && !object::is_manifest_copy(text.text())
        {
            add_words(text.text(), home, &mut found);
        }
    }
    for (_, _, path) in VALUES.iter().filter(|it| (it.0, it.1) == (kind.group(), &kind.kind)) {
        let target = TARGETS.iter().find_map(|path| at(path).as_str());
        add_strings(at(path), target.unwrap_or(&key.namespace), &mut found);
    }
    for [name, field] in stored.view().entries().filter(|_| has_free_fields) {
        if !["metadata", "status"].contains(&name.text()) {
            add_fields(field, ["", name.text()], &key.namespace, &mut found);
        }
    }
    found
}

/// `path` ends with the field that holds `value`.
fn add_fields(value: View<'_>, path: [&str; 2], namespace: &str, found: &mut Vec<Mention>) {
    for [name, field] in value.entries().filter(|[name, _]| !NO_NAMES.contains(&name.text())) {
        let name = name.text();
        // As in `secretName` and `secretNamespace`.
        let beside = value.get(&format!("{name}space")).or_else(|| value.get("namespace"));
        let beside = beside.map(View::text).filter(|it| names::is_dns_label(it));
        add_fields(field, [path[1], name], beside.unwrap_or(namespace), found);
    }
    for item in value.items() {
        add_fields(item, path, namespace, found);
    }
    if let Some(text) = value.as_str()
        && path.iter().any(|name| name.to_lowercase().contains("secret"))
    {
        add_words(text, namespace, found);
    }
}

fn add_strings(value: View<'_>, namespace: &str, found: &mut Vec<Mention>) {
    for inner in value.entries().map(|[_, field]| field).chain(value.items()) {
        add_strings(inner, namespace, found);
    }
    add_words(value.text(), namespace, found);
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
