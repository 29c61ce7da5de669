//! Keeping the webhook, the watches, the registration and the statuses in step with the definitions.
//!
//! It is level-triggered like the loop: whatever changed, one pass compares everything.

mod audit;
mod census;
mod readiness;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use jiff::Timestamp;
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{LONGEST_RETRY, replica::ReplicaContext};
use crate::{
    admission::{Catalog, Definitions},
    cluster::{
        Backoff, Error, Health, Installation, Inventory, LiveCluster, Reflector, Registration,
        Role, SharedIndex,
    },
    definitions::{ClusterSource, Merged, Report, TypeChecks},
    reconcile::{Controller, Watches},
    webhook::Decider,
};

/// Counts change with every parent, so their status writes are merged over this long.
const TALLY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Supervisor<'a> {
    context: &'a ReplicaContext,
    installation: Arc<Installation>,
    changed: Arc<Notify>,
    stored: ClusterSource,
    type_checks: TypeChecks,
    /// The Leases of reconcilers in other programs, while some Tracker needs one.
    guests: Option<Reflector>,
    index: SharedIndex,
    controller: Arc<Controller>,
    watches: Watches,
    /// `None` until the first definitions are known.
    facts: Option<Arc<LiveCluster>>,
    inventory: Inventory,
    registration: Option<Registration>,
    /// The term for which the record has been read, so that the loop may write.
    prepared: watch::Sender<Role>,
    /// What failed in the last pass, so that a lasting failure is logged once.
    failures: BTreeSet<String>,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        context: &'a ReplicaContext,
        installation: Arc<Installation>,
        inventory: Inventory,
    ) -> Self {
        let (replica, changed, index) =
            (&context.replica, Arc::<Notify>::default(), SharedIndex::default());
        let (embedded, metrics) = (replica.embedded.clone(), context.metrics.clone());
        let controller = Arc::new(Controller::new(
            installation.clone(),
            index.clone(),
            context.handover.clone(),
            replica.pacing,
            embedded,
            metrics,
        ));
        let register = |endpoint| {
            let gate = context.frontend.gate.clone();
            Registration::new(endpoint, replica.exemptions.clone(), gate, &replica.client, &changed)
        };
        Self {
            context,
            stored: ClusterSource::watch(&replica.client, &changed),
            type_checks: TypeChecks::default(),
            guests: None,
            watches: controller.watches(changed.clone()),
            registration: replica.endpoint.clone().map(register),
            installation,
            changed,
            index,
            controller,
            facts: None,
            inventory,
            prepared: watch::Sender::default(),
            failures: BTreeSet::new(),
        }
    }

    pub(super) async fn run(mut self, mut from_files: watch::Receiver<Definitions>) {
        // The queue stays empty until a pass knows every Tracker, and starts the watches.
        let (controller, mut role) = (self.controller.clone(), self.context.role.clone());
        let leading = lead_each_term(&controller, role.clone(), self.prepared.subscribe());
        let mut certificate = self.context.frontend.tls.bundle.subscribe();
        let mut audited = self.context.audit.as_ref().map(|audit| audit.results.clone());
        let supervising = async {
            let mut backoff = Backoff::up_to(LONGEST_RETRY);
            loop {
                let definitions = from_files.borrow_and_update().clone();
                let (start, started) = (Timestamp::now(), Instant::now());
                let is_unfinished = self.pass(&definitions).await;
                let next_expiry = self.time_to_expiry_after(start);
                let renewal = self.registration.as_ref().and_then(Registration::renewal);
                // What was due already waits for whatever kept this pass from doing it.
                let due = [self.type_checks.due, renewal].into_iter().flatten();
                let next_due = due.filter(|due| *due > started).min();
                if !is_unfinished {
                    backoff.reset();
                }
                let tallied = async {
                    controller.status_changed.notified().await;
                    sleep(TALLY_DELAY).await;
                };
                tokio::select! {
                    () = self.changed.notified() => {}
                    Ok(()) = from_files.changed() => {}
                    Ok(()) = role.changed() => {}
                    Ok(()) = certificate.changed() => {}
                    Some(()) = async { audited.as_mut()?.changed().await.ok() } => {}
                    () = tallied => {}
                    () = sleep(next_expiry.unwrap_or_default()), if next_expiry.is_some() => {}
                    Some(()) = OptionFuture::from(next_due.map(sleep_until)) => {}
                    () = backoff.wait(), if is_unfinished => {}
                }
            }
        };
        tokio::join!(controller.run(), leading, supervising);
    }

    /// How long until the next exception expires, which its status must show.
    fn time_to_expiry_after(&self, start: Timestamp) -> Option<Duration> {
        let exceptions = &self.facts.as_ref()?.catalog.definitions.exceptions;
        let next = exceptions.iter().filter_map(|it| it.expires).filter(|at| *at > start).min()?;
        Some(Timestamp::now().duration_until(next).try_into().unwrap_or_default())
    }

    fn role(&self) -> Role {
        *self.context.role.borrow()
    }

    /// Returns whether something is left that no event will announce.
    async fn pass(&mut self, from_files: &Definitions) -> bool {
        let role = self.role();
        self.context.gauges.leader.set(role.leads().into());
        let Some(Merged { definitions, unusable, reports, .. }) =
            self.stored.merge_with(from_files)
        else {
            self.update_readiness(Some(self.undefined()));
            return false;
        };
        let facts = self.put_in_force(definitions);
        let (catalog, mut failures) = (&facts.catalog, BTreeSet::new());
        let mut recorded = self.take_over(role).await;
        let trackers = &catalog.definitions.trackers;
        let wanted = self.watches.wanted(trackers, unusable, &mut self.inventory);
        if role.leads() && recorded.is_ok() {
            recorded = self.controller.record(&mut self.inventory).await;
            self.prepared.send_if_modified(|term| std::mem::replace(term, role) != role);
        }
        failures.extend(
            recorded.err().map(|cause| format!("cannot record the tracked kinds: {cause}")),
        );
        self.watches.follow(&wanted).await;
        self.follow_guests(&catalog.definitions.trackers);
        self.update_gauges(catalog);
        self.follow_with_audit(&catalog.definitions, &reports);

        let registered = match self.role() {
            Role::Leading { .. } => self.register(catalog).await.transpose(),
            Role::Following => Some(Ok(())),
            Role::Undecided => None,
        };
        let registered = registered
            .map(|result| result.map_err(|cause| format!("cannot register the webhooks: {cause}")));
        let must_register = self.registration.as_ref().is_some_and(Registration::is_own);
        self.update_readiness(self.obstacle().or_else(|| match &registered {
            None => Some(readiness::FIRST_SYNC.to_owned()),
            Some(Err(cause)) if must_register => Some(cause.clone()),
            Some(_) => None,
        }));
        if let Some(registered) = registered {
            self.type_checks.update(if role.leads() { &reports } else { &[] }, &facts).await;
            failures.extend(self.publish(reports, catalog, &registered).await);
            failures.extend(registered.err());
        }
        for cause in failures.difference(&self.failures) {
            tracing::error!(cause, "retrying");
        }
        self.failures = failures;
        let owes_write =
            role.leads() && self.registration.as_ref().is_some_and(Registration::owes_write);
        !self.failures.is_empty() || wanted.has_leftovers || owes_write
    }

    /// At the start of a term, catches up with what earlier leaders wrote.
    async fn take_over(&mut self, role: Role) -> Result<(), Error> {
        if role.leads() && *self.prepared.borrow() != role {
            self.inventory =
                Inventory::load(&self.installation.client, &self.installation.namespace).await?;
            let vacancy = self.context.handover.lock().vacancy;
            self.inventory.unattended_since = self.installation.unattended_since(role, vacancy);
            self.registration.iter_mut().for_each(Registration::forget);
            self.context.published.send_replace(None);
        }
        Ok(())
    }

    fn put_in_force(&mut self, definitions: Definitions) -> Arc<LiveCluster> {
        let current = match &self.facts {
            Some(facts) if facts.catalog.definitions.is_same(&definitions) => return facts.clone(),
            Some(facts) => facts,
            None => &LiveCluster::new(self.installation.clone(), self.index.clone()),
        };
        let facts =
            Arc::new(current.with_catalog(Catalog::new(definitions).succeeding(&current.catalog)));
        self.context.frontend.reviews.decide_with(Decider::Cluster(facts.clone()));
        super::log_catalog(&facts.catalog);
        self.facts.insert(facts).clone()
    }

    /// `None` while something is still being read: registering now could drop a kind's rule.
    async fn register(&mut self, catalog: &Catalog) -> Result<Option<()>, Error> {
        let mut resources = Vec::new();
        for state in catalog.tracked.keys().map(|kind| self.watches.of_parents(kind)) {
            match (state.health, state.resource) {
                (Health::Starting, None) => return Ok(None),
                (Health::NotInstalled, _) => {}
                (_, resource) => resources.extend(resource),
            }
        }
        let (tls, Some(registration)) = (&self.context.frontend.tls, &mut self.registration) else {
            return Ok(Some(()));
        };
        let (is_serving, bundle) = (tls.is_serving(), tls.bundle.borrow().clone());
        if !is_serving
            || !registration.update(&self.installation, catalog, &resources, &bundle).await?
        {
            return Ok(None);
        }
        self.context.published.send_modify(|published| {
            published.take_if(|(known, _)| *known != bundle);
            published.get_or_insert((bundle, Instant::now()));
        });
        Ok(Some(()))
    }

    /// Returns what failed.
    async fn publish(
        &self,
        reports: Vec<Report>,
        catalog: &Catalog,
        registered: &Result<(), String>,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        // An alert needs a series to watch.
        let mut not_in_force = BTreeMap::from([("Invalid".to_owned(), 0)]);
        for report in reports.into_iter().filter_map(|report| self.complete(report, registered)) {
            if let Some(reason) = report.readiness.reason() {
                *not_in_force.entry(reason.to_owned()).or_default() += 1;
            }
            let mut fields = match self.census(&report) {
                Some(census) => json!(census),
                None => json!({"audit": self.audit_status(&report, &catalog.definitions)}),
            };
            fields["typeChecking"] = json!(self.type_checks.status(&report));
            if self.role().leads()
                && let Err(cause) = report.publish(&self.installation.client, fields).await
            {
                failures.push(format!("cannot write a status: {cause}"));
            }
        }
        self.context.gauges.not_in_force.set(not_in_force.into_iter());
        failures
    }

    fn update_gauges(&self, catalog: &Catalog) {
        let gauges = &self.context.gauges;
        let watches = self.watches.health().map(|(kind, health)| (kind.kind.as_str(), health));
        gauges.watches.set(
            watches
                .chain(self.stored.health().map(|(kind, health)| (kind as &str, health)))
                .map(|(kind, health)| (kind.to_owned(), health.is_complete().into())),
        );
        let trackers = if self.role().leads() { &*catalog.definitions.trackers } else { &[] };
        gauges.failing.set(trackers.iter().map(|tracker| {
            let count = self.controller.failing_parents(&tracker.name);
            (tracker.name.to_string(), count.try_into().unwrap_or(i64::MAX))
        }));
    }
}

/// The loop writes from when a term is prepared until the moment that it ends.
pub(super) async fn lead_each_term(
    controller: &Controller,
    mut role: watch::Receiver<Role>,
    mut prepared: watch::Receiver<Role>,
) {
    let now = role.clone();
    while let Ok(term) =
        prepared.wait_for(|term| term.leads() && *term == *now.borrow()).await.map(|term| *term)
    {
        tokio::select! {
            biased;
            _ = role.wait_for(|role| *role != term) => {}
            () = controller.lead() => {}
        }
    }
}
