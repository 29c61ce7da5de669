//! What the policies had to say about one request.

use std::collections::BTreeMap;

use crate::api::{policy::Reason, review::Refusal};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// In the order found. A client is told the first, as by the API server.
    pub(crate) denials: Vec<Refusal>,
    pub(crate) warnings: Vec<String>,
    /// Under the keys that the API server gives them in its audit log.
    pub(crate) audit_annotations: BTreeMap<String, String>,
}

impl Verdict {
    pub(super) fn deny(&mut self, reason: Reason, message: String) {
        let (reason, code) = reason.name_and_code();
        self.denials.push(Refusal {
            code,
            reason,
            message,
        });
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// Why a binding could not be evaluated at all, and which side is at fault.
pub(super) enum Misconfigured {
    Policy(String),
    Binding(String),
}
