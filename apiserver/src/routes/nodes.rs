//! What agents call besides plain objects: enrolment, heartbeats and calls.

mod enrolment;

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::stream;
use orch_api::wire::{HeartbeatReply, SEAT_HEADER};
use orch_api::{Kind, NodeName, Reason, Status, Uid, Verb, WithReceipt};

pub(super) use self::enrolment::enrol;
use super::exchange::{Exchange, json, parse, streamed, to_json};
use super::query::Query;
use super::target::Target;
use crate::calls::Line;
use crate::snapshots;
use crate::writer::Writer;

const SMALL_BODY_BYTES: usize = 16 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// Touches only memory.
pub(super) async fn heartbeat(exchange: Exchange, target: Target) -> Result<Response, Status> {
    // The receipt comes first: a store that went back in time may not know the node at all.
    if let Ok(WithReceipt::<()> { receipt: Some(receipt), .. }) = parse(&exchange.bytes(SMALL_BODY_BYTES).await?) {
        snapshots::check_receipt(&exchange.server, &receipt).await?;
    }
    if let Err(refusal) = exchange.authorize(target.access(Verb::Create)).await {
        let writes = orch_admission::survivors(&exchange.server.cache.read(), &exchange.caller);
        // What fails is written again at the next heartbeat.
        let writes = Vec::from_iter(writes.into_iter().map(|write| vec![write]));
        Writer::internal(&exchange.server).all_with(&writes, &Default::default()).await;
        return Err(refusal);
    }
    node_uid(&exchange, &target).await?;
    let seat_is_vacant = check_seat(&exchange, &target).await?;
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
    let controllers_are_away = hearing.are_controllers_away(&state, server.started.elapsed());
    let message = HeartbeatReply { seat_is_vacant, controllers_are_away, ..hearing.reply(&state) };
    Ok(json(&WithReceipt { message, receipt: snapshots::receipt(server, &state) }))
}

/// Refuses only on the word of a current cache: the seat may be moments old. Returns whether it is vacant.
async fn check_seat(exchange: &Exchange, target: &Target) -> Result<bool, Status> {
    let check = || exchange.server.cache.read().check_seat(&target.key, exchange.header(SEAT_HEADER));
    if check() == Ok(false) {
        return Ok(false);
    }
    exchange.server.catch_up().await?;
    check()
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
    check_seat(&exchange, &target).await?;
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
