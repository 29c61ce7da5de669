//! Passes the definitions to the background audit, and its results to statuses and gauges.

use std::sync::Arc;

use serde::Deserialize;

use super::Supervisor;
use crate::{
    admission::Definitions,
    api::{self, AuditStatus, object},
    definitions::{Readiness, Report},
    policy::{Binding, Dialect},
};

impl Supervisor<'_> {
    pub(super) fn follow_with_audit(&self, definitions: &Definitions, reports: &[Report]) {
        let Some(audit) = &self.context.audit else { return };
        let stored = reports.iter().filter(|report| is_own_policy(report)).map(|report| {
            (object::name(&report.object).to_owned(), stored_audit(report).unwrap_or_default())
        });
        audit.follow(definitions, stored.collect());

        let results = audit.results.borrow().clone();
        let in_force = if self.role().leads() { &*definitions.bindings } else { &[] };
        let audited =
            || in_force.iter().filter_map(|it| results.policies.get_key_value(&it.policy.name));
        let gauges = &self.context.gauges;
        gauges.violations.set(audited().filter_map(|(name, status)| {
            Some((name.clone(), status.violations?.try_into().unwrap_or(i64::MAX)))
        }));
        gauges
            .audit_complete
            .set(audited().map(|(name, status)| (name.clone(), status.problems.is_empty().into())));
    }

    /// What an AdmissionPolicy's `status.audit` should be. It stays as it is until a pass has
    /// judged by the version in force.
    pub(super) fn audit_status(
        &self,
        report: &Report,
        definitions: &Definitions,
    ) -> Option<AuditStatus> {
        let audit = self.context.audit.as_ref().filter(|_| is_own_policy(report))?;
        let (name, results) = (object::name(&report.object), audit.results.borrow().clone());
        let is_named =
            |it: &&Arc<Binding>| it.policy.dialect == Dialect::Lanyard && it.name == name;
        let binding = definitions.bindings.iter().find(is_named)?;
        if !results.definitions.bindings.iter().any(|judged| Arc::ptr_eq(judged, binding)) {
            return stored_audit(report);
        }
        let observed_generation = match report.readiness {
            // An earlier generation is in force.
            Readiness::NotReady { reason: "Invalid", .. } => {
                stored_audit(report).and_then(|stored| stored.observed_generation)
            }
            _ => report.object["metadata"]["generation"].as_i64(),
        };
        Some(AuditStatus { observed_generation, ..results.policies.get(name)?.clone() })
    }
}

/// Whether it is an AdmissionPolicy whose name no file has taken.
fn is_own_policy(report: &Report) -> bool {
    report.resource.kind.kind == api::policy::KIND
        && !matches!(report.readiness, Readiness::NotReady { reason: "Shadowed", .. })
}

fn stored_audit(report: &Report) -> Option<AuditStatus> {
    AuditStatus::deserialize(&report.object["status"]["audit"]).ok()
}
