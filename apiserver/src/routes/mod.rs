//! The HTTP surface. One set of handlers serves every kind.

mod body;
mod discovery;
mod exchange;
mod logs;
mod nodes;
mod pass;
mod protobuf;
mod query;
mod read;
mod route;
mod snapshot;
mod table;
mod target;
mod watch;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use orch_api::wire::{Action, SERVERS_HEADER};
use orch_api::{Identity, Reason, Status};

use self::exchange::{Exchange, failure};
pub use self::route::{Place, Route};
use self::target::Target;
use crate::server::Server;

pub(crate) fn router(server: Arc<Server>) -> Router {
    Router::new().fallback(serve).with_state(server)
}

/// Everything but the two probes is authenticated here, so no route can be added without that.
async fn serve(State(server): State<Arc<Server>>, request: Request) -> Response {
    let parsed = Route::parse(request.method(), request.uri());
    if let Ok((probe @ (Route::Health | Route::Readiness), _)) = parsed {
        let ready = if probe == Route::Readiness { server.readiness.check() } else { Ok(()) };
        return ready.map_or_else(|status| failure(&status), |()| "ok\n".into_response());
    }
    let response = match Exchange::begin(server.clone(), request) {
        Ok(exchange) => {
            let answer = match parsed {
                Ok((route, target)) => dispatch(exchange, route, target).await,
                Err(status) => Err(status),
            };
            let mut response = answer.unwrap_or_else(|status| failure(&status));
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

async fn dispatch(mut exchange: Exchange, route: Route, target: Option<Target>) -> Result<Response, Status> {
    if route != Route::Metrics {
        exchange.server.readiness.check()?;
    }
    if target.as_ref().is_some_and(|target| target.as_pod) {
        exchange.query.rename("container", "task");
    }
    let target = || target.ok_or_else(|| Status::new(Reason::InternalError, format!("{route:?} names no object")));
    match route {
        Route::Health | Route::Readiness => Ok("ok\n".into_response()),
        Route::Metrics => metrics(&exchange),
        Route::Discovery => discovery::document(exchange.head.uri.path().trim_end_matches('/')),
        Route::Batch => write::batch(exchange).await,
        Route::Feed => watch::feed(exchange).await,
        Route::Watch => watch::watch(exchange, target()?).await,
        Route::List => read::list(exchange, target()?).await,
        Route::Get | Route::GetStatus => read::get(exchange, target()?).await,
        Route::Create => write::one(exchange, target()?, Action::Create).await,
        Route::Update => write::one(exchange, target()?, Action::Update).await,
        Route::Patch => write::one(exchange, target()?, Action::Patch).await,
        Route::Delete => write::one(exchange, target()?, Action::Delete).await,
        Route::UpdateStatus => write::one(exchange, target()?, Action::UpdateStatus).await,
        Route::PatchStatus => write::one(exchange, target()?, Action::PatchStatus).await,
        Route::Log => logs::get(exchange, target()?).await,
        Route::SaveSnapshot => snapshot::save(exchange).await,
        Route::RestoreSnapshot => snapshot::restore(exchange).await,
        Route::Reconcile => snapshot::reconcile(exchange).await,
        Route::Enrol => nodes::enrol(exchange, target()?).await,
        Route::Heartbeat => nodes::heartbeat(exchange, target()?).await,
        Route::ListenForCalls => nodes::listen(exchange, target()?).await,
        Route::AnswerCall => nodes::answer(exchange, target()?).await,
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
