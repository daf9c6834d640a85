//! A node on its own: after a reboot, and as someone on it sees it.

use orch_api::{ConfigMap, Health};

use super::*;

/// Runs `orch agent ps` or `orch agent logs`.
async fn inspect(cluster: &Cluster, arguments: &[&str]) -> Result<String, String> {
    let mut command = cluster.sandbox.command(ORCH);
    command
        .arg("agent")
        .args(arguments)
        .args(["--data-dir", &cluster.sandbox.path("node-0")]);
    run(command).await
}

async fn line_of(cluster: &Cluster, allocation: &Allocation) -> String {
    let table = inspect(cluster, &["ps"]).await.unwrap();
    table
        .lines()
        .find(|line| line.contains(allocation.metadata.name.as_str()))
        .unwrap_or_default()
        .into()
}

#[tokio::test]
async fn after_a_reboot_only_exclusive_work_and_work_with_secrets_waits_for_the_api() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster.admin.create(&secret("login", "hush-hush")).await.unwrap();
    let settings = json!({"metadata": named("settings"), "data": {"VALUE": "blue"}});
    cluster
        .admin
        .create(&serde_json::from_value::<ConfigMap>(settings).unwrap())
        .await
        .unwrap();
    let jobs = [
        ("plain", json!({}), json!({})),
        ("configured", json!({}), json!({"envFrom": [{"configMap": "settings"}]})),
        ("secretive", json!({}), json!({"envFrom": [{"secret": "login"}]})),
        ("exclusive", json!({"exclusive": true}), json!({})),
    ];
    for (name, group, inputs) in jobs.clone() {
        let tasks = [task(
            &cluster,
            "main",
            "echo hello; note ${#VALUE} ${node.name}; idle",
            inputs,
        )];
        cluster
            .admin
            .create(&job(name, "service", merged(json!({"tasks": tasks}), group)))
            .await
            .unwrap();
    }
    let mut allocations = Vec::new();
    for (name, ..) in &jobs {
        let is_up = |it: &Allocation| it.status.health == Health::Healthy && journal(&cluster, it).len() == 1;
        allocations.push(turns(&cluster, name, "healthy", is_up).await);
    }
    let [plain, configured, secretive, exclusive] = &allocations[..] else {
        unreachable!()
    };

    cluster.servers[0].process.kill();
    cluster.agents[0].kill();
    // Twice, for what was forked meanwhile.
    for _ in 0..2 {
        let processes = cluster.sandbox.processes();
        for pid in &processes {
            send_signal(*pid, Signal::KILL);
        }
        until("the machine is off", async || {
            !processes.iter().any(|pid| is_alive(*pid))
        })
        .await;
    }
    // What is in memory goes too; and nothing else may hold the secret.
    for entry in std::fs::read_dir(format!("{}/tasks/main/secrets", folder(&cluster, secretive))).unwrap() {
        std::fs::remove_file(entry.unwrap().path()).unwrap();
    }
    let mut search = cluster.sandbox.command("grep");
    search.args([
        "-rl",
        "-e",
        "hush-hush",
        "-e",
        "aHVzaC1odXNo",
        &cluster.sandbox.path("node-0"),
    ]);
    assert_eq!(run(search).await, Err(String::new()));
    assert!(line_of(&cluster, plain).await.contains("main"));
    assert_eq!(inspect(&cluster, &["logs", "plain"]).await.unwrap(), "hello\n");

    cluster.agents[0].start();
    until("the plain one is back", async || {
        journal(&cluster, plain) == ["0 node-0"; 2]
    })
    .await;
    until("the configured one is back", async || {
        journal(&cluster, configured) == ["4 node-0"; 2]
    })
    .await;
    until("ps says what the secret is waited for", async || {
        line_of(&cluster, secretive).await.contains("login")
    })
    .await;
    assert!(
        line_of(&cluster, exclusive)
            .await
            .contains("waiting for the cluster to confirm")
    );
    assert_eq!([secretive, exclusive].map(|it| journal(&cluster, it).len()), [1, 1]);
    let logs = async || inspect(&cluster, &["logs", "default/plain"]).await.unwrap();
    until("the log has both runs", async || {
        logs().await.matches("hello\n").count() == 2
    })
    .await;
    assert!(
        inspect(&cluster, &["logs", "absent"])
            .await
            .unwrap_err()
            .contains("no job or allocation \"absent\"")
    );

    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    until("the secretive one is back", async || {
        journal(&cluster, secretive) == ["9 node-0"; 2]
    })
    .await;
    until("the exclusive one is back", async || {
        journal(&cluster, exclusive).len() == 2
    })
    .await;
    clear_away(&cluster, &jobs.map(|(name, ..)| name)).await;
}
