//! Beside the last release, which knows of no revocation and of one key of each kind.

use super::*;

#[tokio::test]
async fn nothing_is_revoked_or_rotated_while_an_old_server_could_run() {
    let cluster = Cluster::start(Plan::embedded(&["server", "--emulate-version", "0.1.0"])).await;
    let file = cluster.servers[0].file("root.key");
    let error = run(cluster.orchctl_command(&words("credentials revoke admin"))).await;
    assert!(error.unwrap_err().contains("needs version 0.2.0"));
    cluster.root_key(&format!("rotate {file} --ca")).await.unwrap();
    until("the new CA waits", async || {
        let status = cluster.orchctl(&words("credentials status")).await;
        status.contains("the new keys need version 0.2.0")
    })
    .await;
    let error = cluster.prune(&file, "--force --timeout 0s").await.unwrap_err();
    assert!(error.contains("need version 0.2.0"), "{error}");
    assert_eq!(
        cluster.servers[0].client().authority_der(),
        cluster.admin.authority_der()
    );
}

#[tokio::test]
#[ignore = "needs the last release"]
async fn an_old_server_reads_a_rotated_file_and_the_root_key_gets_in_there_too() {
    let mut cluster = Cluster::start_in(Sandbox::of_last_release(), Plan::embedded(&["server"])).await;
    let (file, server) = (cluster.servers[0].file("root.key"), cluster.servers[0].url());
    cluster
        .root_key(&format!("rotate {file} --ca --token-key"))
        .await
        .unwrap();
    cluster.servers[0].process.terminate().await;
    cluster.start_servers().await;
    let made = cluster.sandbox.path("made");
    let line = format!("kubeconfig {file} --server {server} --output-file {made}");
    cluster.root_key(&line).await.unwrap();
    cluster.orchctl(&["get", "jobs", "--kubeconfig", &made]).await;
}

#[tokio::test]
#[ignore = "needs the last release"]
async fn an_old_agent_is_named_and_comes_back_by_itself_if_it_is_overruled() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.sandbox.orch.clone_from(&Sandbox::of_last_release().orch);
    let token = cluster.keep_copy(&cluster.servers[0].file("join-token"), "join-token");
    cluster.add_agent_with_token(&token).await;
    let processes = cluster.launch(&cluster.sleeper("web", 1)).await;
    let file = cluster.servers[0].file("root.key");
    cluster
        .root_key(&format!("rotate {file} --ca --token-key"))
        .await
        .unwrap();
    cluster.moves_to(1, 1).await;
    until("the agent is named", async || {
        let error = cluster.prune(&file, "--timeout 0s").await.unwrap_err();
        error.contains("use the old keys: node/node-0 (has an agent of 0.1.0")
    })
    .await;

    cluster.prune(&file, "--force").await.unwrap();
    until("it has a new token", async || {
        cluster.node_named("node-0").await.status.keys.token_key == 1
    })
    .await;
    assert!(cluster.stragglers().await.contains(&"node/node-0".into()));
    cluster.agents[0].restart_on(&cluster.sandbox, ORCH).await;
    until("it has the new CA once it is upgraded", async || {
        cluster.node_named("node-0").await.status.keys.authority == 1
    })
    .await;
    assert_eq!(cluster.running("web", 1).await, processes);
}
