//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use prometheus_client::{encoding::text, metrics::gauge::Gauge, registry::Registry};
use tokio_util::sync::CancellationToken;

use super::listener::{PLAIN_TEXT, Response, Routes, method_not_allowed, not_found, reply};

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

    fn readiness(&self) -> Response {
        let unready =
            |cause| reply(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("{cause}\n"));
        match self.obstacle.lock().as_deref() {
            _ if self.leaving.is_cancelled() => unready("shutting down"),
            Some(obstacle) => unready(obstacle),
            None => ok(),
        }
    }

    fn metrics(&self) -> Response {
        let alive = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        self.tasks.set(alive.try_into().unwrap_or(i64::MAX));
        let mut page = String::new();
        match text::encode(&mut page, &self.registry.lock()) {
            Ok(()) => reply(StatusCode::OK, OPEN_METRICS, page),
            Err(_) => reply(StatusCode::INTERNAL_SERVER_ERROR, PLAIN_TEXT, ""),
        }
    }
}

fn ok() -> Response {
    reply(StatusCode::OK, PLAIN_TEXT, "ok\n")
}

impl Routes for Admin {
    fn respond(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response> {
        let response = match (request.uri().path(), request.method()) {
            ("/healthz", &Method::GET | &Method::HEAD) => ok(),
            ("/readyz", &Method::GET | &Method::HEAD) => self.readiness(),
            ("/metrics", &Method::GET | &Method::HEAD) => self.metrics(),
            ("/healthz" | "/readyz" | "/metrics", _) => method_not_allowed("GET,HEAD"),
            _ => not_found(),
        };
        std::future::ready(response).boxed()
    }
}
