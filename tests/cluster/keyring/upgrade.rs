//! A half-upgraded cluster, in which a new leader must not write what the old servers cannot read.

use orch_api::{ControllerName, Reason};

use super::{keyring, secret};
use crate::harness::{Cluster, Plan, Server, Signal, eventually, seconds, throughout, until};

const OLD: &[&str] = &["--emulate-version", "0.0.9"];

async fn start(cluster: &Cluster, name: &str, flags: &[&str]) -> Server {
    let mut server = cluster.spawn_server(name, flags);
    server.ready().await;
    server
}

async fn has_stored_a_key(cluster: &Cluster) -> bool {
    cluster
        .etcd_keys("/orch/default/")
        .await
        .iter()
        .any(|key| key.contains("/keyrings/"))
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_first_key_waits_for_the_last_old_server_of_its_own_region() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server", "--emulate-version", "0.0.9"], 1)).await;
    cluster.servers.push(start(&cluster, "server-1", &[]).await);
    let _other_region = start(&cluster, "elsewhere", &[OLD, &["--region", "elsewhere"]].concat()).await;

    for (frozen, leader) in [(0, 1), (1, 0), (0, 1)] {
        cluster.servers[frozen].process.signal(Signal::STOP);
        cluster.admin = cluster.servers[leader].client();
        let pid = cluster.servers[leader].process.pid();
        until("the lead moves", async || {
            cluster.leader_of(ControllerName::Keyring).await.spec.pid == pid
        })
        .await;
        let refusal = cluster.admin.create(&secret("a", "x")).await.unwrap_err();
        assert_eq!(refusal.reason(), Some(Reason::NoKey));
        assert!(
            refusal.to_string().contains("apiserver.") && refusal.to_string().contains("(0.0.9)"),
            "{refusal}"
        );
        cluster.servers[frozen].process.signal(Signal::CONT);
        cluster.servers[frozen].ready().await;
    }
    assert!(!has_stored_a_key(&cluster).await);
    assert!(
        cluster
            .orchctl(&["cluster", "status"])
            .await
            .contains("advances once no member runs 0.0.9")
    );

    cluster.restart_server(0, &[]).await;
    throughout(seconds(5), async || {
        assert!(!has_stored_a_key(&cluster).await, "it may be merely restarting")
    })
    .await;
    eventually("the first key", async || {
        keyring(&cluster).await.filter(|one| one.status.active_key > 0)
    })
    .await;
    cluster.admin.create(&secret("a", "x")).await.unwrap();
    assert_eq!(
        keyring(&cluster)
            .await
            .unwrap()
            .status
            .keys
            .iter()
            .map(|key| key.id)
            .collect::<Vec<_>>(),
        [1]
    );

    let late_server = cluster.spawn_server("late-server", OLD).process;
    for mut late in [
        late_server,
        cluster.spawn_controller(ControllerName::Scheduler, "late-scheduler", OLD),
    ] {
        assert!(!late.exit().await.success());
        assert!(
            late.output()
                .contains("this is orch 0.0.9, but the cluster's version is 0.2.0"),
            "{}",
            late.output()
        );
    }
}
