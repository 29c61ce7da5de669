//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use parking_lot::Mutex;
use prometheus_client::{encoding::text, metrics::gauge::Gauge, registry::Registry};
use tokio_util::sync::CancellationToken;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Admin {
    pub(crate) registry: Mutex<Registry>,
    /// Why Lanyard is not ready; `None` when it is.
    obstacle: Mutex<Option<String>>,
    /// Cancelled when shutdown begins.
    leaving: CancellationToken,
    tasks: Gauge,
}

impl Admin {
    pub(crate) fn new(leaving: CancellationToken) -> Arc<Self> {
        let (mut registry, tasks) = (Registry::with_prefix("lanyard"), Gauge::default());
        registry.register("tasks", "Asynchronous tasks that are alive", tasks.clone());
        let registry = Mutex::new(registry);
        Arc::new(Self {
            registry,
            obstacle: Mutex::new(Some("starting".to_owned())),
            leaving,
            tasks,
        })
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.obstacle.lock().is_none()
    }

    pub(crate) fn set_ready(&self) {
        if self.obstacle.lock().take().is_some() {
            tracing::info!("ready");
        }
    }

    pub(crate) fn set_not_ready(&self, obstacle: &str) {
        *self.obstacle.lock() = Some(obstacle.to_owned());
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async |State(this): State<Arc<Self>>| this.readiness()))
            .route("/metrics", get(async |State(this): State<Arc<Self>>| this.metrics()))
            .with_state(self.clone())
    }

    fn readiness(&self) -> (StatusCode, String) {
        let unready = |cause| (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n"));
        match self.obstacle.lock().as_deref() {
            _ if self.leaving.is_cancelled() => unready("shutting down"),
            Some(obstacle) => unready(obstacle),
            None => (StatusCode::OK, "ok\n".to_owned()),
        }
    }

    fn metrics(&self) -> Result<impl IntoResponse + use<>, StatusCode> {
        let alive = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        self.tasks.set(alive.try_into().unwrap_or(i64::MAX));
        let mut page = String::new();
        text::encode(&mut page, &self.registry.lock())
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], page))
    }
}
