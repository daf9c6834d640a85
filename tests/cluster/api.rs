//! The API's conventions, as outside programs rely on them.

use orch_api::{Allocation, ConditionType, Event, Job, Kind, Node, NodePhase, ObjectKey, Reason};
use orch_client::Request;
use serde_json::{Value, json};

use crate::harness::*;

/// Without controllers, nothing but the test writes.
async fn api_server() -> Cluster {
    Cluster::start(Plan::embedded(&["apiserver"])).await
}

async fn fetch(cluster: &Cluster, request: Request) -> Value {
    cluster.admin.send(request).await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn objects_are_created_updated_patched_and_deleted() {
    let cluster = api_server().await;
    let admin = &cluster.admin;
    let created = admin.create(&note("a", "one")).await.unwrap();
    assert!(!created.metadata.uid.is_unset() && created.metadata.creation_timestamp.is_some());
    assert_eq!(admin.get::<Event>(&key("a")).await.unwrap(), created);
    assert_eq!(refusal(admin.create(&note("a", "again")).await), Reason::AlreadyExists);
    assert_eq!(refusal(admin.create(&note("Not A Name", "")).await), Reason::Invalid);

    let updated = admin
        .update(&Event {
            message: "two".into(),
            ..created.clone()
        })
        .await
        .unwrap();
    assert!(updated.metadata.resource_version > created.metadata.resource_version);
    assert_eq!(
        refusal(
            admin
                .update(&Event {
                    message: "stale".into(),
                    ..created.clone()
                })
                .await
        ),
        Reason::Conflict
    );
    let stale_patch = json!({"metadata": {"resourceVersion": created.metadata.resource_version}, "count": 9});
    assert_eq!(
        refusal(admin.patch::<Event>(&key("a"), &stale_patch).await),
        Reason::Conflict
    );
    let patched: Event = admin.patch(&key("a"), &json!({"count": 2})).await.unwrap();
    assert_eq!((patched.message.as_str(), patched.count), ("two", 2));

    admin.delete::<Event>(&key("a")).await.unwrap();
    assert_eq!(refusal(admin.get::<Event>(&key("a")).await), Reason::NotFound);
    assert_eq!(refusal(admin.delete::<Event>(&key("a")).await), Reason::NotFound);
    assert_ne!(
        admin.create(&note("a", "new")).await.unwrap().metadata.uid,
        created.metadata.uid
    );
}

#[tokio::test]
async fn status_and_spec_are_written_separately() {
    let cluster = api_server().await;
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    let both = |count| json!({"spec": cluster.sleeper("web", count).spec, "status": {"running": count}});
    let summary = |job: Job| (job.spec.count(), job.status.running, job.metadata.generation);
    assert_eq!(
        summary(cluster.admin.patch_status(&key("web"), &both(2)).await.unwrap()),
        (1, 2, 1)
    );
    assert_eq!(
        summary(cluster.admin.patch(&key("web"), &both(3)).await.unwrap()),
        (3, 2, 2)
    );
}

#[tokio::test]
async fn selectors_filter_lists() {
    let cluster = api_server().await;
    for (name, tier) in [("a", Some("web")), ("b", Some("db")), ("c", None)] {
        let mut note = note(name, "");
        note.metadata.labels = tier.map(|tier| ("tier", tier)).into_iter().collect();
        cluster.admin.create(&note).await.unwrap();
    }
    for (labels, fields, expected) in [
        ("", "", "abc"),
        ("tier=web", "", "a"),
        ("tier!=web", "", "bc"),
        ("tier in (web,db)", "", "ab"),
        ("!tier", "", "c"),
        ("", "metadata.name=b", "b"),
        ("tier", "reason=Note,metadata.name!=a", "b"),
    ] {
        let listed = cluster.admin.list::<Event>("default", labels, fields).await.unwrap();
        let names: String = listed.iter().map(|note| note.metadata.name.as_str()).collect();
        assert_eq!(names, expected, "{labels:?} {fields:?}");
    }
    assert_eq!(
        refusal(cluster.admin.list::<Event>("", "", "message=x").await),
        Reason::BadRequest
    );
}

#[tokio::test]
async fn discovery_lists_every_kind_and_each_is_served_as_a_table() {
    let cluster = api_server().await;
    assert_eq!(fetch(&cluster, Request::get("/api")).await["versions"], json!(["v1"]));
    assert_eq!(
        fetch(&cluster, Request::get("/apis")).await["groups"][0]["name"],
        "orch.dev"
    );
    let as_table = |path| Request::get(path).header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    for kind in Kind::ALL {
        let info = kind.info();
        let path = kind.path(&ObjectKey::default());
        let group = fetch(&cluster, Request::get(path.rsplit_once('/').unwrap().0)).await;
        let entry = group["resources"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["name"] == info.plural)
            .unwrap();
        assert_eq!(
            (&entry["kind"], &entry["namespaced"]),
            (&json!(info.name), &json!(info.namespaced))
        );
        assert_eq!(
            fetch(&cluster, as_table(path)).await["columnDefinitions"][0]["name"],
            "Name"
        );
    }

    cluster.admin.create(&cluster.sleeper("web", 3)).await.unwrap();
    let table = fetch(&cluster, as_table(Kind::Job.path(&key("")))).await;
    assert_eq!(
        table["rows"][0]["cells"].as_array().unwrap()[..3],
        ["web", "service", "0/3"]
    );
    assert_eq!(table["rows"][0]["object"]["metadata"]["name"], "web");
}

async fn writes_are_read_at_once(writer: &Server, reader: &Server) {
    let writer = writer.client();
    let reader = reader.client();
    let mut written = writer.create(&note("counter", "")).await.unwrap();
    for count in 1..=100 {
        written = writer.update(&Event { count, ..written }).await.unwrap();
        let read = match count % 2 {
            0 => reader.get::<Event>(&key("counter")).await.unwrap(),
            _ => reader.list("", "", "reason=Note").await.unwrap().remove(0),
        };
        assert_eq!(read, written);
    }
}

#[tokio::test]
async fn a_client_reads_its_own_writes() {
    let cluster = api_server().await;
    writes_are_read_at_once(&cluster.servers[0], &cluster.servers[0]).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_client_reads_its_own_writes_through_another_server() {
    let cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 2)).await;
    writes_are_read_at_once(&cluster.servers[0], &cluster.servers[1]).await;
}

