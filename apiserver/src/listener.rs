//! Accepts TLS connections and serves HTTP/1.1 or HTTP/2 on them.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::FutureExt;
use futures::future::{BoxFuture, Map};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::handshakes::Handshakes;
use crate::limits::{Connection, Limits, STREAM_WINDOW_BYTES};
use crate::metrics::ListenerMetrics;
use crate::plain_console::PlainConsole;
use crate::service::HttpService;

/// More than a node may have open and waiting, so that there is always one for its heartbeat.
const MOST_STREAMS: u32 = 4096;
const BUFFER_BYTES: usize = 64 << 10;
/// How long the kernel keeps a connection whose peer takes none of what is sent.
const UNREAD_TIMEOUT_MILLISECONDS: u32 = 300_000;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long a client has to see that its connection is closing.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Listener {
    pub(crate) handshakes: Handshakes,
    pub(crate) limits: Arc<Limits>,
    pub(crate) metrics: ListenerMetrics,
    pub(crate) service: HttpService,
    /// What a connection without TLS gets, where `plain_console` allows one.
    pub(crate) plain_service: HttpService,
    pub(crate) plain_console: PlainConsole,
}

enum Protocol {
    Http1,
    Http2,
}

impl Listener {
    /// Any change to `closing` ends every connection. Each holds a clone of it until then.
    pub(crate) async fn serve(self, socket: TcpListener, closing: watch::Receiver<()>) {
        let listener = Arc::new(self);
        loop {
            match socket.accept().await {
                Ok((socket, peer)) => match Connection::open(&listener.limits.connections, peer) {
                    Some(connection) => {
                        tokio::spawn(listener.clone().supervise(socket, connection, closing.clone()));
                    }
                    None => {
                        listener.metrics.refused.inc();
                    }
                },
                Err(error) => {
                    // Usually out of descriptors, which waiting may cure and spinning will not.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Serves a connection until it ends, or must be closed.
    async fn supervise(
        self: Arc<Self>,
        socket: TcpStream,
        connection: Arc<Connection>,
        mut closing: watch::Receiver<()>,
    ) {
        let peer = connection.peer;
        let served = self.serve_connection(socket, connection.clone(), closing.clone());
        let overdue = async {
            closing.changed().await.ok();
            sleep(CLOSING_TIMEOUT).await;
        };
        tokio::select! {
            () = overdue => {}
            outcome = served => if let Err(error) = outcome {
                tracing::debug!(%peer, %error, "a connection failed");
            },
            reason = connection.should_close() => {
                self.metrics.closed.inc();
                tracing::debug!(%peer, "closing a connection, as {reason}");
            }
        }
    }

    async fn serve_connection(
        &self,
        socket: TcpStream,
        connection: Arc<Connection>,
        closing: watch::Receiver<()>,
    ) -> Result<(), axum::BoxError> {
        socket.set_nodelay(true)?;
        rustix::net::sockopt::set_tcp_user_timeout(&socket, UNREAD_TIMEOUT_MILLISECONDS)?;
        if self.plain_console.is_offered_to(connection.peer) {
            let mut first = [0];
            timeout(HANDSHAKE_TIMEOUT, socket.peek(&mut first)).await??;
            if first != [TLS_HANDSHAKE] {
                return serve_http(socket, Protocol::Http1, self.plain_service.clone(), connection, closing).await;
            }
        }
        let stream = timeout(HANDSHAKE_TIMEOUT, self.handshakes.accept(socket)).await??;
        // The handshake has settled the protocol. Sniffing for it would wait on a silent client with no deadline.
        let protocol = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            Protocol::Http2
        } else {
            Protocol::Http1
        };
        serve_http(stream, protocol, self.service.clone(), connection, closing).await
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    protocol: Protocol,
    service: HttpService,
    connection: Arc<Connection>,
    closing: watch::Receiver<()>,
) -> Result<(), axum::BoxError> {
    let stream = TokioIo::new(stream);
    let service = ConnectionService { service, connection };
    if matches!(protocol, Protocol::Http1) {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(BUFFER_BYTES);
        let connection = builder.serve_connection(stream, service).with_upgrades();
        return Ok(until_closed(connection, closing, |connection| connection.graceful_shutdown()).await?);
    }
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL);
    // A log stream whose reader has stalled must leave room for the others on its connection.
    builder
        .initial_stream_window_size(STREAM_WINDOW_BYTES as u32)
        .initial_connection_window_size(64 << 20);
    builder
        .max_concurrent_streams(MOST_STREAMS)
        .max_send_buf_size(BUFFER_BYTES);
    let connection = builder.serve_connection(stream, service);
    Ok(until_closed(connection, closing, |connection| connection.graceful_shutdown()).await?)
}

/// Tells each request which connection it came on.
struct ConnectionService {
    service: HttpService,
    connection: Arc<Connection>,
}

impl hyper::service::Service<http::Request<Incoming>> for ConnectionService {
    type Response = Response;
    type Error = Infallible;
    type Future = Map<BoxFuture<'static, Response>, fn(Response) -> Result<Response, Infallible>>;

    fn call(&self, mut request: http::Request<Incoming>) -> Self::Future {
        request.extensions_mut().insert(self.connection.clone());
        self.service
            .run(request.map(Body::new))
            .map(|response| Ok(with_date(response)))
    }
}

/// Clients compare their clocks with it. The one that hyper would add stands still once the clock has been set back.
fn with_date(mut response: Response) -> Response {
    let date = httpdate::fmt_http_date(std::time::SystemTime::now()).try_into().ok();
    response
        .headers_mut()
        .extend(date.map(|date| (http::header::DATE, date)));
    response
}

/// Were the connection just dropped, a client that had sent a write at that moment could not tell if it was applied.
async fn until_closed<C: Future>(connection: C, mut closing: watch::Receiver<()>, warn: fn(Pin<&mut C>)) -> C::Output {
    let mut connection = pin!(connection);
    tokio::select! {
        outcome = &mut connection => return outcome,
        _ = closing.changed() => warn(connection.as_mut()),
    }
    connection.await
}
