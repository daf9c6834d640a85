//! A server that is started on the wrong store, and the agents that meet one.

use std::fs;

use orch_api::{Job, Node, NodePhase};

use crate::harness::*;

/// Starts the first server, which must be stopped, with only these flags. Returns why it refuses.
async fn refusal_of(cluster: &Cluster, flags: &[&str]) -> String {
    let server = &cluster.servers[0];
    let mut command = cluster.sandbox.command(ORCH);
    command
        .args([
            "server",
            "--data-dir",
            &server.file(""),
            "--listen",
            &server.address.to_string(),
        ])
        .args(flags);
    let refusal = run(command).await.unwrap_err();
    assert!(refusal.contains("--switch-store"), "{refusal}");
    refusal
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn after_a_move_to_etcd_the_embedded_store_is_refused_until_told() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.admin.create(&cluster.sleeper("old", 0)).await.unwrap();
    let file = cluster.save_snapshot("move").await;
    cluster.move_to_etcd().await;
    cluster.restore_snapshot(&file).await;
    let [store, record, memory] = ["store.redb", "served", "highest-version"].map(|name| cluster.servers[0].file(name));
    let id = cluster
        .admin
        .get::<orch_api::Cluster>(&orch_api::Cluster::key())
        .await
        .unwrap()
        .metadata
        .uid;
    let leads = || fs::read_to_string(&memory).unwrap().starts_with(&format!("1 {id}"));
    until("the server notes the restored version", async || leads()).await;
    cluster.servers[0].process.kill();
    assert!(refusal_of(&cluster, &[]).await.contains("outdated copy"));
    // The first release left no record.
    let recorded = fs::read(&record).unwrap();
    fs::remove_file(&record).unwrap();
    assert!(refusal_of(&cluster, &[]).await.contains("outdated copy"));
    fs::remove_file(&store).unwrap();
    assert!(refusal_of(&cluster, &[]).await.contains("is empty"));
    fs::write(&record, recorded).unwrap();
    assert!(refusal_of(&cluster, &[]).await.contains("is empty"));
    assert!(!fs::exists(&store).unwrap());

    cluster.restart_first_server(&["--switch-store"]).await;
    cluster.restart_first_server(&[]).await;
    cluster.restore_snapshot(&file).await;
    cluster.servers[0].process.kill();
    assert!(
        refusal_of(&cluster, &["--etcd", &cluster.etcd.urls[0]])
            .await
            .contains("outdated copy")
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn other_endpoints_are_accepted_and_another_region_is_not() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 1)).await;
    cluster.admin.create(&cluster.sleeper("ours", 0)).await.unwrap();
    let url = cluster.etcd.urls[0].replace("127.0.0.1", "localhost");
    let root_key = cluster.sandbox.path("root.key");
    cluster
        .restart_first_server(&["--etcd", &url, "--root-key-file", &root_key])
        .await;
    cluster.admin.get::<Job>(&key("ours")).await.unwrap();
    cluster.servers[0].process.kill();

    let elsewhere = ["--etcd", &url, "--root-key-file", &root_key, "--region", "west"];
    assert!(refusal_of(&cluster, &elsewhere).await.contains("is empty"));
    assert_eq!(cluster.etcd_keys("/orch/west/").await, [""; 0]);
    let mut west = cluster.spawn_server("west", &["--region", "west"]);
    west.ready().await;
    west.client().create(&cluster.sleeper("theirs", 0)).await.unwrap();
    assert!(refusal_of(&cluster, &elsewhere).await.contains("holds another cluster"));
}

#[tokio::test]
async fn a_restore_begins_without_the_embedded_file() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.admin.create(&cluster.sleeper("kept", 0)).await.unwrap();
    let file = cluster.save_snapshot("backup").await;
    cluster.servers[0].process.kill();
    fs::remove_file(cluster.servers[0].file("store.redb")).unwrap();
    cluster.start_servers().await;
    cluster.restore_snapshot(&file).await;
    cluster.servers[0].process.kill();
    cluster.start_servers().await;
    cluster.admin.get::<Job>(&key("kept")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_agent_joins_an_empty_cluster_only_while_its_own_is_gone() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    let task = cluster.launch(&cluster.sleeper("web", 1)).await;
    let states = cluster.node_states().await;
    // An agent that starts tries the first server first.
    cluster.agents[0].terminate().await;
    cluster
        .restart_first_server(&["--switch-store", "--root-key-file", &cluster.sandbox.path("root.key")])
        .await;
    cluster.agents[0].start();
    let empty = cluster.servers[0].client();
    cluster.admin = cluster.servers[1].client();
    let strangers = async || empty.list::<Node>("", "", "").await.unwrap();
    cluster.launch(&cluster.sleeper("later", 1)).await;
    assert_eq!((strangers().await.len(), cluster.node_states().await), (0, states));

    cluster.servers[1].process.kill();
    until("it joins the empty cluster", async || {
        strangers().await.iter().any(|it| it.status.phase == NodePhase::Ready)
    })
    .await;
    cluster.servers[1].process.start();
    cluster.servers[1].ready().await;
    cluster.launch(&cluster.sleeper("last", 1)).await;
    assert_eq!((cluster.running("web", 1).await, cluster.starts("web")), (task, 1));
}
