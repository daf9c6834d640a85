//! A server whose data folder is on a disk that has run out of space.

use std::io::Write;
use std::time::Instant;

use orch_api::{Event, Job, Reason};
use rustix::mount::{MountFlags, mount};

use crate::harness::*;

/// The first server's data folder is a small file system of its own.
async fn start(plan: Plan) -> Cluster {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("server-0")).unwrap();
    mount(
        "tmpfs",
        sandbox.path("server-0"),
        "tmpfs",
        MountFlags::empty(),
        c"size=32m",
    )
    .unwrap();
    let mut cluster = Cluster::start_in(sandbox, plan).await;
    cluster.add_agent().await;
    cluster
}

/// Starts the server again on a full disk, with one credential gone and an audit line cut short at a page's end.
async fn restart_without_room(cluster: &mut Cluster) {
    let server = &mut cluster.servers[0];
    server.process.kill();
    for name in ["controllers/all.kubeconfig", "join-token", "served", "highest-version"] {
        drop(std::fs::remove_file(server.file(name)));
    }
    std::fs::write(server.file("audit.log"), [b'x'; 4096]).unwrap();
    let mut filler = std::fs::File::create(server.file("filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}
    cluster.start_servers().await;
}

async fn make_room(cluster: &Cluster) {
    let server = &cluster.servers[0];
    std::fs::remove_file(server.file("filler")).unwrap();
    cluster.launch(&cluster.sleeper("later", 1)).await;
    for name in ["controllers/all.kubeconfig", "join-token", "served", "highest-version"] {
        let is_written = async || std::fs::metadata(server.file(name)).is_ok_and(|file| file.len() > 0);
        until(&format!("{name} is written"), is_written).await;
    }
    let log = || std::fs::read_to_string(server.file("audit.log")).unwrap();
    until("the audit log goes on", async || {
        log().contains("lostLines") && log().contains("later")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn on_the_embedded_store_it_starts_serves_reads_and_writes_once_there_is_room() {
    let mut cluster = start(Plan::embedded(&["server"])).await;
    let processes = cluster.launch(&cluster.sleeper("web", 1)).await;
    // So that a snapshot has several pages.
    let large = |name: &str| note(name, &"x".repeat(600_000));
    for index in 0..4 {
        cluster.admin.create(&large(&format!("kept-{index}"))).await.unwrap();
    }
    restart_without_room(&mut cluster).await;
    let began = Instant::now();
    let logged = cluster.servers[0].process.output().lines().count();

    // The file may have some room left within it.
    let mut attempt = 0;
    let refused = eventually("a write is refused", async || {
        attempt += 1;
        cluster.admin.create(&large(&format!("late-{attempt}"))).await.err()
    });
    assert_eq!(refused.await.reason(), Some(Reason::StoreFull));
    throughout(seconds(2), async || {
        cluster.admin.get::<Job>(&key("web")).await.unwrap();
        let file = cluster.sandbox.path("saved.snapshot");
        let save = ["snapshot", "save", &file];
        let write = large("refused");
        let (_, written) = tokio::join!(cluster.orchctl(&save), cluster.admin.create(&write));
        assert_eq!(refusal(written), Reason::StoreFull);
        assert!(std::fs::metadata(&file).unwrap().len() > 0);
        std::fs::remove_file(file).unwrap();
    })
    .await;
    let lines = cluster.servers[0].process.output().lines().count() - logged;
    assert!(
        lines as u64 <= 30 + 2 * began.elapsed().as_secs(),
        "{lines} lines in {:?}",
        began.elapsed()
    );

    make_room(&cluster).await;
    assert_eq!(
        refusal(cluster.admin.get::<Event>(&key("refused")).await),
        Reason::NotFound
    );
    assert_eq!((cluster.running("web", 1).await, cluster.starts("web")), (processes, 1));
}

#[tokio::test]
#[ignore = "needs root and etcd"]
async fn on_etcd_it_starts_and_does_all_its_work() {
    let mut cluster = start(Plan::on_etcd(&["server"], 1)).await;
    restart_without_room(&mut cluster).await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    cluster
        .orchctl(&["snapshot", "save", &cluster.sandbox.path("saved.snapshot")])
        .await;
    make_room(&cluster).await;
}
