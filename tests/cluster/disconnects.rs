//! Nodes that fall silent while their tasks run on, and then return.

use orch_api::{Group, NodePhase, Phase, ReplacementState, Span};

use crate::harness::*;

/// Runs the job `work` on one node, adds a spare node with one core, and freezes the first node's agent.
async fn cut_off(adjust: impl FnOnce(&mut Group)) -> (Cluster, u32) {
    let mut cluster = Cluster::start(Plan::embedded(&["server", "--heartbeat-ttl", "4s"])).await;
    cluster.add_agent().await;
    let mut job = cluster.sleeper("work", 1);
    adjust(&mut job.spec.groups[0]);
    let original = cluster.launch(&job).await.pop_first().unwrap();
    cluster.add_agent_on(Site::Loopback, "1").await;
    cluster.agents[0].signal(Signal::STOP);
    cluster.node_turns("node-0", NodePhase::Down).await;
    (cluster, original)
}

async fn phases_turn(cluster: &Cluster, phases: &[Phase]) {
    until(&format!("the allocations are {phases:?}"), async || {
        cluster.phases("work").await == phases
    })
    .await;
}

/// Lets the node return, and gives the one process that survives.
async fn reconnect(cluster: &Cluster, phases: &[Phase]) -> u32 {
    cluster.agents[0].signal(Signal::CONT);
    cluster.node_turns("node-0", NodePhase::Ready).await;
    phases_turn(cluster, phases).await;
    let mut survivors = cluster.running("work", 1).await;
    throughout(seconds(1), async || assert_eq!(cluster.processes("work"), survivors)).await;
    survivors.pop_first().unwrap()
}

#[tokio::test]
async fn a_running_replacement_survives_and_the_original_is_stopped() {
    let (cluster, original) = cut_off(|_| {}).await;
    phases_turn(&cluster, &[Phase::Lost, Phase::Running]).await;
    assert!(is_alive(original));
    assert_ne!(reconnect(&cluster, &[Phase::Stopped, Phase::Running]).await, original);
    assert_eq!(cluster.starts("work"), 2);
}

#[tokio::test]
async fn the_original_survives_if_its_replacement_found_no_room() {
    let (cluster, original) = cut_off(|group| group.tasks[0].resources.cpu = "2".parse().unwrap()).await;
    phases_turn(&cluster, &[Phase::Lost]).await;
    assert_eq!(reconnect(&cluster, &[Phase::Running]).await, original);
}

#[tokio::test]
async fn an_allocation_is_unknown_until_lost_after_has_passed() {
    let (cluster, _) = cut_off(|group| group.disconnect.lost_after = Span::seconds(4)).await;
    let phase = async || cluster.phases("work").await[0];
    until("it is Unknown", async || phase().await == Phase::Unknown).await;
    throughout(seconds(2), async || assert_eq!(phase().await, Phase::Unknown)).await;
    phases_turn(&cluster, &[Phase::Lost, Phase::Running]).await;
}

#[tokio::test]
async fn a_group_that_forbids_replacement_is_never_replaced() {
    let (cluster, original) = cut_off(|group| {
        group.disconnect.replace = false;
        group.disconnect.lost_after = Span::seconds(2);
    })
    .await;
    phases_turn(&cluster, &[Phase::Unknown]).await;
    phases_turn(&cluster, &[Phase::Lost]).await;
    throughout(seconds(3), async || {
        assert_eq!(cluster.phases("work").await, [Phase::Lost])
    })
    .await;
    assert_eq!(
        cluster.allocations("work").await[0].replacement_state(),
        Some(ReplacementState::Forbidden)
    );
    assert_eq!(reconnect(&cluster, &[Phase::Running]).await, original);
    assert_eq!(cluster.starts("work"), 1);
}
