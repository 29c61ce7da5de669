//! Whether this replica is ready, and whether each definition is in force.

use std::sync::Arc;

use serde_json::Value;

use super::Supervisor;
use crate::{
    api::{TypeRef, object},
    cluster::{Filter, Health, Reflector, Resource},
    definitions::{Readiness, Report, with_rule_to_add},
    labels::RECONCILER_LABEL,
    tracking::Tracker,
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
        let refusal = self.registration.as_ref().and_then(|it| it.refusal_of(&report.object));
        let refusal = refusal.map(|cause| format!("the API server refuses its webhook: {cause}"));
        if let (Readiness::Ready, Some(failure)) =
            (&report.readiness, registered.clone().err().or(refusal))
        {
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
        if self.lacks_reconciler(tracker) && !self.has_guest_for(tracker)? {
            return Some(Readiness::not_ready(
                "NoReconciler",
                "neither this program nor one beside it has a reconciler of this name",
            ));
        }
        Some(Readiness::Ready)
    }

    fn lacks_reconciler(&self, tracker: &Tracker) -> bool {
        tracker.has_reconciler() && !self.context.replica.embedded.contains_key(&*tracker.name)
    }

    pub(super) fn follow_guests(&mut self, trackers: &[Arc<Tracker>]) {
        if !(self.role().leads() && trackers.iter().any(|it| self.lacks_reconciler(it))) {
            self.guests = None;
        } else if self.guests.is_none() {
            let filter = Filter { labels: Some(RECONCILER_LABEL.to_owned()), ..Filter::default() };
            let (client, changed) = (&self.installation.client, self.changed.clone());
            self.guests =
                Some(Reflector::spawn(client, Resource::leases().kind, filter, move || {
                    changed.notify_one();
                }));
        }
    }

    /// Whether some program holds a Lease for its reconciler. `None` while that is being read.
    fn has_guest_for(&self, tracker: &Tracker) -> Option<bool> {
        let guests = self.guests.as_ref().filter(|guests| guests.health() != Health::Starting)?;
        let is_held = |lease: &Arc<Value>| {
            lease["metadata"]["labels"][RECONCILER_LABEL] == *tracker.name
                && !object::text(&lease["spec"]["holderIdentity"]).is_empty()
        };
        Some(guests.read().is_some_and(|leases| leases.objects.values().any(is_held)))
    }
}
