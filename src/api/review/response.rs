//! What Lanyard answers.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;

use super::{API_VERSION, KIND};

/// Why a request is not allowed, as a Kubernetes Status has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Refusal {
    pub(crate) code: u16,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) audit_annotations: BTreeMap<String, String>,
}

impl<'a> Response<'a> {
    pub(crate) fn allow(uid: &'a str, patch: &json_patch::Patch) -> Self {
        let patch = (!patch.is_empty()).then(|| STANDARD.encode(patch.to_string()));
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        Self { uid, allowed: true, patch, patch_type, ..Self::default() }
    }

    pub(crate) fn refuse(uid: &'a str, refusal: Refusal) -> Self {
        Self { uid, status: Some(refusal), ..Self::default() }
    }

    /// The whole AdmissionReview around this response.
    pub(crate) fn to_review(&self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: &'a Response<'a>,
        }
        let review = Review { api_version: API_VERSION, kind: KIND, response: self };
        // Strings and maps keyed by strings always serialise.
        serde_json::to_vec(&review).unwrap_or_default()
    }
}
