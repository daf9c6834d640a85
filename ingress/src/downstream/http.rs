//! Speaks HTTP/1.1 or HTTP/2 on a connection until its `Watch` says otherwise.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::Service;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::socket::Socket;
use super::tcp_options::LARGEST_HEAD;
use super::watch::{Order, Watch};
use crate::exchange::{self, Answer, Client};

/// How HTTP/2 begins, with TLS or without.
const PREFACE: &[u8] = b"PRI * HTTP/2.0";
const MOST_STREAMS: u32 = 128;
/// For saying goodbye.
const LINGER: Duration = Duration::from_secs(2);

struct Handler(Arc<Client>);

impl Service<Request<Incoming>> for Handler {
    type Response = Response<Answer>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Answer>, Infallible>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        exchange::handle(self.0.clone(), request).map(Ok).boxed()
    }
}

pub(super) async fn serve(mut socket: Socket, client: Arc<Client>) {
    let watch = &*client.watch;
    while socket.unread.len() < PREFACE.len() && PREFACE.starts_with(&socket.unread) {
        if !hear(&mut socket, watch).await {
            return;
        }
    }
    if socket.unread.starts_with(PREFACE) {
        return Box::pin(serve_http2(socket, &client)).await;
    }
    while let Some(parked) = Box::pin(serve_http1(socket, &client)).await {
        socket = parked;
        if !hear(&mut socket, watch).await {
            return;
        }
    }
}

/// False if the client has gone, or was silent for too long.
async fn hear(socket: &mut Socket, watch: &Watch) -> bool {
    tokio::select! {
        biased;
        is_there = poll_fn(|context| socket.poll_read_ahead(context)) => return is_there,
        () = watch.expired() => {}
    }
    let _ = socket.shutdown().now_or_never();
    false
}

/// None once the connection has ended.
async fn next_order(mut connection: Pin<&mut impl Future>, watch: &Watch) -> Option<Order> {
    poll_fn(|context| match connection.as_mut().poll(context) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => watch.poll_order(context).map(Some),
    })
    .await
}

/// Returns the socket if it is to be parked.
async fn serve_http1(socket: Socket, client: &Arc<Client>) -> Option<Socket> {
    let mut connection = http1::Builder::new()
        .max_buf_size(LARGEST_HEAD)
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(socket), Handler(client.clone()))
        .with_upgrades();
    let order = loop {
        match next_order(Pin::new(&mut connection), &client.watch).await {
            // The next answer says so. To close at once would cut off a request that is on its way.
            Some(Order::Finish) => {}
            order => break order,
        }
    };
    // With none, it has become a tunnel.
    let parts = connection.into_parts()?;
    let mut socket = parts.io.into_inner();
    if order == Some(Order::Park) {
        socket.put_back(&parts.read_buf);
        return Some(socket);
    }
    let _ = timeout(LINGER, Box::pin(say_goodbye(socket))).await;
    None
}

/// To close with something unread would reset the connection, and the client might never see a refusal.
async fn say_goodbye(mut socket: Socket) -> std::io::Result<()> {
    socket.shutdown().await?;
    let mut space = [0; 4096];
    while socket.read(&mut space).await? > 0 {}
    Ok(())
}

async fn serve_http2(socket: Socket, client: &Arc<Client>) {
    let mut connection = http2::Builder::new(TokioExecutor::new())
        .max_header_list_size(LARGEST_HEAD as u32)
        .max_concurrent_streams(MOST_STREAMS)
        .max_send_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(socket), Handler(client.clone()));
    while let Some(order) = next_order(Pin::new(&mut connection), &client.watch).await {
        if order != Order::Park {
            Pin::new(&mut connection).graceful_shutdown();
        }
        if order == Order::Close {
            // A request that was on its way is served.
            while timeout(LINGER, &mut connection).await.is_err() && client.watch.is_in_use() {}
            return;
        }
    }
}
