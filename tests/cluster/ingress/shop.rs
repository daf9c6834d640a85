//! A server in the test's own process, on the static port of a job that does nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::*;

type Page = Response<BoxBody<Bytes, hyper::Error>>;

pub(super) struct Shop {
    requests: Arc<AtomicUsize>,
}

impl Shop {
    pub(super) async fn open(cluster: &Cluster, name: &str, routes: Value) -> Self {
        let port = Site::Loopback.listen_address(80).port();
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let requests = Arc::<AtomicUsize>::default();
        let (counter, own_name) = (requests.clone(), Arc::<str>::from(name));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (counter, name) = (counter.clone(), own_name.clone());
                let service = service_fn(move |request| {
                    counter.fetch_add(1, Ordering::SeqCst);
                    answer(name.clone(), request)
                });
                let builder = hyper::server::conn::http1::Builder::new();
                tokio::spawn(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
            }
        });
        let job = routed(
            cluster.sleeper(name, 1),
            json!({"name": "http", "static": port}),
            routes,
        );
        cluster.roll_out(&job).await.unwrap();
        until("it is offered", async || {
            let allocations = cluster.allocations(name).await;
            allocations.iter().any(|it| !it.offered_services().is_empty())
        })
        .await;
        Self { requests }
    }

    pub(super) fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn page(text: String) -> Page {
    Response::new(Full::from(text).map_err(|never: Infallible| match never {}).boxed())
}

async fn answer(name: Arc<str>, mut request: Request<Incoming>) -> anyhow::Result<Page> {
    Ok(match request.uri().path() {
        "/echo" => Response::new(request.into_body().boxed()),
        "/count" => {
            let mut length = 0;
            while let Some(frame) = request.body_mut().frame().await {
                length += frame?.data_ref().map_or(0, Bytes::len);
            }
            page(length.to_string())
        }
        "/large" => page("0123456789".repeat(800_000)),
        "/hang" => std::future::pending().await,
        "/crash" => anyhow::bail!("it closes the connection"),
        "/socket" => echo_messages(request),
        _ => {
            let headers = request.headers().iter();
            let lines = headers.map(|(name, value)| format!("{name}: {}\n", value.as_bytes().escape_ascii()));
            page(format!("{name} {}\n{}", request.uri(), String::from_iter(lines)))
        }
    })
}

fn echo_messages(request: Request<Incoming>) -> Page {
    let mut response = page(String::new());
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let accept = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
    for (name, value) in [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-accept", &accept),
    ] {
        response.headers_mut().insert(name, value.parse().unwrap());
    }
    tokio::spawn(async {
        let stream = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        while let Some(Ok(message)) = socket.next().await {
            drop(socket.send(message).await);
        }
    });
    response
}
