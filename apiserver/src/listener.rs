//! Accepts TLS connections and serves HTTP/1.1 or HTTP/2 on them.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::capacity::{Link, STREAM_WINDOW_BYTES};
use crate::handshakes::Handshakes;
use crate::routes;
use crate::server::Server;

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

/// Any change to `closing` ends every connection. Each holds a clone of it until then.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Arc<Handshakes>,
    server: Arc<Server>,
    closing: watch::Receiver<()>,
) {
    let (router, plain_router) = (routes::router(server.clone()), routes::plain_router(server.clone()));
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                let Some(link) = Link::open(&server.capacity, peer) else {
                    server.metrics.refused_connections.inc();
                    continue;
                };
                let plain_router = server.has_plain_console_for(peer).then(|| plain_router.clone());
                let served =
                    serve_connection(socket, tls.clone(), router.clone(), plain_router, link.clone(), closing.clone());
                let (closed, mut closing) = (server.metrics.closed_connections.clone(), closing.clone());
                tokio::spawn(async move {
                    let overdue = async {
                        closing.changed().await.ok();
                        sleep(CLOSING_TIMEOUT).await;
                    };
                    tokio::select! {
                        () = overdue => {}
                        outcome = served => if let Err(error) = outcome {
                            tracing::debug!(%peer, %error, "a connection failed");
                        },
                        fault = link.outstayed() => {
                            closed.inc();
                            tracing::debug!(%peer, "closing a connection, as {fault}");
                        }
                    }
                });
            }
            Err(error) => {
                // Usually out of descriptors, which waiting may cure and spinning will not.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(
    socket: TcpStream,
    tls: Arc<Handshakes>,
    router: Router,
    plain_router: Option<Router>,
    link: Arc<Link>,
    closing: watch::Receiver<()>,
) -> Result<(), axum::BoxError> {
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_tcp_user_timeout(&socket, UNREAD_TIMEOUT_MILLISECONDS)?;
    if let Some(plain_router) = plain_router {
        let mut first = [0];
        timeout(HANDSHAKE_TIMEOUT, socket.peek(&mut first)).await??;
        if first != [TLS_HANDSHAKE] {
            return serve_http(socket, false, plain_router, link, closing).await;
        }
    }
    let stream = timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
    // The handshake has settled the protocol. Sniffing for it would wait on a silent client with no deadline.
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    serve_http(stream, is_http2, router, link, closing).await
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    is_http2: bool,
    router: Router,
    link: Arc<Link>,
    closing: watch::Receiver<()>,
) -> Result<(), axum::BoxError> {
    let (stream, router) = (TokioIo::new(stream), TowerToHyperService::new(router));
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(link.clone());
        router.call(request).map_ok(with_date)
    });
    if !is_http2 {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
        let connection = builder.serve_connection(stream, service).with_upgrades();
        return Ok(until_closed(connection, closing, |connection| connection.graceful_shutdown()).await?);
    }
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    // A log stream whose reader has stalled must leave room for the others on its connection.
    builder.initial_stream_window_size(STREAM_WINDOW_BYTES as u32).initial_connection_window_size(64 << 20);
    builder.max_concurrent_streams(MOST_STREAMS).max_send_buf_size(BUFFER_BYTES);
    let connection = builder.serve_connection(stream, service);
    Ok(until_closed(connection, closing, |connection| connection.graceful_shutdown()).await?)
}

/// Clients compare their clocks with it. The one that hyper would add stands still once the clock has been set back.
fn with_date<B>(mut response: http::Response<B>) -> http::Response<B> {
    let date = httpdate::fmt_http_date(std::time::SystemTime::now()).try_into().ok();
    response.headers_mut().extend(date.map(|date| (http::header::DATE, date)));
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
