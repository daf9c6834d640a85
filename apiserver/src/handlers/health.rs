//! What monitors ask: the two probes, and the metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use orch_api::{Cluster, Kind, Reason, Status, Verb};
use orch_authorization::Access;

use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::readiness::Readiness;
use crate::request::Caller;
use crate::response::Reply;

pub(crate) async fn live() -> &'static str {
    "ok\n"
}

pub(crate) async fn ready(State(limits): State<Arc<Limits>>, State(readiness): State<Arc<Readiness>>) -> Reply {
    limits.check_open()?;
    readiness.check()?;
    Ok("ok\n".into_response())
}

pub(crate) async fn metrics(State(metrics): State<Arc<Metrics>>, caller: Caller) -> Reply {
    let access = Access {
        verb: Verb::Get,
        kind: Kind::Cluster,
        subresource: "metrics",
        key: &Cluster::key(),
    };
    caller.authorize(access).await?;
    let text = metrics
        .render()
        .await
        .map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
    Ok((
        [(
            "content-type",
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
        .into_response())
}
