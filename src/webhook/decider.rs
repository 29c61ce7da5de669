//! From a body to a decision, on whichever thread keeps other reviews from waiting.
//!
//! Nearly all reviews take microseconds, and are decided where they arrive. One that is large, or
//! outruns its [`Allowance`], goes to a thread of its own, of which few run at once.

use std::{num::NonZero, sync::Arc};

use axum::{body::Bytes, http::StatusCode};
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::body::Refused;
use crate::{
    admission::{Answers, Catalog, Decision, Lookup, Offline, Phase, ReviewInput, Route},
    api::{
        self,
        review::{self, Request},
    },
    cel::Allowance,
    cluster::LiveCluster,
};

/// Each is about a millisecond's work.
const LIGHT_COST: u64 = 100_000;
const LIGHT_BYTES: usize = 128 << 10;
/// Each may hold some 200 MB, for the two most fragmented objects that are accepted.
const MOST_THREADS: usize = 2;

/// The definitions in force, with the source of their facts.
pub(crate) enum Decider {
    Standalone(Box<Offline>),
    Cluster(Arc<LiveCluster>),
}

/// Permits for heavy work.
pub(super) struct Threads(Arc<Semaphore>);

/// One call of the webhook.
pub(super) struct Question {
    pub(super) decider: Arc<Decider>,
    pub(super) phase: Phase,
    pub(super) route: Option<Route>,
    pub(super) body: Bytes,
    /// Until when it may wait for facts, or for a thread.
    pub(super) deadline: Instant,
}

struct Progress {
    question: Question,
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
    /// The request comes back without its objects.
    pub(super) async fn decide(self, threads: &Threads) -> Result<(Request, Decision), Refused> {
        let (deadline, mut is_heavy) = (self.deadline, self.body.len() > LIGHT_BYTES);
        let mut progress =
            Progress { question: self, now: jiff::Timestamp::now(), fetched: Answers::new() };
        loop {
            let step;
            (step, progress) = if is_heavy {
                Box::pin(threads.run(deadline, move || (progress.attempt(None), progress))).await?
            } else {
                (progress.attempt(Some(&Allowance::new(LIGHT_COST))), progress)
            };
            match (step?, &*progress.question.decider) {
                (Some((request, Ok(decision))), _) => return Ok((request, decision)),
                (Some((Request { user_info, .. }, Err(lookups))), Decider::Cluster(facts)) => {
                    // Boxed, or every review would carry room for it.
                    progress
                        .fetched
                        .extend(Box::pin(facts.fetch_all(lookups, &user_info, deadline)).await);
                }
                _ => is_heavy = true,
            }
        }
    }
}

type Attempt = Result<Decision, Vec<Lookup>>;

impl Progress {
    /// `None` if it takes more than the allowance.
    ///
    /// Each attempt reads the body anew. Its objects may take eighty times the memory, and so are
    /// never held while a review waits.
    fn attempt(
        &self,
        allowance: Option<&Allowance>,
    ) -> Result<Option<(Request, Attempt)>, Refused> {
        let Question { decider, phase, route, body, .. } = &self.question;
        let request = if decider.catalog().needs_managed_fields(*phase, body) {
            review::read(body)
        } else {
            review::read_without_managed_fields(body)
        };
        let request = request.map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))?;
        // Checking a policy means compiling it.
        if allowance.is_some() && request.kind.group == api::GROUP {
            return Ok(None);
        }
        let input = ReviewInput {
            phase: *phase,
            route: route.as_ref(),
            request: &request,
            now: self.now,
            allowance,
        };
        let attempt = match &**decider {
            Decider::Standalone(offline) => Ok(offline.decide(input)),
            Decider::Cluster(facts) => facts.catalog.decide(input, &**facts, &self.fetched),
        };
        let request = Request {
            object: Value::Null,
            old_object: Value::Null,
            options: Value::Null,
            ..request
        };
        Ok((!allowance.is_some_and(Allowance::has_run_out)).then_some((request, attempt)))
    }
}
