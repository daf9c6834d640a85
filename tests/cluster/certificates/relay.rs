//! Stands between the controller and Pebble, to count requests, withhold answers, and add what Pebble lacks.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::pebble::{Pebble, exchange, trusting};

pub(super) const NEW_ACCOUNT: &str = "/sign-me-up";
pub(super) const NEW_ORDER: &str = "/order-plz";
const RENEWAL_INFO: &str = "/renewal-info";

#[derive(Default)]
pub(super) struct Script {
    /// The path and the payload of each request.
    pub(super) seen: Vec<(String, Value)>,
    /// Pebble gets the next request whose path starts so, but its answer is never passed on. Then this is None.
    pub(super) withhold: Option<&'static str>,
    /// Orders are refused with this `Retry-After`.
    pub(super) limit_for: Option<u64>,
    /// ARI is offered, and says to renew the first certificate that it is asked about at once.
    pub(super) urges_renewal: bool,
}

pub(super) struct Relay {
    pub(super) directory: String,
    pub(super) script: Arc<Mutex<Script>>,
    _task: JoinSet<()>,
}

#[derive(Clone)]
struct Link {
    own: SocketAddr,
    pebble: SocketAddr,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    script: Arc<Mutex<Script>>,
}

impl Relay {
    pub(super) async fn start(pebble: &Pebble) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let link = Link {
            own: listener.local_addr().unwrap(),
            pebble: pebble.address,
            acceptor: pebble.acceptor.clone(),
            connector: trusting(&pebble.certificate),
            script: Arc::default(),
        };
        let (directory, script) = (format!("https://{}/dir", link.own), link.script.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(link.clone().serve(stream));
            }
        });
        Self {
            directory,
            script,
            _task: task,
        }
    }

    /// The payloads of the orders that were sent.
    pub(super) fn orders(&self) -> Vec<Value> {
        let script = self.script.lock();
        let orders = script.seen.iter().filter(|(path, _)| path == NEW_ORDER);
        orders.map(|(_, payload)| payload.clone()).collect()
    }
}

impl Link {
    /// One request. Pebble makes its URLs of the `Host` header, so they lead back here.
    async fn serve(self, stream: TcpStream) -> Option<()> {
        let mut stream = BufReader::new(self.acceptor.accept(stream).await.ok()?);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|count| *count > 0)?;
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body).await.ok()?;
        let path = head.split(' ').nth(1)?;
        let payload = payload_of(&body).unwrap_or_default();
        self.script.lock().seen.push((path.into(), payload.clone()));

        let answer = match self.own_answer(path) {
            Some(answer) => answer,
            None => {
                let request = [head.replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes(), &body].concat();
                self.amend(path, &payload, exchange(&self.connector, self.pebble, &request).await?)
            }
        };
        if self
            .script
            .lock()
            .withhold
            .take_if(|start| path.starts_with(*start))
            .is_some()
        {
            std::future::pending::<()>().await;
        }
        stream.write_all(answer.as_bytes()).await.ok()?;
        stream.shutdown().await.ok()
    }

    fn own_answer(&self, path: &str) -> Option<String> {
        let script = self.script.lock();
        if path.starts_with(RENEWAL_INFO) {
            let first = script.seen.iter().find(|(path, _)| path.starts_with(RENEWAL_INFO))?;
            let year = if first.0 == path { 2000 } else { 2200 };
            let window = json!({"start": format!("{year}-01-01T00:00:00Z"), "end": format!("{year}-01-02T00:00:00Z")});
            return Some(format!("HTTP/1.0 200 OK\r\n\r\n{}", json!({"suggestedWindow": window})));
        }
        let seconds = script.limit_for.filter(|_| path == NEW_ORDER)?;
        let problem = json!({"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many certificates"});
        Some(format!(
            "HTTP/1.0 429 Too Many\r\nretry-after: {seconds}\r\n\r\n{problem}"
        ))
    }

    fn amend(&self, path: &str, payload: &Value, answer: String) -> String {
        let (field, value) = match path {
            "/dir" if self.script.lock().urges_renewal => {
                ("renewalInfo", json!(format!("https://{}{RENEWAL_INFO}", self.own)))
            }
            NEW_ORDER if payload["replaces"].is_string() => ("replaces", payload["replaces"].clone()),
            _ => return answer,
        };
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        let mut body: Value = serde_json::from_str(body).unwrap();
        body[field] = value;
        let head = Vec::from_iter(head.lines().filter(|line| !line.starts_with("Content-Length")));
        format!("{}\r\n\r\n{body}", head.join("\r\n"))
    }
}

fn payload_of(body: &[u8]) -> Option<Value> {
    let signed: Value = serde_json::from_slice(body).ok()?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed["payload"].as_str()?).ok()?).ok()
}
