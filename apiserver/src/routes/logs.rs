//! A task's output, fetched from its agent through whichever server the agent is connected to.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use orch_api::wire::{CallRequest, LogOptions};
use orch_api::{Allocation, JobVersion, Kind, Reason, Status, Verb};
use orch_client::{Backoff, Client, ClientError, Config, Request};
use tokio::time::Instant;

use super::exchange::Exchange;
use super::target::Target;
use crate::calls::Answer;

/// Marks a request from another API server, which must not be passed on again.
const FORWARDED: &str = "orch-forwarded";
/// An agent that is moving between servers is back within this.
const RECONNECTION: Duration = Duration::from_secs(3);

pub(super) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::Get)).await?;
    exchange.server.catch_up().await?;
    let (allocation, task) = find_task(&exchange, &target)?;
    let query = &exchange.query;
    let options = LogOptions {
        task,
        follow: query.flag("follow")?,
        tail_lines: query.parsed("tailLines")?,
        since_seconds: query.parsed("sinceSeconds")?,
        timestamps: query.flag("timestamps")?,
        previous: query.flag("previous")?,
        limit_bytes: query.parsed("limitBytes")?,
    };
    let request = CallRequest::Logs { allocation: allocation.metadata.uid, options };
    let is_forwarded = !exchange.header(FORWARDED).is_empty();
    let (gives_up_at, mut backoff) =
        (Instant::now() + RECONNECTION, Backoff::new(Duration::from_millis(20), RECONNECTION / 6));
    loop {
        let mut answer = exchange.server.calls.call(allocation.spec.node_uid, request.clone()).await;
        if answer.is_none() && !is_forwarded {
            answer = ask_other_servers(&exchange).await;
        }
        if let Some(answer) = answer {
            return Ok(
                ([("content-type", "text/plain"), ("x-content-type-options", "nosniff")], answer?).into_response()
            );
        }
        if is_forwarded || Instant::now() >= gives_up_at {
            let predicate = "keeps these logs, and its agent is not connected";
            return Err(Status::about(Reason::NodeUnreachable, Kind::Node, &allocation.spec.node_name, predicate));
        }
        backoff.wait().await;
    }
}

fn find_task(exchange: &Exchange, target: &Target) -> Result<(Allocation, String), Status> {
    let state = exchange.server.cache.read();
    let allocation: Allocation =
        state.object(&target.key).ok_or_else(|| Status::not_found(target.kind, &target.key.name))?;
    let version: JobVersion = state.object(&allocation.version_key()).unwrap_or_default();
    let tasks = version.spec.template.group(&allocation.spec.group).into_iter().flat_map(|group| &group.tasks);
    let tasks: Vec<_> = tasks.map(|task| task.name.as_str()).collect();
    let task = match (exchange.query.text("task"), tasks.as_slice()) {
        ("", [only]) => only,
        (named, _) if tasks.contains(&named) => named,
        _ => {
            let predicate = format!("has these tasks, and one must be named: {}", tasks.join(", "));
            return Err(Status::about(Reason::BadRequest, target.kind, &target.key.name, &predicate));
        }
    };
    Ok((allocation, task.into()))
}

/// With the caller's own token, so that forwarding grants nothing.
async fn ask_other_servers(exchange: &Exchange) -> Option<Answer> {
    let server = &exchange.server;
    let urls: BTreeSet<_> = server.other_servers(&server.cache.read()).filter_map(|url| url.parse().ok()).collect();
    let path = exchange.head.uri.path_and_query()?.as_str();
    let ask = |url| async move {
        let config = Config { learn_servers: false, ..Config::new(vec![url], server.authority_der.clone()) };
        let request = Request::get(path).header(FORWARDED, "true").timeout(RECONNECTION * 2);
        Client::new(config, exchange.token())?.send(request).await
    };
    let mut answers: FuturesUnordered<_> = urls.into_iter().map(ask).collect();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(response) => {
                let chunks = stream::try_unfold(response, |mut response| async move {
                    response.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, response)))
                });
                return Some(Ok(Body::from_stream(chunks)));
            }
            Err(error) if error.is_transient() || error.reason() == Some(Reason::NodeUnreachable) => {}
            Err(ClientError::Refused(status)) => return Some(Err(status)),
            Err(error) => tracing::warn!(%error, "cannot ask another server for logs"),
        }
    }
    None
}
