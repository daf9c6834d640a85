//! Admits a request once its caller's share of the server has room for it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use orch_api::Identity;

use super::middleware::Middleware;
use super::timeouts::is_short;
use crate::limits::{Connection, Limits};
use crate::request::{Caller, SharesPermits, required};
use crate::response::Reply;
use crate::routes::Route;
use crate::service::HttpService;

/// What a body of unknown length counts as: the largest batch.
const UNKNOWN_BODY_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Limit {
    pub(super) route: Route,
    pub(super) limits: Arc<Limits>,
}

impl Middleware for Limit {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        let Self { route, limits } = self;
        let caller = required::<Caller>(request.extensions())?;
        limits.check_open()?;
        // All agents share the join token, and each goes on to use its own credential on the same connection.
        if *caller.identity() != Identity::Joiner {
            required::<Arc<Connection>>(request.extensions())?.identify(&limits.connections, caller.name())?;
        }
        let level = match route {
            Route::Heartbeat => limits.level_of_heartbeat(caller.identity()),
            _ => limits.level_of(caller.identity()),
        };
        if route.is_stream() {
            caller.count_stream(level.open_stream(caller.name())?);
        }
        // An agent's answer only hands its body to a caller that was admitted already.
        if *route == Route::AnswerCall || request.extensions().get::<SharesPermits>().is_some() {
            return Ok(next.run(request).await);
        }
        let body_bytes = if route.is_stream() || *route == Route::Heartbeat {
            0
        } else {
            request
                .body()
                .size_hint()
                .exact()
                .unwrap_or(UNKNOWN_BODY_BYTES)
                .min(UNKNOWN_BODY_BYTES)
        };
        let permits = level.admit(caller.name(), body_bytes as usize).await?;

        let response = next.run(request).await;
        if route.is_stream() || is_short(response.body()) {
            return Ok(response);
        }
        // A long answer, such as a list, keeps its permits until it has been read.
        let keeping = move |error| {
            let _dropped_with_the_body = &permits;
            error
        };
        Ok(response.map(|body| Body::new(body.map_err(keeping))))
    }
}
