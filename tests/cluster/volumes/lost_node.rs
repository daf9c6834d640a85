//! What the cluster does not know for certain: a node that is lost, and a snapshot that is old.

use super::*;

#[tokio::test]
#[ignore = "needs root"]
async fn a_volume_leaves_a_lost_node_only_by_fence_or_timeout_and_the_node_cleans_up() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(3).await;
    cluster.start_plugins("monolith", "").await;
    let liking = |node, weight| json!({"attribute": "node.name", "operator": "=", "value": node, "weight": weight});
    let group = json!({"affinities": [liking("node-0", 100), liking("node-1", 50)]});
    for (name, spec) in [("careful", json!({})), ("hasty", json!({"detachAfter": "1s"}))] {
        cluster.create_volume(name, spec).await;
        cluster.launch(&cluster.volume_user(name, 1, name, group.clone())).await;
        cluster.volume_has_visited(name, &["node-0"]).await;
    }
    let refusal = run(cluster.orchctl_command(&["node", "fence", "node-0"]))
        .await
        .unwrap_err();
    assert!(refusal.contains("still heard"), "{refusal}");

    cluster.agents[0].kill();
    cluster.kill_tasks("spec.nodeName=node-0").await;
    let has_moved = |volume: &Volume| cluster.stored(volume, "data/log") == "node-0\nnode-1\n";
    cluster.volume_turns("hasty", "has moved", has_moved).await;
    cluster
        .job_waits_for(
            "careful",
            "node-0 is silent; if it is off, run `orchctl node fence node-0`",
        )
        .await;
    assert_eq!(
        cluster.attached(&cluster.admin.get(&key("careful")).await.unwrap()),
        ["node-0"]
    );
    cluster.orchctl(&["node", "fence", "node-0"]).await;
    cluster.volume_turns("careful", "has moved", has_moved).await;

    cluster.agents[0].start();
    until("the stale mounts are gone", async || {
        cluster.sandbox.mounts().iter().all(|path| !path.contains("node-0"))
    })
    .await;
    cluster.node_turns("node-0", orch_api::NodePhase::Ready).await;
    for name in ["careful", "hasty"] {
        cluster.volume_has_visited(name, &["node-0", "node-1"]).await;
    }
    assert!(!cluster.all::<Node>("").await[0].is_fenced());
}

#[tokio::test]
#[ignore = "needs root"]
async fn deleting_a_lost_node_frees_its_volume() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(2).await;
    cluster.start_plugins("monolith", "").await;
    cluster.create_volume("data", json!({})).await;
    let liking = json!([{"attribute": "node.name", "operator": "=", "value": "node-0", "weight": 100}]);
    cluster
        .launch(&cluster.volume_user("db", 1, "data", json!({"affinities": liking})))
        .await;
    cluster.volume_has_visited("data", &["node-0"]).await;
    cluster.agents[0].kill();
    cluster.kill_tasks("spec.nodeName=node-0").await;
    cluster.orchctl(&["delete", "node", "node-0"]).await;
    let has_moved = |volume: &Volume| cluster.stored(volume, "data/log") == "node-0\nnode-1\n";
    assert_eq!(
        cluster.attached(&cluster.volume_turns("data", "has moved", has_moved).await),
        ["node-1"]
    );
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_restore_finds_a_volume_that_has_moved_since_the_snapshot() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(2).await;
    cluster.start_plugins("monolith", "").await;
    let on = |name, node| cluster.volume_user(name, 1, name, json!({"constraints": only_on(node)}));
    for name in ["moves", "stays"] {
        cluster.create_volume(name, json!({})).await;
        cluster.launch(&on(name, "node-0")).await;
        cluster.volume_has_visited(name, &["node-0"]).await;
    }
    let snapshot = cluster.save_snapshot("before").await;
    cluster
        .admin
        .patch::<Job>(&key("moves"), &json!({"spec": on("moves", "node-1").spec}))
        .await
        .unwrap();
    cluster.volume_has_visited("moves", &["node-0", "node-1"]).await;

    cluster.restore_snapshot(&snapshot).await;
    cluster
        .volume_has_visited("moves", &["node-0", "node-1", "node-0"])
        .await;
    cluster.volume_has_visited("stays", &["node-0"]).await;
    assert_eq!(cluster.journaled("FailedPrecondition"), 0, "a call came out of order");
}
