//! Clients that keep asking, and never ask twice.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use super::proxy::HOST;
use crate::harness::*;

/// How often each answer came, or each failure.
pub(crate) type Outcomes = BTreeMap<Result<String, String>, usize>;

#[derive(Default)]
pub(crate) struct Load {
    outcomes: Arc<Mutex<Outcomes>>,
    clients: JoinSet<()>,
    stop: CancellationToken,
}

#[derive(Clone)]
struct Client {
    address: SocketAddr,
    tls: Option<Arc<ClientConfig>>,
    method: &'static str,
    path: &'static str,
    keeps_connection: bool,
}

impl Load {
    pub(crate) fn on(addresses: &[SocketAddr], tls: Option<Arc<ClientConfig>>) -> Self {
        let mut load = Self::default();
        let habits = [
            ("GET", "/", true),
            ("POST", "/", true),
            ("POST", "/", false),
            ("POST", "/slow", true),
        ];
        for (&address, (method, path, keeps_connection)) in addresses.iter().flat_map(|it| habits.map(|one| (it, one)))
        {
            let client = Client {
                address,
                tls: tls.clone(),
                method,
                path,
                keeps_connection,
            };
            load.clients
                .spawn(client.keep_asking(load.outcomes.clone(), load.stop.clone()));
        }
        load
    }

    pub(crate) fn outcomes(&self) -> Outcomes {
        self.outcomes.lock().clone()
    }

    /// Waits for twenty more answers that begin so. Nothing may have failed.
    pub(crate) async fn gets(&self, start: &str) {
        let count = || -> usize {
            let outcomes = self.outcomes();
            assert!(outcomes.keys().all(Result::is_ok), "{outcomes:#?}");
            let matching = outcomes
                .iter()
                .filter(|(it, _)| it.as_ref().is_ok_and(|it| it.starts_with(start)));
            matching.map(|(_, count)| count).sum()
        };
        let before = count();
        until(&format!("{start:?} answers"), async || count() >= before + 20).await;
    }

    pub(crate) async fn finish(mut self) {
        self.stop.cancel();
        while let Some(ended) = self.clients.join_next().await {
            ended.unwrap();
        }
        let outcomes = self.outcomes();
        assert!(outcomes.keys().all(Result::is_ok), "{outcomes:#?}");
        println!("none of {} requests failed", outcomes.values().sum::<usize>());
    }
}

impl Client {
    async fn keep_asking(self, outcomes: Arc<Mutex<Outcomes>>, stop: CancellationToken) {
        let mut connection = None;
        while !stop.is_cancelled() {
            let outcome = tokio::time::timeout(PATIENCE, self.ask(&mut connection)).await.unwrap();
            let outcome = outcome.map_err(|error| format!("{} {}: {error:#}", self.method, self.path));
            *outcomes.lock().entry(outcome).or_default() += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn ask(&self, kept: &mut Option<SendRequest<Full<Bytes>>>) -> anyhow::Result<String> {
        let mut sender = match kept.take() {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let body = Full::from(if self.method == "POST" { "an order" } else { "" });
        let request = http::Request::builder()
            .method(self.method)
            .uri(self.path)
            .header("host", HOST);
        sender.ready().await?;
        let (head, body) = sender.send_request(request.body(body)?).await?.into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
        anyhow::ensure!(head.status == 200, "{} {body}", head.status);
        *kept = (self.keeps_connection && !head.headers.contains_key("connection")).then_some(sender);
        Ok(body)
    }

    async fn connect(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let stream = TcpStream::connect(self.address).await?;
        let stream = match self.tls.clone() {
            None => tokio_util::either::Either::Left(stream),
            Some(tls) => {
                tokio_util::either::Either::Right(TlsConnector::from(tls).connect(HOST.try_into()?, stream).await?)
            }
        };
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}
