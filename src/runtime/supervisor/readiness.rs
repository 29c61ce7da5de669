//! Whether this replica is ready, and whether each definition is in force.

use super::Supervisor;
use crate::{
    api::hook::Attachment,
    cluster::Health,
    definitions::{Readiness, Report, with_rule_to_add},
    tracking::{Action, WatchSpec},
};

pub(super) const FIRST_SYNC: &str = "waiting for the first sync";

impl Supervisor<'_> {
    /// Why the definitions are not known.
    pub(super) fn undefined(&self) -> String {
        let cause = self.stored.health().into_iter().find_map(|health| match health {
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
            let (parent, mut health) =
                (&tracker.parent, self.watches.of_parents(&tracker.parent).health);
            let mut verbs = "get, list, watch, patch";
            // A related kind that is not installed just has no objects.
            let mut watch_specs =
                tracker.watch_specs().into_iter().filter(|_| health == Health::Synced);
            if let Some(watch_spec) =
                watch_specs.find(|watch_spec| !self.watches.of_related(watch_spec).is_complete())
            {
                health = self.watches.of_related(&watch_spec);
                verbs = match watch_spec {
                    _ if watch_spec.is_owned() => "get, list, watch, create, patch, delete",
                    _ if watch_spec.kind.holds_data() => verbs,
                    _ => "get, list, watch",
                };
            }
            let mut owned = tracker.attachments().iter().map(Attachment::type_ref);
            let awaited = owned.find(|kind| {
                self.watches.of_related(&WatchSpec::owned(kind)) == Health::NotInstalled
            });
            let awaited = awaited
                .filter(|_| health == Health::Synced)
                .inspect(|_| health = Health::NotInstalled);
            let parent = awaited.as_ref().unwrap_or(parent);
            let lacks_reconciler = matches!(tracker.action, Some(Action::Embedded { .. }))
                && !self.reconciler.embedded.contains_key(&*tracker.name);
            report.readiness = match health {
                Health::Starting => return None,
                Health::Synced if lacks_reconciler => Readiness::not_ready(
                    "NoReconciler",
                    "the running program has no reconciler of this name",
                ),
                Health::Synced => Readiness::Ready,
                Health::NotInstalled => Readiness::not_ready(
                    "KindNotInstalled",
                    format!("waiting for the cluster to serve {parent}"),
                ),
                Health::Failed(cause) => {
                    Readiness::not_ready("WatchFailed", with_rule_to_add(cause, verbs))
                }
            };
        }
        if let (Readiness::Ready, Err(failure)) = (&report.readiness, registered) {
            report.readiness = Readiness::not_ready("RegistrationFailed", failure);
        }
        Some(report)
    }
}
