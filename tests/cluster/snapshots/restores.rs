//! Restoring into a cluster that is at work.

use std::os::unix::fs::PermissionsExt;

use orch_api::{Event, Job, Reason, Span};

use super::notes;
use crate::harness::*;

async fn a_running_cluster_goes_back(plan: Plan) {
    let mut cluster = Cluster::start(plan).await;
    cluster.add_agent().await;
    let kept = cluster.launch(&cluster.sleeper("kept", 2)).await;
    cluster.launch(&cluster.sleeper("deleted", 1)).await;
    let old = cluster.admin.create(&note("before", "")).await.unwrap();
    let file = cluster.save_snapshot("backup").await;
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let mut offline = cluster.sandbox.command(ORCHCTL);
    offline.args(["snapshot", "inspect", &file]);
    let shown = run(offline).await.unwrap();
    assert!(
        shown.lines().any(|line| line.split_whitespace().eq(["jobs", "2"])),
        "{shown}"
    );

    cluster.admin.delete::<Job>(&key("deleted")).await.unwrap();
    cluster.launch(&cluster.sleeper("later", 1)).await;
    until("the deleted job has ended", async || {
        cluster.processes("deleted").is_empty()
    })
    .await;
    let last = cluster
        .admin
        .create(&note("after", ""))
        .await
        .unwrap()
        .metadata
        .resource_version;
    let mut watches = Vec::new();
    for server in &cluster.servers {
        watches.push(Watch::open(&server.client(), last).await.unwrap());
    }

    cluster.restore_snapshot(&file).await;
    for (server, mut watch) in cluster.servers.iter().zip(watches) {
        assert!(matches!(watch.expect_next().await, Seen::End | Seen::Relist));
        let client = server.client();
        let restored: Event = eventually("it serves again", async || client.get(&key("before")).await.ok()).await;
        assert!(restored.metadata.resource_version > last);
        let must_relist = match Watch::open(&client, last).await {
            Ok(mut resumed) => resumed.expect_next().await == Seen::Relist,
            Err(error) => error.reason() == Some(Reason::Expired),
        };
        assert!(must_relist);
    }
    assert_eq!(notes(&cluster).await, ["before"]);
    assert_eq!(
        refusal(
            cluster
                .admin
                .update(&Event {
                    message: "stale".into(),
                    ..old
                })
                .await
        ),
        Reason::Conflict
    );
    until("the later job is stopped", async || {
        cluster.processes("later").is_empty()
    })
    .await;
    cluster.running("deleted", 1).await;
    assert_eq!((cluster.running("kept", 2).await, cluster.starts("kept")), (kept, 2));
}

#[tokio::test]
async fn into_a_running_server() {
    a_running_cluster_goes_back(Plan::embedded(&["server"])).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn into_several_running_servers() {
    a_running_cluster_goes_back(Plan::on_etcd(&["server"], 2)).await;
}

#[tokio::test]
async fn a_version_that_the_restore_forgot_is_not_run_under_its_reused_number() {
    let cluster = Cluster::with_agents(1).await;
    let change_to = async |other: Job| {
        let patch = serde_json::json!({"spec": other.spec});
        cluster
            .admin
            .patch::<Job>(&key("web"), &patch)
            .await
            .unwrap()
            .metadata
            .generation
    };
    cluster.launch(&cluster.sleeper("web", 0)).await;
    let file = cluster.save_snapshot("backup").await;
    // It is slow to stop, so its node still has its version when the next one comes.
    let mut forgotten = cluster.job("forgotten", 1, "trap '' TERM; exec sleep 900");
    forgotten.spec.groups[0].tasks[0].stop.timeout = Span::seconds(600);
    let number = change_to(forgotten).await;
    until("it runs", async || cluster.processes("forgotten").len() == 1).await;

    cluster.restore_snapshot(&file).await;
    assert_eq!(change_to(cluster.sleeper("present", 2)).await, number);
    until("the free slot has started", async || {
        cluster.starts("forgotten") + cluster.starts("present") > 1
    })
    .await;
    assert_eq!((cluster.starts("forgotten"), cluster.starts("present")), (1, 1));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn from_etcd_into_an_embedded_cluster_with_work_of_its_own() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    cluster.add_agent().await;
    let theirs = cluster.launch(&cluster.sleeper("theirs", 1)).await;
    let file = cluster.save_snapshot("backup").await;
    cluster
        .restart_first_server(&["--switch-store", "--root-key-file", &cluster.sandbox.path("root.key")])
        .await;
    cluster.start_servers().await;
    cluster.launch(&cluster.sleeper("own", 1)).await;
    cluster.restore_snapshot(&file).await;
    until("the replaced cluster's work is stopped", async || {
        cluster.processes("own").is_empty()
    })
    .await;
    assert_eq!(cluster.running("theirs", 1).await, theirs);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_server_that_is_killed_midway_leaves_all_or_nothing() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    for index in 0..100 {
        let data = [("filler".into(), orch_api::Scalar("x".repeat(300_000)))].into();
        let filler = orch_api::ConfigMap {
            metadata: named(&format!("filler-{index}")),
            data,
            ..Default::default()
        };
        cluster.admin.create(&filler).await.unwrap();
    }
    cluster.admin.create(&note("before", "")).await.unwrap();
    let file = cluster.save_snapshot("backup").await;
    cluster.admin.create(&note("after", "")).await.unwrap();

    let restoring = tokio::spawn(run(cluster.orchctl_command(&["snapshot", "restore", &file, "--yes"])));
    until("a generation is staged", async || {
        !cluster.etcd_keys("/orch/default/unused/").await.is_empty()
    })
    .await;
    cluster.servers[0].process.kill();
    let printed = restoring.await.unwrap();
    cluster.start_servers().await;
    // On a busy machine the kill may come after the flip.
    let expected: &[&str] = if cluster.last_restore().await.is_some() {
        &["before"]
    } else {
        &["after", "before"]
    };
    println!("killed with {printed:?}, which left {expected:?}");
    assert_eq!(notes(&cluster).await, expected);
    assert_eq!(cluster.all::<orch_api::ConfigMap>("").await.len(), 100);
    until("what it left is cleared", async || {
        let keys = cluster.etcd_keys("/orch/default/").await;
        keys.iter().filter(|key| key.contains("/filler-")).count() == 100
            && !keys
                .iter()
                .any(|key| key.contains("/unused/") || key.ends_with("/staging"))
    })
    .await;

    cluster.restore_snapshot(&file).await;
    assert_eq!(notes(&cluster).await, ["before"]);
}
