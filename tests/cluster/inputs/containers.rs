//! Inputs and discovery as containers see them.

use orch_api::{ConfigMap, Secret};
use tokio::net::TcpStream;

use super::*;

/// Waits until the first instance of a service answers with these words.
async fn serves(cluster: &Cluster, service: &str, path: &str, words: &str) {
    until(&format!("{service} serves {words:?} at {path}"), async || {
        let targets = get(cluster, &format!("/services/prometheus?service={service}")).await;
        let Some(address) = targets[0]["targets"][0].as_str() else {
            return false;
        };
        let Ok(stream) = TcpStream::connect(address).await else {
            return false;
        };
        // A server that is being restarted may hang up.
        let path = path.to_owned();
        tokio::spawn(async move { http_get(stream, &path).await })
            .await
            .is_ok_and(|(_, text)| text.contains(words))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, Docker and busybox-static"]
async fn the_example_finds_its_back_end_and_serves_a_changed_secret() {
    let cluster = Cluster::with_agents(1).await;
    let (example, file) = (
        include_str!("../../../manifests/containers/discovery.yaml"),
        cluster.sandbox.path("example.yaml"),
    );
    std::fs::write(&file, example.replace("busybox:1.37", &cluster.sandbox.busybox())).unwrap();
    cluster.orchctl(&["apply", "-f", &file]).await;
    serves(&cluster, "front", "/", "The motto is open sesame").await;
    serves(&cluster, "front", "/cgi-bin/back", "Hello from back-").await;
    store::<Secret>(&cluster, "front", json!({"motto": "abracadabra"})).await;
    serves(&cluster, "front", "/", "The motto is abracadabra").await;

    let mounts = cluster.sandbox.mounts();
    assert!(
        matches!(&mounts[..], [only] if only.ends_with("/tasks/server/secrets")),
        "{mounts:?}"
    );
    cluster.orchctl(&["delete", "-f", &file]).await;
    until("the secrets are unmounted", async || {
        cluster.sandbox.mounts().is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, Docker and busybox-static"]
async fn a_container_on_a_bridge_asks_dns_and_sees_a_mounted_file_change() {
    let mut cluster = Cluster::start(Plan::embedded(&["server"])).await;
    let server = cluster.sandbox.bridge_address(53);
    cluster
        .add_agent_with(&["--dns-listen", &server.to_string(), "--advertise", "127.0.0.1"])
        .await;
    store::<ConfigMap>(&cluster, "page", json!({"text": "the first page"})).await;

    let script = format!(
        "httpd -p 80 -h /tmp; while true; do nslookup web.default.orch.internal {server} > /tmp/dns; sleep 1; done"
    );
    let mut job = cluster.container_job("web", 1, &script);
    let group = &mut job.spec.groups[0];
    group.ports = from_value(json!([{"name": "http", "containerPort": 80}])).unwrap();
    group.services = from_value(json!([{"name": "web", "port": "http"}])).unwrap();
    group.tasks[0].mounts = from_value(json!([{"file": "local/page", "path": "/tmp/page"}])).unwrap();
    let data = r#"{{ configMap "page" "text" }}"#;
    group.tasks[0].templates =
        from_value(json!([{"destination": "local/page", "data": data, "onChange": {"action": "none"}}])).unwrap();
    cluster.admin.create(&job).await.unwrap();
    serves(&cluster, "web", "/dns", "Address: 127.0.0.1").await;
    serves(&cluster, "web", "/page", "the first page").await;
    store::<ConfigMap>(&cluster, "page", json!({"text": "the second"})).await;
    serves(&cluster, "web", "/page", "the second").await;
}
