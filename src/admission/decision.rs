//! The outcome of a review, and its form on the wire.

use jiff::Timestamp;
use json_patch::Patch;

use super::Route;
use crate::{
    api::{
        names,
        review::{Request, Response},
    },
    cel::Allowance,
    policy::{Binding, Verdict},
    tracking::Digest,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub(super) fn runs(self, binding: &Binding) -> bool {
        match self {
            Self::Mutate => binding.mutates(),
            Self::Validate => binding.validates(),
        }
    }

    /// Also the first segment of its route.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// What is to be decided.
#[derive(Clone, Copy)]
pub(crate) struct ReviewInput<'a> {
    pub(crate) phase: Phase,
    /// `None` for all webhooks at once.
    pub(crate) route: Option<&'a Route>,
    pub(crate) request: &'a Request,
    pub(crate) now: Timestamp,
    pub(crate) allowance: Option<&'a Allowance>,
}

#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) verdict: Verdict,
    pub(crate) patch: Patch,
}

impl Decision {
    pub(crate) fn into_response(self, uid: &str) -> Response<'_> {
        let mut response = match self.verdict.refusal() {
            Some(refusal) => Response::refuse(uid, refusal),
            None => Response::allow(uid, &self.patch),
        };
        // The API server silently drops a warning that has a control character.
        response.warnings =
            self.verdict.warnings().map(|text| text.replace(char::is_control, " ")).collect();
        response.audit_annotations = self
            .verdict
            .audit_annotations
            .into_iter()
            .map(|(key, value)| (webhook_audit_key(&key), value))
            .collect();
        response
    }
}

/// The API server prefixes a webhook's keys itself, so `<policy>/<key>` must become one short name.
fn webhook_audit_key(key: &str) -> String {
    let key = key.strip_prefix("validation.policy.admission.k8s.io/").unwrap_or(key);
    let flat = key.replace('/', "_");
    if names::is_label_value(&flat) {
        return flat;
    }
    let digest = Digest::unkeyed(key).to_string();
    format!("{}-{}", &digest[..8], &flat[flat.ceil_char_boundary(flat.len().saturating_sub(54))..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn audit_keys_are_valid_and_distinct_however_long_the_policys_name() {
        assert_eq!(webhook_audit_key("owners/team"), "owners_team");
        let [one, two] =
            ["a", "b"].map(|start| webhook_audit_key(&format!("{start}{}/team", "x".repeat(200))));
        assert!(names::is_label_value(&one) && one.ends_with("_team") && one != two);
    }
}
