//! The Tracker as people write it. The doc comments become the CRD's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::TypeRef;

pub(crate) const KIND: &str = "Tracker";

/// Which Secrets a kind of resource refers to, and how to wake it when one of them changes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TrackerSpec {
    /// The kind whose objects refer to Secrets.
    pub(crate) parent: TypeRef,
    /// Where a parent names its Secrets.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) references: Vec<Reference>,
    /// What to do when a parent's Secrets change. Without it, Lanyard only labels and checks.
    pub(crate) on_change: Option<OnChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Reference {
    /// A CEL identifier, unique in this Tracker.
    pub(crate) name: String,
    /// RFC 9535 JSONPath queries. Each hit is a Secret's name, or an object with `name` or
    /// `secretName` and optionally `namespace`, `key`, `items[].key` and `optional`.
    #[schemars(length(min = 1))]
    pub(crate) paths: Vec<String>,
    /// The field of a hit that names the key in use, if it is not `key`.
    pub(crate) key_field: Option<String>,
    /// Where to look when a hit names no namespace. The default is the parent's.
    pub(crate) namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OnChange {
    /// Writes a new value to an annotation of the parent.
    pub(crate) set_annotation: SetAnnotation,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetAnnotation {
    /// The annotation that makes the parent's own operator reconcile it.
    pub(crate) key: String,
}
