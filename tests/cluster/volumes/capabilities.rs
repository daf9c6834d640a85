//! Plugins that offer less than all of CSI.

use super::*;

async fn one_node() -> Cluster {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(1).await;
    std::fs::create_dir(cluster.sandbox.path("faults")).unwrap();
    cluster
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_node_plugin_is_tried_alone_and_a_controller_that_comes_later_attaches() {
    let cluster = one_node().await;
    let controller = cluster.plugin_job("controller", "", json!({}));
    cluster.admin.create(&controller).await.unwrap();
    cluster.create_volume("made", json!({"reclaim": "retain"})).await;
    let disk = cluster
        .volume_turns("made", "exists", |volume| !volume.disk().is_empty())
        .await
        .status
        .external_id;
    cluster.orchctl(&["delete", "volume/made", "job/controller"]).await;
    until("the controller is gone", async || {
        cluster.allocations("controller").await.is_empty()
    })
    .await;

    // Unimplemented, as a plugin answers that was started as a node only.
    cluster.fault("ControllerGetCapabilities", "fail 12");
    cluster.start_plugins("node", "").await;
    cluster
        .create_volume("data", json!({"capacity": null, "externalId": disk}))
        .await;
    cluster
        .admin
        .create(&cluster.volume_user("db", 1, "data", json!({})))
        .await
        .unwrap();
    // This plugin does need its controller, and says so only now.
    cluster
        .volume_turns("data", "is tried", |volume| {
            volume.status.message.contains("publish context")
        })
        .await;

    cluster.fault("ControllerGetCapabilities", "");
    cluster.admin.create(&controller).await.unwrap();
    cluster.volume_has_visited("data", &["node-0"]).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_plugin_gets_no_access_mode_that_it_does_not_offer() {
    let cluster = one_node().await;
    cluster.fault("old-modes", "");
    cluster.start_plugins("monolith", "").await;
    for (name, mode) in [
        ("single", "SingleNodeSingleWriter"),
        ("shared", "SingleNodeMultiWriter"),
    ] {
        cluster
            .create_volume(name, json!({"accessMode": mode, "maxRetryDelay": "1s"}))
            .await;
        cluster.launch(&cluster.volume_user(name, 1, name, json!({}))).await;
    }
    cluster
        .admin
        .create(&cluster.volume_user("second", 1, "shared", json!({})))
        .await
        .unwrap();
    let says_why = |volume: &Volume| volume.status.message.contains("does not offer SingleNodeMultiWriter");
    cluster
        .volume_turns("shared", "keeps the second waiting", says_why)
        .await;

    cluster.orchctl(&["delete", "job/shared"]).await;
    cluster.running("second", 1).await;
    assert_eq!(
        cluster.journaled("InvalidArgument") + cluster.journaled("FailedPrecondition"),
        0
    );
}
