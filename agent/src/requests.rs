//! Passes what a user asks of one allocation to its runner.

use std::time::Duration;

use orch_agent_core::{Order, OrderError, TaskId};
use orch_api::Uid;
use tokio::sync::oneshot;

use crate::drivers::DriverError;
use crate::mailbox::Message;
use crate::table::SharedTable;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("the node does not have this allocation")]
    UnknownAllocation,
    #[error("the allocation has been waiting for its driver for {PATIENCE:?}")]
    Busy,
    #[error(transparent)]
    Order(#[from] OrderError),
    #[error(transparent)]
    Driver(#[from] DriverError),
}

/// Returns the attempts concerned, once the signal is sent or the restart has begun. With no `task`, the order is for
/// the main tasks and sidecars.
pub(crate) async fn give_order(
    table: &SharedTable,
    allocation: Uid,
    task: Option<String>,
    order: Order,
) -> Result<Vec<TaskId>, RequestError> {
    let (reply, answer) = oneshot::channel();
    table
        .mailbox(allocation)
        .ok_or(RequestError::UnknownAllocation)?
        .post(Message::Request { task, order, reply });
    let answer = tokio::time::timeout(PATIENCE, answer)
        .await
        .map_err(|_| RequestError::Busy)?;
    Ok(answer.map_err(|_| RequestError::UnknownAllocation)??)
}

/// The attempt of `task` that runs now.
pub(crate) async fn running_attempt(table: &SharedTable, allocation: Uid, task: &str) -> Result<TaskId, RequestError> {
    let mut attempts = give_order(table, allocation, Some(task.into()), Order::Find).await?;
    Ok(attempts.pop().ok_or_else(|| OrderError::TaskNotRunning(task.into()))?)
}
