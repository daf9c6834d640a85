//! What agents call besides plain objects: enrolment, heartbeats and calls.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::stream;
use orch_api::wire::{Enrolment, NodeCredential};
use orch_api::{Cluster, Identity, Kind, NodeName, Reason, Status, Time, Uid, Verb, WithReceipt};
use orch_rules::{EnrolmentStep, enrolment_step};

use super::exchange::{Exchange, json, parse, streamed, to_json};
use super::query::Query;
use super::target::Target;
use crate::calls::Line;
use crate::snapshots;
use crate::trust::Tokens;
use crate::writer::Writer;

const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
const SMALL_BODY_BYTES: usize = 16 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub(super) async fn enrol(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::Create)).await?;
    let Enrolment { secret } = parse(&exchange.bytes(SMALL_BODY_BYTES).await?)?;
    if secret.len() < 32 {
        return Err(Status::new(Reason::BadRequest, "the secret must have at least 32 characters"));
    }
    let (server, name, hash) = (&exchange.server, &target.key.name, Tokens::hash_of(&secret));
    // At most: delete the silent holder of the name, create the node, and find it.
    for _ in 0..3 {
        server.catch_up().await?;
        let step = enrolment_step(
            &server.cache.read(),
            &mut server.hearing.lock(),
            name,
            &hash,
            Time::now(),
            server.started.elapsed(),
        )?;
        let node_uid = match step {
            EnrolmentStep::Enrolled(uid) => uid,
            EnrolmentStep::Write(write) => {
                Writer::internal(server).one(write).await?;
                continue;
            }
        };
        let cluster = server.cache.read().object::<Cluster>(&Cluster::key());
        let cluster = cluster.ok_or_else(|| Status::not_found(Kind::Cluster, Cluster::NAME))?;
        let (cluster_id, replaced_clusters) =
            (cluster.metadata.uid, cluster.status.restore.unwrap_or_default().replaced_clusters);
        let expires_at = Time::now() + CREDENTIAL_LIFETIME;
        let token =
            server.tokens.issue(Identity::Node { name: NodeName(name.clone()), uid: node_uid }, Some(expires_at));
        return Ok(json(&NodeCredential { token, expires_at, node_uid, cluster_id, replaced_clusters }));
    }
    Err(Status::about(Reason::Conflict, Kind::Node, name, "is being claimed by another agent"))
}

/// Touches only memory.
pub(super) async fn heartbeat(exchange: Exchange, target: Target) -> Result<Response, Status> {
    // The receipt comes first: a store that went back in time may not know the node at all.
    if let Ok(WithReceipt::<()> { receipt: Some(receipt), .. }) = parse(&exchange.bytes(SMALL_BODY_BYTES).await?) {
        snapshots::check_receipt(&exchange.server, &receipt).await?;
    }
    exchange.authorize(target.access(Verb::Create)).await?;
    node_uid(&exchange, &target).await?;
    let server = &exchange.server;
    let state = server.cache.read();
    let mut hearing = server.hearing.lock();
    if hearing.hear(NodeName(target.key.name), server.started.elapsed()) {
        server.summary_due.notify_one();
    }
    // A heartbeat counts only through a server that can write, so the agent must find another in good time.
    if server.renewed_at.lock().elapsed() > (hearing.ttl(&state) * 3 / 8).max(Duration::from_secs(2)) {
        return Err(Status::new(Reason::ServiceUnavailable, "this API server cannot store which nodes it hears"));
    }
    Ok(json(&WithReceipt { message: hearing.reply(&state), receipt: snapshots::receipt(server, &state) }))
}

async fn node_uid(exchange: &Exchange, target: &Target) -> Result<Uid, Status> {
    let find = || exchange.server.cache.read().get(Kind::Node, &target.key).map(|node| node.uid);
    if find().is_none() {
        exchange.server.catch_up().await?;
    }
    find().ok_or_else(|| Status::not_found(Kind::Node, &target.key.name))
}

pub(super) async fn listen(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::Get)).await?;
    let uid = node_uid(&exchange, &target).await?;
    let calls = exchange.server.calls.listen(uid);
    Ok(streamed(stream::unfold((calls, exchange, target), |(mut calls, exchange, target)| async move {
        let mut line = match tokio::time::timeout(KEEP_ALIVE, calls.recv()).await {
            Ok(call) => to_json(&call?),
            Err(_) => Vec::new(),
        };
        exchange.authorize(target.access(Verb::Get)).await.ok()?;
        line.push(b'\n');
        Some((line, (calls, exchange, target)))
    })))
}

/// Hands the request's body to the caller, and answers with the caller's input until it has gone.
pub(super) async fn answer(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::Create)).await?;
    let id = exchange.query.text("id");
    let id: Uid = serde_json::from_value(id.into()).map_err(|_| Query::bad("id", id))?;
    let (answer, response) = if exchange.query.flag("refused")? {
        (Err(parse(&exchange.bytes(SMALL_BODY_BYTES).await?)?), json(&serde_json::json!({})))
    } else {
        let (input, queued) = Line::input();
        (Ok(Line { output: exchange.take_body(), input }), Response::new(Body::from_stream(queued)))
    };
    let node = node_uid(&exchange, &target).await?;
    if !exchange.server.calls.answer(node, id, answer) {
        return Err(Status::new(Reason::NotFound, "nobody waits for this call"));
    }
    Ok(response)
}
