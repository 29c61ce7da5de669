//! Whether this replica is ready, and whether each definition is in force.

use super::Supervisor;
use crate::{
    api::TypeRef,
    cluster::Health,
    definitions::{Readiness, Report, with_rule_to_add},
    tracking::{Action, Tracker},
};

pub(super) const FIRST_SYNC: &str = "waiting for the first sync";

impl Supervisor<'_> {
    /// Why the definitions are not known.
    pub(super) fn undefined(&self) -> String {
        let cause = self.stored.health().find_map(|(_, health)| match health {
            Health::Failed(cause) => Some(format!("{FIRST_SYNC}: {cause}")),
            _ => None,
        });
        cause.unwrap_or_else(|| FIRST_SYNC.to_owned())
    }

    /// A kind that cannot be listed does not count: one Tracker's missing permission must not take
    /// the webhook away from all policies.
    pub(super) fn obstacle(&self) -> Option<String> {
        if !self.context.frontend.tls.is_serving() {
            return Some("waiting for a certificate".to_owned());
        }
        self.watches
            .health()
            .any(|(_, health)| health == Health::Starting)
            .then(|| FIRST_SYNC.to_owned())
    }

    /// Readiness is not taken back: stale caches answer reviews better than no webhook does.
    pub(super) fn update_readiness(&self, obstacle: Option<String>) {
        let admin = &self.context.frontend.admin;
        match obstacle {
            _ if admin.is_ready() => {}
            Some(obstacle) => admin.set_not_ready(&obstacle),
            None => admin.set_ready(),
        }
    }

    /// Adds what only the running system knows. `None` if that is not known yet.
    pub(super) fn complete(
        &self,
        mut report: Report,
        registered: &Result<(), String>,
    ) -> Option<Report> {
        if report.readiness != Readiness::Ready {
            return Some(report);
        }
        if let Some(tracker) = &report.tracker {
            report.readiness = self.readiness_of(tracker)?;
        }
        if let (Readiness::Ready, Err(failure)) = (&report.readiness, registered) {
            report.readiness = Readiness::not_ready("RegistrationFailed", failure);
        }
        Some(report)
    }

    /// `None` while one of its watches is starting.
    fn readiness_of(&self, tracker: &Tracker) -> Option<Readiness> {
        const PATCHING: &str = "get, list, watch, patch";
        let watch = |kind: &TypeRef, health, verbs| match health {
            Health::Starting => None,
            Health::Synced => Some(Readiness::Ready),
            Health::NotInstalled => Some(Readiness::not_ready(
                "KindNotInstalled",
                format!("waiting for the cluster to serve {kind}"),
            )),
            Health::Failed(cause) => {
                Some(Readiness::not_ready("WatchFailed", with_rule_to_add(cause, verbs)))
            }
        };
        let health = self.watches.of_parents(&tracker.parent).health;
        if health != Health::Synced {
            return watch(&tracker.parent, health, PATCHING);
        }
        for spec in tracker.watch_specs() {
            let health = self.watches.of_related(&spec);
            // A related kind that is not installed just has no objects.
            if spec.is_owned() && health != Health::Synced {
                return watch(&spec.kind, health, "get, list, watch, create, patch, delete");
            } else if !health.is_complete() {
                let verbs = if spec.kind.holds_data() { PATCHING } else { "get, list, watch" };
                return watch(&spec.kind, health, verbs);
            }
        }
        if let Some(cause) = tracker.futility() {
            return Some(Readiness::not_ready("CannotRestart", cause));
        }
        let is_embedded = matches!(tracker.action, Some(Action::Embedded { .. }));
        if is_embedded && !self.context.replica.embedded.contains_key(&*tracker.name) {
            return Some(Readiness::not_ready(
                "NoReconciler",
                "the running program has no reconciler of this name",
            ));
        }
        Some(Readiness::Ready)
    }
}
