//! Cuts `managedFields` down to when each writer wrote, and which of an object's main parts.
//!
//! Whole, they are often most of an object.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    managed_fields: Option<Vec<Entry>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    time: Option<String>,
    subresource: Option<String>,
    fields_v1: Option<Fields>,
}

#[derive(Deserialize, Serialize)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: Option<Spec>,
    #[serde(rename = "f:data")]
    data: Option<Any>,
    #[serde(rename = "f:binaryData")]
    binary_data: Option<Any>,
    #[serde(rename = "f:stringData")]
    string_data: Option<Any>,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    #[serde(rename = "f:template")]
    template: Option<Any>,
}

#[derive(Deserialize, Serialize)]
struct Any {}

/// The merge patch that gives an object, which was decoded without them, its short `managedFields`.
pub(super) fn patch(object: &str) -> Value {
    serde_json::from_str(object)
        .map_or(json!({}), |Object { metadata }| json!({"metadata": metadata}))
}
