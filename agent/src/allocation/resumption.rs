//! Takes up what earlier runs of the agent have left: stored allocations, their tasks, and tasks without a record.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use orch_agent_core::node::{Leftovers, Startup};
use orch_agent_core::{Attempt, Erasure};
use orch_api::Uid;

use super::services::Services;
use super::{executor, recovery};
use crate::causes::chain;
use crate::state::Stored;
use crate::templates::erase_secrets;
use crate::{clock, inventory};

/// When this returns, all that is known to run is in the table, so that the node's first report is whole.
pub(crate) async fn resume(
    services: &Arc<Services>,
    stored: Stored,
    attempts: Vec<Attempt>,
    inventory: Vec<inventory::Entry>,
) {
    let leftovers = Leftovers {
        records: stored.records,
        versions: stored.versions,
        attempts,
        inventory: inventory.into_iter().map(Into::into).collect(),
        folders: services.folders.list(),
    };
    let resumption = with_startup(services, |startup| startup.resume(leftovers, clock::now()));
    for recovery in resumption.recoveries {
        recovery::spawn(services, recovery);
    }
    for started in resumption.runners {
        executor::spawn(services, started);
    }
    for attempt in resumption.spent {
        let drivers = services.drivers.clone();
        services.spawner.spawn(async move { drivers.forget(&attempt).await });
    }
    for assignment in resumption.gone {
        let _ = services.inventory.put(&assignment, Vec::new());
    }
    for allocation in resumption.unknown_folders {
        close_folder(services, allocation).await;
    }
    services.spawner.spawn(resume_late(services.clone()));
}

fn with_startup<T>(services: &Services, decide: impl FnOnce(Startup) -> T) -> T {
    decide(Startup {
        machine: &services.machine,
        table: &mut services.table.lock(),
        labels: &|allocation, attempt| services.drivers.labels(allocation, attempt),
        runtime_id: &|attempt| services.drivers.inspect(attempt).runtime_id,
    })
}

/// For the drivers that answer only after the agent has started.
async fn resume_late(services: Arc<Services>) {
    let mut answers = services.drivers.late_attempts();
    while let Some(attempts) = answers.next().await {
        let late = with_startup(&services, |startup| startup.resume_late(attempts));
        for recovery in late.recoveries {
            recovery::spawn(&services, recovery);
        }
        for allocation in late.to_release {
            if let Err(error) = services.drivers.release(allocation).await {
                tracing::warn!(
                    "cannot remove a container of the finished allocation {allocation}: {}",
                    chain(&error)
                );
            }
        }
    }
}

async fn close_folder(services: &Services, allocation: Uid) {
    let erasure = Erasure::on(&services.machine, BTreeMap::new());
    let erased = erase_secrets(&services.folders, allocation, erasure)
        .await
        .map_err(|error| chain(&error));
    let released = services
        .drivers
        .release(allocation)
        .await
        .map_err(|error| chain(&error));
    if let Err(cause) = erased.and(released) {
        tracing::warn!("cannot erase what the unknown allocation {allocation} has left: {cause}");
    }
}
