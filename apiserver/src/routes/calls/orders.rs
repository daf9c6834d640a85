//! The calls that have one short answer.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use orch_api::wire::CallRequest;
use orch_api::{Kind, Reason, Status, Verb};
use serde_json::Value;

use super::reach::{Callee, is_forwarded, reach};
use super::{Exchange, Subject, Target};
use crate::routes::exchange::json;

/// Longer than an agent waits for its driver.
const RESULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_RESULT: usize = 256 << 10;

pub(in crate::routes) async fn restart(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let subject = Subject::find(&exchange, &target, Verb::Create).await?;
    let task = task_to_order(&exchange, &subject).await?;
    ask(
        &exchange,
        &target,
        subject.callee(),
        CallRequest::Restart { allocation: subject.allocation.metadata.uid, task },
    )
    .await
}

pub(in crate::routes) async fn signal(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let subject = Subject::find(&exchange, &target, Verb::Create).await?;
    let signal = serde_json::from_value(exchange.query.text("signal").into())
        .map_err(|error| Status::new(Reason::BadRequest, format!("the parameter signal cannot be read: {error}")))?;
    let (allocation, task) = (subject.allocation.metadata.uid, task_to_order(&exchange, &subject).await?);
    ask(&exchange, &target, subject.callee(), CallRequest::Signal { allocation, task, signal }).await
}

/// Refuses what would be passed over, as the order would then do more than its sender meant.
async fn task_to_order(exchange: &Exchange, subject: &Subject) -> Result<Option<String>, Status> {
    let has_body = !matches!(exchange.bytes(1 << 10).await?.trim_ascii(), b"" | b"{}");
    if has_body || !exchange.query.text("dryRun").is_empty() {
        return Err(Status::new(Reason::BadRequest, "an order takes its task from the query, and has no dry run"));
    }
    subject.named_task(exchange)
}

pub(in crate::routes) async fn allocation_usage(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let subject = Subject::find(&exchange, &target, Verb::Get).await?;
    let tasks = subject.tasks.iter().map(|task| task.name.to_string()).collect();
    let request = CallRequest::AllocationUsage { allocation: subject.allocation.metadata.uid, tasks };
    ask(&exchange, &target, subject.callee(), request).await
}

pub(in crate::routes) async fn node_usage(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize_afresh(target.access(Verb::Get)).await?;
    let uid = exchange.server.cache.read().get(Kind::Node, &target.key).map(|node| node.uid);
    let uid = uid.ok_or_else(|| Status::not_found(Kind::Node, &target.key.name))?;
    ask(&exchange, &target, Callee { name: target.key.name.to_string(), uid }, CallRequest::NodeUsage {}).await
}

async fn ask(exchange: &Exchange, target: &Target, node: Callee, request: CallRequest) -> Result<Response, Status> {
    let body = reach(exchange, target, node, request).await?.into_body();
    if is_forwarded(exchange) {
        return Ok(body.into_response());
    }
    let bytes = tokio::time::timeout(RESULT_TIMEOUT, axum::body::to_bytes(body, LONGEST_RESULT)).await;
    let result = bytes.ok().and_then(|bytes| serde_json::from_slice::<Result<Value, Status>>(&bytes.ok()?).ok());
    let lost = || Status::new(Reason::Timeout, "the node took the request, and its answer was lost");
    Ok(json(&result.ok_or_else(lost)??))
}
