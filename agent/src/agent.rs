//! Start-up and shutdown.

use std::time::Duration;

use orch_backoff::Backoff;
use orch_supervisor::Lifetime;
use tokio_util::sync::CancellationToken;

use crate::causes::chain;
use crate::data_folder::{OpenState, kept_name, open_state};
use crate::discovery::Dns;
use crate::error::AgentError;
use crate::folders::Folders;
use crate::machine::Machine;
use crate::options::Options;
use crate::templates::unmount_all_secrets;
use crate::wiring::{Parts, Running};
use crate::{cluster, shutdown};

/// How long each task has to end when it must end with the agent.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Runs a node until `shutdown`. The present program must serve as the supervisor when run as `PROGRAM supervisor DIR`,
/// and as the network's keeper when run as `PROGRAM network-keeper DIR`.
///
/// With [`Lifetime::Independent`] the tasks run on afterwards. With [`Lifetime::TiedToAgent`] they have ended when this
/// returns, and the next run starts them again.
pub async fn run(options: Options, lifetime: Lifetime, shutdown: CancellationToken) -> Result<(), AgentError> {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        Box::pin(run_once(options.clone(), lifetime, &shutdown)).await?;
        if shutdown.is_cancelled() {
            return Ok(());
        }
        tracing::error!("the agent starts anew after a panic, and adopts its tasks");
        shutdown.run_until_cancelled(backoff.wait()).await;
    }
}

/// Until `shutdown`, or a panic in a part that all allocations share.
async fn run_once(options: Options, lifetime: Lifetime, shutdown: &CancellationToken) -> Result<(), AgentError> {
    if options.server.is_empty() {
        return Err(AgentError::Options("--server must name at least one API server".into()));
    }
    let mut machine = Machine::describe(&options)?;
    let (folders, _lock) = Folders::open(&options.data_dir)?;
    let data_folder = options.data_dir.clone();
    let dns = Dns::bind(&options.dns, &data_folder)
        .await
        .map_err(AgentError::Options)?;
    let OpenState { state, writer, stored } = open_state(&folders).await?;
    if let Some(name) = kept_name(&folders, &stored, options.name.as_deref())? {
        machine.name = name;
    }
    let opening = Parts::open(options, machine, folders, lifetime, state.clone(), stored);
    let Some(parts) = shutdown.run_until_cancelled(opening).await.transpose()? else {
        return Ok(());
    };

    let stopping = parts.stopping();
    let closing = CancellationToken::new();
    let _even_if_dropped = (stopping.clone().drop_guard(), closing.clone().drop_guard());
    let writing = writer.run(state, closing.clone());
    let if_it_ends = stopping.clone().drop_guard();
    let writing = tokio::spawn(async move { (writing.await, if_it_ends).0 });
    let Running {
        spawner,
        drivers,
        network,
        health,
        table,
        sessions,
    } = parts.start(dns).await;

    tokio::select! {
        () = shutdown.cancelled() => {}
        () = stopping.cancelled() => {}
        () = drivers.closed.cancelled() => {}
    }
    let is_last = shutdown.is_cancelled() && lifetime == Lifetime::Independent && shutdown::is_under_way().await;
    if is_last {
        stopping
            .run_until_cancelled(shutdown::stop_tasks(&health, &table))
            .await;
    }
    // Nothing may be watching when tied tasks end, or their ends would be reported and they would be restarted.
    spawner.stop().await;
    closing.cancel();
    let _ = writing.await;
    match lifetime {
        // The grace of a stopped agent is for tasks that run on.
        Lifetime::Independent if is_last || !shutdown.is_cancelled() => {}
        Lifetime::Independent => cluster::take_leave(&sessions).await,
        Lifetime::TiedToAgent => {
            if let Err(error) = drivers.shut_down(SHUTDOWN_GRACE).await {
                tracing::warn!("cannot confirm that the tasks have ended: {}", chain(&error));
            }
            unmount_all_secrets(&data_folder);
        }
    }
    network.close(lifetime == Lifetime::TiedToAgent).await;
    Ok(())
}
