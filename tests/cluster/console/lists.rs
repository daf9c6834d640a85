//! What the overview and the lists show of a cluster that is large, or in trouble.

use orch_api::wire::{Batch, Write};
use orch_api::{Job, Node, ObjectKey, Volume};
use serde_json::json;

use super::visitor::Visitor;
use crate::harness::*;
use crate::security::callers::object;

#[tokio::test]
async fn ten_thousand_nodes_are_filtered_and_paged() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let create = |number: usize| {
        let mut node = object::<Node>(&format!("n{number:05}"), json!({}));
        node.metadata.labels = [("rack", format!("r{:03}", number % 100))].into_iter().collect();
        vec![Write::create(&node)]
    };
    for first in (0..10_000).step_by(2000) {
        let batch = Batch {
            fence: None,
            transactions: (first..first + 2000).map(create).collect(),
        };
        assert!(
            cluster
                .admin
                .batch(&batch)
                .await
                .unwrap()
                .failures
                .iter()
                .all(Option::is_none)
        );
    }
    let visitor = Visitor::named(&cluster, "vera --role viewer -A").await;
    let check = async |path: &str, count: usize, first: &str| {
        let page = visitor.get(path).await.body;
        let names: Vec<_> = page.split("id=\"node-").skip(1).map(|rest| &rest[..6]).collect();
        assert_eq!(
            (names.len(), names.first().copied().unwrap_or_default()),
            (count, first),
            "{path}"
        );
        assert!(page.len() < 100_000, "{path} takes {} bytes", page.len());
    };
    check("/ui/nodes", 50, "n00000").await;
    check("/ui/nodes?page=999", 50, "n09950").await;
    check("/ui/nodes?filter=rack%3Dr007&page=2", 50, "n05007").await;
    check("/ui/nodes?filter=R007+n099&page=x", 1, "n09907").await;
    check("/ui/nodes?filter=absent&page=0", 0, "").await;
    cluster
        .admin
        .patch_status::<Node>(&ObjectKey::global("n07777"), &json!({"status": {"phase": "Down"}}))
        .await
        .unwrap();
    check("/ui/nodes", 50, "n07777").await;
    check("/ui", 48, "n07777").await;
}

/// No controller runs, so each status stays as it is written.
#[tokio::test]
async fn the_overview_starts_with_what_needs_attention() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    for (name, reason) in [
        ("stalled", "RolloutFailed"),
        ("held", "Disconnected"),
        ("busy", "Starting"),
    ] {
        cluster.admin.create(&cluster.sleeper(name, 1)).await.unwrap();
        let groups = json!([{"name": "main", "waits": [{"reason": reason, "message": format!("{name} says <why>")}]}]);
        cluster
            .admin
            .patch_status::<Job>(&key(name), &json!({"status": {"groups": groups}}))
            .await
            .unwrap();
    }
    let node = cluster.admin.create(&object::<Node>("quiet", json!({}))).await.unwrap();
    cluster
        .admin
        .patch_status::<Node>(&node.metadata.key(), &json!({"status": {"phase": "Disconnected"}}))
        .await
        .unwrap();
    cluster.create_volume("data", json!({})).await;
    let step = json!({"operation": "NodeStageVolume", "node": node.reference()});
    let next_try = orch_api::Time::now() + seconds(7000);
    let status = json!({"status": {
        "claims": [{"allocation": "<db>", "allocationUid": orch_api::Uid::random(), "node": node.reference()}],
        "failures": [{"step": step, "attempts": 2, "lastError": "<no disk>", "nextTry": next_try}],
    }});
    cluster
        .admin
        .patch_status::<Volume>(&key("data"), &status)
        .await
        .unwrap();

    let visitor = Visitor::named(&cluster, "vera --role viewer -A").await;
    let overview = visitor.get("/ui").await.body;
    let attention = overview.split_once("id=\"figures\"").unwrap().0;
    for text in [
        "No leader",
        "Silent node",
        "Stalled rollout",
        "Held replacement",
        "held says &lt;why&gt;",
        "Waiting volume",
    ] {
        assert!(attention.contains(text), "no {text:?} in {attention}");
    }
    assert!(!attention.contains("busy says"));
    let volumes = visitor.get("/ui/volumes").await.body;
    let claim = volumes.split_once("&lt;db&gt;").unwrap().1;
    for text in ["NodeStageVolume for quiet", "Failed 2 times: &lt;no disk&gt;", ">in 11"] {
        assert!(claim.contains(text), "no {text:?} in {claim}");
    }
}
