//! The calls that have one short answer.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use orch_api::wire::CallRequest;
use orch_api::{Kind, Reason, Status, Verb};
use serde_json::Value;

use super::dialer::{Callee, Dialer, is_forwarded};
use super::subject::Subject;
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target};
use crate::response::{Reply, json};

/// Longer than an agent waits for its driver.
const RESULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_RESULT: usize = 256 << 10;
const BODY_BYTES: usize = 1 << 10;

pub(crate) async fn restart(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let subject = Subject::find(&reader, &context, &target, Verb::Create).await?;
    let task = task_to_order(&context, &subject, body).await?;
    let request = CallRequest::Restart {
        allocation: subject.allocation.metadata.uid,
        task,
    };
    ask(&dialer, &context, &target, subject.callee(), request).await
}

pub(crate) async fn signal(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let subject = Subject::find(&reader, &context, &target, Verb::Create).await?;
    let signal = serde_json::from_value(context.query.text("signal").into()).map_err(|error| {
        Status::new(
            Reason::BadRequest,
            format!("the parameter signal cannot be read: {error}"),
        )
    })?;
    let allocation = subject.allocation.metadata.uid;
    let task = task_to_order(&context, &subject, body).await?;
    ask(
        &dialer,
        &context,
        &target,
        subject.callee(),
        CallRequest::Signal {
            allocation,
            task,
            signal,
        },
    )
    .await
}

/// Refuses what would be passed over, as the order would then do more than its sender meant.
async fn task_to_order(
    context: &RequestContext,
    subject: &Subject,
    body: LimitedBody<BODY_BYTES>,
) -> Result<Option<String>, Status> {
    let has_body = !matches!(body.bytes().await?.trim_ascii(), b"" | b"{}");
    if has_body || !context.query.text("dryRun").is_empty() {
        return Err(Status::new(
            Reason::BadRequest,
            "an order takes its task from the query, and has no dry run",
        ));
    }
    subject.named_task(context)
}

pub(crate) async fn allocation_usage(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let subject = Subject::find(&reader, &context, &target, Verb::Get).await?;
    let tasks = subject.tasks.iter().map(|task| task.name.to_string()).collect();
    let request = CallRequest::AllocationUsage {
        allocation: subject.allocation.metadata.uid,
        tasks,
    };
    ask(&dialer, &context, &target, subject.callee(), request).await
}

pub(crate) async fn node_usage(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    ask_node(&reader, &dialer, &context, &target, CallRequest::NodeUsage {}).await
}

pub(crate) async fn tunnels(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    ask_node(&reader, &dialer, &context, &target, CallRequest::Tunnels {}).await
}

async fn ask_node(
    reader: &Reader,
    dialer: &Dialer,
    context: &RequestContext,
    target: &Target,
    request: CallRequest,
) -> Reply {
    context.caller.authorize_afresh(target.access(Verb::Get)).await?;
    let uid = reader.state().get(Kind::Node, &target.key).map(|node| node.uid);
    let node = Callee {
        name: target.key.name.to_string(),
        uid: uid.ok_or_else(|| Status::not_found(Kind::Node, &target.key.name))?,
    };
    ask(dialer, context, target, node, request).await
}

async fn ask(dialer: &Dialer, context: &RequestContext, target: &Target, node: Callee, request: CallRequest) -> Reply {
    let body = dialer.dial(context, target, node, request).await?.into_body();
    if is_forwarded(context) {
        return Ok(body.into_response());
    }
    let bytes = tokio::time::timeout(RESULT_TIMEOUT, axum::body::to_bytes(body, LONGEST_RESULT)).await;
    let result = bytes
        .ok()
        .and_then(|bytes| serde_json::from_slice::<Result<Value, Status>>(&bytes.ok()?).ok());
    let lost = || Status::new(Reason::Timeout, "the node took the request, and its answer was lost");
    Ok(json(&result.ok_or_else(lost)??))
}
