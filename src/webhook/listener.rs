//! Accepting connections, and draining them.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper::{
    Request,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
    service::TowerToHyperService,
};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    connections::{Activity, OpenConnections},
    tls::Tls,
    unread::Unread,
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
        router: Router,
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
                            router: router.clone(),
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
    router: Router,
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
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(move |request: Request<_>| {
            let started = Instant::now();
            let busy = self.activity.begin_request();
            let request = request.map(Unread::new);
            let unread = request.body().clone();
            let response = router.call(request);
            async move {
                let response = response.await;
                // A connection that only waits to be refused may have to make room.
                drop(busy);
                unread.discard(started).await;
                response
            }
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        if let Err(cause) = self.drain.watch(connection).await {
            tracing::debug!(peer = %self.peer, %cause, "connection ended with an error");
        }
    }
}
