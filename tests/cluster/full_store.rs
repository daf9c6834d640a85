//! A store that has run out of space.

use orch_api::{Event, ObjectKey, Reason, Role};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs etcd and curl"]
async fn a_server_starts_on_it_serves_reads_and_catches_up_once_there_is_room() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    cluster.add_agent().await;
    let processes = cluster.launch(&cluster.sleeper("web", 1)).await;
    // A built-in object is missing, as one would be after an upgrade that adds it.
    let role = ObjectKey::global("viewer");
    cluster.admin.delete::<Role>(&role).await.unwrap();
    cluster.etcd.set_full(&cluster.sandbox, true).await;

    cluster.servers[0].process.kill();
    cluster.start_servers().await;
    assert_eq!(cluster.running("web", 1).await, processes);
    assert_eq!(
        refusal(cluster.admin.create(&note("refused", "")).await),
        Reason::StoreFull
    );

    cluster.etcd.set_full(&cluster.sandbox, false).await;
    until("the role is there", async || {
        cluster.admin.get::<Role>(&role).await.is_ok()
    })
    .await;
    assert_eq!(
        refusal(cluster.admin.get::<Event>(&key("refused")).await),
        Reason::NotFound
    );
    cluster.launch(&cluster.sleeper("later", 1)).await;
    assert_eq!((cluster.running("web", 1).await, cluster.starts("web")), (processes, 1));
}

#[tokio::test]
#[ignore = "needs etcd and curl"]
async fn a_server_that_finds_it_rewound_waits_for_room() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    let memory = cluster.servers[0].file("highest-version");
    let remembered = || {
        let line = std::fs::read_to_string(&memory).ok()?;
        let (start, version) = line.trim_end().rsplit_once(' ')?;
        Some((start.to_owned(), version.parse::<u64>().ok()?))
    };
    let (start, version) = eventually("the server notes a version", async || remembered()).await;
    cluster.servers[0].process.kill();
    std::fs::write(&memory, format!("{start} {:020}\n", version + (1 << 40))).unwrap();
    cluster.etcd.set_full(&cluster.sandbox, true).await;

    cluster.servers[0].process.start();
    cluster.servers[0]
        .process
        .prints("waiting for the store error=the store is out of space")
        .await;
    cluster.etcd.set_full(&cluster.sandbox, false).await;
    cluster.servers[0].ready().await;
    assert!(cluster.last_restore().await.is_some());
}
