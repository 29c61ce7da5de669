//! Repeating the audit on the leader.
//!
//! It has a thread and a connection of its own, so that neither judging nor reading a list takes
//! time from the threads that serve reviews.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::pass::{self, Order, Outcome};
use crate::{
    admission::Definitions,
    api::AuditStatus,
    cluster::{Backoff, Client, Connection, Error, Installation, Resource, Role, openreports},
    definitions::with_rule_to_add,
};

/// A pass waits until the definitions have been left alone this long, but no longer than the second.
const SETTLING: Duration = Duration::from_secs(1);
const LONGEST_SETTLING: Duration = Duration::from_secs(10);
/// After so many in a row, a pass runs to its end, so that constant changes still get results.
const MAX_INTERRUPTIONS: usize = 3;
/// With more reports to write, a pass gives its counts first, and the next one writes the rest.
const PROMPT_WRITES: usize = 200;
/// The wait after a pass that had problems. It doubles, up to the interval.
const FIRST_RETRY: Duration = Duration::from_secs(10);
/// How often, at least, it looks for report CRDs that are not installed.
const LONGEST_DISCOVERY_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Schedule {
    pub(crate) connection: Connection,
    pub(crate) interval: Duration,
    /// Admission never sees their objects, so no policy would hit them.
    pub(crate) exempt_namespaces: BTreeSet<String>,
}

/// What the last pass of this term found.
#[derive(Default)]
pub(crate) struct Results {
    /// What it judged by.
    pub(crate) definitions: Definitions,
    pub(crate) policies: BTreeMap<String, AuditStatus>,
}

struct Input {
    definitions: Definitions,
    /// What the stored policies' statuses say, which outlasts a leader.
    stored: BTreeMap<String, AuditStatus>,
}

/// The handle of the audit's thread, which ends when this is dropped.
pub(crate) struct BackgroundAudit {
    input: watch::Sender<Option<Input>>,
    pub(crate) results: watch::Receiver<Arc<Results>>,
}

impl BackgroundAudit {
    pub(crate) fn spawn(schedule: Schedule, role: watch::Receiver<Role>) -> std::io::Result<Self> {
        let ((input, given), (found, results)) =
            (watch::channel(None), watch::channel(Arc::default()));
        // Built on its thread, because a runtime must not be dropped inside another.
        std::thread::Builder::new().name("audit".to_owned()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    let mut worker = Worker { schedule, input: given, results: &found };
                    tokio::select! {
                        () = found.closed() => {}
                        () = worker.lead_each_term(role) => {}
                    }
                }),
                Err(cause) => tracing::error!(cause = cause.to_string(), "cannot audit"),
            }
        })?;
        Ok(Self { input, results })
    }

    /// Starts a pass if a policy or exception has changed. A changed status starts none.
    pub(crate) fn follow(&self, in_force: &Definitions, stored: BTreeMap<String, AuditStatus>) {
        let mut definitions = in_force.clone();
        definitions.trackers.retain(|tracker| {
            in_force.bindings.iter().any(|binding| binding.tracker() == Some(&*tracker.name))
        });
        self.input.send_if_modified(|input| {
            let is_same = input.as_ref().is_some_and(|it| it.definitions.is_same(&definitions));
            *input = Some(Input { definitions, stored });
            !is_same
        });
    }
}

struct Worker<'a> {
    schedule: Schedule,
    /// `None` until the definitions are known.
    input: watch::Receiver<Option<Input>>,
    results: &'a watch::Sender<Arc<Results>>,
}

