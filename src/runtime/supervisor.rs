//! Keeping the webhook, the watches, the registration and the statuses in step with the definitions.
//!
//! It is level-triggered like the loop: whatever changed, one pass compares everything.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::{
    Frontend,
    status::{Readiness, Report},
    stored::{Merged, Stored},
};
use crate::{
    admission::{Catalog, Definitions},
    api::TypeRef,
    cluster::{
        Client, Endpoint, Error, Facts, Health, Installation, Record, Registration, SharedIndex,
    },
    reconcile::{Loop, ParentWatches},
    webhook::Decider,
};

/// How soon a pass follows one that left something undone.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_SYNC: &str = "waiting for the first sync";

pub(super) struct Supervisor {
    installation: Arc<Installation>,
    frontend: Frontend,
    changed: Arc<Notify>,
    stored: Stored,
    index: SharedIndex,
    reconciler: Arc<Loop>,
    parents: ParentWatches,
    /// `None` until the first definitions are known.
    facts: Option<Arc<Facts>>,
    record: Record,
    registration: Option<Registration>,
    was_ready: bool,
    /// What failed in the last pass, so that a lasting failure is logged once.
    failures: BTreeSet<String>,
}

impl Supervisor {
    /// Waits out an API server that is away, but not one that says no.
    pub(super) async fn start(
        client: Client,
        namespace: &str,
        endpoint: Option<Endpoint>,
        frontend: Frontend,
    ) -> Result<Self, Error> {
        let open = async || {
            let installation = Installation::open(client.clone(), namespace).await?;
            Ok::<_, Error>((Record::load(&installation).await?, Arc::new(installation)))
        };
        frontend.admin.set_not_ready("waiting for the API server");
        let mut reported = None;
        let (record, installation) = loop {
            match open().await {
                Err(cause) if cause.is_transient() => {
                    if reported.replace(cause.clone()).as_ref() != Some(&cause) {
                        tracing::warn!(cause = cause.to_string(), "waiting for the API server");
                    }
                    sleep(RETRY_INTERVAL).await;
                }
                outcome => break outcome?,
            }
        };
        tracing::info!(user = installation.user, namespace, "connected");
        frontend.admin.set_not_ready(FIRST_SYNC);
        let (changed, index) = (Arc::<Notify>::default(), SharedIndex::default());
        let reconciler =
            Loop::new(installation.clone(), index.clone(), &mut frontend.admin.registry.lock());
        Ok(Self {
            stored: Stored::watch(&client, &changed),
            parents: ParentWatches::new(reconciler.clone(), changed.clone()),
            registration: endpoint.map(Registration::new),
            installation,
            frontend,
            changed,
            index,
            reconciler,
            facts: None,
            record,
            was_ready: false,
            failures: BTreeSet::new(),
        })
    }

    pub(super) async fn run(mut self, mut from_files: watch::Receiver<Definitions>) {
        let (health, mut secrets) = watch::channel(Health::Starting);
        // Until every Tracker is known, the loop would take their labels for leftovers.
        while self.facts.is_none() {
            self.changed.notified().await;
            let definitions = from_files.borrow_and_update().clone();
            self.pass(&definitions, &Health::Starting).await;
        }
        let reconciling = self.reconciler.clone().run(health);
        let supervising = async {
            loop {
                let definitions = from_files.borrow_and_update().clone();
                let health = secrets.borrow_and_update().clone();
                let is_unfinished = self.pass(&definitions, &health).await;
                tokio::select! {
                    () = self.changed.notified() => {}
                    Ok(()) = from_files.changed() => {}
                    Ok(()) = secrets.changed() => {}
                    () = sleep(RETRY_INTERVAL), if is_unfinished => {}
                }
            }
        };
        tokio::select! {
            () = reconciling => {}
            () = supervising => {}
        }
    }

    /// Returns whether something is left that no event will announce.
    async fn pass(&mut self, from_files: &Definitions, secrets: &Health) -> bool {
        let Some(Merged { definitions, unusable, reports }) = self.stored.merge_with(from_files)
        else {
            self.update_readiness(self.stored.health().iter().find_map(obstacle));
            return false;
        };
        let facts = self.put_in_force(definitions);
        let catalog = &facts.catalog;
        let leftovers = self.update_record(catalog, &unusable);
        let mut failures = BTreeSet::new();
        if let Err(cause) = self.record.save(&self.installation).await {
            failures.insert(format!("cannot record the tracked kinds: {cause}"));
        }
        let mut kinds = catalog.tracked.clone();
        for kind in &leftovers {
            if !kinds.keys().any(|other| other.is_same_kind(kind)) {
                kinds.insert(kind.clone(), Vec::new());
            }
        }
        self.parents.follow(&kinds, &unusable).await;

        if let Some(registered) = self.register(catalog).await {
            let registered =
                registered.map_err(|cause| format!("cannot register the webhooks: {cause}"));
            let is_listing = |kind| self.parents.state(kind).health == Health::Starting;
            let listing = catalog.tracked.keys().any(is_listing).then(|| FIRST_SYNC.to_owned());
            self.update_readiness(registered.clone().err().or(obstacle(secrets)).or(listing));
            for report in
                reports.into_iter().filter_map(|report| self.complete(report, secrets, &registered))
            {
                if let Err(cause) = report.publish(&self.installation.client).await {
                    failures.insert(format!("cannot write a status: {cause}"));
                }
            }
            failures.extend(registered.err());
        }
        for cause in failures.difference(&self.failures) {
            tracing::error!(cause, "retrying");
        }
        self.failures = failures;
        !self.failures.is_empty() || !leftovers.is_empty()
    }

