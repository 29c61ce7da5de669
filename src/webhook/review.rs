//! `POST /mutate` and `POST /validate`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Version, header},
    response::Response,
    routing::post,
};
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::{body, metrics::Metrics};
use crate::{
    admission::{Call, Offline, Phase},
    api::review::{self, Refusal},
    cluster::Facts,
};

/// Kubernetes' default, and its most.
const DEFAULT_TIMEOUT_SECONDS: u32 = 10;
const MAX_TIMEOUT_SECONDS: u32 = 30;

/// The definitions in force, with the source of their facts.
pub(crate) enum Decider {
    Standalone(Box<Offline>),
    Cluster(Arc<Facts>),
}

pub(crate) struct Reviews {
    decider: ArcSwapOption<Decider>,
    metrics: Metrics,
    is_leaving: AtomicBool,
}

impl Reviews {
    /// Refuses every review until it has a decider.
    pub(crate) fn new(registry: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            decider: ArcSwapOption::empty(),
            metrics: Metrics::register(registry),
            is_leaving: false.into(),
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
            let handler = post(move |State(this): State<Arc<Self>>, request| async move {
                this.handle(phase, request).await
            });
            router = router
                .route(&format!("/{}", phase.name()), handler.clone())
                .route(&format!("/{}/{{lane}}", phase.name()), handler);
        }
        router.with_state(self.clone())
    }

    async fn handle(&self, phase: Phase, request: Request) -> Response {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let lane = head.uri.path().split('/').nth(2);
        let deadline = started + time_for_reads(head.uri.query());
        let mut bytes = Vec::new();
        let answer = match body::read(body, &mut bytes).await {
            Ok(()) => self.answer(phase, lane, &bytes, deadline).await,
            Err(error) => Err(error),
        };
        let (result, code, review) = match answer {
            Ok((result, review)) => (result, StatusCode::OK, review),
            Err((code, cause)) => ("error", code, error_review(phase, &bytes, code, &cause)),
        };
        self.metrics.observe(phase, result, started.elapsed());
        let mut response = Response::new(review.into());
        *response.status_mut() = code;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.is_leaving.load(Ordering::Relaxed) && head.version < Version::HTTP_2 {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(
        &self,
        phase: Phase,
        lane: Option<&str>,
        body: &[u8],
        deadline: Instant,
    ) -> Result<(&'static str, Vec<u8>), (StatusCode, String)> {
        let request =
            review::read(body).map_err(|cause| (StatusCode::BAD_REQUEST, cause.to_string()))?;
        let call = Call { phase, lane, request: &request, now: jiff::Timestamp::now() };
        let decision = match self.decider.load_full().as_deref() {
            Some(Decider::Standalone(offline)) => offline.decide(call),
            Some(Decider::Cluster(facts)) => facts.decide(call, deadline).await,
            None => {
                return Err((
                    StatusCode::SERVICE_UNAVAILABLE,
                    "Lanyard has not read its policies yet".to_owned(),
                ));
            }
        };
        let result = if decision.verdict.is_allowed() { "allowed" } else { "denied" };
        self.metrics.count_findings(&decision.verdict);
        tracing::debug!(
            uid = request.uid,
            phase = phase.name(),
            kind = request.kind.kind,
            namespace = request.namespace,
            name = request.name,
            result,
            "reviewed"
        );
        Ok((result, decision.into_response(&request.uid).to_review()))
    }
}

/// It goes out with an HTTP error code, so that the API server applies the webhook's failure policy.
/// With 200 it would be a denial, and labelling must fail open.
fn error_review(phase: Phase, body: &[u8], code: StatusCode, cause: &str) -> Vec<u8> {
    let uid = review::salvage_uid(body).unwrap_or_default();
    let reason = match code {
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge",
        StatusCode::REQUEST_TIMEOUT => "Timeout",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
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
