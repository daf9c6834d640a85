//! An agent that cannot keep tasks apart serves one namespace.

use std::os::unix::process::CommandExt;

use orch_api::{AgentInfo, Node, Phase};

use super::*;

fn agent_without_rights(cluster: &Cluster, flags: &[&str]) -> Process {
    let mut command = cluster.sandbox.command(&cluster.sandbox.path("orch"));
    command.args(["agent", "--server", &cluster.servers[0].url().to_string()]);
    command.args(["--token-file", &cluster.sandbox.path("join-token"), "--docker", "off"]);
    command
        .args([
            "--name",
            "plain",
            "--data-dir",
            &cluster.sandbox.path("plain"),
            "--cpu",
            "4",
        ])
        .args(flags);
    command.uid(54322).gid(54322).current_dir("/");
    Process::spawn(&cluster.sandbox, Site::Loopback, "plain", command)
}

async fn features_turn(cluster: &Cluster, features: &[&str]) {
    until(&format!("the node has {features:?}"), async || {
        let nodes = cluster.all::<Node>("").await;
        nodes
            .first()
            .and_then(|node| node.status.agent.as_ref())
            .is_some_and(|agent| agent.features == features)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn an_agent_without_rights_keeps_to_one_namespace_and_to_those_that_it_already_runs() {
    let cluster = Cluster::with_agents(0).await;
    add_namespace(&cluster, "staging").await;
    // The build may lie where only root can go.
    let mut copy = cluster.sandbox.command("install");
    copy.args([ORCH, &cluster.servers[0].file("join-token"), &cluster.sandbox.path("")]);
    run(copy).await.unwrap();
    let mut agent = agent_without_rights(&cluster, &[]);
    features_turn(&cluster, &[AgentInfo::ONE_NAMESPACE]).await;
    cluster.launch(&cluster.sleeper("first", 1)).await;
    features_turn(&cluster, &["namespace:default"]).await;
    cluster
        .admin
        .create(&within("staging", cluster.sleeper("second", 1)))
        .await
        .unwrap();
    until("why says what it waits for", async || {
        let output = cluster
            .orchctl_command(&["why", "-n", "staging", "second"])
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).contains("1 node serves only another namespace")
    })
    .await;

    agent.restart_with(&["--mix-namespaces"]);
    until("it runs", async || cluster.phases("second").await == [Phase::Running]).await;
    let restart = async |is_allowed: bool| {
        let pid = eventually("it has a process", async || cluster.processes("second").pop_first()).await;
        let starts = cluster.starts("second");
        cluster
            .orchctl(&[
                "restart",
                "-n",
                "staging",
                &cluster.allocations("second").await[0].metadata.name,
            ])
            .await;
        until("it has ended", async || !is_alive(pid)).await;
        until("its restart is decided", async || {
            if is_allowed {
                cluster.starts("second") > starts
            } else {
                cluster.allocations("second").await[0]
                    .status
                    .message
                    .contains("--serve-namespace staging")
            }
        })
        .await;
    };
    // As after an upgrade.
    agent.kill();
    let mut agent = agent_without_rights(&cluster, &[]);
    features_turn(&cluster, &["namespace:default", "namespace:staging"]).await;
    restart(true).await;
    agent.restart_with(&["--serve-namespace", "default"]);
    features_turn(&cluster, &["namespace:default"]).await;
    restart(false).await;
    assert_eq!(cluster.starts("first"), 1);
}
