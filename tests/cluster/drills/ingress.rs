//! The ingress with no control plane, and on a node of the service network.

use serde_json::json;

use crate::harness::*;
use crate::ingress::load::Load;
use crate::ingress::proxy::{HOST, secure_route, trusting};
use crate::network::lab::{Lab, apart, on_node, web, with};

#[tokio::test]
#[ignore = "needs python3"]
async fn no_request_fails_through_a_minute_with_no_control_plane() {
    let mut cluster = Cluster::with_agents(2).await;
    let certificate = cluster.certify(&[HOST]).await;
    cluster
        .roll_out(&cluster.web(2, "v1", 0, secure_route()))
        .await
        .unwrap();
    cluster.is_served_by(2).await;
    let proxy = cluster.start_proxy("proxy", &[]).await;
    let load = Load::on(&[proxy.https], Some(trusting(&certificate)));
    cluster.servers[0].process.kill();
    throughout(seconds(60), async || load.gets("v1").await).await;
    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    cluster
        .roll_out(&cluster.web(2, "v2", 0, secure_route()))
        .await
        .unwrap();
    load.gets("v2").await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs root, nftables, busybox-static and curl"]
async fn a_proxy_reaches_unpublished_ports_and_its_node_reaches_only_routed_ones() {
    let lab = Lab::start(2).await;
    let hidden = |name: &str, routes| {
        let service = json!({"name": name, "port": "http", "routes": routes});
        let port = json!({"name": "http", "containerPort": 8080, "publish": false});
        let job = with(
            web(&format!("team/{name}")),
            json!({"ports": [port], "services": [service]}),
        );
        on_node(apart(job), 1)
    };
    lab.cluster.orchctl(&["create", "namespace", "team"]).await;
    lab.apply(&[hidden("shop", json!([{"host": HOST}])), hidden("private", json!([]))])
        .await;
    let sandbox = &lab.cluster.sandbox;
    let mut command = lab.hosts[0].site().command(sandbox, ORCH);
    command.args(["ingress", "--kubeconfig", &lab.cluster.proxy_credentials("proxy").await]);
    command.args(["--data-dir", &sandbox.path("proxy"), "--http=127.0.0.1:80"]);
    let _proxy = Process::spawn(sandbox, lab.hosts[0].site(), "proxy", command);
    let fetch = async |at: &str| {
        lab.on_host(0, &format!("curl -s -m 2 --noproxy '*' -H 'Host: {HOST}' {at} || true"))
            .await
    };
    until("the shop answers", async || {
        fetch("127.0.0.1").await.starts_with("shop-")
    })
    .await;
    let private = lab.instance("team/private").await.status.address.unwrap();
    assert_eq!(fetch(&format!("{private}:8080")).await, "");
}
