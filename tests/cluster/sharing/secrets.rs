//! Rendered secrets go when their allocation ends, however it does.

use std::collections::BTreeSet;

use orch_api::Phase;

use super::*;

fn reader(cluster: &Cluster, name: &str, script: &str) -> Job {
    let templates = json!([
        {"destination": "local/conf/app", "data": r#"{{ secret "db" "PASSWORD" }}"#},
        {"destination": "${ORCH_ALLOC_DIR}/${ORCH_INDEX}", "data": r#"{{ env "PASSWORD" }}"#},
        {"destination": "secrets/db", "data": r#"{{ secret "db" "PASSWORD" }}"#},
    ]);
    let script = format!("grep -q hunter local/conf/app && grep -q hunter alloc/0 && {script}");
    amend(
        cluster.job(name, 1, &script),
        json!({}),
        json!({"templates": templates, "envFrom": [{"secret": "db"}]}),
    )
}

/// The files in the agent's folder that hold the secret, as it is or as the agent's records would.
async fn traces(cluster: &Cluster) -> BTreeSet<String> {
    let mut search = cluster.sandbox.command("grep");
    search.args([
        "-rl",
        "-e",
        "hunter2",
        "-e",
        "aHVudGVyM",
        &cluster.sandbox.path("node-0"),
    ]);
    run(search)
        .await
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

async fn cluster_with_secret() -> Cluster {
    let cluster = Cluster::with_agents(1).await;
    add_secret(&cluster, "default", "db", &[("PASSWORD", "hunter2")]).await;
    cluster
}

#[tokio::test]
async fn secrets_are_erased_wherever_they_were_rendered_unless_told() {
    let mut cluster = cluster_with_secret().await;
    output_of(&cluster, reader(&cluster, "done", "true")).await;
    failure_of(&cluster, reader(&cluster, "failed", "chmod a-w local/conf; false")).await;
    assert_eq!(traces(&cluster).await, [].into());

    let processes = cluster.launch(&reader(&cluster, "away", "exec sleep 900")).await;
    assert!(traces(&cluster).await.len() >= 3);
    cluster.agents[0].kill();
    for pid in processes {
        send_signal(pid, Signal::KILL);
    }
    cluster
        .admin
        .patch::<Job>(&key("away"), &json!({"spec": {"stopped": true}}))
        .await
        .unwrap();
    cluster.agents[0].start();
    until("it has stopped", async || {
        cluster.phases("away").await == [Phase::Stopped]
    })
    .await;
    assert_eq!(traces(&cluster).await, [].into());

    cluster.agents[0].restart_with(&["--keep-rendered-secrets"]);
    output_of(&cluster, reader(&cluster, "kept", "true")).await;
    assert_eq!(traces(&cluster).await.len(), 2);
    cluster.agents[0].terminate().await;
    let mut command = cluster.sandbox.command(ORCH);
    command.args([
        "agent",
        "--server",
        &cluster.servers[0].url().to_string(),
        "--token-file",
        "absent",
    ]);
    command.args(["--data-dir", &cluster.sandbox.path("node-0")]);
    let _plain = Process::spawn(&cluster.sandbox, Site::Loopback, "plain", command);
    until("what an earlier run left is erased", async || {
        traces(&cluster).await.is_empty()
    })
    .await;
}

#[tokio::test]
async fn secrets_are_erased_after_a_reboot_that_cost_the_agent_its_state() {
    let mut cluster = cluster_with_secret().await;
    cluster.launch(&reader(&cluster, "app", "exec sleep 900")).await;
    let cgroups = cgroups_of(&cluster.sandbox.processes());
    cluster.agents[0].kill();
    until("the machine is off", async || {
        let left = cluster.sandbox.processes();
        for pid in &left {
            send_signal(*pid, Signal::KILL);
        }
        left.is_empty()
    })
    .await;
    std::fs::remove_file(cluster.sandbox.path("node-0/agent.redb")).unwrap();
    assert!(traces(&cluster).await.len() >= 3);
    cluster.agents[0].start();
    until("they are erased", async || traces(&cluster).await.is_empty()).await;
    until("its cgroup is removed", async || {
        cgroups.iter().all(|cgroup| !cgroup.exists())
    })
    .await;
}
