//! Gives each request a tracing span.

use axum::extract::Request;
use tracing::Instrument;

use super::middleware::Middleware;
use crate::request::{Caller, request_span, required};
use crate::response::Reply;
use crate::routes::Route;
use crate::service::HttpService;

#[derive(Clone)]
pub(super) struct RequestSpan {
    pub(super) route: Route,
}

impl Middleware for RequestSpan {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        let caller = required::<Caller>(request.extensions())?;
        let span = request_span(request.method(), self.route.name(), caller.identity());
        Ok(next.run(request).instrument(span).await)
    }
}
