//! The host that leads etcd and every controller stops accepting traffic, and can still send.

use std::time::{Duration, Instant};

use super::lab::{Lab, STEADY};
use crate::harness::*;

async fn drill(verdict: Verdict, ports: Ports, length: Duration) {
    let mut lab = Lab::start(3).await;
    lab.assert_first_host_leads().await;
    let cluster = &lab.cluster;
    let before = (cluster.snapshot(STEADY).await, cluster.node_states().await);
    let unharmed = async || assert_eq!((cluster.snapshot(STEADY).await, cluster.node_states().await), before);
    let mut writers = Vec::new();
    for (name, client) in [
        ("sick-server-first", cluster.servers[0].roaming_client()),
        ("second-server", cluster.servers[1].client()),
        ("third-server", cluster.servers[2].client()),
    ] {
        writers.push((name, Writer::start(client, name).await));
    }

    lab.server_hosts[0].block_inbound(verdict, ports).await;
    let began = Instant::now();
    for (_, writer) in &writers {
        writer.progresses().await;
    }
    cluster.launch(&cluster.sleeper("meanwhile", 3)).await;
    report("a new job runs, from the start of the fault", began.elapsed(), length);
    let meanwhile = cluster.snapshot("meanwhile").await;
    throughout(length.saturating_sub(began.elapsed()), &unharmed).await;
    // The fault was real.
    assert_eq!(cluster.etcd.leader(&cluster.sandbox).await == 0, ports == Ports::Api);
    assert!(ports == Ports::Etcd || !cluster.servers[0].is_ready().await);

    lab.server_hosts[0].heal().await;
    // Longer than a heartbeat TTL, in case the healed host acts on what it missed.
    throughout(seconds(10), &unharmed).await;
    assert_eq!(cluster.snapshot("meanwhile").await, meanwhile);
    for (name, writer) in writers {
        report(
            &format!("longest pause in writes, {name}"),
            writer.finish(&cluster.admin).await,
            seconds(5),
        );
    }
    lab.cluster.servers[0].ready().await;
}

macro_rules! variants {
    ($module:ident, $length:expr, $($name:ident: $verdict:ident $ports:ident),*) => {
        mod $module {
            use super::*;
            $(
                #[tokio::test]
                #[ignore = "needs root, etcd and nftables"]
                async fn $name() {
                    drill(Verdict::$verdict, Ports::$ports, $length).await;
                }
            )*
        }
    };
}

variants!(brief, seconds(20), drop_all: Drop All);
variants!(
    full, seconds(60),
    drop_api: Drop Api, drop_etcd: Drop Etcd, drop_all: Drop All,
    reject_api: Reject Api, reject_etcd: Reject Etcd, reject_all: Reject All
);
