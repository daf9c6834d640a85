//! The HTTP surface. One set of handlers serves every kind.

mod discovery;
mod exchange;
mod logs;
mod nodes;
mod query;
mod read;
mod table;
mod target;
mod watch;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::Method;
use orch_api::wire::{Action, BATCH_PATH, FEED_PATH, SERVERS_HEADER};
use orch_api::{Identity, Kind, Reason, Status};

use self::exchange::{Exchange, failure};
use self::target::Target;
use crate::server::Server;

pub(crate) fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readyz))
        .fallback(authenticated)
        .with_state(server)
}

async fn readyz(State(server): State<Arc<Server>>) -> Response {
    server.readiness.check().map_or_else(|status| failure(&status), |()| "ok\n".into_response())
}

/// Everything but the two probes comes through here, so no route can be added without authentication.
async fn authenticated(State(server): State<Arc<Server>>, request: Request) -> Response {
    let response = match Exchange::begin(server.clone(), request) {
        Ok(exchange) => {
            let mut response = dispatch(exchange).await.unwrap_or_else(|status| failure(&status));
            if let Some(peers) = server.peers.lock().clone() {
                response.headers_mut().insert(SERVERS_HEADER, peers);
            }
            response
        }
        Err(status) => failure(&status),
    };
    server.metrics.answered(response.status());
    response
}

async fn dispatch(exchange: Exchange) -> Result<Response, Status> {
    let (method, path) = (exchange.head.method.clone(), exchange.head.uri.path().trim_end_matches('/').to_owned());
    if (&method, path.as_str()) == (&Method::GET, "/metrics") {
        return metrics(&exchange);
    }
    exchange.server.readiness.check()?;
    match (&method, path.as_str()) {
        (&Method::POST, BATCH_PATH) => write::batch(exchange).await,
        (&Method::GET, FEED_PATH) => watch::feed(exchange).await,
        _ => match Target::parse(&path) {
            Some(target) => resource(exchange, &method, target).await,
            None => discovery::document(&path).filter(|_| method == Method::GET).ok_or_else(|| no_route(&path)),
        },
    }
}

async fn resource(exchange: Exchange, method: &Method, target: Target) -> Result<Response, Status> {
    let is_collection = target.key.name.is_empty();
    let has_status = target.kind.info().has_status;
    match (method.as_str(), target.kind, target.subresource.as_str()) {
        ("GET", _, "") if exchange.query.flag("watch")? => watch::watch(exchange, target).await,
        ("GET", _, "") if is_collection => read::list(exchange, target).await,
        ("POST", _, "") if is_collection => write::one(exchange, target, Action::Create).await,
        (_, _, "") if is_collection => Err(not_allowed(method)),
        ("GET", _, "") => read::get(exchange, target).await,
        ("PUT", _, "") => write::one(exchange, target, Action::Update).await,
        ("PATCH", _, "") => write::one(exchange, target, Action::Patch).await,
        ("DELETE", _, "") => write::one(exchange, target, Action::Delete).await,
        ("GET", _, "status") if has_status => read::get(exchange, target).await,
        ("PUT", _, "status") => write::one(exchange, target, Action::UpdateStatus).await,
        ("PATCH", _, "status") => write::one(exchange, target, Action::PatchStatus).await,
        ("GET", Kind::Allocation, "log") => logs::get(exchange, target).await,
        ("POST", Kind::Node, "enrol") => nodes::enrol(exchange, target).await,
        ("POST", Kind::Node, "heartbeat") => nodes::heartbeat(exchange, target).await,
        ("GET", Kind::Node, "calls") => nodes::listen(exchange, target).await,
        ("POST", Kind::Node, "calls") => nodes::answer(exchange, target).await,
        (_, _, "") => Err(not_allowed(method)),
        _ => Err(no_route(exchange.head.uri.path())),
    }
}

fn metrics(exchange: &Exchange) -> Result<Response, Status> {
    if exchange.caller != Identity::Admin {
        return Err(Status::new(Reason::Forbidden, format!("{} may not read metrics", exchange.caller)));
    }
    let rendered = exchange.server.metrics.render(&exchange.server);
    let text = rendered.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
    Ok(([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

fn no_route(path: &str) -> Status {
    Status::new(Reason::NotFound, format!("the server has nothing at {path}"))
}

fn not_allowed(method: &Method) -> Status {
    Status::new(Reason::MethodNotAllowed, format!("{method} is not supported here"))
}
