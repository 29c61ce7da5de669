//! Naming and reading Kubernetes objects that are kept as raw JSON.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::names;
use crate::compact::View;

/// Where client-side `kubectl apply` keeps a copy of the manifest, Secret values included.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Go ignores stray bits in the last character.
const LENIENT_BASE64: base64::engine::GeneralPurpose = base64::engine::GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    base64::engine::general_purpose::PAD.with_decode_allow_trailing_bits(true),
);

/// The label in which the API server repeats a Namespace's name.
pub(crate) const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A kind at one version.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TypeRef {
    /// `group/version`, or `v1` for the core group.
    pub(crate) api_version: String,
    /// The kind, such as `ConfigMap`.
    pub(crate) kind: String,
}

impl TypeRef {
    pub(crate) fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.to_owned(), kind: kind.to_owned() }
    }

    pub(crate) fn in_group(group: &str, version: &str, kind: &str) -> Self {
        let separator = if group.is_empty() { "" } else { "/" };
        Self { api_version: format!("{group}{separator}{version}"), kind: kind.to_owned() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(text(&object["apiVersion"]), text(&object["kind"]))
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version.split_once('/').map_or(&self.api_version, |(_, version)| version)
    }

    /// Whether both name the same objects, whatever the version.
    pub(crate) fn is_same_kind(&self, other: &Self) -> bool {
        self.kind == other.kind && self.group() == other.group()
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.group().is_empty() && self.kind == "Secret"
    }

    pub(crate) fn config_map() -> Self {
        Self::new("v1", "ConfigMap")
    }

    /// Secrets and ConfigMaps: the kinds that have keys, and that are labelled when referred to.
    pub(crate) fn holds_data(&self) -> bool {
        self.api_version == "v1" && matches!(self.kind.as_str(), "Secret" | "ConfigMap")
    }

    /// Most kinds want a DNS name. Some, such as roles, take anything that fits in a URL's path.
    pub(crate) fn allows_name(&self, name: &str) -> bool {
        let is_path_segment = || {
            (1..=253).contains(&name.len())
                && !matches!(name, "." | "..")
                && !name.contains(|c: char| c.is_control() || "/%".contains(c))
        };
        names::is_dns_subdomain(name) || !self.group().is_empty() && is_path_segment()
    }

    pub(crate) fn is_namespace(&self) -> bool {
        self.group().is_empty() && self.kind == "Namespace"
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.group() == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    /// Checks what goes into URLs. The error is the field at fault and the cause.
    pub(crate) fn validate(&self) -> Result<(), (&'static str, &'static str)> {
        let group_is_valid =
            !self.api_version.contains('/') || names::is_dns_subdomain(self.group());
        if !group_is_valid || !names::is_dns_label(self.version()) {
            return Err(("apiVersion", "must be `group/version`, or `v1` for the core group"));
        }
        if !names::is_dns_label(&self.kind.to_ascii_lowercase()) {
            return Err(("kind", "must be the name of a kind, such as `Deployment`"));
        }
        Ok(())
    }
}

impl fmt::Display for TypeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version)
    }
}

/// The identity of an object across versions and re-creation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectKey {
    pub(crate) group: String,
    pub(crate) kind: String,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: String,
    /// Empty while `generateName` has yet to be applied.
    pub(crate) name: String,
}

impl ObjectKey {
    pub(crate) fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn is_of(&self, kind: &TypeRef) -> bool {
        self.kind == kind.kind && self.group == kind.group()
    }

    /// Its name for a message about `viewer`, which learns no name from another namespace.
    pub(crate) fn as_seen_by(&self, viewer: &Self) -> String {
        if self.namespace.is_empty() || ["", &self.namespace].contains(&&*viewer.namespace) {
            self.to_string()
        } else {
            format!("a {} in another namespace", self.kind)
        }
    }

