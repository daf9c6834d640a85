//! Finds the server that a node's agent is connected to, and opens a line to the agent through it.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::body::Body;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use orch_api::wire::{CallRequest, exec};
use orch_api::{Kind, Reason, Status, Uid};
use orch_backoff::Backoff;
use orch_client::{Client, ClientError, Config, Request, ServerUrl};
use tokio::time::Instant;

use crate::calls::{Answer, Line};
use crate::routes::exchange::Exchange;
use crate::routes::target::Target;

/// Marks a request from another API server, which gets the agent's answer as it is, and is not passed on again.
const FORWARDED: &str = "orch-forwarded";
/// An agent that is moving between servers is back within this.
const RECONNECTION: Duration = Duration::from_secs(3);

pub(super) struct Callee {
    pub(super) name: String,
    pub(super) uid: Uid,
}

pub(super) fn is_forwarded(exchange: &Exchange) -> bool {
    !exchange.header(FORWARDED).is_empty()
}

pub(super) async fn reach(exchange: &Exchange, target: &Target, node: Callee, request: CallRequest) -> Answer {
    let gives_up_at = Instant::now() + RECONNECTION;
    let mut backoff = Backoff::new(Duration::from_millis(20), RECONNECTION / 6);
    loop {
        let mut answer = exchange.server.calls.call(node.uid, request.clone()).await;
        if answer.is_none() && !is_forwarded(exchange) {
            answer = ask_other_servers(exchange, target, &request).await;
        }
        if let Some(answer) = answer {
            return answer;
        }
        if is_forwarded(exchange) || Instant::now() >= gives_up_at {
            let predicate = "cannot be asked, as its agent is not connected";
            return Err(Status::about(Reason::NodeUnreachable, Kind::Node, &node.name, predicate));
        }
        backoff.wait().await;
    }
}

async fn ask_other_servers(exchange: &Exchange, target: &Target, request: &CallRequest) -> Option<Answer> {
    let server = &exchange.server;
    let urls: BTreeSet<_> = server.other_servers(&server.cache.read()).filter_map(|url| url.parse().ok()).collect();
    let mut answers: FuturesUnordered<_> = urls.into_iter().map(|url| ask(exchange, target, request, url)).collect();
    let mut in_doubt = None;
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(line) => return Some(Ok(line)),
            Err(error) if error.is_outcome_unknown() && has_effect(request) => in_doubt = Some(error),
            Err(error) if error.reason() == Some(Reason::NodeUnreachable) => {}
            Err(ClientError::Refused(status)) if status.reason == Reason::TooManyRequests => return Some(Err(status)),
            Err(error) if error.is_transient() => {}
            Err(ClientError::Refused(status)) => return Some(Err(status)),
            Err(error) => tracing::warn!(%error, "cannot pass a call on to another server"),
        }
    }
    in_doubt.map(|error| Err(Status::new(Reason::Timeout, format!("the node may or may not have acted: {error}"))))
}

fn has_effect(request: &CallRequest) -> bool {
    matches!(
        request,
        CallRequest::Exec { .. }
            | CallRequest::Restart { .. }
            | CallRequest::Signal { .. }
            | CallRequest::Invitation {}
    )
}

/// With the caller's own token, so that forwarding grants nothing.
async fn ask(exchange: &Exchange, target: &Target, call: &CallRequest, url: ServerUrl) -> Result<Line, ClientError> {
    let path = format!("{}/{}?{}", target.kind.path(&target.key), target.subresource, exchange.query.encoded());
    let (input, queued) = Line::input();
    let request = match call {
        CallRequest::Exec { .. } => Request::post(path).header("content-type", exec::CONTENT_TYPE).stream(queued),
        _ if has_effect(call) => Request::post(path),
        _ => Request::get(path),
    };
    let config = Config { learn_servers: false, ..Config::new(vec![url], exchange.server.authority_der.clone()) };
    let client = Client::new(config, exchange.token())?;
    let response = client.send(request.header(FORWARDED, "true").timeout(RECONNECTION * 2)).await?;
    let chunks = stream::try_unfold(response, |mut response| async move {
        response.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, response)))
    });
    Ok(Line { output: Body::from_stream(chunks), input })
}
