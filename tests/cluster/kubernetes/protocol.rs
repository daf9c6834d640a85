//! The parts of the protocol that the programs use only now and then.

use orch_api::{ConfigMap, Kind, Reason};
use orch_apiserver::Route;
use orch_client::{Client, Request};

use super::*;

async fn fetch(client: &Client, request: Request) -> Value {
    client.send(request).await.unwrap().json().await.unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["metadata"]["name"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn the_pages_of_a_list_show_one_moment() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let admin = &cluster.admin;
    let list = || Request::get(Kind::Event.path(&key("")));
    for name in ["a", "b", "c", "d", "e"] {
        admin.create(&note(name, "old")).await.unwrap();
    }
    let first = fetch(admin, list().query("limit", 2)).await;
    admin.delete::<orch_api::Event>(&key("c")).await.unwrap();
    admin
        .patch::<orch_api::Event>(&key("d"), &json!({"message": "new"}))
        .await
        .unwrap();
    admin.create(&note("cc", "new")).await.unwrap();
    let after = |page: &Value| {
        list()
            .query("limit", 2)
            .query("continue", page["metadata"]["continue"].as_str().unwrap())
    };
    let second = fetch(admin, after(&first)).await;
    let third = fetch(admin, after(&second)).await;
    assert_eq!(
        [names(&first), names(&second), names(&third)],
        [vec!["a", "b"], vec!["c", "d"], vec!["e"]]
    );
    assert_eq!(second["items"][1]["message"], "old");
    assert_eq!(
        third["metadata"],
        json!({"resourceVersion": first["metadata"]["resourceVersion"]})
    );
    assert_eq!(
        refusal(admin.send(list().query("continue", "nonsense")).await),
        Reason::BadRequest
    );
    let forgotten = list()
        .query("resourceVersion", 1)
        .query("resourceVersionMatch", "Exact");
    assert_eq!(refusal(admin.send(forgotten).await), Reason::Expired);

    let metadata = fetch(
        admin,
        list().header(
            "accept",
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        ),
    )
    .await;
    assert_eq!(
        (&metadata["kind"], names(&metadata).len()),
        (&json!("PartialObjectMetadataList"), 5)
    );
    assert_eq!(metadata["items"][0].get("message"), None);
}

#[tokio::test]
async fn an_apply_may_be_yaml_and_a_name_may_be_generated() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let apply = |kind: Kind, manager: &str, yaml: &'static str| {
        let request = Request::new(Route::Patch.method(), kind.path(&key("x"))).query("fieldManager", manager);
        cluster.admin.send(
            request
                .header("content-type", "application/apply-patch+yaml")
                .bytes(yaml),
        )
    };
    let settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: x\ndata:\n  version: 1.10\n";
    assert_eq!(refusal(apply(Kind::ConfigMap, "", settings).await), Reason::BadRequest);
    let created: Value = apply(Kind::ConfigMap, "me", settings)
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(created["data"], json!({"version": "1.10"}));
    assert_eq!(
        created["metadata"]["managedFields"][0]["fieldsV1"],
        json!({"f:data": {"f:version": {}}})
    );
    let stale = "metadata:\n  name: x\n  resourceVersion: '1'\n";
    assert_eq!(refusal(apply(Kind::ConfigMap, "me", stale).await), Reason::Conflict);
    let complaint = apply(Kind::Secret, "me", "metadata:\n  name: x\nstringData: hunter2\n")
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        complaint.contains(":3") && !complaint.contains("hunter2"),
        "{complaint}"
    );

    let unnamed = json!({"metadata": {"generateName": "run-"}});
    for _ in 0..2 {
        fetch(
            &cluster.admin,
            Request::post(Kind::ConfigMap.path(&key(""))).json(&unnamed),
        )
        .await;
    }
    let all = cluster.all::<ConfigMap>("").await;
    assert_eq!(
        all.iter().filter(|one| one.metadata.name.starts_with("run-")).count(),
        2
    );
}

#[tokio::test]
async fn controllers_are_shown_no_secret_values() {
    let cluster = Cluster::with_agents(0).await;
    let secret =
        json!({"metadata": {"name": "db", "annotations": {"copy": "hunter2"}}, "stringData": {"a": "hunter2"}});
    fetch(&cluster.admin, Request::post(Kind::Secret.path(&key(""))).json(&secret)).await;
    let cache = cluster
        .admin
        .with_token(cluster.servers[0].kubeconfig("controllers/all").token().unwrap())
        .unwrap();
    let watch = Request::get(Kind::Secret.path(&key(""))).query("watch", true);
    for request in [
        watch,
        Request::get(orch_api::wire::FEED_PATH).query("resources", "secrets"),
    ] {
        let events = cache
            .send(request.query("timeoutSeconds", 1))
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap();
        let events = String::from_utf8_lossy(&events);
        assert!(
            events.contains(r#""name":"db""#) && !events.contains("hunter2") && !events.contains("aHVudGVyMg"),
            "{events}"
        );
    }
}
