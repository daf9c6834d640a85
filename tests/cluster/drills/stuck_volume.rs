//! A node is drained, and the controller plugin restarts for new credentials from Vault in the middle of a detach.

use std::time::Instant;

use orch_api::{ConditionType, Node, ObjectKey};
use serde_json::json;

use crate::harness::*;
use crate::vault::postgres::Postgres;
use crate::volumes::{amend, only_on};

const DETACH: &str = "ControllerUnpublishVolume";

#[tokio::test]
#[ignore = "needs root, vault and PostgreSQL"]
async fn volumes_leave_a_drained_node_though_their_plugin_restarts() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_privileged_agents(2).await;
    let vault = cluster.add_vault().await;
    // The database stands in for the cloud, whose keys Vault leases in the same way.
    let cloud = Postgres::start(&cluster.sandbox, &vault).await;
    cloud.add_role(&vault, "controller", 12, 3600).await;
    let data = r#"{{ (vault "database/creds/default_controller").Data.password }}"#;
    let controller = cluster.plugin_job("controller", "", json!({"constraints": only_on("node-1")}));
    let templates = json!([{"destination": "secrets/key", "data": data}]);
    let controller = amend(controller, json!({}), json!({"vault": {}, "templates": templates}));
    cluster.admin.create(&controller).await.unwrap();
    cluster.start_plugins("node", "").await;
    cluster.job_turns("controller", ConditionType::Ready).await;

    let set = async |node: &str, spec| {
        cluster
            .admin
            .patch::<Node>(&ObjectKey::global(node), &json!({"spec": spec}))
            .await
            .unwrap()
    };
    set("node-1", json!({"unschedulable": true})).await;
    let volumes = ["data-0", "data-1", "data-2", "data-3"];
    for name in volumes {
        cluster.create_volume(name, json!({})).await;
    }
    let mut database = cluster.volume_user("db", 4, "data", json!({}));
    database.spec.groups[0].volumes[0].per_allocation = true;
    cluster.launch(&database).await;
    cluster.job_turns("db", ConditionType::Ready).await;
    set("node-1", json!({"unschedulable": false})).await;

    // Changing the order lets the first detach return, and holds the second.
    cluster.fault(DETACH, "hang after");
    set("node-0", json!({"drain": {}})).await;
    until("the first detach is done", async || {
        cluster.journaled(&format!("{DETACH} Ok")) == 1
    })
    .await;
    cluster.fault(DETACH, "hang");
    until("the second detach has begun", async || {
        cluster.journaled(&format!("{DETACH} began")) == 2
    })
    .await;
    vault.write("sys/leases/revoke-prefix/database/creds", json!({})).await;
    until("the plugin has restarted", async || cluster.starts("controller") == 2).await;
    let returned = Instant::now();
    cluster.fault(DETACH, "");

    for name in volumes {
        cluster.volume_has_visited(name, &["node-0", "node-1"]).await;
    }
    report(
        "from the plugin's return until every volume has moved",
        returned.elapsed(),
        seconds(5),
    );
    assert_eq!(
        (
            cluster.journaled(&format!("{DETACH} began")),
            cluster.journaled("FailedPrecondition")
        ),
        (5, 0)
    );
    until("the node is drained", async || {
        cluster.all::<Node>("").await[0]
            .status
            .conditions
            .is_true(ConditionType::Drained)
    })
    .await;
}
