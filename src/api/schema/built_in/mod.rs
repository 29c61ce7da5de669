//! The kinds that Kubernetes 1.34 serves.
//!
//! The JSON files are derived from a running API server: from its discovery and OpenAPI documents
//! (Apache-2.0, the Kubernetes authors), and from how it decodes. A test keeps them equal to that,
//! and rewrites them if `LANYARD_UPDATE` is set.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};

use super::{Schema, Shape, Shapes};
use crate::api::TypeRef;

#[derive(Serialize, Deserialize)]
pub(crate) struct Kind {
    #[serde(flatten)]
    pub(crate) name: TypeRef,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    shape: String,
}

static KINDS: LazyLock<Vec<Kind>> =
    LazyLock::new(|| serde_json::from_str(include_str!("kinds.json")).unwrap_or_default());
static SHAPES: LazyLock<Arc<Shapes>> =
    LazyLock::new(|| serde_json::from_str(include_str!("shapes.json")).unwrap_or_default());
static ZEROS: LazyLock<BTreeMap<String, BTreeSet<String>>> =
    LazyLock::new(|| serde_json::from_str(include_str!("zeros.json")).unwrap_or_default());

pub(crate) fn kinds() -> &'static [Kind] {
    &KINDS
}

/// In any version.
pub(crate) fn kind(wanted: &TypeRef) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name.is_same_kind(wanted))
}

/// The built-in kind that `given` is but for its case.
pub(crate) fn misspelt(given: &TypeRef) -> Option<&'static str> {
    let mut names =
        KINDS.iter().map(|kind| &kind.name).filter(|name| name.group() == given.group());
    let meant = names.find(|name| name.kind.eq_ignore_ascii_case(&given.kind))?;
    (meant.kind != given.kind).then_some(&meant.kind)
}

pub(crate) fn schema(wanted: &TypeRef) -> Option<Schema> {
    let kind = KINDS.iter().find(|kind| kind.name == *wanted)?;
    Some(Schema {
        root: Arc::new(Shape::Named(kind.shape.clone())),
        named: SHAPES.clone(),
        is_built_in: true,
    })
}

pub(crate) fn has_group_of(wanted: &TypeRef) -> bool {
    KINDS.iter().any(|kind| kind.name.group() == wanted.group())
}

pub(super) fn shapes() -> &'static Arc<Shapes> {
    &SHAPES
}

/// Whether this field of a named shape is gone after decoding if it is `""`, `0` or `false`.
pub(super) fn omits_zero(shape: &str, field: &str) -> bool {
    ZEROS.get(shape).is_some_and(|fields| fields.contains(field))
}

#[cfg(test)]
mod tests;
