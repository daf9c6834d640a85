//! What a node's credential reaches.

use orch_api::{
    Allocation, ConfigMap, Endpoint, Event, Job, JobVersion, Kind, Node, ObjectKey, Reason, Secret, Time, Uid,
};
use serde_json::{Value, json};

use super::callers::*;
use crate::harness::*;

fn job(path: &str, mut task: Value) -> Job {
    task["name"] = "main".into();
    task["image"] = "unused".into();
    let other = json!({"name": "main", "image": "unused", "envFrom": [{"secret": "of-another-group"}]});
    let groups =
        json!([{"name": "main", "count": 0, "tasks": [task]}, {"name": "other", "count": 0, "tasks": [other]}]);
    object(path, json!({"spec": {"groups": groups}}))
}

#[tokio::test]
async fn a_node_reads_only_the_inputs_of_its_unfinished_allocations() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let (own, uid) = node(&cluster, "own").await;
    let (other, _) = node(&cluster, "other").await;
    let template = json!({"destination": "local/a", "data": r#"{{ secret "quoted" "key" }} bare"#});
    let task = json!({"envFrom": [{"secret": "env"}, {"configMap": "map"}], "templates": [template]});
    let present = cluster.admin.create(&job("default/web", task)).await.unwrap();
    let next = cluster
        .admin
        .create(&job("default/next", json!({"docker": {"pullSecret": "pull"}})))
        .await
        .unwrap();
    let unused = cluster
        .admin
        .create(&job("default/unused", json!({"envFrom": [{"secret": "unused"}]})))
        .await
        .unwrap();
    let spec = json!({
        "job": "web", "group": "main", "nodeName": "own", "nodeUid": uid,
        "jobVersion": present.version_name(), "nextVersion": next.version_name(),
    });
    let allocation = cluster
        .admin
        .create(&object::<Allocation>("default/web-0", json!({"spec": spec})))
        .await
        .unwrap();

    // None of them exists, so "not found" shows that the node may read it.
    for name in ["env", "quoted", "pull"] {
        assert_eq!(refusal(own.get::<Secret>(&key(name)).await), Reason::NotFound, "{name}");
        assert_eq!(
            refusal(own.get::<Secret>(&ObjectKey::new("shop", name)).await),
            Reason::Forbidden,
            "{name}"
        );
        assert_eq!(
            refusal(other.get::<Secret>(&key(name)).await),
            Reason::Forbidden,
            "{name}"
        );
    }
    for name in ["map", "bare", "unused", "of-another-group", ""] {
        assert_eq!(
            refusal(own.get::<Secret>(&key(name)).await),
            Reason::Forbidden,
            "{name}"
        );
        assert_eq!(
            refusal(watch(&own, Kind::Secret, &key(name)).await),
            Reason::Forbidden,
            "{name}"
        );
    }
    for job in [&present, &next] {
        own.get::<JobVersion>(&key(&job.version_name())).await.unwrap();
        assert_eq!(
            refusal(other.get::<JobVersion>(&key(&job.version_name())).await),
            Reason::Forbidden
        );
    }
    assert_eq!(
        refusal(own.get::<JobVersion>(&key(&unused.version_name())).await),
        Reason::Forbidden
    );
    own.list::<Endpoint>("", "", "").await.unwrap();

    let event = |about: &Allocation| Event::warning(about, "Test", String::new(), "agent", Time::now(), Uid::random());
    own.create(&event(&allocation)).await.unwrap();
    assert_eq!(refusal(other.create(&event(&allocation)).await), Reason::Forbidden);

    let mut watching = watch(&own, Kind::ConfigMap, &key("map")).await.unwrap();
    for name in ["default/unrelated", "default/map"] {
        cluster
            .admin
            .create(&object::<ConfigMap>(name, json!({})))
            .await
            .unwrap();
    }
    let seen: Value = serde_json::from_slice(&watching.line().await.unwrap().unwrap()).unwrap();
    assert_eq!(seen["object"]["metadata"]["name"], "map");
    own.patch_status::<Allocation>(&key("web-0"), &json!({"status": {"phase": "Succeeded"}}))
        .await
        .unwrap();
    ends(watching).await;
    assert_eq!(refusal(own.get::<Secret>(&key("env")).await), Reason::Forbidden);
}

#[tokio::test]
async fn a_node_cannot_undo_what_an_administrator_set() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let ((own, _), name) = (node(&cluster, "own").await, ObjectKey::global("own"));
    let marks = json!({"spec": {"unschedulable": true, "drain": {}, "taints": [{"key": "theirs"}]}});
    cluster.admin.patch::<Node>(&name, &marks).await.unwrap();
    for (patch, allowed) in [
        (json!({"spec": {"taints": [{"key": "theirs"}, {"key": "own"}]}}), true),
        (json!({"spec": {"taints": [{"key": "own"}]}}), false),
        (json!({"spec": {"agentTaints": ["own", "theirs"]}}), false),
        (json!({"spec": {"taints": [{"key": "theirs"}]}}), true),
        (json!({"spec": {"unschedulable": false}}), false),
        (json!({"spec": {"drain": null}}), false),
        (json!({"metadata": {"labels": {"zone": "a"}}}), true),
    ] {
        let outcome = own
            .patch::<Node>(&name, &patch)
            .await
            .map(drop)
            .map_err(|error| error.reason());
        assert_eq!(
            outcome,
            if allowed { Ok(()) } else { Err(Some(Reason::Forbidden)) },
            "{patch}"
        );
    }
}
