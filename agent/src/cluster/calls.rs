//! Answers the API's calls, which arrive on a stream that the agent opened.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use orch_api::wire::{Call, CallRequest, LogOptions};
use orch_api::{Reason, Status, Uid};
use orch_client::{Backoff, ClientError, Request};
use orch_supervisor::LogError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::agent::Agent;
use crate::error::{Complaint, chain};

/// Each call holds a connection and a log file open.
const MOST_CALLS: usize = 256;
const LONGEST_ANSWER: Duration = Duration::from_secs(365 * 86_400);
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A call can overtake the news of the allocation that it is about.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A stream that ends sooner than this does not reset the backoff.
const STEADY: Duration = Duration::from_secs(1);

/// What a call of any release has.
#[derive(Deserialize)]
struct AnyCall {
    id: Uid,
}

pub(super) async fn answer(agent: Arc<Agent>, session: Session) {
    let places = Arc::new(Semaphore::new(MOST_CALLS));
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut complaint = Complaint::default();
    loop {
        let opened_at = Instant::now();
        if let Err(error) = listen(&agent, &session, &places).await {
            session.note(&error);
            if !error.is_transient() {
                complaint.raise("listen for requests for logs", &error);
            }
        }
        if opened_at.elapsed() > STEADY {
            backoff.reset();
        }
        backoff.wait().await;
    }
}

async fn listen(agent: &Arc<Agent>, session: &Session, places: &Arc<Semaphore>) -> Result<(), ClientError> {
    let mut calls = session.client.send(Request::get(format!("{}/calls", session.node_path))).await?;
    while let Some(line) = calls.line().await? {
        let Ok(AnyCall { id }) = serde_json::from_slice(&line) else { continue };
        let refusal = match (serde_json::from_slice::<Call>(&line), places.clone().try_acquire_owned()) {
            (Ok(Call { request: CallRequest::Logs { allocation, options }, .. }), Ok(place)) => {
                let sending = send_logs(agent.clone(), session.clone(), id, allocation, options);
                agent.spawn(async move {
                    if let Err(error) = sending.await {
                        tracing::debug!(%error, "a log was not sent to its end");
                    }
                    drop(place);
                });
                continue;
            }
            (Ok(_), Err(_)) => {
                Status::new(Reason::TooManyRequests, format!("the node already sends {MOST_CALLS} logs"))
            }
            _ => {
                let message = format!("the node's agent, version {}, does not know this request", orch_api::VERSION);
                Status::new(Reason::BadRequest, message)
            }
        };
        refuse(session, id, &refusal).await;
    }
    Ok(())
}

fn reply(session: &Session, id: Uid) -> Request {
    Request::post(format!("{}/calls", session.node_path)).query("id", id)
}

async fn refuse(session: &Session, id: Uid, status: &Status) {
    let request = reply(session, id).query("refused", true).json(status).timeout(REFUSAL_TIMEOUT);
    // If this is lost, the caller's own deadline ends its wait.
    let _ = session.ask::<IgnoredAny>(request).await;
}

async fn send_logs(
    agent: Arc<Agent>,
    session: Session,
    id: Uid,
    allocation: Uid,
    options: LogOptions,
) -> Result<(), ClientError> {
    let client = session.client.only_to(session.client.server().await?)?;
    let log = match open_log(&agent, allocation, options).await {
        Ok(log) => log,
        Err(status) => {
            refuse(&session, id, &status).await;
            return Ok(());
        }
    };
    // The connection owns the body, and would go on reading a quiet log after the answer has come.
    let answered = CancellationToken::new();
    let _stop_reading = answered.clone().drop_guard();
    let body = log.map(|chunk| chunk.map_err(io::Error::other)).take_until(answered.clone().cancelled_owned());
    // A log that an agent's shutdown cuts short must not look complete.
    let cut_short = stream::iter([io::ErrorKind::Interrupted]).filter(move |_| ready(answered.is_cancelled()));
    let body = body.chain(cut_short.map(|kind| Err(kind.into())));
    client.send(reply(&session, id).stream(body).timeout(LONGEST_ANSWER)).await.map(drop)
}

async fn open_log(
    agent: &Agent,
    allocation: Uid,
    options: LogOptions,
) -> Result<BoxStream<'static, Result<Bytes, LogError>>, Status> {
    let LogOptions { task, follow, tail_lines, since_seconds, timestamps, previous, limit_bytes } = options;
    // The name becomes part of a path.
    if task.is_empty() || !task.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Status::new(Reason::BadRequest, format!("{task:?} is not the name of a task")));
    }
    let finished = timeout(ARRIVAL_TIMEOUT, arrival(agent, allocation)).await.map_err(|_| {
        Status::new(Reason::NotFound, format!("the node {} has no logs of this allocation", agent.machine.name))
    })?;
    let since = since_seconds.and_then(|seconds| jiff::Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok());
    let options = orch_supervisor::LogOptions { follow, tail_lines, since, timestamps, previous, limit_bytes };
    let mut log =
        orch_supervisor::read_logs(agent.folders.logs(allocation, &task), options, finished.cancelled_owned());
    if follow && !previous {
        return Ok(log);
    }
    // An error can be explained only before the answer begins.
    match log.next().await {
        None => Ok(stream::empty().boxed()),
        Some(Ok(first)) => Ok(stream::iter([Ok(first)]).chain(log).boxed()),
        Some(Err(error @ LogError::NoPreviousAttempt)) => Err(Status::new(Reason::BadRequest, error.to_string())),
        Some(Err(error)) => Err(Status::new(Reason::InternalError, chain(&error))),
    }
}

/// Waits until the node has the allocation, and returns what tells that it has finished.
async fn arrival(agent: &Agent, allocation: Uid) -> CancellationToken {
    let mut changes = agent.ledger.book().changes();
    loop {
        if let Some(finished) = agent.ledger.book().finished(allocation) {
            return finished;
        }
        let _ = changes.changed().await;
    }
}
