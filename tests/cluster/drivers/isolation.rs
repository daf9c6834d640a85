//! What a process task can reach, and what the agent's flags open to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use orch_api::{AgentInfo, Node, NodePhase, PortRange};
use serde_json::json;

use super::*;

#[tokio::test]
#[ignore = "needs root"]
async fn a_task_has_a_user_of_its_own_and_cannot_read_what_is_not_its_own() {
    let cluster = Cluster::with_agents(1).await;
    let keeper = cluster.job(
        "keeper",
        1,
        "echo hidden > secrets/key; id -u > $TEST_SANDBOX/uid; exec sleep 900",
    );
    let pid = cluster.launch(&keeper).await.pop_first().unwrap();
    let data = cluster.sandbox.path("node-0");
    let uid = cluster.allocations("keeper").await[0].metadata.uid;
    let key = format!("{data}/allocations/{uid}/tasks/main/secrets/key");
    let closed = [
        format!("{data}/agent.redb"),
        format!("{data}/supervisor/tasks"),
        format!("/proc/{pid}/environ"),
        key,
    ];
    for path in &closed {
        drop(fs::read(path).unwrap());
    }

    let script = format!(
        "for path in {}; do cat $path 2>&1 | grep -o 'Permission denied'; done; \
         touch here local/a secrets/b alloc/c $ORCH_LOCAL_DIR/d && echo writes; \
         mv local moved 2>/dev/null || echo fixed; grep NoNewPrivs /proc/self/status; id -u",
        closed.join(" ")
    );
    let expected = format!(
        "{}writes\nfixed\nNoNewPrivs:\t1\n",
        "Permission denied\n".repeat(closed.len())
    );
    let log = output_of(&cluster, cluster.job("curious", 1, &script)).await;
    let own = log.strip_prefix(&expected).unwrap_or_else(|| panic!("{log}"));
    assert!(
        own != "0\n" && own != fs::read_to_string(cluster.sandbox.path("uid")).unwrap(),
        "{own}"
    );

    for entry in fs::read_dir(&data)
        .unwrap()
        .flatten()
        .filter(|entry| entry.file_name() != "agent.lock")
    {
        assert_eq!(
            entry.metadata().unwrap().permissions().mode() & 0o006,
            0,
            "{:?} is open",
            entry.path()
        );
    }

    // As when the data folder lies in /root.
    fs::set_permissions(cluster.sandbox.path(""), fs::Permissions::from_mode(0o700)).unwrap();
    let command = json!({"command": ["sh", "-c", "echo through > $ORCH_ALLOC_DIR/a; cat alloc/a; ls $TEST_SANDBOX"]});
    let job = amend(cluster.job("enclosed", 1, ""), json!({}), command);
    assert_eq!(output_of(&cluster, job).await, "through\nnode-0\n");
}