#[tokio::test]
async fn an_administrator_can_stand_in_for_an_agent() {
    let cluster = Cluster::with_agents(0).await;
    let nodes = Kind::Node.path(&ObjectKey::default());
    let name = ObjectKey::global("stand-in");
    let node = json!({"apiVersion": "orch.dev/v1", "kind": "Node", "metadata": {"name": name.name}});
    fetch(&cluster, Request::post(nodes).json(&node)).await;
    let status = json!({"status": {"capacity": {"cpu": "4", "memory": "8Gi"}, "drivers": ["process"]}});
    cluster.admin.patch_status::<Node>(&name, &status).await.unwrap();
    fetch(
        &cluster,
        Request::post(Kind::Node.path(&name) + "/heartbeat").json(&json!({})),
    )
    .await;
    cluster.node_turns(&name.name, NodePhase::Ready).await;
    assert!(
        cluster
            .admin
            .get::<Node>(&name)
            .await
            .unwrap()
            .status
            .conditions
            .is_true(ConditionType::Ready)
    );

    cluster.admin.create(&cluster.sleeper("web", 3)).await.unwrap();
    until("it takes work", async || {
        cluster.admin.get::<Job>(&key("web")).await.unwrap().status.placed == 3
    })
    .await;
    let bound = cluster
        .admin
        .list::<Allocation>("", "orch.dev/job=web,orch.dev/group=main", "spec.nodeName=stand-in");
    assert_eq!(bound.await.unwrap().len(), 3);
}
