//! Accepts TLS connections and serves HTTP/1.1 or HTTP/2 on them.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const PING_INTERVAL: Duration = Duration::from_secs(15);

/// Cancelling `closing` drops every connection.
pub(crate) async fn serve(listener: TcpListener, tls: TlsAcceptor, router: Router, closing: CancellationToken) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                let served = serve_connection(socket, tls.clone(), router.clone());
                tokio::spawn(closing.child_token().run_until_cancelled_owned(async move {
                    if let Err(error) = served.await {
                        tracing::debug!(%peer, %error, "a connection failed");
                    }
                }));
            }
            Err(error) => {
                // Usually out of descriptors, which waiting may cure and spinning will not.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(socket: TcpStream, tls: TlsAcceptor, router: Router) -> Result<(), axum::BoxError> {
    socket.set_nodelay(true)?;
    let stream = timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await??;
    // The handshake has settled the protocol. Sniffing for it would wait on a silent client with no deadline.
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let (stream, service) = (TokioIo::new(stream), TowerToHyperService::new(router));
    if !is_http2 {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        return Ok(builder.serve_connection(stream, service).with_upgrades().await?);
    }
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    // A log stream whose reader has stalled must leave room for the others on its connection.
    builder.initial_stream_window_size(256 << 10).initial_connection_window_size(64 << 20);
    Ok(builder.serve_connection(stream, service).await?)
}
