//! Reads to its end what a handler has left of a request's body.
//!
//! hyper resets the stream, or closes the socket, of a request that is answered before its body has
//! been read. A caller that is still sending then never sees the status.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

/// How long a body may take. No webhook may have a longer timeout.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// The rest of a body, shared by the listener and a handler. `None` once it has ended or broken off.
#[derive(Clone)]
pub(super) struct Unread(Arc<Mutex<Option<Incoming>>>);

impl Unread {
    pub(super) fn new(body: Incoming) -> Self {
        Self(Arc::new(Mutex::new(Some(body))))
    }

    /// Reads the rest and keeps none of it, until the time of a request that came at `started` is up.
    pub(super) async fn discard(mut self, started: Instant) {
        if !self.is_end_stream() {
            let rest = async { while self.frame().await.is_some() {} };
            let _ = timeout_at(started + READ_TIMEOUT, rest).await;
        }
    }
}

impl Body for Unread {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let mut rest = self.0.lock();
        let Some(body) = rest.as_mut() else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            *rest = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().as_ref().map(Incoming::size_hint).unwrap_or_default()
    }
}
