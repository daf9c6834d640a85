//! Exclusive work on a node that the cluster has lost sight of.

use super::*;

fn singleton(cluster: &Cluster, name: &str, more: Value) -> Job {
    let job = amend(cluster.sleeper(name, 1), liking_first_node(), json!({}));
    amend(amend(job, json!({"exclusive": true}), json!({})), more, json!({}))
}

#[tokio::test]
async fn it_waits_for_its_silent_node_or_a_fence_unless_it_asks_not_to() {
    let mut cluster = Cluster::with_agents(2).await;
    cluster.launch(&singleton(&cluster, "careful", json!({}))).await;
    cluster
        .launch(&singleton(
            &cluster,
            "hasty",
            json!({"disconnect": {"replaceExclusive": true}}),
        ))
        .await;
    cluster.says("wait jobs --all --for=condition=Ready").await;
    cluster.agents[0].kill();
    until("the hasty one is replaced", async || cluster.starts("hasty") == 2).await;
    cluster
        .job_waits_for(
            "careful",
            "must not run twice (if its node is off, run `orchctl node fence node-0`",
        )
        .await;
    assert_eq!(cluster.starts("careful"), 1);

    cluster.says("node fence node-0").await;
    until("the careful one is replaced", async || cluster.starts("careful") == 2).await;
    cluster.agents[0].start();
    cluster.running("careful", 1).await;
}

#[tokio::test]
async fn deleting_its_live_node_starts_no_second_copy_even_if_the_agent_cannot_enrol_again() {
    let mut cluster = Cluster::with_agents(2).await;
    let before = cluster.launch(&singleton(&cluster, "db", json!({}))).await;
    cluster.job_turns("db", ConditionType::Ready).await;
    let file = cluster.servers[0].file("join-token");
    let token = std::fs::read(cluster.servers[0].file("join-token")).unwrap();
    std::fs::remove_file(&file).unwrap();
    cluster.says("delete node node-0").await;
    cluster
        .job_waits_for("db", "its node was deleted, and still runs")
        .await;
    assert!(cluster.allocations("db").await[0].has_outlived_its_node());

    std::fs::write(file, token).unwrap();
    cluster.agents[0].kill();
    cluster.agents[0].start();
    cluster.node_turns("node-0", NodePhase::Ready).await;
    assert_eq!((cluster.running("db", 1).await, cluster.starts("db")), (before, 1));
}

#[tokio::test]
async fn a_restore_starts_it_only_once_the_later_copy_has_ended() {
    let cluster = Cluster::with_agents(2).await;
    // It takes longer to end than placement waits after a restore, and holds a lock until it has.
    let lock = cluster.sandbox.path("lock");
    let slow = cluster.sandbox.path("slow");
    let script = format!(
        "mkdir {lock} || echo twice >> {lock}.log; trap '[ -e {slow} ] && sleep 13; rmdir {lock}; exit' TERM; sleep 900 & wait"
    );
    let job = amend(
        cluster.job("db", 1, &script),
        json!({"exclusive": true}),
        json!({"stop": {"timeout": "30s"}}),
    );
    cluster.launch(&amend(job, liking_first_node(), json!({}))).await;
    cluster.job_turns("db", ConditionType::Ready).await;
    let snapshot = cluster.save_snapshot("before").await;
    let first = cluster.allocations("db").await.remove(0);
    cluster.says("drain node-0").await;
    cluster.running("db", 1).await;
    // The first node forgets that it ever had it.
    cluster
        .says(&format!("delete allocation {}", first.metadata.name))
        .await;
    let folder = cluster
        .sandbox
        .path(&format!("node-0/allocations/{}", first.metadata.uid));
    until("its folder is gone", async || !std::fs::exists(&folder).unwrap()).await;
    std::fs::write(&slow, "").unwrap();

    cluster.restore_snapshot(&snapshot).await;
    cluster.job_waits_for("db", "node-1 still has db-").await;
    until("it has started again", async || cluster.starts("db") == 3).await;
    cluster.running("db", 1).await;
    assert!(!std::fs::exists(format!("{lock}.log")).unwrap());
}
