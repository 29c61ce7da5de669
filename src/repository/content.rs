//! Telling manifests from other files by what they hold.

use std::path::Path;

use serde_json::Value;

use super::read_file;
use crate::{
    api::{self, TypeRef, object, review, schema::built_in},
    manifest::{self, Document},
};

const KUSTOMIZE_GROUP: &str = "kustomize.config.k8s.io";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
pub(super) const EMPTY: &str = "it is empty";

pub(super) enum Content {
    Manifests(Vec<Document>),
    /// Why it is taken for something else.
    Other(&'static str),
}

impl Content {
    /// A file that `is_named` by the user, and not found in a folder, must be a manifest.
    pub(super) fn read(path: &Path, is_named: bool) -> Result<Self, String> {
        let (name, bytes) = read_file(path)?;
        let documents = match manifest::parse_any(&name, &bytes) {
            Ok(documents) => documents,
            Err(_) if !is_named && is_another_language(path, &bytes) => {
                return Ok(Self::Other("it is a template, or in another syntax"));
            }
            Err(error) => return Err(error.to_string()),
        };
        if !is_named && !documents.iter().any(|it| is_meant_as_manifest(&it.value)) {
            let reason = "it has no object with an apiVersion and a kind";
            return Ok(Self::Other(if documents.is_empty() { EMPTY } else { reason }));
        }
        documents.iter().try_for_each(Document::expect_object).map_err(|it| it.to_string())?;
        Ok(Self::Manifests(documents))
    }
}

/// Unreadable without being broken: JSON with comments, or a template.
fn is_another_language(path: &Path, bytes: &[u8]) -> bool {
    let text = manifest::text_of(bytes).to_lowercase();
    let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let has_markup = text.contains("{{") || text.contains("{%");
    if text.contains("apiversion") {
        has_markup && path.iter().any(|folder| folder == "templates")
    } else {
        has_markup || is_json
    }
}

/// One sign is not enough: a `Chart.yaml` has an `apiVersion`, and many a `values.yaml` has a `kind`.
fn is_meant_as_manifest(value: &Value) -> bool {
    let Some(fields) = value.as_object() else {
        return object::items(value).iter().any(|it| it.is_object() && is_meant_as_manifest(it));
    };
    let has = |names: &[&str]| {
        fields.keys().any(|key| names.iter().any(|name| key.trim().eq_ignore_ascii_case(name)))
    };
    let (has_version, has_kind) = (has(&["apiVersion"]), has(&["kind"]));
    let (has_metadata, has_body) = (has(&["metadata"]), has(&["spec", "data", "stringData"]));
    has_version && has_kind
        || (has_version || has_kind) && (has_metadata || has_body)
        || has_body && !object::name(value).is_empty()
}

/// Why a document in the form of an object never reaches a cluster.
pub(super) fn configures_a_tool(document: &Value) -> Option<&'static str> {
    let kind = TypeRef::of(document);
    let is_unknown = kind.validate().is_ok()
        && kind.kind != review::KIND
        && built_in::kind(&kind).is_none()
        && built_in::misspelt(&kind).is_none();
    if kind.group() == KUSTOMIZE_GROUP
        || kind.api_version == "builtin"
        || document["metadata"]["annotations"][LOCAL_CONFIG] == "true"
    {
        Some("it is for kustomize")
    } else if is_unknown && document.get("metadata").is_none() {
        Some("it has no metadata, so it is some tool's configuration")
    } else {
        None
    }
}

pub(super) fn is_kustomization(document: &Value) -> bool {
    let kind = TypeRef::of(document);
    kind.group() == KUSTOMIZE_GROUP
        || kind.api_version.is_empty() && ["", "Kustomization", "Component"].contains(&&*kind.kind)
}

/// By convention, as for ClusterIssuer and GatewayClass. A plain `Cluster` is in a namespace.
pub(super) fn seems_cluster_scoped(kind: &TypeRef) -> bool {
    kind.group() == api::GROUP
        || kind.kind.starts_with("Cluster") && kind.kind != "Cluster"
        || kind.kind.ends_with("Class")
}
