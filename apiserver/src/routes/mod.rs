//! The HTTP surface. One set of handlers serves every kind.

mod body;
mod calls;
mod console;
mod delivery;
mod discovery;
mod exchange;
mod gate;
mod join_token;
mod leftovers;
mod nodes;
mod pass;
mod plan;
mod pod;
mod protobuf;
mod query;
mod read;
mod reviews;
mod route;
mod scale;
mod services;
mod snapshot;
mod steering;
mod table;
mod target;
mod trail;
mod view;
mod watch;
mod write;
mod write_options;

use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use orch_admission::Access;
use orch_api::wire::Action;
use orch_api::{Cluster, Kind, Reason, Status, Verb};

use self::exchange::Exchange;
pub use self::route::{Place, Route};
use self::target::Target;
use crate::server::Server;

pub(crate) fn router(server: Arc<Server>) -> Router {
    Router::new().fallback(gate::serve).with_state(server)
}

pub(crate) fn plain_router(server: Arc<Server>) -> Router {
    Router::new().fallback(console::serve_plain).with_state(server)
}

async fn dispatch(mut exchange: Exchange, route: Route, target: Option<Target>) -> Result<Response, Status> {
    if route != Route::Metrics {
        exchange.server.readiness.check()?;
    }
    if target.as_ref().is_some_and(|target| target.as_pod) {
        exchange.query.rename("container", "task");
        exchange.query.rewrite("fieldSelector", pod::field_selector);
    }
    let target = || target.ok_or_else(|| Status::new(Reason::InternalError, format!("{route:?} names no object")));
    match route {
        Route::Health | Route::Readiness => Ok("ok\n".into_response()),
        Route::ConsolePage | Route::ConsoleForm => Err(route::no_route(exchange.head.uri.path())),
        Route::SignInLink => console::link(&exchange),
        Route::Metrics => metrics(exchange).await,
        Route::ReviewAccess => reviews::access(exchange).await,
        Route::ReviewRules => reviews::rules(exchange).await,
        Route::ReviewSelf => reviews::who(exchange).await,
        Route::GetJoinToken => join_token::get(exchange, target()?).await,
        Route::RotateJoinToken => join_token::rotate(exchange, target()?).await,
        Route::GetServices => services::read(exchange).await,
        Route::PrometheusTargets => services::prometheus(exchange).await,
        Route::TraefikConfiguration => services::traefik(exchange).await,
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
        Route::GetScale => scale::get(exchange, target()?).await,
        Route::UpdateScale | Route::PatchScale => scale::set(exchange, target()?).await,
        Route::Plan => plan::job(exchange, target()?).await,
        Route::Conflicts => services::conflicts(exchange, target()?).await,
        Route::Control => steering::controls(exchange, target()?).await,
        Route::Evict => steering::evict(exchange, target()?).await,
        Route::Archive => calls::archive(exchange, target()?).await,
        Route::Invite => calls::invite(exchange, target()?).await,
        Route::Log => calls::log(exchange, target()?).await,
        Route::Exec => calls::exec_over_websocket(exchange, target()?).await,
        Route::ExecOverFrames => calls::exec_over_frames(exchange, target()?).await,
        Route::Restart => calls::restart(exchange, target()?).await,
        Route::Signal => calls::signal(exchange, target()?).await,
        Route::AllocationUsage => calls::allocation_usage(exchange, target()?).await,
        Route::NodeUsage => calls::node_usage(exchange, target()?).await,
        Route::SaveSnapshot => snapshot::save(exchange).await,
        Route::RestoreSnapshot => snapshot::restore(exchange).await,
        Route::Reconcile => snapshot::reconcile(exchange).await,
        Route::Enrol => nodes::enrol(exchange, target()?).await,
        Route::Heartbeat => nodes::heartbeat(exchange, target()?).await,
        Route::ListenForCalls => nodes::listen(exchange, target()?).await,
        Route::AnswerCall => nodes::answer(exchange, target()?).await,
    }
}

async fn metrics(exchange: Exchange) -> Result<Response, Status> {
    let access = Access { verb: Verb::Get, kind: Kind::Cluster, subresource: "metrics", key: &Cluster::key() };
    exchange.authorize(access).await?;
    let rendered = exchange.server.metrics.render(&exchange.server);
    let text = rendered.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
    Ok(([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
