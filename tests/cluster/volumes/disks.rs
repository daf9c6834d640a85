//! One disk is one Volume, and is found again after its Volume has gone.

use orch_api::RetainedDisk;

use super::*;

async fn with_plugins(count: usize) -> Cluster {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(count).await;
    cluster.start_plugins("monolith", "").await;
    cluster
}

fn adopting(name: &str, id: &str) -> Volume {
    serde_json::from_value(json!({"metadata": named(name), "spec": {"plugin": PLUGIN, "externalId": id}})).unwrap()
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_retained_disk_has_one_volume_and_comes_back_with_it() {
    let cluster = with_plugins(1).await;
    let db = cluster.volume_user("db", 1, "data", json!({}));
    cluster.create_volume("data", json!({"reclaim": "retain"})).await;
    cluster.launch(&db).await;
    let disk = cluster
        .admin
        .get::<Volume>(&key("data"))
        .await
        .unwrap()
        .status
        .external_id;
    let refusal = cluster
        .admin
        .create(&adopting("twin", &disk))
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("is the disk of the Volume default/data"), "{refusal}");

    cluster.orchctl(&["delete", "job/db", "volume/data"]).await;
    assert!(cluster.orchctl(&["get", "retaineddisks"]).await.contains(&disk));
    cluster.create_volume("data", json!({})).await;
    cluster.launch(&db).await;
    cluster.volume_has_visited("data", &["node-0", "node-0"]).await;
    assert!(cluster.all::<RetainedDisk>("").await.is_empty());
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_volume_that_its_plugin_cannot_detach_is_released_and_holds_no_drain() {
    let cluster = with_plugins(1).await;
    cluster.admin.create(&adopting("data", "mistyped")).await.unwrap();
    cluster.fault("ControllerUnpublishVolume", "fail 5");
    cluster
        .admin
        .create(&cluster.volume_user("db", 1, "data", json!({})))
        .await
        .unwrap();
    cluster
        .volume_turns("data", "has failed", |volume| !volume.status.failures.is_empty())
        .await;
    let refusal = run(cluster.orchctl_command(&["volume", "release", "data"]))
        .await
        .unwrap_err();
    assert!(refusal.contains("`orchctl delete volume` first"), "{refusal}");

    cluster
        .orchctl(&["delete", "job/db", "volume/data", "--wait=false"])
        .await;
    cluster
        .volume_turns("data", "is stuck", |volume| {
            volume.status.message.contains("ControllerUnpublish")
        })
        .await;
    cluster.orchctl(&["volume", "release", "data"]).await;
    cluster.volume_goes("data").await;
    cluster.orchctl(&["drain", "node-0"]).await;
    assert!(cluster.all::<RetainedDisk>("").await.is_empty());
}

#[tokio::test]
#[ignore = "needs root"]
async fn deleting_a_live_node_leaves_its_volume_with_its_task() {
    let cluster = with_plugins(2).await;
    cluster.create_volume("data", json!({})).await;
    let liking = json!([{"attribute": "node.name", "operator": "=", "value": "node-0", "weight": 100}]);
    let before = cluster
        .launch(&cluster.volume_user("db", 1, "data", json!({"affinities": liking})))
        .await;
    let old = cluster
        .admin
        .get::<Node>(&orch_api::ObjectKey::global("node-0"))
        .await
        .unwrap()
        .metadata
        .uid;
    cluster.orchctl(&["delete", "node", "node-0"]).await;
    let has_followed = |volume: &Volume| volume.status.attachments.iter().all(|one| one.node.uid != old);
    cluster.volume_turns("data", "knows the new Node", has_followed).await;
    cluster.volume_has_visited("data", &["node-0"]).await;
    assert_eq!(cluster.running("db", 1).await, before);

    cluster.orchctl(&["drain", "node-0"]).await;
    cluster.volume_has_visited("data", &["node-0", "node-1"]).await;
}
