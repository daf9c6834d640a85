//! A task's output.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use orch_api::wire::LogOptions;
use orch_api::{Reason, Status, Uid};
use orch_client::ClientError;
use orch_supervisor::LogError;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::reply::{ReplyStream, hang_up};
use crate::causes::chain;
use crate::folders::Folders;
use crate::table::SharedTable;

/// A call can overtake the news of the allocation that it is about.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(2);

type Log = BoxStream<'static, Result<Bytes, LogError>>;

pub(super) async fn send(mut log: Log, mut reply: ReplyStream) -> Result<(), ClientError> {
    let sending = async {
        while let Some(chunk) = log.next().await {
            reply.output.send(chunk?).await;
        }
        Ok::<_, LogError>(())
    };
    let sent = tokio::select! {
        sent = sending => sent,
        outcome = hang_up(&mut reply.input) => return outcome,
    };
    match sent {
        Ok(()) => reply.finish().await,
        Err(error) => {
            tracing::warn!("cannot read a log to its end: {}", chain(&error));
            Ok(())
        }
    }
}

pub(super) async fn open(
    node: &str,
    table: &SharedTable,
    folders: &Folders,
    allocation: Uid,
    options: LogOptions,
) -> Result<Log, Status> {
    let LogOptions {
        task,
        follow,
        tail_lines,
        since_seconds,
        timestamps,
        previous,
        limit_bytes,
    } = options;
    // The name becomes part of a path.
    if task.is_empty() || !task.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Status::new(
            Reason::BadRequest,
            format!("{task:?} is not the name of a task"),
        ));
    }
    let finished = timeout(ARRIVAL_TIMEOUT, arrival(table, allocation))
        .await
        .map_err(|_| {
            Status::new(
                Reason::NotFound,
                format!("the node {node} has no logs of this allocation"),
            )
        })?;
    let since = since_seconds.and_then(|seconds| jiff::Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok());
    let options = orch_supervisor::LogOptions {
        follow,
        tail_lines,
        since,
        timestamps,
        previous,
        limit_bytes,
    };
    let mut log = orch_supervisor::read_logs(folders.logs(allocation, &task), options, finished.cancelled_owned());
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
async fn arrival(table: &SharedTable, allocation: Uid) -> CancellationToken {
    let mut changes = table.changes();
    loop {
        if let Some(finished) = table.finished(allocation) {
            return finished;
        }
        let _ = changes.changed().await;
    }
}
