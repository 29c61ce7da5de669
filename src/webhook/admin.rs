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
use prometheus_client::{encoding::text, registry::Registry};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Admin {
    pub(crate) registry: Mutex<Registry>,
    /// Why Lanyard is not ready; `None` when it is.
    obstacle: Mutex<Option<String>>,
}

impl Admin {
    pub(crate) fn new() -> Arc<Self> {
        let registry = Mutex::new(Registry::with_prefix("lanyard"));
        Arc::new(Self { registry, obstacle: Mutex::new(Some("starting".to_owned())) })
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
        match &*self.obstacle.lock() {
            None => (StatusCode::OK, "ok\n".to_owned()),
            Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
        }
    }

    fn metrics(&self) -> Result<impl IntoResponse + use<>, StatusCode> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry.lock())
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], page))
    }
}
