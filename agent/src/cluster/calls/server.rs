//! Listens for calls, and passes each to what answers it.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::Order;
use orch_api::wire::{Call, CallRequest};
use orch_api::{NodeName, Reason, Status, Uid};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::forward::Forwarder;
use super::refusal::refusal;
use super::reply::Caller;
use super::{archive, exec, logs, usage};
use crate::causes::RetryLog;
use crate::drivers::Drivers;
use crate::folders::Folders;
use crate::local::{LocalVolumes, Sending};
use crate::network::{Network, failing_tunnels};
use crate::requests::{give_order, running_attempt};
use crate::session::Session;
use crate::spawner::Spawner;
use crate::table::SharedTable;

/// Each call may take a connection, and a log file or a process.
const MOST_CALLS: usize = 256;
/// A stream that ends sooner than this does not reset the backoff.
const STEADY: Duration = Duration::from_secs(1);

/// What a call of any release has.
#[derive(Deserialize)]
struct AnyCall {
    id: Uid,
}

pub(crate) struct CallServer {
    pub node: NodeName,
    pub table: SharedTable,
    pub drivers: Arc<Drivers>,
    pub network: Arc<Network>,
    pub folders: Arc<Folders>,
    pub local_volumes: Arc<LocalVolumes>,
    pub forwarder: Forwarder,
    pub spawner: Spawner,
}

impl CallServer {
    pub(crate) async fn answer(self: Arc<Self>, session: Session) {
        let places = Arc::new(Semaphore::new(MOST_CALLS));
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
        let mut retry_log = RetryLog::default();
        loop {
            let opened_at = Instant::now();
            if let Err(error) = self.listen(&session, &places).await {
                session.note(&error);
                if !error.is_transient() {
                    retry_log.failed("listen for the API's calls", &error);
                }
            }
            if opened_at.elapsed() > STEADY {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    async fn listen(self: &Arc<Self>, session: &Session, places: &Arc<Semaphore>) -> Result<(), ClientError> {
        let mut calls = session
            .client
            .send(Request::get(format!("{}/calls", session.node_path)))
            .await?;
        while let Some(line) = calls.line().await? {
            let Ok(AnyCall { id }) = serde_json::from_slice(&line) else {
                continue;
            };
            let caller = Caller {
                session: session.clone(),
                id,
            };
            let refusal = match (
                serde_json::from_slice::<Call>(&line),
                places.clone().try_acquire_owned(),
            ) {
                (Ok(Call { request, .. }), Ok(place)) => {
                    let serving = self.clone().serve(caller, request);
                    self.spawner.spawn(async move {
                        if let Err(error) = serving.await {
                            tracing::debug!(%error, "a call was not answered to its end");
                        }
                        drop(place);
                    });
                    continue;
                }
                (Ok(_), Err(_)) => Status::new(
                    Reason::TooManyRequests,
                    format!("the node already answers {MOST_CALLS} calls"),
                ),
                (Err(_), _) => {
                    let message = format!(
                        "the node's agent, version {}, does not know this request",
                        orch_api::VERSION
                    );
                    Status::new(Reason::BadRequest, message)
                }
            };
            // If this is lost, the caller's own deadline ends its wait.
            let _ = caller.refuse(&refusal).await;
        }
        Ok(())
    }

    async fn serve(self: Arc<Self>, caller: Caller, request: CallRequest) -> Result<(), ClientError> {
        let order = async |allocation, task: Option<String>, order| {
            give_order(&self.table, allocation, task, order)
                .await
                .map_err(refusal)?;
            Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
        };
        match request {
            CallRequest::Logs { allocation, options } => {
                match logs::open(&self.node, &self.table, &self.folders, allocation, options).await {
                    Ok(log) => logs::send(log, caller.open_reply().await?).await,
                    Err(status) => caller.refuse(&status).await,
                }
            }
            CallRequest::Exec { allocation, options } => {
                match running_attempt(&self.table, allocation, &options.task).await {
                    Ok(task) => exec::run(&self.drivers, &task, options, caller.open_reply().await?).await,
                    Err(error) => caller.refuse(&refusal(error)).await,
                }
            }
            CallRequest::Forward {
                allocation,
                destination,
            } => self.forwarder.serve(caller, allocation, destination).await,
            CallRequest::Restart { allocation, task } => caller.answer(order(allocation, task, Order::Restart)).await,
            CallRequest::Signal {
                allocation,
                task,
                signal,
            } => caller.answer(order(allocation, task, Order::Signal(signal))).await,
            CallRequest::AllocationUsage { allocation, tasks } => {
                caller
                    .answer(usage::of_allocation(&self.table, &self.drivers, allocation, tasks))
                    .await
            }
            CallRequest::Archive {
                folder,
                generation,
                part,
            } => match Sending::begin(&self.local_volumes, folder, generation).await {
                Ok(sending) => archive::send(sending, part, caller.open_reply().await?).await,
                Err(status) => caller.refuse(&status).await,
            },
            CallRequest::Invitation {} => {
                self.local_volumes.listing.watch();
                caller.answer(async { Ok(()) }).await
            }
            CallRequest::Tunnels {} => caller.answer(async { Ok(failing_tunnels(&self.network).await) }).await,
            CallRequest::NodeUsage {} => caller.answer(usage::of_node()).await,
        }
    }
}
