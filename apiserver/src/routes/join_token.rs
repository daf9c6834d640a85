//! Shows the join token, and replaces it.

use std::time::Duration;

use axum::response::Response;
use orch_api::wire::Write;
use orch_api::{Cluster, JoinTokenReply, Reason, Status, Time, Verb};

use super::exchange::{Exchange, json};
use super::target::Target;
use crate::writer::Writer;

pub(super) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize_afresh(target.access(Verb::Get)).await?;
    reply(&exchange, &current(&exchange, &target)?)
}

pub(super) async fn rotate(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize_afresh(target.access(Verb::Create)).await?;
    if !exchange.query.text("dryRun").is_empty() {
        return Err(Status::new(Reason::BadRequest, "a rotation has no dry run"));
    }
    let mut cluster = current(&exchange, &target)?;
    // Later than the present token, whatever this server's clock says.
    cluster.status.join_token_rotated_at = Some(Time::now().max(cluster.join_token_date() + Duration::from_millis(1)));
    Writer::internal(&exchange.server).one(Write::update_status(&cluster)).await?;
    reply(&exchange, &cluster)
}

fn current(exchange: &Exchange, target: &Target) -> Result<Cluster, Status> {
    exchange.server.cache.read().object(&target.key).ok_or_else(|| Status::not_found(target.kind, &target.key.name))
}

fn reply(exchange: &Exchange, cluster: &Cluster) -> Result<Response, Status> {
    Ok(json(&JoinTokenReply { token: exchange.server.join_token(cluster).encode() }))
}
