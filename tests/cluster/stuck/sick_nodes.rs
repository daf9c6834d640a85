//! A node that is heard and cannot do its work is closed, gives up what it cannot start, and opens again by itself.

use orch_api::NodePhase;

use super::*;

/// Returns how the test reaches the node's data folder, which is a file system of 32 MiB.
async fn add_small_agent(cluster: &mut Cluster) -> String {
    let folder = cluster.sandbox.path("node-0");
    add_wrapped_agent(
        cluster,
        &format!("mkdir {folder}; mount -t tmpfs -o size=32m tmpfs {folder}"),
        &["--docker", "off"],
    )
    .await;
    format!("/proc/{}/root{folder}", cluster.agents[0].pid())
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_closes_a_node_and_harms_nothing_that_runs_there() {
    let mut cluster = Cluster::with_agents(0).await;
    let filler = add_small_agent(&mut cluster).await + "/filler";
    let steady = cluster
        .launch(&cluster.job("steady", 1, "head -c 3000000 /dev/zero > own; exec sleep 900"))
        .await;
    let crashing = cluster.launch(&cluster.sleeper("crashing", 1)).await;
    cluster.add_agent().await;
    let mut filling = cluster.sandbox.command("sh");
    filling.args([
        "-c",
        "while :; do cat /dev/zero >> \"$0\"; sleep 0.1; done 2>/dev/null",
        &filler,
    ]);
    let filling = Process::spawn(&cluster.sandbox, Site::Loopback, "filler", filling);
    node_is(&cluster, "node-0", "DiskPressure").await;
    assert!(
        cluster
            .orchctl(&["get", "nodes", "node-0"])
            .await
            .contains("DiskPressure")
    );
    assert!(
        run(cluster.orchctl_command(&["doctor"]))
            .await
            .unwrap_err()
            .contains("problem")
    );

    for pid in &crashing {
        send_signal(*pid, Signal::KILL);
    }
    cluster
        .admin
        .create(&preferring_the_first(cluster.sleeper("new", 1)))
        .await
        .unwrap();
    runs_on(&cluster, "new", "node-1").await;
    runs_on(&cluster, "crashing", "node-1").await;
    assert_eq!(cluster.allocations("new").await.len(), 1);

    drop(filling);
    until("the disk has room", async || fs::remove_file(&filler).is_err()).await;
    node_is(&cluster, "node-0", "Ready").await;
    cluster
        .admin
        .create(&preferring_the_first(cluster.sleeper("later", 1)))
        .await
        .unwrap();
    runs_on(&cluster, "later", "node-0").await;
    assert_eq!(cluster.processes("steady"), steady);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_task_that_fills_the_disk_is_ended_and_its_neighbour_is_not() {
    let mut cluster = Cluster::with_agents(0).await;
    add_small_agent(&mut cluster).await;
    let steady = cluster
        .launch(&cluster.job("steady", 1, "head -c 3000000 /dev/zero > own; exec sleep 900"))
        .await;
    for (name, first) in [("hog", ":"), ("hider", "rm /tmp/junk")] {
        let script = format!("exec 3>/tmp/junk 2>/dev/null; {first}; while :; do cat /dev/zero >&3; sleep 0.1; done");
        let hog = amend(
            cluster.job(name, 1, &script),
            json!({"reschedule": {"attempts": 0}}),
            json!({}),
        );
        cluster.admin.create(&hog).await.unwrap();
        cluster.job_turns(name, ConditionType::Stalled).await;
        assert!(
            cluster
                .orchctl(&["why", name])
                .await
                .contains("it filled its node's disk")
        );
        node_is(&cluster, "node-0", "Ready").await;
    }
    cluster.launch(&cluster.sleeper("later", 1)).await;
    assert_eq!(cluster.processes("steady"), steady);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_node_that_is_short_of_memory_takes_no_work_until_it_has_some() {
    let mut cluster = Cluster::with_agents(0).await;
    let file = cluster.sandbox.path("meminfo");
    let set =
        |available: u32| fs::write(&file, format!("MemTotal: 8000000 kB\nMemAvailable: {available} kB\n")).unwrap();
    set(1000);
    add_wrapped_agent(&mut cluster, &format!("mount --bind {file} /proc/meminfo"), &[]).await;
    node_is(&cluster, "node-0", "MemoryPressure").await;
    assert_eq!(
        node(&cluster, "node-0").await.status.reserved.memory.to_string(),
        "819Mi"
    );
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    until("why says so", async || {
        cluster
            .orchctl(&["why", "web"])
            .await
            .contains("1 node is sick (node-0: it has less")
    })
    .await;
    set(4_000_000);
    cluster.running("web", 1).await;
}

#[tokio::test]
async fn work_moves_away_from_a_supervisor_that_hangs() {
    let mut cluster = Cluster::with_agents(1).await;
    let steady = cluster.launch(&cluster.sleeper("steady", 1)).await;
    let supervisor = parent_of(*steady.first().unwrap());
    send_signal(supervisor, Signal::STOP);
    cluster
        .admin
        .create(&batch(cluster.job("report", 1, "true")))
        .await
        .unwrap();
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    until("both are placed", async || {
        cluster.all::<Allocation>("").await.len() == 3
    })
    .await;
    cluster.add_agent().await;
    node_is(&cluster, "node-0", "SupervisorUnresponsive").await;
    runs_on(&cluster, "web", "node-1").await;
    cluster.job_turns("report", ConditionType::Complete).await;

    send_signal(supervisor, Signal::CONT);
    node_is(&cluster, "node-0", "Ready").await;
    assert_eq!(
        (
            cluster.starts("report"),
            cluster.starts("web"),
            cluster.processes("steady")
        ),
        (1, 1, steady)
    );
}

#[tokio::test]
async fn a_node_on_which_starts_keep_failing_stops_drawing_work_in() {
    let cluster = Cluster::with_agents(2).await;
    cluster.sandbox.script("only-on-node-1", "exec sleep 900");
    let fussy = |name| {
        let policies = json!({"restart": {"attempts": 0}, "reschedule": {"delay": "1s"}});
        let command = json!({"command": [cluster.sandbox.path("only-on-${ORCH_NODE}")]});
        preferring_the_first(amend(cluster.sleeper(name, 1), policies, command))
    };
    for name in ["one", "two", "three"] {
        cluster.admin.create(&fussy(name)).await.unwrap();
    }
    node_is(&cluster, "node-0", "StartsFailing").await;
    cluster.launch(&fussy("four")).await;
    assert_eq!(cluster.phases("four").await, [Phase::Running]);
}

#[tokio::test]
async fn a_machine_that_takes_over_a_name_gets_its_cordon_and_taints_but_not_the_old_agents() {
    let mut cluster = Cluster::start(Plan::embedded(&["server", "--heartbeat-ttl", "4s"])).await;
    cluster.add_agent_with(&["--taint", "by-flag"]).await;
    cluster.add_agent_with(&["--taint", "other"]).await;
    cluster.orchctl(&["taint", "node-0", "payments"]).await;
    cluster.orchctl(&["cordon", "node-0"]).await;
    let old = node(&cluster, "node-0").await;
    cluster.agents[0].kill();
    cluster.node_turns("node-0", NodePhase::Down).await;

    let mut command = cluster.sandbox.command(ORCH);
    command.args([
        "agent",
        "--name",
        "node-0",
        "--data-dir",
        &cluster.sandbox.path("reinstalled"),
    ]);
    command.args([
        "--server",
        &cluster.servers[0].url().to_string(),
        "--token-file",
        &cluster.servers[0].file("join-token"),
    ]);
    let _agent = Process::spawn(&cluster.sandbox, Site::Loopback, "reinstalled", command);
    cluster.node_turns("node-0", NodePhase::Ready).await;
    let new = node(&cluster, "node-0").await;
    assert_ne!(new.metadata.uid, old.metadata.uid);
    assert_eq!(
        (new.spec.unschedulable, json!(new.spec.taints)),
        (true, json!([{"key": "payments"}]))
    );
}
