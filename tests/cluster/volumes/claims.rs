//! Claims, placement and errors, with nothing killed.

use orch_api::{AttachmentState, ObjectKey, Secret};

use super::*;

async fn start(agents: usize, flags: &str) -> Cluster {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(agents).await;
    cluster.start_plugins("monolith", flags).await;
    cluster
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_volume_is_detached_when_its_last_user_on_the_node_has_ended() {
    let cluster = start(1, "").await;
    cluster
        .create_volume("shared", json!({"accessMode": "SingleNodeMultiWriter"}))
        .await;
    let once = json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}});
    for name in ["first", "second"] {
        cluster
            .launch(&cluster.volume_user(name, 1, "shared", once.clone()))
            .await;
    }
    assert_eq!(cluster.journaled("NodeStageVolume Ok"), 1);

    cluster.kill_tasks("spec.job=first").await;
    let volume = cluster
        .volume_turns("shared", "has one claim", |volume| volume.status.claims.len() == 1)
        .await;
    assert_eq!(
        (volume.status.attachments[0].state, &volume.status.call),
        (AttachmentState::Staged, &None)
    );
    assert_eq!(
        (cluster.attached(&volume).len(), cluster.mounts_of(&volume).len()),
        (1, 2)
    );

    cluster.admin.delete::<Volume>(&key("shared")).await.unwrap();
    cluster
        .volume_turns("shared", "waits", |volume| {
            volume.status.message.contains("deleted once second-")
        })
        .await;
    cluster.kill_tasks("spec.job=second").await;
    cluster.volume_goes("shared").await;
    assert_eq!(
        [cluster.phases("first").await, cluster.phases("second").await],
        [[Phase::Failed]; 2]
    );
    assert_eq!(
        (cluster.mounts_of(&volume), cluster.stored(&volume, "state.json")),
        (Vec::new(), String::new())
    );
    assert_eq!(cluster.journaled("FailedPrecondition"), 0, "a call came out of order");
}

