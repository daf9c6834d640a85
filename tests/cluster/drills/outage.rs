//! No agent can reach the control plane, for longer than the 8 s heartbeat TTL and the 30 s bounded wait together.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use orch_api::{Allocation, NodePhase, Phase};

use super::lab::{Lab, STEADY, STEADY_COUNT};
use crate::harness::*;

const LENGTH: Duration = seconds(60);

/// Sits out the outage, crashing one task on the way. Returns the tasks that run at its end.
async fn endure(cluster: &Cluster) -> BTreeSet<u32> {
    let began = Instant::now();
    let mut others = cluster.processes(STEADY);
    assert_eq!(others.len(), STEADY_COUNT as usize);
    throughout(LENGTH / 4, async || assert_eq!(cluster.processes(STEADY), others)).await;

    let victim = others.pop_first().unwrap();
    let crashed_at = Instant::now();
    send_signal(victim, Signal::KILL);
    let tasks = eventually("the crashed task is restarted", async || {
        Some(cluster.processes(STEADY)).filter(|tasks| !tasks.contains(&victim) && tasks.len() > others.len())
    })
    .await;
    report("a crashed task is restarted", crashed_at.elapsed(), seconds(5));
    assert!(tasks.is_superset(&others));
    throughout(LENGTH.saturating_sub(began.elapsed()), async || {
        assert_eq!(cluster.processes(STEADY), tasks)
    })
    .await;
    tasks
}

async fn assert_recovery_touches_nothing(cluster: &Cluster, tasks: BTreeSet<u32>) {
    let began = Instant::now();
    let restarts = |allocation: &Allocation| allocation.status.tasks[0].restarts;
    until("the API has heard of the restart", async || {
        let running = cluster
            .admin
            .list::<Allocation>("", "", "status.phase=Running")
            .await
            .unwrap_or_default();
        running.len() == tasks.len() && running.iter().map(restarts).sum::<u32>() == 1
    })
    .await;
    for agent in &cluster.agents {
        cluster.node_turns(&agent.name, NodePhase::Ready).await;
    }
    report("the cluster is back in touch", began.elapsed(), seconds(20));
    // Longer than a heartbeat TTL, in case the silence is held against a node after all.
    throughout(seconds(12), async || {
        assert_eq!(cluster.processes(STEADY), tasks);
        assert_eq!(cluster.phases(STEADY).await, [Phase::Running; STEADY_COUNT as usize]);
    })
    .await;
    assert_eq!(cluster.starts(STEADY), tasks.len() + 1);
}

fn control_plane(cluster: &mut Cluster) -> impl Iterator<Item = &mut Process> {
    cluster
        .servers
        .iter_mut()
        .map(|server| &mut server.process)
        .chain(&mut cluster.etcd.members)
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn the_whole_control_plane_is_off() {
    let mut lab = Lab::start(3).await;
    let nodes = lab.cluster.node_states().await;
    control_plane(&mut lab.cluster).for_each(Process::kill);
    let tasks = endure(&lab.cluster).await;
    control_plane(&mut lab.cluster).for_each(Process::start);
    assert_recovery_touches_nothing(&lab.cluster, tasks).await;
    assert_eq!(
        lab.cluster.node_states().await,
        nodes,
        "the restart was held against a node"
    );
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn the_only_server_is_deaf() {
    let lab = Lab::start(1).await;
    lab.server_hosts[0].block_inbound(Verdict::Drop, Ports::Api).await;
    let tasks = endure(&lab.cluster).await;

    // An operator on the server's own host can still ask it.
    let mut command = lab.server_hosts[0].site().command(&lab.cluster.sandbox, ORCHCTL);
    command.args([
        "get",
        "nodes,events",
        "--kubeconfig",
        &lab.cluster.servers[0].file("admin.kubeconfig"),
    ]);
    let shown = run(command).await.unwrap();
    assert!(
        shown.matches("Disconnected").count() >= 3 && shown.contains("ReplacementsHeld"),
        "{shown}"
    );

    lab.server_hosts[0].heal().await;
    assert_recovery_touches_nothing(&lab.cluster, tasks).await;
}
