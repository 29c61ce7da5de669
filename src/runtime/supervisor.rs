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
    api::{TypeRef, hook::Attachment},
    cluster::{
        Client, Endpoint, Error, Facts, Health, Installation, Record, Registration, SharedIndex,
    },
    reconcile::{Embedded, Loop, Pacing, Wanted, Watches},
    tracking::{Action, Feed, Side, Tracker},
    webhook::Decider,
};

/// How soon a pass follows one that left something undone.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_SYNC: &str = "waiting for the first sync";
/// Counts change with every parent, so their status writes are merged over this long.
const TALLY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    installation: Arc<Installation>,
    frontend: Frontend,
    changed: Arc<Notify>,
    stored: Stored,
    index: SharedIndex,
    reconciler: Arc<Loop>,
    watches: Watches,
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
        pacing: Pacing,
        embedded: Embedded,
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
        let reconciler = Loop::new(
            installation.clone(),
            index.clone(),
            pacing,
            embedded,
            &mut frontend.admin.registry.lock(),
        );
        Ok(Self {
            stored: Stored::watch(&client, &changed),
            watches: Watches::new(reconciler.clone(), changed.clone()),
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
        // The queue stays empty until a pass knows every Tracker, and starts the watches.
        let reconciler = self.reconciler.clone();
        let supervising = async {
            loop {
                let definitions = from_files.borrow_and_update().clone();
                let is_unfinished = self.pass(&definitions).await;
                let tallied = async {
                    reconciler.tallied.notified().await;
                    sleep(TALLY_DELAY).await;
                };
                tokio::select! {
                () = self.changed.notified() => {}
                Ok(()) = from_files.changed() => {}
                () = tallied => {}
                () = sleep(RETRY_INTERVAL), if is_unfinished => {}
                }
            }
        };
        tokio::select! {
        () = reconciler.work() => {}
        () = supervising => {}
        }
    }

    /// Returns whether something is left that no event will announce.
    async fn pass(&mut self, from_files: &Definitions) -> bool {
        let Some(Merged { definitions, unusable, reports }) = self.stored.merge_with(from_files)
        else {
            self.update_readiness(self.stored.health().iter().find_map(obstacle));
            return false;
        };
        let facts = self.put_in_force(definitions);
        let catalog = &facts.catalog;
        let (wanted, has_leftovers) = self.update_record(catalog, unusable);
        let mut failures = BTreeSet::new();
        if let Err(cause) = self.record.save(&self.installation).await {
            failures.insert(format!("cannot record the tracked kinds: {cause}"));
        }
        self.watches.follow(&wanted).await;

        if let Some(registered) = self.register(catalog).await {
            let registered =
                registered.map_err(|cause| format!("cannot register the webhooks: {cause}"));
            self.update_readiness(registered.clone().err().or_else(|| self.unsynced(&wanted)));
            for report in
                reports.into_iter().filter_map(|report| self.complete(report, &registered))
            {
                let census = report.census(&self.index, &self.reconciler);
                if let Err(cause) = report.publish(&self.installation.client, census.as_ref()).await
                {
                    failures.insert(format!("cannot write a status: {cause}"));
                }
            }
            failures.extend(registered.err());
        }
        for cause in failures.difference(&self.failures) {
            tracing::error!(cause, "retrying");
        }
        self.failures = failures;
        !self.failures.is_empty() || has_leftovers
    }

    /// One Tracker's kind that cannot be listed does not keep all the others from serving. Without
    /// the labelled Secrets, though, hardly any of them works.
    fn unsynced(&self, wanted: &Wanted) -> Option<String> {
        let parents =
            wanted.parents.keys().map(|kind| (self.watches.of_parents(kind).health, false));
        let feeds = wanted
            .feeds
            .iter()
            .map(|feed| (self.watches.of_feed(feed), feed.is_tracked() && feed.kind.is_secret()));
        let mut pending = feeds
            .chain(parents)
            .filter(|(health, is_essential)| *is_essential || *health == Health::Starting);
        pending.find_map(|(health, _)| obstacle(&health))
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

    /// Returns what to watch, and whether some of that is only to clean up after a Tracker.
    fn update_record(&mut self, catalog: &Catalog, unusable: BTreeSet<Arc<str>>) -> (Wanted, bool) {
        let trackers = &catalog.definitions.trackers;
        let mut wanted = Wanted { unusable, ..Wanted::default() };
        for tracker in trackers {
            self.record.add(tracker);
            wanted.parents.entry(tracker.parent.clone()).or_default().current.push(tracker.clone());
            wanted.feeds.extend(tracker.feeds());
        }
        wanted.feeds.extend(self.index.read().selected_feeds().cloned());
        let has_left = |name: &str, side, kind: &TypeRef| {
            let marks_it = |tracker: &Tracker| match side {
                Side::Parent => tracker.parent == *kind,
                Side::Related => tracker.labelled_kinds().any(|labelled| labelled == *kind),
            };
            !wanted.unusable.contains(name)
                && !trackers.iter().any(|tracker| *tracker.name == *name && marks_it(tracker))
        };
        let is_clean = |name: &str, side, kind: &TypeRef| {
            let health = match side {
                Side::Parent => self.watches.of_parents(kind).health,
                Side::Related => self.watches.of_feed(&Feed::tracked(kind)),
            };
            health.is_complete() && !self.index.read().has_marks_of(name, side, kind)
        };
        self.record
            .retain(|name, side, kind| !(has_left(name, side, kind) && is_clean(name, side, kind)));
        let leftovers: Vec<_> =
            self.record.iter().filter(|(name, side, kind)| has_left(name, *side, kind)).collect();
        for (name, side, kind) in &leftovers {
            if *side == Side::Related {
                wanted.feeds.insert(Feed::tracked(kind));
            } else {
                let watched = wanted
                    .parents
                    .keys()
                    .find(|other| other.is_same_kind(kind))
                    .unwrap_or(kind)
                    .clone();
                wanted.parents.entry(watched).or_default().former.push((*name).into());
            }
        }
        (wanted, !leftovers.is_empty())
    }

    /// `None` while a kind is still being discovered: registering now would drop its rule.
    async fn register(&mut self, catalog: &Catalog) -> Option<Result<(), Error>> {
        let mut resources = Vec::new();
        for state in catalog.tracked.keys().map(|kind| self.watches.of_parents(kind)) {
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
    fn complete(&self, mut report: Report, registered: &Result<(), String>) -> Option<Report> {
        if report.readiness != Readiness::Ready {
            return Some(report);
        }
        if let Some(tracker) = &report.tracker {
            let (parent, mut health) =
                (&tracker.parent, self.watches.of_parents(&tracker.parent).health);
            if health == Health::Synced {
                // A related kind that is not installed just has no objects.
                let mut feeds = tracker.feeds().into_iter().map(|feed| self.watches.of_feed(&feed));
                health = feeds.find(|health| !health.is_complete()).unwrap_or(health);
            }
            let mut owned = tracker.attachments().iter().map(Attachment::type_ref);
            let awaited =
                owned.find(|kind| self.watches.of_feed(&Feed::owned(kind)) == Health::NotInstalled);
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
