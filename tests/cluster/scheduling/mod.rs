//! Placement, rollouts and drains.

mod commands;
mod periodic;
mod traffic;

use orch_api::{Allocation, ConditionType, Job, Node, ObjectKey, RolloutState};
use serde_json::json;

use crate::harness::*;

/// What orchctl prints or, if it fails, complains of.
async fn attempt(cluster: &Cluster, line: &str) -> Result<String, String> {
    run(cluster.orchctl_command(&Vec::from_iter(line.split(' ')))).await
}

async fn say(cluster: &Cluster, line: &str) -> String {
    attempt(cluster, line)
        .await
        .unwrap_or_else(|error| panic!("{line}: {error}"))
}

async fn complaint(cluster: &Cluster, line: &str) -> String {
    attempt(cluster, line).await.expect_err(line)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Writes the job's manifest, and returns its path.
fn file(cluster: &Cluster, job: &Job) -> String {
    let path = cluster.sandbox.path(&format!("{}.json", job.metadata.name));
    let manifest =
        json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": job.metadata.key(), "spec": job.spec});
    std::fs::write(&path, manifest.to_string()).unwrap();
    path
}

async fn wanted(cluster: &Cluster, job: &str) -> Vec<Allocation> {
    cluster
        .allocations(job)
        .await
        .into_iter()
        .filter(Allocation::is_wanted)
        .collect()
}

async fn rollout_turns(cluster: &Cluster, state: RolloutState) -> Job {
    eventually(&format!("the rollout is {state:?}"), async || {
        let job: Job = cluster.admin.get(&key("web")).await.ok()?;
        (job.is_observed() && job.status.groups.first()?.rollout.as_ref()?.state == state).then_some(job)
    })
    .await
}

#[tokio::test]
async fn a_bad_version_reverts_a_canary_waits_for_promotion_and_a_drain_empties_its_node() {
    let cluster = Cluster::with_agents(2).await;
    let version = |script: &str| {
        let mut job = cluster.job("web", 2, script);
        let group = &mut job.spec.groups[0];
        group.update.canaries = 1;
        group.update.auto_revert = true;
        group.restart.attempts = 0;
        job
    };
    let release = async |script: &str| {
        cluster
            .admin
            .patch::<Job>(&key("web"), &json!({"spec": version(script).spec}))
            .await
            .unwrap();
    };
    let first = cluster.launch(&version("exec sleep 900")).await;
    rollout_turns(&cluster, RolloutState::Complete).await;

    release("exit 7").await;
    let job = rollout_turns(&cluster, RolloutState::Reverted).await;
    assert!(
        job.status.conditions.is_true(ConditionType::Stalled),
        "{:?}",
        job.status
    );
    assert_eq!(cluster.processes("web"), first);

    release("exec sleep 901").await;
    let job = rollout_turns(&cluster, RolloutState::AwaitingPromotion).await;
    assert!(cluster.running("web", 3).await.is_superset(&first));
    let promotion = json!({"status": {"controls": {"promoted": job.metadata.generation}}});
    cluster
        .admin
        .patch_status::<Job>(&key("web"), &promotion)
        .await
        .unwrap();
    rollout_turns(&cluster, RolloutState::Complete).await;
    assert!(cluster.running("web", 2).await.is_disjoint(&first));

    let allocations = cluster.allocations("web").await;
    let node = ObjectKey::global(&allocations.iter().find(|one| one.is_wanted()).unwrap().spec.node_name);
    cluster
        .admin
        .patch::<Node>(&node, &json!({"spec": {"drain": {}}}))
        .await
        .unwrap();
    until("the node is drained", async || {
        let allocations = cluster.allocations("web").await;
        assert!(
            allocations
                .iter()
                .filter(|one| one.is_wanted() && one.is_available())
                .count()
                >= 2
        );
        cluster
            .admin
            .get::<Node>(&node)
            .await
            .unwrap()
            .status
            .conditions
            .is_true(ConditionType::Drained)
    })
    .await;
    assert!(
        cluster
            .allocations("web")
            .await
            .iter()
            .all(|one| !one.is_wanted() || one.spec.node_name.0 != node.name)
    );
}
