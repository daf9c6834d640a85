//! Answers the API's calls, which arrive on a stream that the agent opened.

mod archive;
mod exec;
mod line;
mod logs;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::{Call, CallRequest};
use orch_api::{Reason, Status, Uid};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::line::Caller;
use super::Session;
use crate::agent::Agent;
use crate::allocation::{Order, OrderError, give_order, running_task};
use crate::error::{Complaint, chain};
use crate::local::Sending;

/// Each call may hold a connection, and a log file or a process.
const MOST_CALLS: usize = 256;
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
                complaint.raise("listen for the API's calls", &error);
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
        let caller = Caller { session: session.clone(), id };
        let refusal = match (serde_json::from_slice::<Call>(&line), places.clone().try_acquire_owned()) {
            (Ok(Call { request, .. }), Ok(place)) => {
                let serving = serve(agent.clone(), caller, request);
                agent.spawn(async move {
                    if let Err(error) = serving.await {
                        tracing::debug!(%error, "a call was not answered to its end");
                    }
                    drop(place);
                });
                continue;
            }
            (Ok(_), Err(_)) => {
                Status::new(Reason::TooManyRequests, format!("the node already answers {MOST_CALLS} calls"))
            }
            (Err(_), _) => {
                let message = format!("the node's agent, version {}, does not know this request", orch_api::VERSION);
                Status::new(Reason::BadRequest, message)
            }
        };
        // If this is lost, the caller's own deadline ends its wait.
        let _ = caller.refuse(&refusal).await;
    }
    Ok(())
}

async fn serve(agent: Arc<Agent>, caller: Caller, request: CallRequest) -> Result<(), ClientError> {
    let order = async |allocation, task: Option<String>, order| {
        give_order(&agent, allocation, task.as_deref(), order).await.map_err(refusal)?;
        Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
    };
    match request {
        CallRequest::Logs { allocation, options } => match logs::open(&agent, allocation, options).await {
            Ok(log) => logs::send(log, caller.open_line().await?).await,
            Err(status) => caller.refuse(&status).await,
        },
        CallRequest::Exec { allocation, options } => match running_task(&agent, allocation, &options.task).await {
            Ok(task) => exec::run(&agent, &task, options, caller.open_line().await?).await,
            Err(error) => caller.refuse(&refusal(error)).await,
        },
        CallRequest::Restart { allocation, task } => caller.tell(order(allocation, task, Order::Restart)).await,
        CallRequest::Signal { allocation, task, signal } => {
            caller.tell(order(allocation, task, Order::Signal(signal))).await
        }
        CallRequest::AllocationUsage { allocation, tasks } => {
            caller.tell(usage::of_allocation(&agent, allocation, tasks)).await
        }
        CallRequest::Archive { folder, generation, part } => match Sending::begin(&agent, folder, generation).await {
            Ok(sending) => archive::send(sending, part, caller.open_line().await?).await,
            Err(status) => caller.refuse(&status).await,
        },
        CallRequest::Invitation {} => {
            agent.volumes.watch();
            caller.tell(async { Ok(()) }).await
        }
        CallRequest::NodeUsage {} => caller.tell(usage::of_node()).await,
    }
}

fn refusal(error: OrderError) -> Status {
    let reason = match error {
        OrderError::UnknownAllocation => Reason::NotFound,
        OrderError::UnknownTask(_) => Reason::BadRequest,
        OrderError::Busy | OrderError::Driver(_) => Reason::InternalError,
        _ => Reason::Conflict,
    };
    Status::new(reason, chain(&error))
}
