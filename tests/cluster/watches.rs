//! Watches: resuming them, and clients that do not keep up.

use orch_api::wire::{Batch, Write};
use orch_api::{Event, ResourceVersion};

use crate::harness::*;

async fn next_change(watch: &mut Watch) -> (String, ResourceVersion) {
    match watch.expect_next().await {
        Seen::Change(change, note) => (
            format!("{change} {}", note.metadata.name),
            note.metadata.resource_version,
        ),
        other => panic!("expected a change, not {other:?}"),
    }
}

#[tokio::test]
async fn a_watch_resumes_after_any_change_even_within_a_transaction() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let admin = &cluster.admin;
    let first = admin.create(&note("a", "")).await.unwrap();
    let mut live = Watch::open(admin, first.metadata.resource_version).await.unwrap();
    let together = ["b", "c", "d"].map(|name| Write::create(&note(name, ""))).into();
    admin
        .batch(&Batch {
            fence: None,
            transactions: vec![together],
        })
        .await
        .unwrap();
    admin.update(&Event { count: 1, ..first }).await.unwrap();
    admin.delete::<Event>(&key("c")).await.unwrap();

    let mut changes = Vec::new();
    for expected in ["ADDED b", "ADDED c", "ADDED d", "MODIFIED a", "DELETED c"] {
        changes.push(next_change(&mut live).await);
        assert_eq!(changes.last().unwrap().0, expected);
    }
    for (position, (_, version)) in changes.iter().enumerate() {
        let mut resumed = Watch::open(admin, *version).await.unwrap();
        for expected in &changes[position + 1..] {
            assert_eq!(&next_change(&mut resumed).await, expected);
        }
    }
}

#[tokio::test]
async fn a_watch_from_before_the_known_history_is_told_to_relist() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let mut watch = Watch::open(&cluster.admin, ResourceVersion(1)).await.unwrap();
    assert_eq!(watch.expect_next().await, Seen::Relist);
}

#[tokio::test]
async fn a_watcher_that_never_reads_is_dropped_while_others_go_on() {
    // Together, more than the server keeps for watchers plus all that the connection can buffer.
    const WRITES: u32 = 50;
    const NOTE_BYTES: usize = 600_000;

    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let mut written = cluster
        .admin
        .create(&note("large", &"x".repeat(NOTE_BYTES)))
        .await
        .unwrap();
    let own_connection = cluster.servers[0].client();
    let mut stalled = Watch::open(&own_connection, written.metadata.resource_version)
        .await
        .unwrap();
    let mut healthy = Watch::open(&cluster.admin, written.metadata.resource_version)
        .await
        .unwrap();
    for count in 1..=WRITES {
        written = cluster.admin.update(&Event { count, ..written }).await.unwrap();
        assert_eq!(next_change(&mut healthy).await.1, written.metadata.resource_version);
    }

    let mut received = 0;
    while let Seen::Change(_, note) = stalled.expect_next().await {
        received += 1;
        assert_eq!(note.count, received, "a change was skipped");
        assert!(
            received < WRITES,
            "the server kept everything for a watcher that did not read"
        );
    }
}
