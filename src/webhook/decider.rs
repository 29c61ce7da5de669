//! From a body to a decision, on whichever thread keeps other reviews from waiting.
//!
//! Nearly all reviews take microseconds, and are decided where they arrive. One that is large, or
//! outruns its [`Allowance`], goes to a thread of its own, of which few run at once: only one,
//! if it may take much memory.

use std::sync::Arc;

use http::StatusCode;
use hyper::body::Bytes;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::body::Refused;
use crate::{
    admission::{Catalog, Decision, Lookups, Offline, Phase, ReviewInput, Route},
    api::{
        self,
        review::{self, Request},
    },
    cel::Allowance,
    cluster::{LiveCluster, until_answered},
    compact::Compact,
};

/// Each is about a millisecond's work.
const LIGHT_COST: u64 = 100_000;
const LIGHT_BYTES: usize = 128 << 10;
const MOST_THREADS: u32 = 2;
/// A review that may take more memory than this has no other heavy one beside it.
const SHARED_MEMORY: usize = 32 << 20;

/// The definitions in force, with the source of their facts.
pub(crate) enum Decider {
    Standalone(Box<Offline>),
    Cluster(Arc<LiveCluster>),
}

/// Permits for heavy work.
pub(super) struct Threads {
    permits: Arc<Semaphore>,
    count: u32,
}

/// One call of the webhook.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) decider: Arc<Decider>,
    pub(super) phase: Phase,
    pub(super) route: Option<Route>,
    pub(super) body: Bytes,
    pub(super) now: jiff::Timestamp,
    /// Until when it may wait for facts, or for a thread.
    pub(super) deadline: Instant,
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
        let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        let count = if has_cores { MOST_THREADS } else { 1 };
        Self { permits: Arc::new(Semaphore::new(count as usize)), count }
    }

    async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        memory: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refused> {
        let wanted = if memory > SHARED_MEMORY { self.count } else { 1 };
        let Ok(Ok(permit)) =
            timeout_at(deadline, self.permits.clone().acquire_many_owned(wanted)).await
        else {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                "too many large or costly reviews are waiting".to_owned(),
            ));
        };
        let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        done.map_err(|_| panicked())
    }
}

/// At least what the JSON takes as a tree, should a mutation or a Tracker need one.
fn memory_as_tree(json: &[u8]) -> usize {
    let count = |byte| memchr::memchr_iter(byte, json).count();
    json.len() + 700 * count(b'{') + 128 * (count(b'[') + count(b','))
}

pub(super) fn panicked() -> Refused {
    (StatusCode::INTERNAL_SERVER_ERROR, "Lanyard panicked, which is a bug".to_owned())
}

/// The request comes back without its objects.
type Decided = Result<(Request, Decision), Refused>;

impl Question {
    pub(super) async fn decide(&self, threads: &Threads) -> Decided {
        let fetch = |lookup| async move {
            match &*self.decider {
                Decider::Cluster(cluster) => cluster.fetch(lookup, self.deadline).await,
                Decider::Standalone(_) => unreachable!("it leaves no look-up open"),
            }
        };
        until_answered(Lookups::default(), |lookups| self.attempt(lookups, threads), fetch).await.0
    }

    async fn attempt(&self, mut lookups: Lookups, threads: &Threads) -> (Decided, Lookups) {
        if self.body.len() <= LIGHT_BYTES {
            let allowance = Allowance::new(LIGHT_COST);
            let decided = self.decide_with(&lookups, Some(&allowance));
            if !allowance.has_run_out() {
                return (decided, lookups);
            }
            lookups.take_missing();
        }
        let question = self.clone();
        let work = move || (question.decide_with(&lookups, None), lookups);
        let done = Box::pin(threads.run(self.deadline, memory_as_tree(&self.body), work)).await;
        done.unwrap_or_else(|refused| (Err(refused), Lookups::default()))
    }

    /// Decides, unless the allowance runs out.
    ///
    /// Each attempt reads the body anew. Its objects may take six times the memory, and so are
    /// never held while a review waits.
    fn decide_with(&self, lookups: &Lookups, allowance: Option<&Allowance>) -> Decided {
        let Self { decider, phase, route, body, now, .. } = self;
        let request = if decider.catalog().needs_managed_fields(*phase, body) {
            review::read(body)
        } else {
            review::read_without_managed_fields(body)
        };
        let request = request.map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))?;
        // Checking a policy means compiling it.
        if let Some(allowance) = allowance
            && request.kind.group == api::GROUP
        {
            allowance.exhaust();
            return Ok((request, Decision::default()));
        }
        let (phase, route, now) = (*phase, route.as_ref(), *now);
        let input = ReviewInput { phase, route, request: &request, now, allowance };
        let decision = match &**decider {
            Decider::Standalone(offline) => offline.decide(input),
            Decider::Cluster(cluster) => cluster.catalog.decide(input, &**cluster, lookups),
        };
        let request = Request {
            object: Compact::default(),
            old_object: Compact::default(),
            options: Compact::default(),
            ..request
        };
        Ok((request, decision))
    }
}
