//! Containers, and the limits and isolation of processes.

mod adoption;
mod commands;
mod containers;
mod isolation;
mod neighbours;
mod registry;

use orch_api::{Allocation, Job, JobType, Phase};
use serde_json::Value;

use crate::harness::*;

/// Sets these fields of the job's group, and of its first task.
pub(crate) fn amend(job: Job, group: Value, task: Value) -> Job {
    let mut job = serde_json::to_value(job).unwrap();
    for (place, fields) in [("/spec/groups/0/tasks/0", task), ("/spec/groups/0", group)] {
        let Value::Object(fields) = fields else {
            panic!("expected fields")
        };
        job.pointer_mut(place).unwrap().as_object_mut().unwrap().extend(fields);
    }
    serde_json::from_value(job).unwrap()
}

/// Runs the job as a batch job with one attempt.
async fn run_once(cluster: &Cluster, mut job: Job) -> Allocation {
    job.spec.r#type = JobType::Batch;
    job.spec.groups[0].restart.attempts = 0;
    job.spec.groups[0].reschedule.attempts = Some(0);
    cluster.admin.create(&job).await.unwrap();
    eventually(&format!("{} ends", job.metadata.name), async || {
        let allocation = cluster.allocations(&job.metadata.name).await.pop()?;
        matches!(allocation.status.phase, Phase::Succeeded | Phase::Failed).then_some(allocation)
    })
    .await
}

pub(crate) async fn output_of(cluster: &Cluster, job: Job) -> String {
    let allocation = run_once(cluster, job).await;
    let log = cluster
        .orchctl(&["logs", "-n", &allocation.metadata.namespace, &allocation.metadata.name])
        .await;
    assert_eq!(
        allocation.status.phase,
        Phase::Succeeded,
        "{}: {log}",
        allocation.status.message
    );
    log
}

pub(crate) async fn failure_of(cluster: &Cluster, job: Job) -> String {
    let allocation = run_once(cluster, job).await;
    assert_eq!(allocation.status.phase, Phase::Failed);
    allocation.status.message
}

/// Creates a service, and returns its first allocation once that runs.
pub(crate) async fn start(cluster: &Cluster, job: &Job) -> Allocation {
    cluster.admin.create(job).await.unwrap();
    eventually(&format!("{} runs", job.metadata.name), async || {
        let first = cluster.allocations(&job.metadata.name).await.into_iter().next();
        first.filter(|allocation| allocation.status.phase == Phase::Running)
    })
    .await
}

/// Deletes a job, and waits until its allocations have stopped or are gone.
async fn stop(cluster: &Cluster, job: &str) {
    cluster.admin.delete::<Job>(&key(job)).await.unwrap();
    until(&format!("{job} has stopped"), async || {
        cluster.phases(job).await.iter().all(|phase| *phase == Phase::Stopped)
    })
    .await;
}
