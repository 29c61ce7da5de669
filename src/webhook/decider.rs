//! From a body to a decision, on whichever thread keeps other reviews from waiting.
//!
//! Nearly all reviews take microseconds, and are decided where they arrive. One that is large, or
//! outruns its [`Allowance`], goes to a thread of its own, of which few run at once.

use std::{num::NonZero, sync::Arc};

use axum::{
    body::Bytes,
    http::{StatusCode, Uri},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::body::Refused;
use crate::{
    admission::{Answers, Call, Catalog, Decision, Lookup, Offline, Phase},
    api::review::{self, Request},
    cel::Allowance,
    cluster::Facts,
};

/// Each is about a millisecond's work.
const LIGHT_COST: u64 = 100_000;
const LIGHT_BYTES: usize = 128 << 10;
/// Each may hold some 200 MB, for the two most fragmented objects that are accepted.
const MOST_THREADS: usize = 2;

/// The definitions in force, with the source of their facts.
pub(crate) enum Decider {
    Standalone(Box<Offline>),
    Cluster(Arc<Facts>),
}

/// Permits for heavy work.
pub(super) struct Threads(Arc<Semaphore>);

/// One call of the webhook.
pub(super) struct Question {
    pub(super) decider: Arc<Decider>,
    pub(super) phase: Phase,
    pub(super) uri: Uri,
    /// Until when it may wait for facts, or for a thread.
    pub(super) deadline: Instant,
}

struct Progress {
    question: Question,
    request: Request,
    now: jiff::Timestamp,
    fetched: Answers,
}

impl Decider {
    fn catalog(&self) -> &Catalog {
        match self {
            Self::Standalone(offline) => &offline.catalog,
            Self::Cluster(facts) => &facts.catalog,
        }
    }
}

impl Threads {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self(Arc::new(Semaphore::new(cores.min(MOST_THREADS))))
    }

    async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refused> {
        let Ok(Ok(permit)) = timeout_at(deadline, self.0.clone().acquire_owned()).await else {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                "too many large or costly reviews are waiting".to_owned(),
            ));
        };
        let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        done.map_err(|_| panicked())
    }
}

pub(super) fn panicked() -> Refused {
    (StatusCode::INTERNAL_SERVER_ERROR, "Lanyard panicked, which is a bug".to_owned())
}

impl Question {
    pub(super) async fn decide(
        self,
        body: Bytes,
        threads: &Threads,
    ) -> Result<(Request, Decision), Refused> {
        let (deadline, mut is_heavy) = (self.deadline, body.len() > LIGHT_BYTES);
        let start = move || Progress::start(self, &body).map(Progress::first_try);
        let (mut progress, mut attempt) =
            if is_heavy { threads.run(deadline, start).await? } else { start() }?;
        loop {
            match (attempt, &*progress.question.decider) {
                (Some(Ok(decision)), _) => return Ok((progress.request, decision)),
                (Some(Err(lookups)), Decider::Cluster(facts)) => {
                    // Boxed, or every review would carry room for it.
                    let answers =
                        Box::pin(facts.fetch_all(lookups, &progress.request.user_info, deadline))
                            .await;
                    progress.fetched.extend(answers);
                }
                _ => is_heavy = true,
            }
            (progress, attempt) = if is_heavy {
                let in_full = move || (progress.attempt(None), progress);
                threads
                    .run(deadline, in_full)
                    .await
                    .map(|(attempt, progress)| (progress, Some(attempt)))?
            } else {
                progress.first_try()
            };
        }
    }
}

type Attempt = Result<Decision, Vec<Lookup>>;

impl Progress {
    fn start(question: Question, body: &[u8]) -> Result<Box<Self>, Refused> {
        let request = if question.decider.catalog().needs_managed_fields(question.phase) {
            review::read(body)
        } else {
            review::read_without_managed_fields(body)
        };
        let request = request.map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))?;
        Ok(Box::new(Self {
            question,
            request,
            now: jiff::Timestamp::now(),
            fetched: Answers::new(),
        }))
    }

    /// `None` if it turns out not to be light.
    fn first_try(self: Box<Self>) -> (Box<Self>, Option<Attempt>) {
        let allowance = Allowance::new(LIGHT_COST);
        let attempt = self.attempt(Some(&allowance));
        (self, (!allowance.has_run_out()).then_some(attempt))
    }

    fn attempt(&self, allowance: Option<&Allowance>) -> Attempt {
        let Question { decider, phase, uri, .. } = &self.question;
        let lane = uri.path().split('/').nth(2);
        let call = Call { phase: *phase, lane, request: &self.request, now: self.now, allowance };
        match &**decider {
            Decider::Standalone(offline) => Ok(offline.decide(call)),
            Decider::Cluster(facts) => facts.catalog.decide(call, &**facts, &self.fetched),
        }
    }
}
