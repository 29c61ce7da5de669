//! The rules in which Kyverno differs from the API server.

use crate::api::policy::Compatibility;

/// Each is false for the API server.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
pub(super) struct Semantics {
    /// Expressions have Kyverno's functions and its looser types.
    pub(super) has_kyverno_dialect: bool,
    /// `resourceNames` also match by `generateName`.
    pub(super) matches_generated_names: bool,
    /// A policy for Pods brings its own rules for workloads.
    pub(super) has_own_workload_rules: bool,
    pub(super) stops_at_first_failure: bool,
    /// An error in a validation or an audit annotation is a failure, whatever the `failurePolicy`.
    pub(super) counts_errors_as_failures: bool,
    pub(super) takes_multiline_messages: bool,
    /// A policy's mutations apply together, or not at all.
    pub(super) mutates_all_or_nothing: bool,
    /// A patch may add unknown fields, which the API server drops from a webhook's answer.
    pub(super) allows_unknown_fields: bool,
    /// No second pass runs within one review; only the API server calls again.
    pub(super) ignores_reinvocation: bool,
    /// An absent object is `{}`, and a stored Namespace is its own `namespaceObject`.
    pub(super) has_kyvernos_inputs: bool,
    /// Patches and existing violations follow the rules of a ClusterPolicy.
    pub(super) is_classic: bool,
}

impl Semantics {
    pub(super) fn of(compatibility: Option<Compatibility>) -> Self {
        let is_kyverno = compatibility.is_some();
        let is_classic = compatibility == Some(Compatibility::KyvernoClassic);
        Self {
            has_kyverno_dialect: is_kyverno,
            matches_generated_names: is_kyverno,
            has_own_workload_rules: is_kyverno,
            stops_at_first_failure: is_kyverno,
            counts_errors_as_failures: is_kyverno && !is_classic,
            takes_multiline_messages: is_kyverno,
            mutates_all_or_nothing: is_kyverno,
            allows_unknown_fields: is_kyverno,
            ignores_reinvocation: is_kyverno,
            has_kyvernos_inputs: compatibility == Some(Compatibility::Kyverno),
            is_classic,
        }
    }
}
