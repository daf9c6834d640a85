//! A node loses power, and its work must run elsewhere.

use std::collections::BTreeSet;
use std::time::Instant;

use orch_api::{Allocation, ControllerName, Event, NodePhase, ObjectKey, Role};
use orch_client::Request;
use serde_json::json;

use super::lab::{Lab, STEADY, STEADY_COUNT};
use crate::harness::*;

/// Returns the tasks that are left, on the other nodes.
async fn kill_first_node(lab: &mut Lab) -> BTreeSet<u32> {
    lab.agent_hosts[0].cut_power().await;
    let survivors = lab.cluster.processes(STEADY);
    assert!(survivors.len() < STEADY_COUNT as usize, "the node ran no task");
    survivors
}

async fn work_runs_elsewhere(cluster: &Cluster) {
    until("every instance runs again", async || {
        cluster.processes(STEADY).len() == STEADY_COUNT as usize
    })
    .await;
}

/// The dead node's work was replaced once, and nothing else was touched.
async fn assert_clean_recovery(cluster: &Cluster, survivors: &BTreeSet<u32>) {
    cluster.node_turns("node-0", NodePhase::Down).await;
    assert!(cluster.running(STEADY, STEADY_COUNT).await.is_superset(survivors));
    assert_eq!(cluster.starts(STEADY), 2 * STEADY_COUNT as usize - survivors.len());
    assert!(
        cluster
            .all::<Allocation>("spec.nodeName=node-0,status.phase=Running")
            .await
            .is_empty()
    );
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn alone() {
    let mut lab = Lab::start(3).await;
    let began = Instant::now();
    let survivors = kill_first_node(&mut lab).await;
    work_runs_elsewhere(&lab.cluster).await;
    report("its tasks run elsewhere", began.elapsed(), seconds(10));
    assert_clean_recovery(&lab.cluster, &survivors).await;
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn with_the_leading_server() {
    let mut lab = Lab::start(3).await;
    lab.assert_first_host_leads().await;
    let began = Instant::now();
    lab.server_hosts[0].cut_power().await;
    let survivors = kill_first_node(&mut lab).await;
    work_runs_elsewhere(&lab.cluster).await;
    report("its tasks run elsewhere", began.elapsed(), seconds(20));
    assert_clean_recovery(&lab.cluster, &survivors).await;
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn along_with_most_others() {
    let mut lab = Lab::start(3).await;
    let began = Instant::now();
    lab.agent_hosts[1].cut_power().await;
    let survivors = kill_first_node(&mut lab).await;
    let cluster = &lab.cluster;
    cluster.node_turns("node-0", NodePhase::Disconnected).await;
    assert!(!cluster.all::<Event>("reason=ReplacementsHeld").await.is_empty());
    // Most of the bounded wait of 30 s.
    throughout(seconds(25), async || assert_eq!(cluster.processes(STEADY), survivors)).await;
    work_runs_elsewhere(cluster).await;
    report("their tasks run elsewhere", began.elapsed(), seconds(50));
    assert_clean_recovery(cluster, &survivors).await;
}

const EXPIRY: ControllerName = ControllerName::HeartbeatExpiry;

/// Whether `orchctl get members` and the leader's metric each say that the controller fails.
async fn failure_signs(cluster: &Cluster) -> [bool; 2] {
    let members = cluster.orchctl(&["get", "members"]).await;
    let metrics = cluster.servers[0]
        .client()
        .send(Request::get("/metrics"))
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    let failing = format!("orch_controller_failing{{controller=\"{EXPIRY}\"}} 1");
    [
        members
            .lines()
            .any(|line| line.starts_with(EXPIRY.as_str()) && line.contains("Failing")),
        String::from_utf8_lossy(&metrics).lines().any(|line| line == failing),
    ]
}

#[tokio::test]
#[ignore = "needs root, etcd and nftables"]
async fn while_the_expiry_controller_is_refused() {
    let mut lab = Lab::start(3).await;
    lab.assert_first_host_leads().await;
    assert_eq!(failure_signs(&lab.cluster).await, [false; 2]);
    let role = ObjectKey::global(EXPIRY.as_str());
    let granted = lab.cluster.admin.get::<Role>(&role).await.unwrap().rules;
    let mut tightened = granted.clone();
    for rule in &mut tightened {
        rule.resources.retain(|resource| resource != "nodes/status");
    }
    assert_ne!(tightened, granted);
    lab.cluster
        .admin
        .patch::<Role>(&role, &json!({"rules": tightened}))
        .await
        .unwrap();

    let began = Instant::now();
    let survivors = kill_first_node(&mut lab).await;
    let cluster = &lab.cluster;
    until("the failure shows", async || failure_signs(cluster).await == [true; 2]).await;
    let event = eventually("an event tells of it", async || {
        cluster.all::<Event>("reason=ControllerFailing").await.pop()
    })
    .await;
    report(
        "the failure is visible, from the node's death",
        began.elapsed(),
        seconds(15),
    );
    assert!(
        event.message.contains("nodes/status"),
        "the event does not say what was refused: {}",
        event.message
    );
    // Long enough for a controller that gives up after a few tries to have done so.
    throughout(seconds(10), async || {
        assert_eq!(failure_signs(cluster).await, [true; 2]);
        assert_eq!(cluster.processes(STEADY), survivors);
    })
    .await;

    cluster
        .admin
        .patch::<Role>(&role, &json!({"rules": granted}))
        .await
        .unwrap();
    let began = Instant::now();
    work_runs_elsewhere(cluster).await;
    report(
        "its tasks run elsewhere, from the permission's return",
        began.elapsed(),
        seconds(10),
    );
    assert_clean_recovery(cluster, &survivors).await;
    until("the failure clears", async || {
        failure_signs(cluster).await == [false; 2]
    })
    .await;
}
