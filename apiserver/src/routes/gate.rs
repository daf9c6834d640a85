//! What every request goes through on its way to a handler and back.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use hyper::body::Body as _;
use orch_api::wire::SERVERS_HEADER;
use orch_api::{Identity, Status};

use super::delivery::{Delivery, Nature};
use super::exchange::{Exchange, failure};
use super::leftovers::Leftovers;
use super::target::Target;
use super::trail::Trail;
use super::{Route, console, dispatch};
use crate::server::Server;

/// What a body of unknown length counts as: the largest batch.
const UNKNOWN_BODY_BYTES: u64 = 16 << 20;

pub(super) async fn serve(State(server): State<Arc<Server>>, mut request: Request) -> Response {
    let parsed = Route::parse(request.method(), request.uri());
    // The sender of a stream learns from its reset that nobody listens.
    let is_stream = parsed.as_ref().is_ok_and(|(route, _)| is_stream(*route));
    let leftovers = if is_stream { None } else { Leftovers::catch(&mut request) };
    let mut response = answer(server, request, parsed).await;
    if let Some(leftovers) = leftovers {
        leftovers.clear(&mut response);
    }
    response
}

/// Everything is authenticated here, so no route can be added without that: all but the two probes, and the console,
/// which takes a session in place of a token.
async fn answer(server: Arc<Server>, request: Request, parsed: Result<(Route, Option<Target>), Status>) -> Response {
    let (began, route) = (Instant::now(), parsed.as_ref().ok().map(|(route, _)| *route));
    if let Some(probe @ (Route::Health | Route::Readiness)) = route {
        let ready = || server.capacity.check_open().and_then(|()| server.readiness.check());
        let outcome = if probe == Route::Readiness { ready() } else { Ok(()) };
        return outcome.map_or_else(|status| failure(&status), |()| "ok\n".into_response());
    }
    if matches!(route, Some(Route::ConsolePage | Route::ConsoleForm)) {
        let response = Box::pin(console::serve(server.clone(), request)).await;
        server.metrics.answered(route, response.status(), began.elapsed());
        return response;
    }
    let body_bytes = request.body().size_hint().exact().unwrap_or(UNKNOWN_BODY_BYTES).min(UNKNOWN_BODY_BYTES);
    let mut response = match Exchange::begin(server.clone(), request).await {
        Ok(exchange) => {
            let answer = async {
                let (route, target) = parsed?;
                admit(exchange, route, target, body_bytes as usize).await
            };
            let mut response = answer.await.unwrap_or_else(|status| failure(&status));
            if let Some(peers) = server.peers.lock().clone() {
                response.headers_mut().insert(SERVERS_HEADER, peers);
            }
            response
        }
        Err(status) => failure(&status),
    };
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    server.metrics.answered(route, response.status(), began.elapsed());
    response
}

/// Whether the request may stay open for as long as its caller likes.
fn is_stream(route: Route) -> bool {
    use Route::{AnswerCall, Archive, Exec, ExecOverFrames, Feed, ListenForCalls, Log, Watch};
    matches!(route, Watch | Feed | Log | Archive | Exec | ExecOverFrames | ListenForCalls | AnswerCall)
}

async fn admit(
    mut exchange: Exchange,
    route: Route,
    target: Option<Target>,
    body_bytes: usize,
) -> Result<Response, Status> {
    let (server, pass, link) = (exchange.server.clone(), exchange.pass.clone(), exchange.link.clone());
    let (caller, is_stream) = (pass.caller.to_string(), is_stream(route));
    server.capacity.check_open()?;
    // All agents share the join token, and each goes on to use its own credential on the same connection.
    if pass.caller != Identity::Joiner {
        link.introduce(&server.capacity, &caller)?;
    }
    let lane = server.capacity.lane(&pass.caller, route == Route::Heartbeat);
    if is_stream {
        pass.keep(lane.stream(&caller)?);
    }
    let is_seated = exchange.head.extensions.get::<console::Seated>().is_some();
    let seats = match route {
        // It only hands its body to a caller that was let in already.
        Route::AnswerCall => None,
        _ if is_seated => None,
        _ => Some(lane.seat(&caller, if is_stream || route == Route::Heartbeat { 0 } else { body_bytes }).await?),
    };
    let trail = Trail::begin(&exchange, route, target.as_ref());
    exchange.trail = trail.as_ref().map(Arc::downgrade).unwrap_or_default();
    let response = dispatch(exchange, route, target).await.unwrap_or_else(|status| failure(&status));
    if let Some(trail) = trail {
        trail.answered(response.status());
    }
    Ok(response.map(|body| {
        // An exec ends by itself when its caller is revoked, with a message that says so.
        if Delivery::is_needless(&body) || route == Route::ExecOverFrames || (is_seated && !is_stream) {
            return body;
        }
        let nature = match seats.filter(|_| !is_stream) {
            Some(seats) => Nature::Finite(seats),
            None if matches!(route, Route::Watch | Route::Feed | Route::ListenForCalls) => Nature::Stream,
            None => Nature::Log,
        };
        Delivery::wrap(body, &link, pass, nature)
    }))
}
