//! Accepting connections, and draining them.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::Full;
use hyper::{
    body::{Bytes, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    connections::{Activity, OpenConnections},
    tls::Tls,
};

/// Under HTTP/1.1 each review in flight has its own, and API servers keep some idle.
const MAX_CONNECTIONS: usize = 2048;
const BACKLOG: i32 = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server reuses a connection for 90 s and does not retry a POST that we reset.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// Longer than any of our webhooks' timeouts, and shorter than a pod's default grace period.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(100);
pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(crate) type Response = http::Response<Full<Bytes>>;

/// What a listener serves.
pub(crate) trait Routes: Send + Sync {
    fn respond(self: Arc<Self>, request: Request<Incoming>) -> BoxFuture<'static, Response>;
}

pub(super) fn reply(
    code: StatusCode,
    media_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    with_header(code, header::CONTENT_TYPE, media_type, body.into())
}

pub(super) fn not_found() -> Response {
    reply(StatusCode::NOT_FOUND, PLAIN_TEXT, "")
}

pub(super) fn method_not_allowed(allowed: &'static str) -> Response {
    with_header(StatusCode::METHOD_NOT_ALLOWED, header::ALLOW, allowed, Bytes::new())
}

fn with_header(
    code: StatusCode,
    name: header::HeaderName,
    value: &'static str,
    body: Bytes,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

/// Bound but not yet serving, so that a port in use is found before anything else starts.
pub(crate) struct Listener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
    pub(super) max_connections: usize,
}

impl Listener {
    /// Binds as Go programs do: `[::]` takes IPv4 too, and IPv4 alone where the kernel has no IPv6.
    pub(crate) fn bind(mut address: SocketAddr) -> io::Result<Self> {
        let open = |address| Socket::new(Domain::for_address(address), Type::STREAM, None);
        let socket = match open(address) {
            Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
                address.set_ip(Ipv4Addr::UNSPECIFIED.into());
                open(address)?
            }
            opened => opened?,
        };
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let socket = TcpListener::from_std(socket.into())?;
        Ok(Self { address: socket.local_addr()?, socket, max_connections: MAX_CONNECTIONS })
    }

    /// Serves HTTP/1.1 and HTTP/2 until `stop`, then finishes the requests in flight.
    pub(crate) async fn serve(
        self,
        routes: Arc<dyn Routes>,
        tls: Option<Arc<Tls>>,
        stop: CancellationToken,
    ) {
        let (drain, mut open) = (GracefulShutdown::new(), OpenConnections::default());
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    if let Some(activity) = open.admit(self.max_connections, self.address) {
                        let closed = activity.closed.clone();
                        let connection = Connection {
                            peer,
                            routes: routes.clone(),
                            drain: drain.watcher(),
                            activity,
                        };
                        tokio::spawn(
                            closed.run_until_cancelled_owned(connection.open(stream, tls.clone())),
                        );
                    }
                }
                // Usually out of file descriptors.
                Err(cause) => {
                    let made_room = open.close_longest_idle();
                    open.warn_once(self.address, &cause);
                    sleep(if made_room { Duration::ZERO } else { ACCEPT_ERROR_PAUSE }).await;
                }
            }
        }
        drop(self.socket);
        if timeout(DRAIN_TIMEOUT, drain.shutdown()).await.is_err() {
            tracing::warn!(address = %self.address, "closing connections that did not finish in time");
        }
    }
}

struct Connection {
    peer: SocketAddr,
    routes: Arc<dyn Routes>,
    drain: Watcher,
    activity: Arc<Activity>,
}

impl Connection {
    async fn open(self, stream: TcpStream, tls: Option<Arc<Tls>>) {
        // Without it, small replies wait for the peer's delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        http.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT);
        let Some(tls) = tls else {
            return self.serve(stream, http.http1_only()).await;
        };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream))
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(stream) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => {
                self.serve(stream, http.http2_only()).await;
            }
            Ok(stream) => self.serve(stream, http.http1_only()).await,
            Err(cause) => tracing::debug!(peer = %self.peer, %cause, "TLS handshake failed"),
        }
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        http: auto::Builder<TokioExecutor>,
    ) {
        let service = service_fn(move |request| {
            let (busy, response) =
                (self.activity.begin_request(), self.routes.clone().respond(request));
            async move { Ok::<_, Infallible>((response.await, busy).0) }
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        if let Err(cause) = self.drain.watch(connection).await {
            tracing::debug!(peer = %self.peer, %cause, "connection ended with an error");
        }
    }
}
