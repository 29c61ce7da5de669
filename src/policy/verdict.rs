//! What the policies and Trackers had to say about one request.

use std::collections::{BTreeMap, HashSet};

use crate::api::review::Refusal;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// In the order found.
    pub(crate) findings: Vec<Finding>,
    /// Under the keys that the API server gives them in its audit log.
    pub(crate) audit_annotations: BTreeMap<String, String>,
    /// The same findings, to tell a repeat without a search.
    seen: HashSet<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Finding {
    /// The name of the policy or Tracker.
    pub(crate) source: String,
    pub(crate) effect: Effect,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    Deny {
        code: u16,
        reason: &'static str,
    },
    Warn,
    /// Only the audit log hears of it.
    Audit,
    /// A PolicyException covers it, and it has no effect.
    Excused,
}

impl Effect {
    /// Lanyard's own denial. It must not be `Invalid`: `kubectl apply --force` and Flux take that
    /// for an immutable field, and delete the stored object.
    pub(crate) const FORBID: Self = Self::Deny { code: 403, reason: "Forbidden" };

    /// As metrics and the log spell it.
    pub(crate) fn action(self) -> &'static str {
        match self {
            Self::Deny { .. } => "deny",
            Self::Warn => "warn",
            Self::Audit => "audit",
            Self::Excused => "excused",
        }
    }
}

impl Verdict {
    pub(crate) fn is_allowed(&self) -> bool {
        !self.findings.iter().any(|finding| matches!(finding.effect, Effect::Deny { .. }))
    }

    /// The first denial, which is the one that the API server tells a client.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.findings.iter().find_map(|finding| match finding.effect {
            Effect::Deny { code, reason } => {
                Some(Refusal { code, reason, message: finding.message.clone() })
            }
            _ => None,
        })
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &str> {
        let warnings = self.findings.iter().filter(|finding| finding.effect == Effect::Warn);
        warnings.map(|finding| finding.message.as_str())
    }

    pub(crate) fn has(&self, effect: Effect) -> bool {
        self.findings.iter().any(|finding| finding.effect == effect)
    }

    pub(crate) fn add(&mut self, source: &str, effect: Effect, message: String) {
        let finding = Finding { source: source.to_owned(), effect, message };
        if self.seen.insert(finding.clone()) {
            self.findings.push(finding);
        }
    }

    pub(super) fn deny(&mut self, source: &str, Refusal { code, reason, message }: Refusal) {
        self.add(source, Effect::Deny { code, reason }, message);
    }
}

/// Why a binding could not be evaluated at all, and which side is at fault.
pub(super) enum Misconfigured {
    Policy(String),
    Binding(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_dropped_even_after_another_policys_finding() {
        let mut verdict = Verdict::default();
        for source in ["a", "b", "a"] {
            verdict.add(source, Effect::Warn, "text".to_owned());
        }
        let sources: Vec<_> = verdict.findings.iter().map(|finding| &finding.source).collect();
        assert_eq!(sources, ["a", "b"]);
    }
}
