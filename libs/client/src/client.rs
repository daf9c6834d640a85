use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use orch_api::wire::{
    AGENT_LOCATION_HEADER, BATCH_PATH, Batch, BatchReply, IdentityGrant, IdentityRequest, SERVERS_HEADER,
    VERSION_HEADER,
};
use orch_api::{KeyNumbers, Kind, ObjectKey, Reason, Resource, Status, VERSION};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use crate::connection::{Connection, Connector};
use crate::credential::Credential;
use crate::error::chain;
use crate::following::{CurrentCredential, Follower};
use crate::request::decode;
use crate::{ClientError, Request, Response, ServerUrl};

const RETRIES_WHEN_BUSY: u32 = 5;

/// Where a cluster is, and how to recognise it.
#[derive(Clone, Debug)]
pub struct Config {
    /// Tried in this order.
    pub servers: Vec<ServerUrl>,
    pub authority_der: Vec<u8>,
    /// Whether to use the other servers that the cluster names.
    pub learn_servers: bool,
    /// Where to keep those servers between runs.
    pub memory_file: Option<PathBuf>,
}

impl Config {
    pub fn new(servers: Vec<ServerUrl>, authority_der: Vec<u8>) -> Self {
        Self {
            servers,
            authority_der,
            learn_servers: true,
            memory_file: None,
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct List<R> {
    pub items: Vec<R>,
}

/// Clones share one connection, which is made on first use.
#[derive(Clone)]
pub struct Client {
    connector: Arc<Connector>,
    credential: Credential,
    /// Its token, if it has one, is sent in place of the one above.
    follower: Option<Arc<Follower>>,
    agent_location: Option<Arc<str>>,
}

impl Client {
    pub fn new(config: Config, token: &str) -> Result<Self, ClientError> {
        Self::with_credential(config, Credential::fixed(token)?)
    }

    pub(crate) fn with_credential(config: Config, credential: Credential) -> Result<Self, ClientError> {
        Ok(Self {
            connector: Arc::new(Connector::new(config)?),
            credential,
            follower: None,
            agent_location: None,
        })
    }

    /// As it was given. [`Self::authority_der`] has the CA that is trusted now.
    pub fn config(&self) -> &Config {
        &self.connector.config
    }

    /// Another identity on the same connection.
    pub fn with_token(&self, token: &str) -> Result<Self, ClientError> {
        Ok(Self {
            credential: Credential::fixed(token)?,
            follower: None,
            ..self.clone()
        })
    }

    /// Another identity on the same connection, whose token and CA may be replaced. `source` is asked again before a
    /// request, at most once a second, and at once when a token is refused.
    pub fn following(
        &self,
        source: impl Fn() -> Result<CurrentCredential, ClientError> + Send + Sync + 'static,
    ) -> Result<Self, ClientError> {
        Ok(Self {
            follower: Some(Arc::new(Follower::new(Box::new(source))?)),
            ..self.clone()
        })
    }

    /// The keys that a followed credential was made with.
    pub fn keys(&self) -> KeyNumbers {
        let keys = self.follower.as_ref().and_then(|follower| follower.current().keys());
        keys.unwrap_or_default()
    }

    /// The CA that new connections trust.
    pub fn authority_der(&self) -> Vec<u8> {
        self.connector.authority_der()
    }

    /// Has new connections trust this CA alone, also those of every clone.
    pub fn trust(&self, authority_der: &[u8]) -> Result<(), ClientError> {
        self.connector.trust(authority_der)
    }

    /// For an agent: names its location in each request.
    pub fn with_agent_location(self, agent_location: &str) -> Self {
        Self {
            agent_location: Some(agent_location.into()),
            ..self
        }
    }

    /// Those that are configured and those that were learned, the most promising first.
    pub fn known_servers(&self) -> Vec<ServerUrl> {
        self.connector.servers()
    }

    /// The known servers that are not in use, and that the cluster does not name as its own.
    pub fn unlisted_servers(&self) -> Vec<ServerUrl> {
        self.connector.unlisted_servers()
    }

    /// Moves the shared connection to this server, for as long as that works.
    pub fn prefer(&self, server: &ServerUrl) {
        self.connector.prefer(server);
    }

    /// The server of the present connection, which is made if there is none.
    pub async fn server(&self) -> Result<ServerUrl, ClientError> {
        Ok(self.connector.connection().await?.server)
    }

    /// The same identity on a connection of its own to just this server. A stalled stream there starves nothing here.
    pub fn only_to(&self, server: ServerUrl) -> Result<Self, ClientError> {
        let config = Config {
            learn_servers: false,
            ..Config::new(vec![server], self.authority_der())
        };
        Ok(Self {
            connector: Arc::new(Connector::new(config)?),
            ..self.clone()
        })
    }

    /// Never repeats a write that may have been applied, unless it is repeatable. When a server is too busy, this waits
    /// as long as it is told to and tries again, a few times and within the request's timeout.
    pub async fn send(&self, mut request: Request) -> Result<Response, ClientError> {
        self.credential.renew_if_due().await?;
        let deadline = Instant::now() + request.timeout;
        let Some(follower) = &self.follower else {
            return self.send_patiently(&mut request, deadline).await;
        };
        let mut credential = follower.current();
        let mut may_repeat = !request.is_streamed();
        loop {
            self.trust(&credential.authority_der)?;
            let client = match &credential.token {
                Some(token) => self.with_token(token)?,
                None => self.clone(),
            };
            let outcome = client.send_patiently(&mut request, deadline).await;
            if outcome.as_ref().err().and_then(ClientError::reason) != Some(Reason::Unauthorized) {
                return outcome;
            }
            let refused = std::mem::replace(&mut credential, follower.read_again());
            if !std::mem::take(&mut may_repeat) || refused == credential {
                return outcome;
            }
        }
    }

    async fn send_patiently(&self, request: &mut Request, deadline: Instant) -> Result<Response, ClientError> {
        let mut retries = if request.is_streamed() { 0 } else { RETRIES_WHEN_BUSY };
        loop {
            let outcome = self.send_to_any(request, deadline).await;
            // Those who were refused together should not come back together.
            let wait = request
                .retry_after
                .take()
                .map(|wait| wait.mul_f64(1.0 + fastrand::f64() / 2.0));
            match wait.filter(|wait| retries > 0 && Instant::now() + *wait < deadline) {
                Some(wait)
                    if outcome
                        .as_ref()
                        .is_err_and(|it| it.reason() == Some(Reason::TooManyRequests)) =>
                {
                    tokio::time::sleep(wait).await;
                    retries -= 1;
                }
                _ => return outcome,
            }
        }
    }

    /// Tries each server at most once.
    async fn send_to_any(&self, request: &mut Request, deadline: Instant) -> Result<Response, ClientError> {
        let once_only = request.is_streamed();
        let mut in_doubt = None;
        let mut tried = 0;
        loop {
            let unreachable = |_| Err(ClientError::Unreachable("timed out while connecting".into()));
            let connected = timeout_at(deadline, self.connector.connection())
                .await
                .unwrap_or_else(unreachable);
            let connection = connected.map_err(|error| in_doubt.clone().unwrap_or(error))?;
            let error = match self.send_on(&connection, request, deadline).await {
                Err(error) if error.is_transient() && error.reason() != Some(Reason::TooManyRequests) => error,
                outcome => return outcome,
            };
            tried += 1;
            let known = self.connector.servers().len();
            // A lone server that refuses, or is slow, would only be slowed further by a new connection.
            if known > 1 || (error.reason().is_none() && Instant::now() < deadline) {
                self.connector.abandon(&connection);
            }
            if error.is_outcome_unknown() {
                in_doubt = Some(error.clone());
            }
            // A connection that died while idle says nothing about its server, which gets a second try.
            let allowed = known + usize::from(error.reason().is_none());
            if once_only
                || tried >= allowed
                || Instant::now() >= deadline
                || (in_doubt.is_some() && !request.repeatable)
            {
                return Err(in_doubt.unwrap_or(error));
            }
        }
    }

    async fn send_on(
        &self,
        connection: &Connection,
        request: &mut Request,
        deadline: Instant,
    ) -> Result<Response, ClientError> {
        let server = &connection.server;
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(format!("{server}{}", request.path));
        for (name, value) in &request.headers {
            builder = builder.header(*name, &**value);
        }
        if let Some(agent_location) = &self.agent_location {
            builder = builder.header(AGENT_LOCATION_HEADER, &**agent_location);
        }
        let built = builder
            .header(VERSION_HEADER, VERSION)
            .header("authorization", self.credential.header())
            .body(request.body());
        let built =
            built.map_err(|error| ClientError::Configuration(format!("cannot request {:?}: {error}", request.path)))?;
        let interrupted = |cause| ClientError::Interrupted {
            server: server.to_string(),
            cause,
        };
        let (head, body) = match timeout_at(deadline, connection.sender.clone().try_send_request(built)).await {
            Ok(Ok(response)) => response.into_parts(),
            Ok(Err(mut error)) => {
                let is_unsent = error.take_message().is_some();
                let error = error.into_error();
                return Err(if is_unsent || is_turned_away(&error) {
                    ClientError::Unreachable(format!("{server}: the connection closed"))
                } else {
                    interrupted(chain(&error))
                });
            }
            Err(_) => return Err(interrupted("timed out".into())),
        };
        // A server that does not know the caller may be of another cluster, and its list would push out ours.
        if head.status == http::StatusCode::UNAUTHORIZED {
            self.credential.note_refusal();
        } else if let Some(list) = head.headers.get(SERVERS_HEADER).and_then(|list| list.to_str().ok()) {
            self.connector.learn(list, connection);
        }
        let date = head.headers.get(http::header::DATE).and_then(|date| date.to_str().ok());
        let date = date
            .and_then(|date| httpdate::parse_http_date(date).ok())
            .map(Into::into);
        let response = Response {
            body,
            connection: connection.clone(),
            deadline,
            unread: Default::default(),
            date,
        };
        if head.status.is_success() {
            return Ok(response);
        }
        let seconds = head
            .headers
            .get("retry-after")
            .and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
        request.retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let body = response.bytes().await?;
        let not_a_status = |_| ClientError::Malformed(format!("{server} answered {}", head.status));
        Err(serde_json::from_slice::<Status>(&body).map_err(not_a_status)?.into())
    }

    pub async fn get<R: Resource>(&self, key: &ObjectKey) -> Result<R, ClientError> {
        self.send(Request::get(R::KIND.path(key))).await?.object().await
    }

    /// Lists a namespace, or all of them if it is empty. Either selector may be empty.
    pub async fn list<R: Resource>(&self, namespace: &str, labels: &str, fields: &str) -> Result<Vec<R>, ClientError> {
        let request = Request::get(R::KIND.path(&ObjectKey::new(namespace, "")));
        let request = request.query("labelSelector", labels).query("fieldSelector", fields);
        let list: List<Box<RawValue>> = self.send(request).await?.json().await?;
        list.items.iter().map(|item| decode(item.get().as_bytes())).collect()
    }

    pub async fn create<R: Resource>(&self, object: &R) -> Result<R, ClientError> {
        let collection = R::KIND.path(&ObjectKey::new(&object.metadata().namespace, ""));
        self.send(Request::post(collection).json(object)).await?.object().await
    }

    /// Replaces all but the status, unless the object has changed since it was read.
    pub async fn update<R: Resource>(&self, object: &R) -> Result<R, ClientError> {
        self.send(Request::new(Method::PUT, R::KIND.path(&object.metadata().key())).json(object))
            .await?
            .object()
            .await
    }

    /// Applies a JSON merge patch. A `metadata.resourceVersion` or `metadata.uid` in it is a precondition.
    pub async fn patch<R: Resource>(&self, key: &ObjectKey, patch: &impl Serialize) -> Result<R, ClientError> {
        self.send(Request::new(Method::PATCH, R::KIND.path(key)).merge_patch(patch))
            .await?
            .object()
            .await
    }

    /// Like `patch`, for the status alone.
    pub async fn patch_status<R: Resource>(&self, key: &ObjectKey, patch: &impl Serialize) -> Result<R, ClientError> {
        self.send(Request::new(Method::PATCH, R::KIND.path(key) + "/status").merge_patch(patch))
            .await?
            .object()
            .await
    }

    pub async fn delete<R: Resource>(&self, key: &ObjectKey) -> Result<(), ClientError> {
        self.send(Request::new(Method::DELETE, R::KIND.path(key)))
            .await?
            .bytes()
            .await
            .map(drop)
    }

    /// Only the node that runs the allocation gets one, and only while it runs.
    pub async fn identity(
        &self,
        allocation: &ObjectKey,
        request: &IdentityRequest,
    ) -> Result<IdentityGrant, ClientError> {
        let request = Request::post(Kind::Allocation.path(allocation) + "/identity").json(request);
        self.send(request.repeatable()).await?.json().await
    }

    pub async fn batch(&self, batch: &Batch) -> Result<BatchReply, ClientError> {
        self.send(Request::post(BATCH_PATH).json(batch)).await?.json().await
    }
}

/// Whether the request came after the last that a closing server said it would take.
fn is_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| cause.is_go_away() && cause.is_remote() && cause.reason() == Some(h2::Reason::NO_ERROR))
}
