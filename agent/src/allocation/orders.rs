//! What a user can ask of one allocation, through the API's calls.

use std::time::Duration;

use orch_api::{Signal, Uid};
use orch_supervisor::TaskId;
use tokio::sync::oneshot;

use super::mailbox::Notice;
use crate::agent::Agent;
use crate::drivers::DriverError;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// With the stop sequence. The restart policy does not count it.
    Restart,
    Signal(Signal),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum OrderError {
    #[error("the node does not have this allocation")]
    UnknownAllocation,
    #[error("the allocation has no task {0:?}")]
    UnknownTask(String),
    #[error("the task {0} is not running")]
    TaskNotRunning(String),
    #[error("none of the allocation's main tasks is running")]
    NothingRunning,
    #[error("the allocation is stopping or has ended")]
    Ending,
    #[error("the allocation has been waiting for its driver for {PATIENCE:?}")]
    Busy,
    #[error(transparent)]
    Driver(#[from] DriverError),
}

pub(super) type Reply<T> = oneshot::Sender<Result<T, OrderError>>;

pub(super) enum Request {
    Order(Option<String>, Order, Reply<()>),
    Find(String, Reply<TaskId>),
}

impl Request {
    /// The caller has been told that it failed, so it must not be carried out.
    pub(super) fn is_abandoned(&self) -> bool {
        match self {
            Self::Order(.., reply) => reply.is_closed(),
            Self::Find(_, reply) => reply.is_closed(),
        }
    }
}

/// Returns once the signal is sent, or the restart has begun. With no `task`, it is for the main tasks and sidecars.
pub(crate) async fn give_order(
    agent: &Agent,
    allocation: Uid,
    task: Option<&str>,
    order: Order,
) -> Result<(), OrderError> {
    ask(agent, allocation, |reply| Request::Order(task.map(Into::into), order, reply)).await
}

/// The drivers' name for the attempt of `task` that runs now.
pub(crate) async fn running_task(agent: &Agent, allocation: Uid, task: &str) -> Result<TaskId, OrderError> {
    ask(agent, allocation, |reply| Request::Find(task.into(), reply)).await
}

async fn ask<T>(agent: &Agent, allocation: Uid, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, OrderError> {
    let (reply, answer) = oneshot::channel();
    let mailbox = agent.ledger.book().mailbox(allocation);
    mailbox.ok_or(OrderError::UnknownAllocation)?.post(Notice::Request(request(reply)));
    let answer = tokio::time::timeout(PATIENCE, answer).await.map_err(|_| OrderError::Busy)?;
    answer.unwrap_or(Err(OrderError::UnknownAllocation))
}
