//! Snapshots that a server saves by itself.

use std::collections::BTreeSet;

use orch_api::Event;

use super::notes;
use crate::harness::*;

#[tokio::test]
async fn the_newest_few_are_kept_and_a_failure_shows() {
    let cluster = Cluster::start(Plan::embedded(&[
        "server",
        "--snapshot-interval",
        "1s",
        "--snapshot-keep",
        "2",
    ]))
    .await;
    cluster.admin.create(&note("before", "")).await.unwrap();
    let folder = cluster.servers[0].file("snapshots");
    let of_another_cluster = format!("{folder}/orch-zzzzzzzz-20200101T000000Z.snapshot");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(&of_another_cluster, "").unwrap();
    let files = || -> BTreeSet<String> {
        let paths = std::fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .map(|entry| entry.path().display().to_string());
        paths
            .filter(|path| path.ends_with(".snapshot") && *path != of_another_cluster)
            .collect()
    };
    let mut seen = BTreeSet::new();
    until("only the newest two of four are left", async || {
        let present = files();
        seen.extend(present.clone());
        seen.len() >= 4 && present.iter().rev().eq(seen.iter().rev().take(2))
    })
    .await;
    assert!(std::fs::exists(&of_another_cluster).unwrap());

    let copy = cluster.sandbox.path("copy");
    until("one is copied", async || {
        files()
            .last()
            .is_some_and(|newest| std::fs::copy(newest, &copy).is_ok())
    })
    .await;
    cluster.admin.create(&note("after", "")).await.unwrap();
    cluster.restore_snapshot(&copy).await;
    assert_eq!(notes(&cluster).await, ["before"]);

    until("a file stands in the folder's place", async || {
        drop(std::fs::remove_dir_all(&folder));
        std::fs::write(&folder, "").is_ok()
    })
    .await;
    until("an event tells of it", async || {
        !cluster.all::<Event>("reason=SnapshotFailed").await.is_empty()
    })
    .await;
}
