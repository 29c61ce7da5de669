//! Telling manifests from other files by what they hold.

use std::{path::Path, rc::Rc};

use serde_json::{Value, json};

use super::read_file;
use crate::{
    api::{self, TypeRef, object, review, schema::built_in},
    manifest::{self, Document},
};

pub(super) const KUSTOMIZE_GROUP: &str = "kustomize.config.k8s.io";
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
pub(super) const EMPTY: &str = "it is empty";
pub(super) const TEMPLATE: &str = "it is a template, or in another syntax";
pub(super) const BARE: &str = "it has no metadata, so it is some tool's configuration";

pub(super) type Documents = Vec<Rc<Document>>;

/// A file that has been read.
pub(super) struct Content {
    documents: Result<Documents, String>,
    /// Why it seems to be no manifest.
    pub(super) doubt: Option<&'static str>,
    /// Whether the reader stumbled over a template's markup. That is an error only if it is deployed.
    pub(super) is_template: bool,
}

impl Content {
    pub(super) fn read(path: &Path) -> Self {
        let (name, bytes) = match read_file(path) {
            Ok(read) => read,
            Err(error) => return Self { documents: Err(error), doubt: None, is_template: false },
        };
        let documents = manifest::parse_any(&name, &bytes);
        let doubt = match documents.as_deref() {
            Err(_) => is_another_language(path, &bytes).then_some(TEMPLATE),
            Ok([]) => Some(EMPTY),
            Ok(all) => (is_another_tools(all)
                || !all.iter().any(|it| is_meant_as_manifest(&it.value)))
            .then_some("it has no object with an apiVersion and a kind"),
        };
        let is_template = documents.as_ref().is_err_and(|error| {
            let line = error.location.line.saturating_sub(1);
            manifest::text_of(&bytes)
                .lines()
                .nth(line)
                .is_some_and(|it| has_markup(it) || it.contains("${"))
        });
        let share = |mut document: Document| {
            if document.is_in_encrypted_list && document.value.is_object() {
                document.value["sops"] = json!({});
            }
            Rc::new(document)
        };
        let shared = documents.map(|all| all.into_iter().map(share).collect());
        Self { documents: shared.map_err(|error| error.to_string()), doubt, is_template }
    }

    pub(super) fn is_no_manifest(&self) -> bool {
        self.doubt.is_some() || self.is_template
    }

    pub(super) fn documents(&self) -> Result<&Documents, String> {
        self.documents.as_ref().map_err(Clone::clone)
    }

    pub(super) fn objects(&self) -> Result<&Documents, String> {
        let documents = self.documents()?;
        documents.iter().try_for_each(|it| it.expect_object()).map_err(|it| it.to_string())?;
        Ok(documents)
    }
}

/// Unreadable without being broken: JSON with comments, or a template.
fn is_another_language(path: &Path, bytes: &[u8]) -> bool {
    let text = manifest::text_of(bytes).to_lowercase();
    let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    if text.contains("apiversion") {
        has_markup(&text) && path.iter().any(|folder| folder == "templates")
    } else {
        has_markup(&text) || is_json
    }
}

fn has_markup(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Nobody forgets the `apiVersion` of each of several objects.
fn is_another_tools(documents: &[Document]) -> bool {
    let has_version = |key: &String| key.trim().eq_ignore_ascii_case("apiVersion");
    let lacks_it =
        |it: &Document| it.value.as_object().is_some_and(|it| !it.keys().any(has_version));
    documents.len() > 1 && documents.iter().all(lacks_it)
}

/// One sign is not enough: a `Chart.yaml` has an `apiVersion`, and many a `values.yaml` has a `kind`.
fn is_meant_as_manifest(value: &Value) -> bool {
    let Some(fields) = value.as_object() else {
        return object::items(value).iter().any(|it| it.is_object() && is_meant_as_manifest(it));
    };
    // A list under such a key belongs to something else, such as a search index.
    let has = |names: &[&str]| {
        let mut keys = fields.iter().filter(|(_, field)| !field.is_array()).map(|(key, _)| key);
        keys.any(|key| names.iter().any(|name| key.trim().eq_ignore_ascii_case(name)))
    };
    let has_kind = has(&["kind"]);
    // Other tools' files, such as OpenShift's install-config.yaml, have an `apiVersion` and `metadata`.
    let version = object::text(&value["apiVersion"]);
    let is_foreign = has(&["baseDomain"]) || version.contains('.') && !version.contains(".k8s.io/");
    let has_version = has(&["apiVersion"]) && (has_kind || !is_foreign);
    let (has_metadata, has_body) = (has(&["metadata"]), has(&["spec", "data", "stringData"]));
    // Talos's machine configuration has a kind, and this version without a group.
    has_version && has_kind && value["apiVersion"] != "v1alpha1"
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
    } else if is_unknown && !has_anything_like_metadata(document) {
        Some(BARE)
    } else {
        None
    }
}

fn has_anything_like_metadata(document: &Value) -> bool {
    let is_like = |key: &str| strsim::damerau_levenshtein(&key.to_lowercase(), "metadata") <= 2;
    object::entries(document).any(|(key, _)| is_like(key))
}

/// For the document in a kustomization's file, which may be a manifest instead, such as Flux's.
pub(super) fn is_kustomization(document: &Value) -> bool {
    let kind = TypeRef::of(document);
    kind.group() == KUSTOMIZE_GROUP
        || kind.api_version.is_empty()
        || kind.kind == "Kustomization" && !kind.group().ends_with(".fluxcd.io")
}

/// By convention, as for ClusterIssuer and GatewayClass. A plain `Cluster` is in a namespace.
pub(super) fn seems_cluster_scoped(kind: &TypeRef) -> bool {
    kind.group() == api::GROUP
        || kind.kind.starts_with("Cluster") && kind.kind != "Cluster"
        || kind.kind.ends_with("Class")
}
