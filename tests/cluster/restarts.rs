//! Tasks that end, and agents that do.

use orch_api::{ConditionType, JobType, Node, NodePhase, Phase, Span};

use crate::harness::*;

#[tokio::test]
async fn a_crashing_task_is_restarted_in_place_and_then_moved_to_another_node() {
    let cluster = Cluster::with_agents(2).await;
    let mut job = cluster.sleeper("fragile", 1);
    job.spec.groups[0].restart.attempts = 1;
    job.spec.groups[0].reschedule.delay = Span::seconds(1);
    cluster.launch(&job).await;
    let crash = || {
        cluster
            .processes("fragile")
            .into_iter()
            .for_each(|pid| send_signal(pid, Signal::KILL))
    };

    crash();
    until("it runs again in the same allocation", async || {
        let task = cluster.allocations("fragile").await.remove(0).status.tasks.remove(0);
        task.restarts == 1 && task.pid.is_some_and(|pid| cluster.processes("fragile").contains(&pid))
    })
    .await;

    crash();
    until("it is replaced", async || {
        cluster.phases("fragile").await == [Phase::Failed, Phase::Running]
    })
    .await;
    let [failed, replacement] = &cluster.allocations("fragile").await[..] else {
        panic!("expected two allocations")
    };
    assert_eq!(failed.status.tasks[0].exit_code, Some(128 + 9));
    assert_ne!(replacement.spec.node_name, failed.spec.node_name);
    cluster.running("fragile", 1).await;
    assert_eq!(cluster.starts("fragile"), 3);
}

#[tokio::test]
async fn tasks_their_output_and_their_exit_codes_survive_a_killed_agent() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("steady", 1)).await;
    let before = cluster.snapshot("steady").await;
    let cue = cluster.sandbox.path("cue");
    let mut job = cluster.job(
        "brief",
        1,
        &format!("echo before; until [ -e {cue} ]; do sleep 0.1; done; echo after; exit 3"),
    );
    job.spec.r#type = JobType::Batch;
    job.spec.groups[0].restart.attempts = 0;
    job.spec.groups[0].reschedule.attempts = Some(0);
    cluster.admin.create(&job).await.unwrap();
    let pid = eventually("it starts", async || {
        cluster.allocations("brief").await.pop()?.status.tasks.pop()?.pid
    })
    .await;

    cluster.agents[0].kill();
    std::fs::write(cue, "").unwrap();
    until("it ends while the agent is away", async || !is_alive(pid)).await;
    cluster.agents[0].start();

    cluster.job_turns("brief", ConditionType::Failed).await;
    assert_eq!(cluster.allocations("brief").await[0].status.tasks[0].exit_code, Some(3));
    assert_eq!(cluster.orchctl(&["logs", "brief"]).await, "before\nafter\n");
    assert_eq!(cluster.starts("brief"), 1);
    assert_eq!(cluster.snapshot("steady").await, before);
}

#[tokio::test]
async fn a_cleanly_stopped_agent_moves_nothing() {
    let mut cluster = Cluster::start(Plan::embedded(&["server", "--heartbeat-ttl", "4s"])).await;
    cluster.add_agent().await;
    cluster.launch(&cluster.sleeper("steady", 2)).await;
    cluster.add_agent().await;
    let before = cluster.snapshot("steady").await;

    cluster.agents[0].terminate().await;
    throughout(seconds(8), async || {
        assert_eq!(cluster.snapshot("steady").await, before)
    })
    .await;
    cluster.agents[0].start();
    cluster.node_turns("node-0", NodePhase::Ready).await;
    throughout(seconds(2), async || {
        assert_eq!(cluster.snapshot("steady").await, before)
    })
    .await;
}

#[tokio::test]
async fn a_node_with_allocations_keeps_its_name() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("steady", 1)).await;
    let before = cluster.snapshot("steady").await;
    cluster.agents[0].terminate().await;
    let agent = |flags: &[&str]| {
        let mut command = cluster.sandbox.command(ORCH);
        command.args([
            "agent",
            "--server",
            &cluster.servers[0].url().to_string(),
            "--token-file",
            "absent",
        ]);
        command
            .args(["--data-dir", &cluster.sandbox.path("node-0")])
            .args(flags);
        command
    };

    let refusal = run(agent(&["--name", "renamed"])).await.unwrap_err();
    assert!(refusal.contains("use --name node-0"), "{refusal}");

    let _unnamed = Process::spawn(&cluster.sandbox, Site::Loopback, "unnamed", agent(&[]));
    until("it is back as node-0", async || {
        !cluster.all::<Node>("").await[0].status.agent_stopped
    })
    .await;
    assert_eq!(cluster.all::<Node>("").await.len(), 1);
    assert_eq!(cluster.snapshot("steady").await, before);
}