#[tokio::test]
#[ignore = "needs root"]
async fn placement_heeds_topology_limits_and_writers_and_a_retained_volume_can_be_adopted() {
    let cluster = start(2, "--attach-limit 1 --zone $ORCH_NODE").await;
    cluster
        .admin
        .create(&cluster.volume_user("db", 1, "kept", json!({})))
        .await
        .unwrap();
    cluster
        .job_waits_for("db", "cannot mount the volume kept, which does not exist")
        .await;
    let in_zone = json!({"topology": {"zone": "node-1"}, "reclaim": "retain"});
    cluster.create_volume("kept", in_zone.clone()).await;
    cluster.volume_has_visited("kept", &["node-1"]).await;

    cluster
        .admin
        .create(&cluster.volume_user("rival", 1, "kept", json!({})))
        .await
        .unwrap();
    cluster
        .job_waits_for("rival", "cannot share the volume kept with default/db-")
        .await;
    cluster.create_volume("other", in_zone).await;
    cluster
        .admin
        .create(&cluster.volume_user("third", 1, "other", json!({})))
        .await
        .unwrap();
    cluster
        .job_waits_for(
            "third",
            "1 node cannot attach more volumes of the plugin folders, 1 is outside the topology",
        )
        .await;

    let id = cluster
        .admin
        .get::<Volume>(&key("kept"))
        .await
        .unwrap()
        .status
        .external_id;
    cluster.orchctl(&["delete", "jobs", "third", "rival", "db"]).await;
    cluster.admin.delete::<Volume>(&key("kept")).await.unwrap();
    cluster.volume_goes("kept").await;
    cluster
        .create_volume("adopted", json!({"capacity": null, "externalId": id}))
        .await;
    cluster
        .admin
        .create(&cluster.volume_user("heir", 1, "adopted", json!({"constraints": only_on("node-0")})))
        .await
        .unwrap();
    cluster.volume_has_visited("adopted", &["node-1", "node-0"]).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_final_error_waits_for_its_cause_and_any_other_is_retried() {
    let cluster = start(1, "").await;
    let secret = |token: &str| json!({"metadata": named("cloud"), "stringData": {"token": token}});
    cluster.create_volume("data", json!({"secret": "cloud"})).await;
    cluster
        .volume_turns("data", "lacks its secret", |volume| {
            volume.status.message.contains("secret cloud")
        })
        .await;
    cluster.fault("ControllerPublishVolume", "fail 16");
    cluster
        .admin
        .create::<Secret>(&serde_json::from_value(secret("old")).unwrap())
        .await
        .unwrap();
    cluster
        .admin
        .create(&cluster.volume_user("db", 1, "data", json!({})))
        .await
        .unwrap();
    cluster
        .job_waits_for(
            "db",
            "its secret or its plugin changes; attempt 1 failed: Unauthenticated",
        )
        .await;
    throughout(seconds(1), async || {
        assert_eq!(cluster.journaled("ControllerPublishVolume began"), 1)
    })
    .await;

    cluster.fault("ControllerPublishVolume", "");
    cluster.fault("NodeStageVolume", "fail 14");
    cluster
        .admin
        .patch::<Secret>(&key("cloud"), &secret("new"))
        .await
        .unwrap();
    cluster
        .volume_turns("data", "is retried", |volume| {
            volume.status.failures.iter().any(|one| one.attempts >= 3)
        })
        .await;
    for command in [["get", "volumes", "data"], ["describe", "volume", "data"]] {
        let shown = cluster.orchctl(&command).await;
        assert!(
            shown.contains("NodeStageVolume for node-0") && shown.contains("failed: Unavailable"),
            "{shown}"
        );
    }
    until("why names the step", async || {
        cluster
            .orchctl(&["why", "db"])
            .await
            .contains("NodeStageVolume for node-0")
    })
    .await;
    cluster.fault("NodeStageVolume", "");
    cluster.volume_has_visited("data", &["node-0"]).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn readers_on_other_nodes_share_a_volume_with_its_one_writer() {
    let cluster = start(2, "").await;
    cluster
        .create_volume("data", json!({"accessMode": "MultiNodeSingleWriter"}))
        .await;
    let on = |name, node| cluster.volume_user(name, 1, "data", json!({"constraints": only_on(node)}));
    cluster.launch(&on("writer", "node-0")).await;
    cluster.volume_has_visited("data", &["node-0"]).await;
    cluster.admin.create(&on("rival", "node-1")).await.unwrap();
    cluster.job_waits_for("rival", "cannot share the volume data").await;

    let mut reader = on("reader", "node-1");
    reader.spec.groups[0].volumes[0].read_only = true;
    cluster.launch(&reader).await;
    until("the reader fails to write", async || {
        run(cluster.orchctl_command(&["logs", "reader"]))
            .await
            .is_ok_and(|logs| logs.contains("Read-only file system"))
    })
    .await;
    assert_eq!(
        cluster.orchctl(&["exec", "reader", "--", "cat", "data/log"]).await,
        "node-0\n"
    );
    assert_eq!(
        cluster.attached(&cluster.admin.get(&key("data")).await.unwrap()),
        ["node-0", "node-1"]
    );
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_node_plugin_that_fails_in_a_drain_is_replaced_until_the_volumes_have_left() {
    let cluster = start(2, "").await;
    cluster.create_volume("data", json!({})).await;
    let liking = json!([{"attribute": "node.name", "operator": "=", "value": "node-0", "weight": 100}]);
    cluster
        .launch(&cluster.volume_user("db", 1, "data", json!({"affinities": liking})))
        .await;
    cluster.volume_has_visited("data", &["node-0"]).await;

    cluster.fault("NodeUnstageVolume", "hang");
    cluster
        .admin
        .patch::<Node>(&ObjectKey::global("node-0"), &json!({"spec": {"drain": {}}}))
        .await
        .unwrap();
    until("the volume is being unstaged", async || {
        cluster.journaled("NodeUnstageVolume began") > 0
    })
    .await;
    let plugin = cluster
        .all::<Allocation>("spec.job=monolith,spec.nodeName=node-0")
        .await
        .remove(0);
    cluster
        .admin
        .patch::<Allocation>(&plugin.metadata.key(), &json!({"spec": {"desired": "Stop"}}))
        .await
        .unwrap();
    until("the plugin has ended", async || {
        cluster
            .admin
            .get::<Allocation>(&plugin.metadata.key())
            .await
            .unwrap()
            .status
            .phase
            .is_finished()
    })
    .await;
    cluster.fault("NodeUnstageVolume", "");
    cluster.volume_has_visited("data", &["node-0", "node-1"]).await;
    cluster
        .orchctl(&["wait", "node/node-0", "--for", "condition=Drained"])
        .await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_example_runs() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(1).await;
    let (example, file) = (
        include_str!("../../../manifests/volumes/counter.yaml"),
        cluster.sandbox.path("example.yaml"),
    );
    let example = example.replace("/var/lib/orch-volumes", &cluster.sandbox.path("storage"));
    std::fs::write(&file, example.replace("[orch,", &format!("[{ORCH},"))).unwrap();
    cluster.orchctl(&["apply", "-f", &file]).await;
    cluster
        .volume_turns("counter", "is written", |volume| {
            cluster.stored(volume, "data/starts") == "node-0\n"
        })
        .await;
}
