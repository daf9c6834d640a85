//! What a certificate says while it cannot be had.

use orch_api::{Cluster as ClusterObject, ControllerName, Lease, Member, ObjectKey, Time};
use tokio::net::TcpStream;

use super::shop::{HOST, Shop, YEAR};
use crate::harness::{Cluster, Plan, Site, eventually, http_get, seconds, until};

#[tokio::test]
#[ignore = "needs pebble"]
async fn each_obstacle_is_named_and_a_wait_outlasts_a_restart() {
    let mut shop = Shop::start(YEAR).await;
    shop.route("shop", HOST).await;
    shop.says(HOST, "there is no CertificateIssuer").await;
    shop.add_issuer().await;
    shop.says(HOST, "no proxy is running").await;
    assert!(shop.relay.orders().is_empty());

    // This proxy is not where the authority looks.
    shop.http = Site::Loopback.listen_address(80);
    shop.add_proxy().await;
    let failed = shop.says(HOST, "port 80 must lead to the ingress").await;
    assert!(failed.retry_at >= failed.ordered_at.map(|at| at + seconds(60)));

    shop.relay.script.lock().limit_for = Some(7200);
    shop.cluster.orchctl(&["delete", "certificate", HOST]).await;
    let limited = shop.says(HOST, "too many certificates").await;
    assert!(limited.retry_at > Some(Time::now() + seconds(7000)));

    shop.controller.terminate().await;
    shop.controller.start();
    shop.route("other", "other.example").await;
    shop.says("other.example", "too many certificates").await;
    assert_eq!(shop.status(HOST).await, Some(limited));
    assert_eq!(shop.relay.orders().len(), 3);
}

#[tokio::test]
async fn the_controller_leads_only_once_the_cluster_has_its_version() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let mut old = cluster.spawn_controller(ControllerName::Keyring, "old", &["--emulate-version", "0.1.0"]);
    let version = eventually("the cluster has a version", async || {
        let object: ClusterObject = cluster.admin.get(&ClusterObject::key()).await.ok()?;
        object.status.version
    });
    assert_eq!(version.await.to_string(), "0.1.0");

    let listen = Site::Loopback.listen_address(0);
    let name = ControllerName::Certificates;
    let _controller = cluster.spawn_controller(name, "certificates", &[&format!("--listen={listen}")]);
    until(
        "it is ready, so that its rollout goes on",
        async || match TcpStream::connect(listen).await {
            Ok(stream) => http_get(stream, "/readyz").await.0 == 200,
            Err(_) => false,
        },
    )
    .await;
    let members = cluster.all::<Member>("spec.component=certificates").await;
    assert!(members.iter().all(|member| member.spec.failure.is_empty()));
    assert!(
        cluster
            .admin
            .get::<Lease>(&ObjectKey::global(name.as_str()))
            .await
            .is_err()
    );

    old.terminate().await;
    for member in cluster.all::<Member>("spec.component=keyring").await {
        cluster.admin.delete::<Member>(&member.metadata.key()).await.unwrap();
    }
    let _new = cluster.spawn_controller(ControllerName::Keyring, "new", &[]);
    cluster.leader_of(name).await;
}
