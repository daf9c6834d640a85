//! One live connection, replaced when its server fails or hangs.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use orch_backoff::Backoff;
use parking_lot::Mutex;
use rustix::net::sockopt::set_tcp_user_timeout;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use crate::error::chain;
use crate::servers::Servers;
use crate::{ClientError, Config, ServerUrl};

pub(crate) type Body = UnsyncBoxBody<Bytes, std::io::Error>;

/// The quiet before a ping, and the wait for its answer. Together they notice a hang in 1.5 s.
const QUICK_PINGS: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(1));
/// With one server there is nowhere to go, and dropping a merely busy one would add to its load. Heartbeats come more
/// often than this, so agents send no pings at all.
const PATIENT_PINGS: (Duration, Duration) = (Duration::from_secs(6), Duration::from_secs(6));
/// The kernel of a busy server still acknowledges what it is sent, so this tells a broken network from a slow server.
const UNACKNOWLEDGED_MILLISECONDS: u32 = 3000;
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long one server has to answer before the next is dialled as well.
const HEAD_START: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) server: ServerUrl,
    pub(crate) sender: http2::SendRequest<Body>,
    /// Cancelled once new requests go elsewhere, so that long-lived streams follow them.
    pub(crate) retired: CancellationToken,
    patient: bool,
}

pub(crate) struct Connector {
    pub(crate) config: Config,
    /// The CA that new connections trust, and what makes them.
    tls: Mutex<(Vec<u8>, TlsConnector)>,
    servers: Mutex<Servers>,
    current: Mutex<Option<Connection>>,
    /// Held while dialling.
    dialling: tokio::sync::Mutex<Option<Failure>>,
}

/// The last dial failed. Those who waited for it share the error.
struct Failure {
    error: ClientError,
    at: Instant,
    /// However many callers try again, a server that is coming back gets no dial before this.
    next_dial: Instant,
    backoff: Backoff,
}

fn tls_trusting(authority_der: &[u8]) -> Result<TlsConnector, ClientError> {
    let unusable = |error| ClientError::Configuration(format!("the cluster's CA certificate is unusable: {error}"));
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from(authority_der.to_vec()))
        .map_err(unusable)?;
    let builder = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography())
        .with_safe_default_protocol_versions();
    let mut tls = builder
        .map_err(unusable)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(tls).into())
}

impl Connector {
    pub(crate) fn new(config: Config) -> Result<Self, ClientError> {
        let tls = tls_trusting(&config.authority_der)?;
        if config.servers.is_empty() {
            return Err(ClientError::Configuration("no API server is configured".into()));
        }
        Ok(Self {
            tls: Mutex::new((config.authority_der.clone(), tls)),
            servers: Mutex::new(Servers::new(config.servers.clone(), config.memory_file.clone())),
            current: Mutex::default(),
            dialling: tokio::sync::Mutex::default(),
            config,
        })
    }

    pub(crate) fn authority_der(&self) -> Vec<u8> {
        self.tls.lock().0.clone()
    }

    pub(crate) fn trust(&self, authority_der: &[u8]) -> Result<(), ClientError> {
        let mut tls = self.tls.lock();
        if tls.0 != authority_der {
            *tls = (authority_der.into(), tls_trusting(authority_der)?);
        }
        Ok(())
    }

    pub(crate) fn servers(&self) -> Vec<ServerUrl> {
        self.servers.lock().in_order().to_vec()
    }

    pub(crate) fn unlisted_servers(&self) -> Vec<ServerUrl> {
        let in_use = self.live().map(|connection| connection.server);
        self.servers
            .lock()
            .unlisted()
            .filter(|server| Some(*server) != in_use.as_ref())
            .cloned()
            .collect()
    }

    fn live(&self) -> Option<Connection> {
        let connection = self.current.lock().clone()?;
        if connection.sender.is_closed() {
            self.abandon(&connection);
            return None;
        }
        Some(connection)
    }

    pub(crate) async fn connection(&self) -> Result<Connection, ClientError> {
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        let asked_at = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        match &*last_failure {
            Some(failure) if failure.at > asked_at => return Err(failure.error.clone()),
            Some(failure) => sleep_until(failure.next_dial).await,
            None => {}
        }
        let dialled = self.dial_any().await;
        let fresh = || Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        let mut backoff = last_failure.take().map_or_else(fresh, |failure| failure.backoff);
        let at = Instant::now();
        *last_failure = dialled.clone().err().map(|error| Failure {
            error,
            at,
            next_dial: at + backoff.next_delay(),
            backoff,
        });
        *self.current.lock() = dialled.as_ref().ok().cloned();
        dialled
    }

    /// Gives up on a connection, and tries its server last from now on.
    pub(crate) fn abandon(&self, connection: &Connection) {
        if self.retire(connection) {
            self.servers.lock().demote(&connection.server);
        }
    }

    pub(crate) fn prefer(&self, server: &ServerUrl) {
        self.servers.lock().promote(server);
        if let Some(connection) = self.live().filter(|connection| connection.server != *server) {
            self.abandon(&connection);
        }
    }

    fn retire(&self, connection: &Connection) -> bool {
        let mut current = self.current.lock();
        let was_current = !connection.retired.is_cancelled();
        if was_current {
            connection.retired.cancel();
            *current = None;
        }
        was_current
    }

    pub(crate) fn learn(&self, list: &str, connection: &Connection) {
        if !self.config.learn_servers {
            return;
        }
        let known = {
            let mut servers = self.servers.lock();
            servers.learn(list, &connection.server);
            servers.in_order().len()
        };
        if connection.patient && known > 1 {
            self.retire(connection);
        }
    }

    async fn dial_any(&self) -> Result<Connection, ClientError> {
        let servers = self.servers();
        let patient = servers.len() == 1;
        let mut waiting = servers.into_iter();
        let mut attempts = FuturesUnordered::new();
        let mut failures = Vec::new();
        loop {
            attempts.extend(waiting.next().map(|server| async move {
                let dialled = timeout(DIAL_TIMEOUT, self.dial(&server, patient)).await;
                dialled
                    .unwrap_or_else(|_| Err("no answer".into()))
                    .map_err(|cause| format!("{server}: {cause}"))
            }));
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some(Ok(connection)) => return Ok(connection),
                    Some(Err(failure)) => failures.push(failure),
                    None => return Err(ClientError::Unreachable(failures.join("; "))),
                },
                () = sleep(HEAD_START) => {}
            }
        }
    }

    async fn dial(&self, server: &ServerUrl, patient: bool) -> Result<Connection, String> {
        let name = ServerName::try_from(server.host().to_owned()).map_err(|error| chain(&error))?;
        let socket = TcpStream::connect((server.host(), server.port()))
            .await
            .map_err(|error| chain(&error))?;
        socket.set_nodelay(true).map_err(|error| chain(&error))?;
        if patient {
            set_tcp_user_timeout(&socket, UNACKNOWLEDGED_MILLISECONDS).map_err(|error| chain(&error))?;
        }
        let tls = self.tls.lock().1.clone();
        let stream = tls.connect(name, socket).await.map_err(|error| chain(&error))?;
        let (quiet, patience) = if patient { PATIENT_PINGS } else { QUICK_PINGS };
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(quiet)
            .keep_alive_timeout(patience)
            .keep_alive_while_idle(true)
            .max_frame_size(256 << 10)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| chain(&error))?;
        tokio::spawn(driver);
        Ok(Connection {
            server: server.clone(),
            sender,
            retired: CancellationToken::new(),
            patient,
        })
    }
}
