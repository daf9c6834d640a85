//! The ways to answer a request.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use orch_api::{Reason, Status};
use serde::Serialize;

/// What handlers and layers return.
pub(crate) type Reply = Result<Response, ApiError>;

/// A failure, which is answered with its Status.
#[derive(Clone)]
pub(crate) struct ApiError(Status);

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = StatusCode::from_u16(self.0.http_code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = encoded(code, to_json(&self.0));
        if code == StatusCode::TOO_MANY_REQUESTS {
            response
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub(crate) fn nothing_at(path: &str) -> Status {
    Status::new(Reason::NotFound, format!("the server has nothing at {path}"))
}

pub(crate) fn encoded(code: StatusCode, json: impl Into<Body>) -> Response {
    (code, [("content-type", "application/json")], json.into()).into_response()
}

pub(crate) fn json(value: &impl Serialize) -> Response {
    encoded(StatusCode::OK, to_json(value))
}

pub(crate) fn streamed(chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    encoded(StatusCode::OK, Body::from_stream(chunks.map(Ok::<_, Infallible>)))
}

/// The API's types have only text keys, so they always serialize.
pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