impl Worker<'_> {
    async fn lead_each_term(&mut self, mut role: watch::Receiver<Role>) {
        while let Ok(term) = role.wait_for(|role| role.leads()).await.map(|term| *term) {
            tokio::select! {
                biased;
                _ = role.wait_for(|role| *role != term) => {}
                () = self.lead() => {}
            }
            self.results.send_replace(Arc::default());
            if role.has_changed().is_err() {
                return;
            }
        }
    }

    /// Starts over if it cannot connect, and after a panic.
    async fn lead(&mut self) {
        loop {
            if let Ok(Err(cause)) = AssertUnwindSafe(self.repeat()).catch_unwind().await {
                tracing::error!(cause = cause.to_string(), "cannot audit");
            }
            sleep(FIRST_RETRY).await;
        }
    }

    async fn repeat(&mut self) -> Result<(), Error> {
        let client = Client::patient(&self.schedule.connection).await?;
        let installation = Arc::new(Installation::visitor(client.clone())?);
        let mut interruptions = 0;
        let mut retry = Backoff::growing(FIRST_RETRY, 2, self.schedule.interval);
        let mut max_writes = PROMPT_WRITES;
        let mut said = BTreeSet::new();
        loop {
            let (definitions, earlier) = self.settled_input().await;
            let (start, now) = (Instant::now(), Timestamp::now());
            let discovered = openreports::installed(&client).await;
            let report_kinds = discovered.as_deref().unwrap_or_default();
            let order = Order {
                installation: &installation,
                definitions: &definitions,
                exempt_namespaces: &self.schedule.exempt_namespaces,
                earlier,
                report_kinds,
                max_writes,
                now,
            };
            let mut outcome = tokio::select! {
                            outcome = Box::pin(pass::run(order)) => outcome,
                            Ok(()) = self.input.changed(), if interruptions < MAX_INTERRUPTIONS => {
                                interruptions += 1;
            max_writes = PROMPT_WRITES;
                                continue;
                            }
                        };
            interruptions = 0;
            outcome.reports.first_failure =
                outcome.reports.first_failure.or(discovered.clone().err());
            said = log(&outcome, start.elapsed(), &said);
            let expiry = until_next_expiry(&definitions, now);
            self.results
                .send_replace(Arc::new(Results { definitions, policies: outcome.policies }));
            if outcome.reports.is_behind {
                max_writes = usize::MAX;
                continue;
            }
            max_writes = PROMPT_WRITES;
            let wait = if said.is_empty() {
                retry.reset();
                self.schedule.interval
            } else {
                retry.next_delay()
            };
            tokio::select! {
                () = sleep(wait.min(expiry)) => {}
                Ok(()) = self.input.changed() => {}
                () = until_more_installed(&client, report_kinds) => {}
            }
        }
    }

    /// The definitions, and each policy's earlier results.
    async fn settled_input(&mut self) -> (Definitions, BTreeMap<String, AuditStatus>) {
        loop {
            let settling =
                async { while let Ok(Ok(())) = timeout(SETTLING, self.input.changed()).await {} };
            let _ = timeout(LONGEST_SETTLING, settling).await;
            if let Some(Input { definitions, stored }) = &*self.input.borrow_and_update() {
                let mut earlier = self.results.borrow().policies.clone();
                earlier.extend(stored.clone());
                return (definitions.clone(), earlier);
            }
            sleep(SETTLING).await;
        }
    }
}

/// Returns the pass's problems. It logs those that have not been `said`.
fn log(outcome: &Outcome, took: Duration, said: &BTreeSet<String>) -> BTreeSet<String> {
    let Outcome { policies, objects, reports } = outcome;
    let mut problems: BTreeSet<_> = policies.values().flat_map(|it| it.problems.clone()).collect();
    problems.extend(
        reports.first_failure.iter().map(|cause| {
            with_rule_to_add(format!("cannot keep the reports: {cause}"), "get, list")
        }),
    );
    for cause in problems.difference(said) {
        tracing::warn!(cause, "the audit is incomplete");
    }
    tracing::info!(
        objects,
        violations = policies.values().filter_map(|it| it.violations).sum::<usize>(),
        reports_written = reports.writes,
        reports_behind = reports.is_behind,
        seconds = took.as_secs_f32(),
        "audited"
    );
    problems
}

/// The time left to the first exception that still held at `judged`.
fn until_next_expiry(definitions: &Definitions, judged: Timestamp) -> Duration {
    let times = definitions.exceptions.iter().filter_map(|exception| exception.expires);
    times.filter(|time| *time > judged).min().map_or(Duration::MAX, |time| {
        Timestamp::now().duration_until(time).try_into().unwrap_or_default()
    })
}

async fn until_more_installed(client: &Client, known: &[Resource]) {
    let mut backoff = Backoff::up_to(LONGEST_DISCOVERY_PAUSE);
    while known.len() < openreports::KINDS.len() {
        backoff.wait().await;
        if openreports::installed(client).await.is_ok_and(|now| now.len() > known.len()) {
            return;
        }
    }
    pending::<()>().await;
}