    /// Readiness is not taken back: stale caches answer reviews better than no webhook does.
    fn update_readiness(&mut self, obstacle: Option<String>) {
        match obstacle {
            _ if self.was_ready => {}
            Some(obstacle) => self.frontend.admin.set_not_ready(&obstacle),
            None => {
                self.was_ready = true;
                self.frontend.admin.set_ready();
            }
        }
    }

    fn put_in_force(&mut self, definitions: Definitions) -> Arc<Facts> {
        let current = match &self.facts {
            Some(facts) if facts.catalog.definitions.is_same(&definitions) => return facts.clone(),
            Some(facts) => facts,
            None => &Facts::new(self.installation.clone(), self.index.clone()),
        };
        let facts = Arc::new(current.with_catalog(Catalog::new(definitions)));
        self.frontend.reviews.decide_with(Decider::Cluster(facts.clone()));
        super::log_catalog(&facts.catalog);
        self.facts.insert(facts).clone()
    }

    /// Returns the kinds that may still have marks of a Tracker that has left them.
    fn update_record(&mut self, catalog: &Catalog, unusable: &BTreeSet<Arc<str>>) -> Vec<TypeRef> {
        let trackers = &catalog.definitions.trackers;
        for tracker in trackers {
            self.record.add(&tracker.name, &tracker.parent);
        }
        let has_left = |name: &str, kind: &TypeRef| {
            !unusable.contains(name)
                && !trackers.iter().any(|tracker| *tracker.name == *name && tracker.parent == *kind)
        };
        let is_clean = |name: &str, kind: &TypeRef| {
            self.parents.state(kind).health.is_complete()
                && !self.index.read().has_marks_of(name, kind)
        };
        self.record.retain(|name, kind| !(has_left(name, kind) && is_clean(name, kind)));
        self.record
            .iter()
            .filter(|(name, kind)| has_left(name, kind))
            .map(|(_, kind)| kind.clone())
            .collect()
    }

    /// `None` while a kind is still being discovered: registering now would drop its rule.
    async fn register(&mut self, catalog: &Catalog) -> Option<Result<(), Error>> {
        let mut resources = Vec::new();
        for state in catalog.tracked.keys().map(|kind| self.parents.state(kind)) {
            match (state.health, state.resource) {
                (Health::Starting, None) => return None,
                (Health::NotInstalled, _) => {}
                (_, resource) => resources.extend(resource),
            }
        }
        Some(match &mut self.registration {
            Some(registration) => {
                registration.update(&self.installation, catalog, &resources).await
            }
            None => Ok(()),
        })
    }

    /// Adds what only the running system knows. `None` if that is not known yet.
    fn complete(
        &self,
        mut report: Report,
        secrets: &Health,
        registered: &Result<(), String>,
    ) -> Option<Report> {
        if report.readiness != Readiness::Ready {
            return Some(report);
        }
        if let Some(parent) = report.tracker.as_ref().map(|tracker| &tracker.parent) {
            let parents = self.parents.state(parent).health;
            report.readiness = match if parents == Health::Synced { secrets } else { &parents } {
                Health::Starting => return None,
                Health::Synced => Readiness::Ready,
                Health::NotInstalled => Readiness::not_ready(
                    "KindNotInstalled",
                    format!("waiting for the cluster to serve {parent}"),
                ),
                Health::Failed(cause) => Readiness::not_ready("WatchFailed", cause),
            };
        }
        if let (Readiness::Ready, Err(failure)) = (&report.readiness, registered) {
            report.readiness = Readiness::not_ready("RegistrationFailed", failure);
        }
        Some(report)
    }
}

fn obstacle(watch: &Health) -> Option<String> {
    match watch {
        Health::Starting => Some(FIRST_SYNC.to_owned()),
        Health::Failed(cause) => Some(format!("{FIRST_SYNC}: {cause}")),
        Health::Synced | Health::NotInstalled => None,
    }
}