    pub(crate) fn of(object: &Value) -> Self {
        let kind = TypeRef::of(object);
        Self::new(kind.group(), &kind.kind, namespace(object), name(object))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// The string in `value`, or an empty one, as Go reads an absent field.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(crate) fn resource_version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

/// The resourceVersion as a number, to tell which of two is later.
pub(crate) fn version(object: &Value) -> Option<u64> {
    resource_version(object).parse().ok()
}

pub(crate) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub(crate) fn finalizers(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["finalizers"]).iter().map(text)
}

/// Whether it has a controlling ownerReference.
pub(crate) fn is_controlled(object: &Value) -> bool {
    !controller(object).is_null()
}

/// Its controlling ownerReference, or `null`.
pub(crate) fn controller(object: &Value) -> &Value {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    owners.find(|owner| owner["controller"] == true).unwrap_or(&Value::Null)
}

pub(crate) fn controller_of(object: View<'_>) -> View<'_> {
    let mut owners = object.metadata("ownerReferences").items();
    owners.find(|owner| owner.field("controller") == Value::Bool(true)).unwrap_or(View::null())
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The value that `fields` lead to, or `null`.
pub(crate) fn at(value: &Value, fields: impl IntoIterator<Item: AsRef<str>>) -> &Value {
    fields.into_iter().fold(value, |value, field| &value[field.as_ref()])
}

/// Does nothing where there is no such field.
pub(crate) fn drop_metadata(object: &mut Value, fields: &[&str]) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

/// Drops kubectl's copy of the manifest and, from a Secret, those of other tools too.
///
/// Other kinds keep theirs, because their annotations go into stored revisions.
pub(crate) fn drop_last_applied(object: &mut Value) {
    let is_secret = TypeRef::of(object).is_secret();
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, value| {
            key != LAST_APPLIED && !(is_secret && is_manifest_copy(text(value)))
        });
    }
}

/// Whether a Secret's annotation may be a copy of its manifest, plain as kapp's is, or packed.
pub(crate) fn is_manifest_copy(annotation: &str) -> bool {
    has_data_field(annotation) || is_packed_copy(annotation)
}

/// Whether the text is base64 of a manifest, or of an archive that may hold one: Rancher keeps its
/// copy as gzip, and Banzai Cloud's operators as zip.
pub(crate) fn is_packed_copy(annotation: &str) -> bool {
    const ARCHIVES: [&[u8]; 2] = [b"\x1f\x8b", b"PK\x03\x04"];
    STANDARD_NO_PAD.decode(annotation.trim_end_matches('=')).is_ok_and(|bytes| {
        ARCHIVES.iter().any(|start| bytes.starts_with(start))
            || str::from_utf8(&bytes).is_ok_and(has_data_field)
    })
}

fn has_data_field(json: &str) -> bool {
    json.contains("\"data\"") || json.contains("\"stringData\"")
}

/// The entries of a map of strings, such as labels or Secret data. Go reads `null` as empty.
pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    let map = map.as_object().into_iter().flatten();
    map.map(|(key, value)| (key.as_str(), text(value)))
}

/// The items of a list; none if it is anything else.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The map under `key`, created if it is absent or `null`. `None` if something else is in the way.
pub(crate) fn map_mut<'a>(
    parent: &'a mut Map<String, Value>,
    key: &str,
) -> Option<&'a mut Map<String, Value>> {
    let child = parent.entry(key).or_insert(Value::Null);
    if child.is_null() {
        *child = Value::Object(Map::new());
    }
    child.as_object_mut()
}

/// JSON with sorted keys, whether or not an embedding program enables `preserve_order` in `serde_json`.
pub(crate) fn canonical_json(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// Says why JSON does not fit a type. Serde's own message may quote the value, which may be a Secret's.
pub(crate) fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let names_a_field = cause.starts_with("missing field") || cause.starts_with("unknown field");
    if names_a_field { cause } else { "has the wrong type or value" }.to_owned()
}

/// Decodes as Go does, which ignores line breaks.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    LENIENT_BASE64.decode(text.replace(['\r', '\n'], "")).ok()
}

/// Removes every map entry that is `null`, which the API server reads as absent.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Visits each string at any depth, but no key.
pub(crate) fn edit_strings(value: &mut Value, edit: &impl Fn(&mut String)) {
    match value {
        Value::Object(map) => map.values_mut().for_each(|child| edit_strings(child, edit)),
        Value::Array(list) => list.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::String(text) => edit(text),
        _ => {}
    }
}
