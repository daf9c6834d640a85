//! What earlier releases stored must keep opening. Each folder in `tests/fixtures/` was made by one of them.

use std::fs;
use std::path::{Path, PathBuf};

use orch_api::{Allocation, Binary, ConfigMap, Job, JobVersion, Node, Secret, Token};

use crate::harness::*;

const DATA_FILES: [&str; 2] = ["root.key", "store.redb"];
const SNAPSHOT: &str = "cluster.snapshot";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

async fn assert_contents(cluster: &Cluster) {
    assert_eq!(
        cluster.admin.get::<Secret>(&key("login")).await.unwrap().data["password"].0,
        b"swordfish"
    );
    assert_eq!(
        &*cluster.admin.get::<ConfigMap>(&key("settings")).await.unwrap().data["colour"],
        "green"
    );
    let job: Job = cluster.admin.get(&key("hello")).await.unwrap();
    assert_eq!(job.spec.groups[0].tasks[0].command, ["/bin/sleep", "900"]);
    assert_eq!(
        cluster.all::<JobVersion>("").await[0].spec.template.groups,
        job.spec.groups
    );
    assert_eq!(
        cluster
            .all::<Allocation>("spec.job=hello,spec.nodeName=node-0")
            .await
            .len(),
        1
    );
    assert_eq!(cluster.all::<Node>("").await.len(), 1);
    assert_eq!(cluster.all::<Token>("").await[0].role, "viewer");
}

#[tokio::test]
async fn every_fixture_opens_as_a_store_and_as_a_snapshot() {
    let folders: Vec<_> = fs::read_dir(fixtures())
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    assert!(folders.iter().any(|folder| folder.ends_with("0.1.0")));
    for folder in folders.iter().filter(|path| path.is_dir()) {
        let mut cluster = Cluster::with_agents(0).await;
        cluster.lose_servers();
        fs::write(
            cluster.servers[0].file("root.key"),
            fs::read(folder.join("root.key")).unwrap(),
        )
        .unwrap();
        let mut unpack = cluster.sandbox.command("gzip");
        fs::copy(folder.join("store.redb.gz"), cluster.servers[0].file("store.redb.gz")).unwrap();
        unpack.args(["-d", &cluster.servers[0].file("store.redb.gz")]);
        run(unpack).await.unwrap();
        cluster.start_servers().await;
        assert_contents(&cluster).await;

        cluster.lose_servers();
        cluster.start_servers().await;
        cluster
            .restore_snapshot(&folder.join(SNAPSHOT).display().to_string())
            .await;
        assert_contents(&cluster).await;
    }
}

/// With `WRITE_FIXTURE=1`, this also stores the result as the fixture of this release.
#[tokio::test]
async fn this_release_can_make_a_fixture() {
    let mut cluster = Cluster::with_agents(1).await;
    let data = [("password".into(), Binary("swordfish".into()))].into();
    cluster
        .admin
        .create(&Secret {
            metadata: named("login"),
            data,
            ..Secret::default()
        })
        .await
        .unwrap();
    let data = [("colour".into(), "green".into())].into();
    cluster
        .admin
        .create(&ConfigMap {
            metadata: named("settings"),
            data,
            ..ConfigMap::default()
        })
        .await
        .unwrap();
    cluster
        .orchctl(&["token", "create", "reader", "--role", "viewer", "--ttl", "365d"])
        .await;
    let mut job = cluster.sleeper("hello", 1);
    let task = &mut job.spec.groups[0].tasks[0];
    task.command = vec!["/bin/sleep".into(), "900".into()];
    task.env = Default::default();
    cluster.admin.create(&job).await.unwrap();
    cluster.job_turns("hello", orch_api::ConditionType::Ready).await;
    assert_contents(&cluster).await;
    let snapshot = cluster.save_snapshot(SNAPSHOT).await;
    cluster.servers[0].process.terminate().await;

    if std::env::var_os("WRITE_FIXTURE").is_some() {
        let folder = fixtures().join(orch_api::VERSION);
        fs::create_dir(&folder).expect("the fixture of a release is made once, and never changed");
        fs::copy(snapshot, folder.join(SNAPSHOT)).unwrap();
        for name in DATA_FILES {
            fs::copy(cluster.servers[0].file(name), folder.join(name)).unwrap();
        }
        // Nearly all of it is empty pages.
        let mut pack = cluster.sandbox.command("gzip");
        pack.args(["-9n".as_ref(), folder.join("store.redb").as_os_str()]);
        run(pack).await.unwrap();
    }
}
