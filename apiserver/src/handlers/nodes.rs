//! What agents call besides plain objects: heartbeats and calls.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use futures::stream;
use orch_api::wire::{AGENT_LOCATION_HEADER, Action, HeartbeatReply, Write};
use orch_api::{Identity, KeyNumbers, Kind, NodeName, ObjectKey, Reason, Status, Uid, V0_2, Verb, WithReceipt};

use crate::calls::{CallStream, Calls};
use crate::heartbeats::Heartbeats;
use crate::reader::Reader;
use crate::request::{Caller, LimitedBody, Query, RequestContext, Target, parse};
use crate::response::{Reply, json, streamed, to_json};
use crate::snapshots::Receipts;
use crate::writer::Writer;

pub(super) const SMALL_BODY_BYTES: usize = 16 << 10;
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// Touches only memory, but for the first with a new key.
pub(crate) async fn heartbeat(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    State(heartbeats): State<Arc<Heartbeats>>,
    State(receipts): State<Arc<Receipts>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<SMALL_BODY_BYTES>,
) -> Reply {
    // The receipt comes first: a store that went back in time may not know the node at all.
    if let Ok(WithReceipt::<()> {
        receipt: Some(receipt), ..
    }) = parse(&body.bytes().await?)
    {
        receipts.check(&receipt).await?;
    }
    if let Err(refusal) = context.caller.authorize(target.access(Verb::Create)).await {
        let writes = orch_node_membership::keep_allocations_of_deleted_node(&reader.state(), context.caller.identity());
        // What fails is written again at the next heartbeat.
        let writes = Vec::from_iter(writes.into_iter().map(|write| vec![write]));
        writer.as_server().all(&writes).await;
        return Err(refusal.into());
    }
    node_uid(&reader, &target).await?;
    let location_is_unrecorded = check_agent_instance(&reader, &context, &target).await?;
    let state = reader.state();
    let is_node = matches!(context.caller.identity(), Identity::Node { .. });
    let keys = context.caller.vintage().keys.filter(|_| is_node);
    if let Some(keys) = keys.filter(|keys| *keys != KeyNumbers::default())
        && *state.cluster_version() >= V0_2
        && !state.records_keys(&target.key, keys)
    {
        tokio::spawn(record_keys(writer, target.key.clone(), keys));
    }
    let message = HeartbeatReply {
        location_is_unrecorded,
        credential_is_outdated: keys.is_some_and(|keys| keys.is_behind(state.credentials.active())),
        ..heartbeats.accept(&state, NodeName(target.key.name))?
    };
    Ok(json(&WithReceipt {
        message,
        receipt: receipts.issue(&state),
    }))
}

/// If this fails, the next heartbeat tries again.
async fn record_keys(writer: Arc<Writer>, node: ObjectKey, KeyNumbers { token_key, authority }: KeyNumbers) {
    let patch = serde_json::json!({"status": {"keys": {"tokenKey": token_key, "authority": authority}}});
    let write = Write::new(Action::PatchStatus, Kind::Node, node, &patch);
    drop(writer.as_server().one(write).await);
}

/// Refuses only on the word of a current cache: the agent may have enrolled moments ago. Returns whether the Node
/// has no agent instance.
pub(super) async fn check_agent_instance(
    reader: &Reader,
    context: &RequestContext,
    target: &Target,
) -> Result<bool, Status> {
    let check = || {
        reader
            .state()
            .check_agent_location(&target.key, context.header(AGENT_LOCATION_HEADER))
    };
    if check() == Ok(false) {
        return Ok(false);
    }
    reader.catch_up().await?;
    check()
}

pub(super) async fn node_uid(reader: &Reader, target: &Target) -> Result<Uid, Status> {
    let find = || reader.state().get(Kind::Node, &target.key).map(|node| node.uid);
    if find().is_none() {
        reader.catch_up().await?;
    }
    find().ok_or_else(|| Status::not_found(Kind::Node, &target.key.name))
}

pub(crate) async fn listen(
    State(reader): State<Arc<Reader>>,
    State(calls): State<Arc<Calls>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    context.caller.authorize(target.access(Verb::Get)).await?;
    let uid = node_uid(&reader, &target).await?;
    check_agent_instance(&reader, &context, &target).await?;
    let waiting = calls.listen(uid);
    Ok(streamed(stream::unfold(
        (waiting, context.caller, target),
        |(mut waiting, caller, target)| async move {
            let mut line = match tokio::time::timeout(KEEP_ALIVE, waiting.recv()).await {
                Ok(call) => to_json(&call?),
                Err(_) => Vec::new(),
            };
            caller.authorize(target.access(Verb::Get)).await.ok()?;
            line.push(b'\n');
            Some((line, (waiting, caller, target)))
        },
    )))
}

/// Hands the request's body to the caller, and answers with the caller's input until it has gone.
pub(crate) async fn answer(
    State(reader): State<Arc<Reader>>,
    State(calls): State<Arc<Calls>>,
    caller: Caller,
    query: Query,
    target: Target,
    body: Body,
) -> Reply {
    caller.authorize(target.access(Verb::Create)).await?;
    let id = query.text("id");
    let id: Uid = serde_json::from_value(id.into()).map_err(|_| Query::bad("id", id))?;
    let (answer, response) = if query.flag("refused")? {
        (
            Err(parse(&LimitedBody::<SMALL_BODY_BYTES>(body).bytes().await?)?),
            json(&serde_json::json!({})),
        )
    } else {
        let (input, queued) = CallStream::input();
        (
            Ok(CallStream { output: body, input }),
            Response::new(Body::from_stream(queued)),
        )
    };
    let node = node_uid(&reader, &target).await?;
    if !calls.answer(node, id, answer) {
        return Err(Status::new(Reason::NotFound, "nobody waits for this call").into());
    }
    Ok(response)
}
