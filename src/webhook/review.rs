//! `POST /mutate` and `POST /validate`.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::FutureExt;
use http::{HeaderValue, StatusCode, Uri, Version, header};
use prometheus_client::registry::Registry;
use tokio::{sync::Semaphore, time::Instant};
use tracing::{Instrument, Span, field::Empty};

use super::{
    body::{self, Received, Refused},
    decider::{Decider, Question, Threads, panicked},
    findings::FindingsLog,
    log_limit::LogLimit,
    metrics::{Metrics, Reviewed},
};
use crate::{
    admission::{Phase, Route},
    api::review::{self, Refusal},
    cluster::{Barred, Gate},
};

/// An API server has 600 requests in flight by default, most of them reads.
const MAX_IN_FLIGHT: usize = 1024;
/// Kubernetes' default, and its most.
const DEFAULT_TIMEOUT_SECONDS: u32 = 10;
const MAX_TIMEOUT_SECONDS: u32 = 30;

pub(crate) struct Reviews {
    gate: Option<Arc<Gate>>,
    barred: LogLimit<Barred>,
    decider: ArcSwapOption<Decider>,
    metrics: Metrics,
    findings: FindingsLog,
    is_leaving: AtomicBool,
    in_flight: Semaphore,
    room: Semaphore,
    threads: Threads,
}

impl Reviews {
    /// Refuses every review until it has a decider.
    pub(crate) fn new(gate: Option<Arc<Gate>>, registry: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            gate,
            barred: LogLimit::new(),
            decider: ArcSwapOption::empty(),
            metrics: Metrics::register(registry),
            findings: FindingsLog::new(),
            is_leaving: false.into(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            room: body::room(),
            threads: Threads::new(),
        })
    }

    /// Reviews in flight finish with the one that they started with.
    pub(crate) fn decide_with(&self, decider: Decider) {
        self.decider.store(Some(Arc::new(decider)));
    }

    /// Has each caller hang up after its next answer. One that is cut off instead may lose a review,
    /// since the API server does not repeat a POST.
    pub(crate) fn turn_callers_away(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        let mut router = Router::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            let name = phase.name();
            let handler = post(async move |State(this): State<Arc<Self>>, request: Request| {
                this.handle(phase, request).instrument(review_span(phase)).await
            });
            router = router
                .route(&format!("/{name}"), handler.clone())
                .route(&format!("/{name}/{{webhook}}"), handler);
        }
        router.with_state(self.clone())
    }

    pub(super) async fn handle(&self, phase: Phase, request: Request) -> Response {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        if let Some(gate) = &self.gate
            && let Err(cause) = gate.check(phase, segment_of(&head.uri)).await
        {
            return self.bar(phase, cause);
        }
        let mut received = Received::default();
        let answer = self.answer(phase, head.uri, body, &mut received, started);
        let (result, code, review) =
            match AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(|_| Err(panicked()))
            {
                Ok((result, review)) => (result, StatusCode::OK, review),
                Err((code, cause)) => {
                    (Reviewed::Error, code, error_review(phase, &received.bytes(), code, &cause))
                }
            };
        self.metrics.observe(phase, result, started.elapsed());
        let mut response = Response::new(review.into());
        *response.status_mut() = code;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if code == StatusCode::TOO_MANY_REQUESTS {
            // With it, the API server tries again.
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.is_leaving.load(Ordering::Relaxed) && head.version < Version::HTTP_2 {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// Answers a call that is no review. The path stays out of the log, since it may hold a token.
    fn bar(&self, phase: Phase, cause: Barred) -> Response {
        self.metrics.refused_calls.inc();
        let on_full = || tracing::warn!("further refused calls in this minute are only counted");
        if self.barred.has_room(cause, on_full) {
            tracing::warn!(phase = phase.name(), cause = cause.to_string(), "refused a call");
        }
        let code = match cause {
            Barred::Unregistered => StatusCode::FORBIDDEN,
            Barred::Unknown => StatusCode::SERVICE_UNAVAILABLE,
        };
        (code, cause.to_string()).into_response()
    }

    async fn answer<'a>(
        &'a self,
        phase: Phase,
        uri: Uri,
        body: Body,
        received: &mut Received<'a>,
        started: Instant,
    ) -> Result<(Reviewed, Vec<u8>), Refused> {
        let crowded =
            |_| (StatusCode::TOO_MANY_REQUESTS, format!("{MAX_IN_FLIGHT} reviews are in flight"));
        let _place = self.in_flight.try_acquire().map_err(crowded)?;
        received.read(body, &self.room, started).await?;
        let unready = || {
            (StatusCode::SERVICE_UNAVAILABLE, "Lanyard has not read its policies yet".to_owned())
        };
        let decider = self.decider.load_full().ok_or_else(unready)?;
        let question = Question {
            decider,
            phase,
            deadline: started + time_for_reads(uri.query()),
            route: route_of(&uri),
            body: received.bytes(),
            now: jiff::Timestamp::now(),
        };
        let (request, decision) = question.decide(&self.threads).await?;
        if tracing::enabled!(tracing::Level::DEBUG) {
            (Span::current().record("uid", &request.uid).record("kind", &request.kind.kind))
                .record("namespace", &request.namespace)
                .record("name", &request.name);
        }
        let result =
            if decision.verdict.is_allowed() { Reviewed::Allowed } else { Reviewed::Denied };
        self.metrics.count_findings(&decision.verdict);
        self.findings.write(&request, &decision.verdict);
        tracing::debug!(result = result.name(), "reviewed");
        Ok((result, decision.into_response(&request.uid).to_review()))
    }
}

/// It exists only from the debug level on, and so costs nothing below. Lines that are logged at every
/// level must therefore name their object themselves.
fn review_span(phase: Phase) -> Span {
    let phase = phase.name();
    tracing::debug_span!(
        "review",
        phase,
        uid = Empty,
        kind = Empty,
        namespace = Empty,
        name = Empty
    )
}

/// What follows the phase in the path: a route, perhaps with a token.
fn segment_of(uri: &Uri) -> Option<&str> {
    uri.path().split('/').nth(2)
}

fn route_of(uri: &Uri) -> Option<Route> {
    segment_of(uri)?.split('.').next()?.parse().ok()
}

/// It goes out with an HTTP error code, so that the API server applies the webhook's failure policy.
/// With 200 it would be a denial, and labelling must fail open.
fn error_review(phase: Phase, body: &[u8], code: StatusCode, cause: &str) -> Vec<u8> {
    let uid = review::salvage_uid(body).unwrap_or_default();
    let reason = match code {
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge",
        StatusCode::REQUEST_TIMEOUT => "Timeout",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
        StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError",
        _ => "BadRequest",
    };
    tracing::warn!(uid, phase = phase.name(), cause, "cannot answer a review");
    let refusal = Refusal {
        code: code.as_u16(),
        reason,
        message: format!("cannot answer this AdmissionReview: {cause}"),
    };
    review::Response::refuse(&uid, refusal).to_review()
}

/// The API server sends the time that it will wait as `timeout=10s`, rounded up. Half of it is for
/// look-ups, so that a slow one costs its fact and not the whole answer.
fn time_for_reads(query: Option<&str>) -> Duration {
    let mut pairs = query.unwrap_or_default().split('&');
    let seconds = pairs
        .find_map(|pair| pair.strip_prefix("timeout=")?.strip_suffix('s')?.parse::<u32>().ok());
    Duration::from_millis(500) * seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS)
}
