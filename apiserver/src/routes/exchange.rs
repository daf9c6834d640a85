//! One authenticated request, and the ways to answer it.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::StatusCode;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use orch_admission::{Access, Audience, Filter};
use orch_api::wire::VERSION_HEADER;
use orch_api::{FieldSelector, Identity, Reason, Release, SelectorError, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pass::Pass;
use super::query::Query;
use super::target::Target;
use super::trail::Trail;
use crate::capacity::Link;
use crate::server::Server;
use crate::trust::Claims;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Exchange {
    pub(super) server: Arc<Server>,
    pub(super) caller: Identity,
    pub(super) pass: Arc<Pass>,
    pub(super) link: Arc<Link>,
    /// Its line in the audit log, if it gets one.
    pub(super) trail: Weak<Trail>,
    pub(super) head: Parts,
    pub(super) query: Query,
    /// In a mutex only so that the exchange can be borrowed across an await.
    body: parking_lot::Mutex<Body>,
}

impl Exchange {
    pub(super) async fn begin(server: Arc<Server>, request: Request) -> Result<Self, Status> {
        let (head, body) = request.into_parts();
        let token =
            bearer(&head).ok_or_else(|| Status::new(Reason::Unauthorized, "this request needs a bearer token"))?;
        let link = link_of(&head)?;
        let Claims { identity: caller, expires_at, .. } = server.authenticate(token, link.peer.ip()).await?;
        let pass = Arc::new(Pass::new(server.clone(), caller.clone(), expires_at));
        Ok(Self {
            server,
            caller,
            pass,
            link,
            trail: Weak::new(),
            query: Query::parse(head.uri.query().unwrap_or_default()),
            head,
            body: body.into(),
        })
    }

    pub(super) fn token(&self) -> &str {
        bearer(&self.head).unwrap_or_default()
    }

    /// Empty if absent.
    pub(super) fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Meaningful only for an agent or a controller.
    pub(super) fn caller_version(&self) -> Release {
        Release::claimed(self.header(VERSION_HEADER))
    }

    pub(super) fn audience(&self) -> Audience {
        Audience::new(&self.caller, self.caller_version())
    }

    /// Refuses only on the word of a current cache: the node or the grant may be moments old.
    pub(super) async fn authorize(&self, access: Access<'_>) -> Result<(), Status> {
        let check = || self.pass.grant(&self.server.cache.read(), access);
        if check().is_err() {
            self.server.catch_up().await?;
            check()?;
        }
        Ok(())
    }

    /// Catches up first, so that a right which was taken away through another server no longer counts.
    pub(super) async fn authorize_afresh(&self, access: Access<'_>) -> Result<(), Status> {
        self.server.catch_up().await?;
        self.pass.grant(&self.server.cache.read(), access)
    }

    /// Resolves, with the reason, once the caller's credential is revoked or expires, or it loses a right that
    /// `authorize` found it to have. Whatever outlives the request must end then.
    pub(super) fn revoked(&self) -> impl Future<Output = Status> + Send + use<> {
        self.pass.clone().revoked()
    }

    /// The objects that the path and the selectors pick, of those that the caller can see.
    pub(super) fn filter(&self, Target { kind, key, .. }: &Target) -> Result<Filter, Status> {
        let bad = |error: SelectorError| Status::new(Reason::BadRequest, error.to_string());
        let labels = self.query.text("labelSelector").parse().map_err(bad)?;
        let mut fields = FieldSelector::parse(self.query.text("fieldSelector"), *kind).map_err(bad)?;
        for (field, value) in [(FieldSelector::NAMESPACE, &key.namespace), (FieldSelector::NAME, &key.name)] {
            if !value.is_empty() {
                fields = fields.and(field, value);
            }
        }
        Ok(Filter { kind: *kind, labels, fields }.visible_to(&self.caller))
    }

    pub(super) fn take_body(&self) -> Body {
        std::mem::take(&mut self.body.lock())
    }

    pub(super) async fn bytes(&self, limit: usize) -> Result<Bytes, Status> {
        read_body(&self.head, self.take_body(), limit).await
    }
}

pub(super) fn link_of(head: &Parts) -> Result<Arc<Link>, Status> {
    let link = head.extensions.get::<Arc<Link>>().cloned();
    link.ok_or_else(|| Status::new(Reason::InternalError, "the request came on no connection"))
}

pub(super) async fn read_body(head: &Parts, body: Body, limit: usize) -> Result<Bytes, Status> {
    let length = head.headers.get("content-length").and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
    let too_large = || {
        Status::new(Reason::RequestEntityTooLarge, format!("the body is larger than the limit of {}Ki", limit >> 10))
    };
    if length.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Status::new(Reason::BadRequest, "the body did not arrive whole")),
    }
}

fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = head.headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Status> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|error| Status::new(Reason::BadRequest, format!("the body cannot be read: {error}")))
}

pub(super) fn encoded(code: StatusCode, json: impl Into<Body>) -> Response {
    (code, [("content-type", "application/json")], json.into()).into_response()
}

pub(super) fn json(value: &impl Serialize) -> Response {
    encoded(StatusCode::OK, to_json(value))
}

pub(super) fn streamed(chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    encoded(StatusCode::OK, Body::from_stream(chunks.map(Ok::<_, Infallible>)))
}

pub(super) fn failure(status: &Status) -> Response {
    encoded(StatusCode::from_u16(status.http_code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), to_json(status))
}

/// The API's types have only text keys, so they always serialize.
pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