#[tokio::test]
#[ignore = "needs root"]
async fn flags_open_users_and_folders_and_the_node_says_so() {
    let mut cluster = Cluster::with_agents(0).await;
    let [allowed, media, other] = ["allowed", "media", "other"].map(|name| cluster.sandbox.path(name));
    for folder in [&allowed, &media, &other] {
        fs::create_dir(folder).unwrap();
        fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
    }
    fs::write(format!("{media}/film"), "moving\n").unwrap();
    std::os::unix::fs::symlink(&other, format!("{allowed}/out")).unwrap();
    let volume = format!("media={media}");
    let folders = [
        "--allow-privileged",
        "--allow-host-path",
        &allowed,
        "--host-volume",
        &volume,
    ];
    let network = [
        "--host-network",
        "lo=127.0.0.0/8",
        "--port-range",
        "31000-31009",
        "--docker",
        "off",
    ];
    cluster.add_agent_with(&[&folders[..], &network].concat()).await;
    let status = cluster.all::<Node>("").await.remove(0).status;
    let agent = status.agent.unwrap();
    assert_eq!(status.drivers, ["process"]);
    assert_eq!(agent.features, [AgentInfo::PRIVILEGED, AgentInfo::PROCESS_MOUNTS]);
    assert_eq!(
        (agent.host_paths, agent.host_volumes),
        (vec![allowed.clone()], vec!["media".into()])
    );
    assert_eq!(agent.host_networks[0].address, "127.0.0.1");
    assert_eq!(
        agent.dynamic_ports,
        PortRange {
            first: 31000,
            last: 31009
        }
    );
    assert!(agent.isolation.starts_with("cgroup"));

    let volumes = json!({"volumes": [{"name": "data", "hostPath": allowed}, {"name": "media", "hostVolume": "media"}]});
    let mounts = json!([
        {"volume": "data", "subPath": "shop", "path": "local/data"},
        {"volume": "media", "path": other, "readOnly": true},
    ]);
    let script = format!("id -un > local/data/who; cat {other}/film; touch {other}/new 2>&1 | grep -o Read-only");
    let job = amend(
        cluster.job("named", 1, &script),
        volumes.clone(),
        json!({"user": "nobody", "mounts": mounts}),
    );
    assert_eq!(output_of(&cluster, job).await, "moving\nRead-only\n");
    assert_eq!(fs::read_to_string(format!("{allowed}/shop/who")).unwrap(), "nobody\n");

    let mounts = json!({"mounts": [{"volume": "data", "subPath": "out/new", "path": "data"}]});
    let failure = failure_of(&cluster, amend(cluster.job("linked", 1, ""), volumes, mounts)).await;
    assert!(failure.contains("leads outside"), "{failure}");
    assert_eq!(fs::read_dir(&other).unwrap().count(), 0);
    let failure = failure_of(
        &cluster,
        amend(cluster.job("unknown", 1, ""), json!({}), json!({"user": "nemo"})),
    )
    .await;
    assert!(failure.contains("no user \"nemo\""), "{failure}");

    // Without the flags the node takes back its offer, and does not restart what it had.
    let named = amend(cluster.sleeper("kept", 1), json!({}), json!({"user": "nobody"}));
    let pid = cluster.launch(&named).await.pop_first().unwrap();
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
    until("the offer is gone", async || {
        let agent = cluster.all::<Node>("").await.remove(0).status.agent.unwrap();
        agent.features == [AgentInfo::PROCESS_MOUNTS] && agent.host_paths.is_empty() && agent.host_networks.is_empty()
    })
    .await;
    send_signal(pid, Signal::KILL);
    until("the restart is refused", async || {
        cluster.allocations("kept").await[0]
            .status
            .message
            .contains("--allow-privileged")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn an_agent_without_rights_runs_tasks_as_itself_and_says_that_they_have_no_limits() {
    let cluster = Cluster::with_agents(0).await;
    // The build may lie where only root can go.
    let program = cluster.sandbox.path("orch");
    let token = cluster.sandbox.path("token");
    let mut copy = cluster.sandbox.command("install");
    copy.args([ORCH, &cluster.servers[0].file("join-token"), &cluster.sandbox.path("")]);
    run(copy).await.unwrap();
    fs::rename(cluster.sandbox.path("join-token"), &token).unwrap();
    let mut command = cluster.sandbox.command(&program);
    command.args([
        "agent",
        "--server",
        &cluster.servers[0].url().to_string(),
        "--token-file",
        &token,
    ]);
    command.args([
        "--name",
        "plain",
        "--data-dir",
        &cluster.sandbox.path("plain"),
        "--docker",
        "off",
    ]);
    command.uid(54321).gid(54321).current_dir("/");
    let _agent = Process::spawn(&cluster.sandbox, Site::Loopback, "plain", command);
    cluster.node_turns("plain", NodePhase::Ready).await;
    let agent = cluster.all::<Node>("").await.remove(0).status.agent.unwrap();
    assert_eq!(
        (agent.isolation.as_str(), agent.features),
        ("processGroup", vec![AgentInfo::ONE_NAMESPACE.into()])
    );
    assert_eq!(output_of(&cluster, cluster.job("who", 1, "id -u")).await, "54321\n");
}
