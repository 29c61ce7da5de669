//! Logs denials, warnings and audit findings, with the object and the user.

use super::log_limit::LogLimit;
use crate::{
    api::review::Request,
    policy::{Effect, Finding, Verdict},
};

/// Limited for each policy and action, so that warnings cannot hide denials.
pub(super) struct FindingsLog(LogLimit<(String, &'static str)>);

impl FindingsLog {
    pub(super) fn new() -> Self {
        Self(LogLimit::new())
    }

    pub(super) fn write(&self, request: &Request, verdict: &Verdict) {
        for Finding { source: policy, effect, message } in &verdict.findings {
            let action = effect.action();
            let on_full = || {
                tracing::info!(policy, action, "further findings in this minute are only counted");
            };
            if *effect != Effect::Excused && self.0.has_room((policy.clone(), action), on_full) {
                tracing::info!(
                    policy,
                    action,
                    kind = request.kind.kind,
                    namespace = request.namespace,
                    name = request.name,
                    user = request.user_info.username,
                    dry_run = request.dry_run,
                    finding = message,
                    "a request has a finding"
                );
            }
        }
    }
}
