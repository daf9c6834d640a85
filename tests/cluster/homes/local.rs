//! Local volumes.

use super::*;

#[tokio::test]
async fn it_outlives_its_allocations_its_job_and_its_node_and_goes_when_it_is_deleted() {
    let cluster = Cluster::with_agents(2).await;
    let job = cluster.diarist(json!({"local": {}}));
    cluster.launch(&job).await;
    cluster.job_turns("db", ConditionType::Ready).await;
    cluster.kill_tasks("spec.job=db").await;
    cluster.diary_reads(&["node-0"; 2]).await;
    let folder = cluster.folder_on("node-0").await;
    cluster
        .refuses(&format!("delete volume {VOLUME}"), "is in use by db-")
        .await;

    cluster.says("delete job db").await;
    until("its allocations are gone", async || {
        cluster.allocations("db").await.is_empty()
    })
    .await;
    let old = cluster.all::<Node>("").await[0].metadata.uid;
    cluster.says("delete node node-0").await;
    until("the node is back", async || {
        cluster
            .all::<Node>("")
            .await
            .iter()
            .any(|it| it.name().0 == "node-0" && it.metadata.uid != old)
    })
    .await;
    cluster.launch(&amend(job, json!({"affinities": []}), json!({}))).await;
    cluster.diary_reads(&["node-0"; 3]).await;
    let listed = cluster.says("get volumes").await;
    assert!(listed.contains("node-0") && listed.contains(" used"), "{listed}");

    cluster.says("stop db").await;
    cluster.says(&format!("delete volume {VOLUME}")).await;
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_task_never_gets_an_empty_folder_in_place_of_a_lost_one() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.diarist(json!({"local": {}}))).await;
    cluster.says("stop db").await;
    cluster.running("db", 0).await;
    let folder = cluster.folder_on("node-0").await;
    let aside = cluster.sandbox.path("aside");
    cluster.agents[0].kill();
    std::fs::rename(&folder, &aside).unwrap();
    cluster.agents[0].start();
    cluster
        .admin
        .patch::<Job>(&key("db"), &json!({"spec": {"stopped": false}}))
        .await
        .unwrap();
    cluster.job_waits_for("db", "is missing").await;
    assert_eq!(cluster.starts("db"), 1);
    std::fs::rename(aside, folder).unwrap();
    cluster.diary_reads(&["node-0"; 2]).await;

    cluster.says(&format!("volume release {VOLUME}")).await;
    cluster.diary_reads(&["node-0"]).await;
    let successor = cluster
        .allocations("db")
        .await
        .pop()
        .unwrap()
        .spec
        .folders
        .remove(0)
        .name;
    cluster
        .refuses(
            &format!("volume release {VOLUME} --undo"),
            &format!("succeeded by {successor}"),
        )
        .await;
    for line in [
        "stop db",
        &format!("volume release {successor}"),
        &format!("volume release {VOLUME} --undo"),
        "start db",
    ] {
        cluster.says(line).await;
    }
    cluster.diary_reads(&["node-0"; 3]).await;
}

#[tokio::test]
async fn a_restore_finds_a_volume_that_was_made_or_moved_since_the_snapshot() {
    let cluster = Cluster::with_agents(2).await;
    let job = cluster.diarist(json!({"local": {}}));
    let empty = cluster.save_snapshot("empty").await;
    cluster.launch(&job).await;
    let unmoved = cluster.save_snapshot("unmoved").await;
    let source = cluster.folder_on("node-0").await;
    cluster.agents[1].signal(Signal::STOP);
    cluster
        .admin
        .patch::<Volume>(&key(VOLUME), &json!({"spec": {"folder": {"node": "node-1"}}}))
        .await
        .unwrap();
    let moving = cluster.save_snapshot("moving").await;
    cluster.agents[1].signal(Signal::CONT);
    cluster.diary_reads(&["node-0", "node-1"]).await;
    until("the source is erased", async || !source.exists()).await;

    cluster.restore_snapshot(&unmoved).await;
    cluster.diary_reads(&["node-0", "node-1", "node-1"]).await;
    cluster.restore_snapshot(&moving).await;
    cluster.diary_reads(&["node-0", "node-1", "node-1", "node-1"]).await;
    cluster.restore_snapshot(&empty).await;
    cluster.admin.create(&job).await.unwrap();
    cluster
        .diary_reads(&["node-0", "node-1", "node-1", "node-1", "node-1"])
        .await;
}

#[tokio::test]
#[ignore = "needs root, Docker and busybox-static"]
async fn a_container_of_any_user_has_it_to_itself() {
    let cluster = Cluster::with_agents(1).await;
    let script = "umask 077; echo $ORCH_NODE >> /data/log; cat /data/log; sleep 900";
    let mut job = with_data(cluster.container_job("db", 1, script), json!({"local": {}}));
    // A process beside it has a new user in each allocation.
    let helper = with_data(
        cluster.job("db", 1, "umask 077; echo ran >> data/own"),
        json!({"local": {}}),
    );
    let helper = amend(helper, json!({}), json!({"name": "helper", "lifecycle": "prestart"}));
    job.spec.groups[0].tasks.extend(helper.spec.groups[0].tasks.clone());
    cluster.admin.create(&job).await.unwrap();
    cluster.diary_reads(&["node-0"]).await;
    let spec = amend(job, json!({}), json!({"user": "1000"})).spec;
    cluster
        .admin
        .patch::<Job>(&key("db"), &json!({"spec": spec}))
        .await
        .unwrap();
    cluster.diary_reads(&["node-0"; 2]).await;
}
