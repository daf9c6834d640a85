//! What the machine and its tasks use just now.

use std::time::Duration;

use futures::future::join_all;
use orch_api::wire::{TaskUsage, Usage};
use orch_api::{Cpu, Resources, Status, Uid};
use tokio::time::{Instant, sleep};

use super::refusal;
use crate::agent::Agent;
use crate::allocation::{OrderError, running_task};
use crate::drivers::{self, DriverError};

/// Nothing is measured until someone asks, so the rate comes from two readings this far apart.
const SAMPLE: Duration = Duration::from_millis(500);

pub(super) async fn of_node() -> Result<Usage, Status> {
    let total = measure(|| std::future::ready(drivers::node_usage())).await;
    Ok(Usage { total: total.map_err(|error| refusal(error.into()))?, tasks: Vec::new() })
}

pub(super) async fn of_allocation(agent: &Agent, allocation: Uid, names: Vec<String>) -> Result<Usage, Status> {
    let outcomes = join_all(names.iter().map(|name| of_task(agent, allocation, name))).await;
    let mut tasks = Vec::new();
    for (name, outcome) in names.into_iter().zip(outcomes) {
        match outcome {
            Ok(used) => tasks.push(TaskUsage { name, used }),
            Err(OrderError::TaskNotRunning(_) | OrderError::Driver(DriverError::NotRunning)) => {}
            Err(error) => return Err(refusal(error)),
        }
    }
    Ok(Usage { total: tasks.iter().map(|task| task.used).sum(), tasks })
}

async fn of_task(agent: &Agent, allocation: Uid, name: &str) -> Result<Resources, OrderError> {
    let task = running_task(agent, allocation, name).await?;
    Ok(measure(|| agent.drivers.usage(&task)).await?)
}

async fn measure<F>(read: impl Fn() -> F) -> Result<Resources, DriverError>
where
    F: Future<Output = Result<drivers::Usage, DriverError>>,
{
    let (first, began) = (read().await?, Instant::now());
    sleep(SAMPLE).await;
    let second = read().await?;
    let cores = second.cpu_time.saturating_sub(first.cpu_time).div_duration_f64(began.elapsed());
    Ok(Resources { cpu: Cpu((cores * 1000.0).round() as u64), memory: second.memory })
}
