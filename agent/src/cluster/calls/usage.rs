//! What the machine and its tasks use just now.

use std::time::Duration;

use futures::future::join_all;
use orch_agent_core::OrderError;
use orch_api::wire::{TaskUsage, Usage};
use orch_api::{Cpu, Resources, Status, Uid};
use tokio::time::{Instant, sleep};

use super::refusal::refusal;
use crate::drivers::{self, DriverError, Drivers};
use crate::requests::{RequestError, running_attempt};
use crate::table::SharedTable;

/// Nothing is measured until someone asks, so the rate comes from two readings this far apart.
const SAMPLE: Duration = Duration::from_millis(500);

pub(super) async fn of_node() -> Result<Usage, Status> {
    let total = measure(|| std::future::ready(drivers::node_usage())).await;
    Ok(Usage {
        total: total.map_err(|error| refusal(error.into()))?,
        tasks: Vec::new(),
    })
}

pub(super) async fn of_allocation(
    table: &SharedTable,
    drivers: &Drivers,
    allocation: Uid,
    names: Vec<String>,
) -> Result<Usage, Status> {
    let outcomes = join_all(names.iter().map(|name| of_task(table, drivers, allocation, name))).await;
    let mut tasks = Vec::new();
    for (name, outcome) in names.into_iter().zip(outcomes) {
        match outcome {
            Ok(used) => tasks.push(TaskUsage { name, used }),
            Err(RequestError::Order(OrderError::TaskNotRunning(_)) | RequestError::Driver(DriverError::NotRunning)) => {
            }
            Err(error) => return Err(refusal(error)),
        }
    }
    Ok(Usage {
        total: tasks.iter().map(|task| task.used).sum(),
        tasks,
    })
}

async fn of_task(
    table: &SharedTable,
    drivers: &Drivers,
    allocation: Uid,
    name: &str,
) -> Result<Resources, RequestError> {
    let task = running_attempt(table, allocation, name).await?;
    Ok(measure(|| drivers.usage(&task)).await?)
}

async fn measure<F>(read: impl Fn() -> F) -> Result<Resources, DriverError>
where
    F: Future<Output = Result<drivers::Usage, DriverError>>,
{
    let first = read().await?;
    let began = Instant::now();
    sleep(SAMPLE).await;
    let second = read().await?;
    let cores = second
        .cpu_time
        .saturating_sub(first.cpu_time)
        .div_duration_f64(began.elapsed());
    Ok(Resources {
        cpu: Cpu((cores * 1000.0).round() as u64),
        memory: second.memory,
    })
}
