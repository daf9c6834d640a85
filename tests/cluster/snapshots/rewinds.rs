//! A store that is put back behind orch's back, and who gives that away. Running servers do so in the drill.

use std::collections::BTreeSet;

use super::notes;
use crate::harness::*;

/// So many commits that a server which knows no better does not soon make up for them.
const LOST_NOTES: usize = 400;

/// Returns a cluster whose server is stopped and whose store is old, and the tasks that must survive.
async fn rewound_cluster() -> (Cluster, BTreeSet<u32>) {
    let mut cluster = Cluster::with_agents(1).await;
    let kept = cluster.launch(&cluster.sleeper("kept", 1)).await;
    let (store, backup) = (
        cluster.servers[0].file("store.redb"),
        cluster.sandbox.path("store.copy"),
    );
    cluster.servers[0].process.terminate().await;
    std::fs::copy(&store, &backup).unwrap();
    cluster.start_servers().await;
    for index in 0..LOST_NOTES {
        cluster.admin.create(&note(&format!("lost-{index}"), "")).await.unwrap();
    }
    cluster.launch(&cluster.sleeper("later", 1)).await;
    // Also lets two heartbeats bring the agent a receipt.
    throughout(seconds(5), async || assert_eq!(cluster.last_restore().await, None)).await;
    cluster.servers[0].process.kill();
    std::fs::copy(&backup, &store).unwrap();
    (cluster, kept)
}

async fn assert_restored(cluster: &Cluster, kept: BTreeSet<u32>) {
    let restore = eventually("the restore is noticed", async || cluster.last_restore().await).await;
    assert_eq!(restore.snapshot_taken_at, None);
    until("forgotten work is stopped", async || {
        cluster.processes("later").is_empty()
    })
    .await;
    assert_eq!((cluster.running("kept", 1).await, cluster.starts("kept")), (kept, 1));
    assert!(notes(cluster).await.is_empty());
    assert_eq!(cluster.last_restore().await, Some(restore), "it was noticed twice");
}

#[tokio::test]
async fn a_server_that_was_stopped_remembers() {
    let (mut cluster, kept) = rewound_cluster().await;
    cluster.agents[0].kill();
    cluster.start_servers().await;
    assert!(cluster.last_restore().await.is_some());
    assert_eq!(cluster.phases("kept").await, [orch_api::Phase::Unknown]);
    cluster.agents[0].start();
    assert_restored(&cluster, kept).await;
}

#[tokio::test]
async fn a_spell_on_another_store_neither_raises_an_alarm_nor_hides_a_restore() {
    let mut cluster = Cluster::with_agents(0).await;
    let [store, memory, early, late] =
        ["store.redb", "highest-version", "early", "late"].map(|name| cluster.servers[0].file(name));
    let remembered = || std::fs::read_to_string(&memory).unwrap_or_default();
    let stop = async |cluster: &mut Cluster| {
        let before = remembered();
        until("the server notes a later version", async || {
            ![before.as_str(), ""].contains(&&*remembered())
        })
        .await;
        cluster.servers[0].process.terminate().await;
    };
    stop(&mut cluster).await;
    std::fs::copy(&store, &early).unwrap();
    cluster.start_servers().await;
    stop(&mut cluster).await;
    std::fs::rename(&store, &late).unwrap();
    for (backup, is_restore) in [(late, false), (early, true)] {
        cluster.servers[0].process.start();
        cluster.servers[0].ready().await;
        stop(&mut cluster).await;
        std::fs::rename(backup, &store).unwrap();
        cluster.start_servers().await;
        assert_eq!(cluster.last_restore().await.is_some(), is_restore);
        stop(&mut cluster).await;
        std::fs::remove_file(&store).unwrap();
    }
}

#[tokio::test]
async fn an_agent_that_was_stopped_remembers() {
    let (mut cluster, kept) = rewound_cluster().await;
    cluster.agents[0].kill();
    std::fs::remove_file(cluster.servers[0].file("highest-version")).unwrap();
    cluster.start_servers().await;
    assert_eq!(cluster.last_restore().await, None);
    cluster.agents[0].start();
    assert_restored(&cluster, kept).await;
}

#[tokio::test]
async fn where_nothing_remembers_a_command_does_it() {
    let mut cluster = Cluster::with_agents(1).await;
    let kept = cluster.launch(&cluster.sleeper("kept", 1)).await;
    cluster.agents[0].kill();
    cluster.orchctl(&["snapshot", "reconcile"]).await;
    assert_eq!(cluster.phases("kept").await, [orch_api::Phase::Unknown]);
    cluster.agents[0].start();
    assert_restored(&cluster, kept).await;
}
