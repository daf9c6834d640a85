//! Nodes that are alive but sick, clocks that are set, panics, and waits that must end.

mod clocks;
mod docker;
mod panics;
mod programs;
mod sick_nodes;
mod waits;

use std::fs;

use orch_api::{Allocation, ConditionType, Job, JobType, Node, ObjectKey, Phase};
use serde_json::json;

use crate::drivers::{amend, output_of, start};
use crate::harness::*;

async fn node(cluster: &Cluster, name: &str) -> Node {
    cluster.admin.get(&ObjectKey::global(name)).await.unwrap()
}

/// Waits until the node's `Ready` condition gives this reason.
async fn node_is(cluster: &Cluster, name: &str, reason: &str) {
    until(&format!("{name} is {reason}"), async || {
        node(cluster, name)
            .await
            .status
            .conditions
            .get(ConditionType::Ready)
            .is_some_and(|it| it.reason == reason)
    })
    .await;
}

/// The nodes of the job's allocations that are wanted and run.
async fn nodes_of(cluster: &Cluster, job: &str) -> Vec<String> {
    let running = cluster
        .allocations(job)
        .await
        .into_iter()
        .filter(|it| it.is_wanted() && it.status.phase == Phase::Running);
    running
        .map(|allocation| allocation.spec.node_name.to_string())
        .collect()
}

async fn runs_on(cluster: &Cluster, job: &str, node: &str) {
    until(&format!("{job} runs on {node}"), async || {
        nodes_of(cluster, job).await == [node]
    })
    .await;
}

/// It goes to `node-0` whenever that takes it.
fn preferring_the_first(job: Job) -> Job {
    amend(
        job,
        json!({"affinities": [{"attribute": "node.name", "value": "node-0", "weight": 100}]}),
        json!({}),
    )
}

fn batch(mut job: Job) -> Job {
    job.spec.r#type = JobType::Batch;
    job
}

fn lines_of(cluster: &Cluster, file: &str) -> Vec<String> {
    fs::read_to_string(cluster.sandbox.path(file))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

fn parent_of(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("PPid:"))
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

async fn add_wrapped_agent(cluster: &mut Cluster, setup: &str, flags: &[&str]) {
    cluster
        .sandbox
        .wrap_orch(&format!("orch-{}", cluster.agents.len()), setup);
    cluster.add_agent_with(flags).await;
    cluster.sandbox.orch = ORCH.into();
}
