//! Raw requests and answers.

use std::borrow::Cow;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{Stream, TryStreamExt};
use http::Method;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use orch_api::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::ClientError;
use crate::connection::{Body, Connection};
use crate::error::chain;

pub struct Request {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) headers: Vec<(&'static str, Cow<'static, str>)>,
    pub(crate) timeout: Duration,
    pub(crate) repeatable: bool,
    /// How long the last answer said to wait before sending it again.
    pub(crate) retry_after: Option<Duration>,
    body: Bytes,
    stream: Option<Body>,
}

impl Request {
    /// `path` must be escaped already, as `Kind::path` does.
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        let repeatable = method == Method::GET;
        let timeout = Duration::from_secs(30);
        Self {
            method,
            path: path.into(),
            headers: Vec::new(),
            timeout,
            repeatable,
            retry_after: None,
            body: Bytes::new(),
            stream: None,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>) -> Self {
        Self::new(Method::POST, path)
    }

    /// Adds a query parameter, unless the value is empty.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.path.push(if self.path.contains('?') { '&' } else { '?' });
            self.path += &form_urlencoded::Serializer::new(String::new())
                .append_pair(name, &value)
                .finish();
        }
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends these bytes as they are, with their length.
    pub fn bytes(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.typed_json("application/json", body)
    }

    pub fn merge_patch(self, patch: &impl Serialize) -> Self {
        self.typed_json("application/merge-patch+json", patch)
    }

    fn typed_json(mut self, content_type: &'static str, body: &impl Serialize) -> Self {
        // The API's types always serialize; were one not to, the server would refuse the empty body.
        self.body = serde_json::to_vec(body).unwrap_or_default().into();
        self.header("content-type", content_type)
    }

    /// Sends the body as it is produced. Such a request is tried on one server only.
    pub fn stream(mut self, chunks: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static) -> Self {
        self.stream = Some(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync());
        self
    }

    /// How long the answer may take, over all the servers tried. Default 30 s.
    /// It covers `Response::bytes` and `json`, but not a body that is read as a stream.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Says that doing this twice is harmless, so it may go to another server when its answer is lost.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    pub(crate) fn is_streamed(&self) -> bool {
        self.stream.is_some()
    }

    pub(crate) fn body(&mut self) -> Body {
        self.stream.take().unwrap_or_else(|| {
            Full::new(self.body.clone())
                .map_err(|never| match never {})
                .boxed_unsync()
        })
    }
}

/// A successful answer, whose body is still to be read.
pub struct Response {
    pub(crate) body: Incoming,
    pub(crate) connection: Connection,
    pub(crate) deadline: Instant,
    pub(crate) unread: BytesMut,
    /// What the server's clock showed, to the second.
    pub date: Option<orch_api::Time>,
}

impl Response {
    /// Far above the largest object.
    const LONGEST_LINE: usize = 16 << 20;

    fn interrupted(&self, cause: impl Into<String>) -> ClientError {
        ClientError::Interrupted {
            server: self.connection.server.to_string(),
            cause: cause.into(),
        }
    }

    /// The next piece of the body, or None at its end. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ClientError> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(data) = frame.map_err(|error| self.interrupted(chain(&error)))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The next line that is not empty, or None at the end. Cancel-safe. For watches and other streams that can
    /// be opened again: it also ends when the client moves to another connection.
    pub async fn line(&mut self) -> Result<Option<Bytes>, ClientError> {
        let mut searched = 0;
        loop {
            match memchr::memchr(b'\n', &self.unread[searched..]) {
                Some(offset) if searched + offset == 0 => drop(self.unread.split_to(1)),
                Some(offset) => return Ok(Some(self.unread.split_to(searched + offset + 1).freeze())),
                None if self.unread.len() > Self::LONGEST_LINE => {
                    return Err(ClientError::Malformed("a line is too long".into()));
                }
                None => {
                    searched = self.unread.len();
                    let retired = self.connection.retired.clone();
                    match retired.run_until_cancelled(self.chunk()).await.transpose()?.flatten() {
                        Some(chunk) => self.unread.extend_from_slice(&chunk),
                        None => return Ok(None),
                    }
                }
            }
        }
    }

    pub async fn bytes(mut self) -> Result<Bytes, ClientError> {
        let mut whole = BytesMut::new();
        loop {
            match tokio::time::timeout_at(self.deadline, self.chunk()).await {
                Ok(Ok(Some(chunk))) => whole.extend_from_slice(&chunk),
                Ok(Ok(None)) => return Ok(whole.freeze()),
                Ok(Err(error)) => return Err(error),
                Err(_) => return Err(self.interrupted("timed out")),
            }
        }
    }

    pub async fn object<R: Resource>(self) -> Result<R, ClientError> {
        decode(&self.bytes().await?)
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ClientError> {
        serde_json::from_slice(&self.bytes().await?).map_err(|error| ClientError::Malformed(error.to_string()))
    }
}

pub(crate) fn decode<R: Resource>(json: &[u8]) -> Result<R, ClientError> {
    R::from_json(json).map_err(|error| ClientError::Malformed(error.to_string()))
}
