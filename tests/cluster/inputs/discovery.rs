//! Endpoints, and the views of them.

use orch_api::{Endpoint, Reason, Time};

use super::*;

#[tokio::test]
async fn an_endpoint_lasts_until_its_allocation_is_stopped_ended_or_given_up() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let shop = json!([{"name": "shop", "address": "10.0.0.1", "port": 80}]);
    let is_found = async |name: &str| cluster.admin.get::<Endpoint>(&key(name)).await.is_ok();
    for (name, status, stays) in [
        ("silent", json!({"phase": "Unknown"}), true),
        ("given-up", json!({"phase": "Unknown", "givenUpAt": Time::now()}), false),
        ("lost", json!({"phase": "Lost"}), false),
        ("failed", json!({"phase": "Failed"}), false),
        ("unhealthy", json!({"services": []}), false),
    ] {
        offer(&cluster, name, shop.clone()).await;
        assert!(is_found(name).await, "{name}");
        set_status(&cluster, name, status).await;
        assert_eq!(is_found(name).await, stays, "{name}");
    }
    set_status(&cluster, "lost", json!({"phase": "Running"})).await;
    assert!(is_found("lost").await, "its node has returned");

    assert_eq!(
        refusal(cluster.admin.delete::<Endpoint>(&key("lost")).await),
        Reason::Forbidden
    );
    let forged = Endpoint {
        metadata: named("forged"),
        ..Endpoint::default()
    };
    assert_eq!(refusal(cluster.admin.create(&forged).await), Reason::Forbidden);

    for name in ["lost", "silent"] {
        cluster.admin.delete::<Allocation>(&key(name)).await.unwrap();
    }
    assert_eq!(cluster.all::<Endpoint>("").await, []);
}

async fn two_shops() -> Cluster {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let tagged = json!({"name": "shop", "address": "10.0.0.1", "port": 80, "tags": ["metrics"], "meta": {"a-b": "c"}});
    offer(&cluster, "one", json!([tagged])).await;
    let admin = json!({"name": "admin", "address": "fd00::2", "port": 81});
    offer(
        &cluster,
        "two",
        json!([{"name": "shop", "address": "10.0.0.2", "port": 80}, admin]),
    )
    .await;
    cluster
}

/// The first three columns.
fn rows(table: &str) -> Vec<String> {
    table
        .lines()
        .map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" "))
        .collect()
}

const TABLE: [&str; 3] = [
    "NAME HEALTHY ADDRESSES",
    "admin 1 [fd00::2]:81",
    "shop 2 10.0.0.1:80,10.0.0.2:80",
];

#[tokio::test]
async fn services_are_shown_to_orchctl_and_to_prometheus() {
    let cluster = two_shops().await;
    assert_eq!(rows(&cluster.orchctl(&["get", "services"]).await), TABLE);
    let shop: Value = serde_json::from_str(&cluster.orchctl(&["get", "svc/shop", "-o", "json"]).await).unwrap();
    assert_eq!(shop["instances"][1]["allocation"], "two");
    let absent = run(cluster.orchctl_command(&["get", "service", "absent"]))
        .await
        .unwrap_err();
    assert!(absent.contains("has no healthy instance"), "{absent}");

    assert_eq!(get(&cluster, "/services/prometheus").await.as_array().unwrap().len(), 3);
    assert_eq!(get(&cluster, "/services/prometheus?namespace=other").await, json!([]));
    let labels = json!({
        "__meta_orch_namespace": "default", "__meta_orch_service": "shop", "__meta_orch_job": "shop",
        "__meta_orch_allocation": "one", "__meta_orch_node": "elsewhere", "__meta_orch_tags": ",metrics,",
        "__meta_orch_meta_a_b": "c",
    });
    let targets = get(&cluster, "/services/prometheus?service=shop&tag=metrics").await;
    assert_eq!(targets, json!([{"targets": ["10.0.0.1:80"], "labels": labels}]));
}

#[tokio::test]
async fn orchctl_reads_services_wherever_it_reads_kinds() {
    let cluster = two_shops().await;
    for (line, wanted) in [
        ("get all,services", ["allocation.orch.dev/one", "service.orch.dev/shop"]),
        (
            "get svc,endpoints -A -o name",
            ["service.orch.dev/admin", "endpoint.orch.dev/two"],
        ),
        (
            "get allocation/one service.orch.dev/shop -o yaml",
            ["kind: Allocation", "kind: Service"],
        ),
        ("describe service shop", ["10.0.0.2", "a-b=c"]),
        ("describe services", ["fd00::2", "metrics"]),
    ] {
        let output = cluster.orchctl(&Vec::from_iter(line.split(' '))).await;
        assert!(wanted.iter().all(|text| output.contains(text)), "{line}:\n{output}");
    }
    for line in [
        "delete service shop",
        "label svc/shop a=b",
        "explain service",
        "events --for service/shop",
    ] {
        let refusal = run(cluster.orchctl_command(&Vec::from_iter(line.split(' '))))
            .await
            .unwrap_err();
        assert!(refusal.contains("only for get and describe"), "{line}: {refusal}");
    }
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_lists_services() {
    let cluster = two_shops().await;
    let mut kubectl = cluster.sandbox.command("kubectl");
    kubectl.args([
        "--kubeconfig",
        &cluster.servers[0].file("admin.kubeconfig"),
        "get",
        "services",
    ]);
    assert_eq!(rows(&run(kubectl).await.unwrap()), TABLE);
}
