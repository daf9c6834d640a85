//! A node's part in the service network: its subnet, and what its tasks may reach.

use std::sync::Arc;

use axum::extract::State;
use futures::stream;
use orch_api::wire::network::Claim;
use orch_api::{NodeName, Reason, Verb};
use orch_topology::claim_subnet;

use super::nodes::{KEEP_ALIVE, SMALL_BODY_BYTES, check_agent_instance, node_uid};
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json, streamed, to_json};
use crate::writer::Writer;

/// Each lost race means that another node has won one.
const MOST_RACES: usize = 8;

pub(crate) async fn follow(State(reader): State<Arc<Reader>>, context: RequestContext, target: Target) -> Reply {
    // Afresh, or a server that lags would take the node back in time.
    context.caller.authorize_afresh(target.access(Verb::Get)).await?;
    node_uid(&reader, &target).await?;
    check_agent_instance(&reader, &context, &target).await?;
    let follower = reader.cache.follow_network(NodeName(target.key.name.clone()));
    Ok(streamed(stream::unfold(
        (follower, context.caller, target),
        |(mut follower, caller, target)| async move {
            let mut line = match tokio::time::timeout(KEEP_ALIVE, follower.next()).await {
                Ok(update) => to_json(&update?),
                Err(_) => Vec::new(),
            };
            caller.authorize(target.access(Verb::Get)).await.ok()?;
            line.push(b'\n');
            Some((line, (follower, caller, target)))
        },
    )))
}

pub(crate) async fn claim(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<SMALL_BODY_BYTES>,
) -> Reply {
    context.caller.authorize_afresh(target.access(Verb::Create)).await?;
    let uid = node_uid(&reader, &target).await?;
    check_agent_instance(&reader, &context, &target).await?;
    let claim: Claim = parse(&body.bytes().await?)?;
    let node = NodeName(target.key.name);
    let mut races = 0;
    loop {
        let (subnet, writes) = claim_subnet(&reader.state(), &node, uid, &claim)?;
        if writes.is_empty() {
            return Ok(json(&subnet));
        }
        match writer.as_server().all(&[writes]).await.pop().transpose() {
            Err(lost) if matches!(lost.reason, Reason::Conflict | Reason::AlreadyExists) && races < MOST_RACES => {
                races += 1;
                reader.catch_up().await?;
            }
            outcome => return Ok(outcome.map(|_| json(&subnet))?),
        }
    }
}
