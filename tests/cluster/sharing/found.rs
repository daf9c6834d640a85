//! An agent finds the tasks that it started, even with no records left, and nobody else's.

use std::collections::BTreeSet;
use std::fs;

use orch_api::{JobType, Node, Phase};

use super::*;

/// It is never replaced, so whatever starts it again is its own node.
fn single(job: Job) -> Job {
    amend(
        job,
        json!({"exclusive": true, "disconnect": {"replace": false}}),
        json!({}),
    )
}

fn supervisors(cluster: &Cluster) -> BTreeSet<u32> {
    let is_one = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("\0supervisor\0"))
    };
    cluster.sandbox.processes().into_iter().filter(is_one).collect()
}

async fn kill_supervisor(cluster: &Cluster) {
    for pid in supervisors(cluster) {
        send_signal(pid, Signal::KILL);
    }
    until("the supervisor is dead", async || supervisors(cluster).is_empty()).await;
}

fn wipe(cluster: &Cluster) {
    fs::remove_dir_all(cluster.sandbox.path("node-0")).unwrap();
}

/// Takes the job's allocation off the machine's roll, as if an earlier release had started it.
async fn strike_off(cluster: &Cluster, job: &str) {
    let uid = cluster.allocations(job).await[0].metadata.uid.to_string();
    let user = rustix::process::geteuid();
    let top = if user.is_root() {
        "/run/orch/tasks".into()
    } else {
        format!("/tmp/orch-{}", user.as_raw())
    };
    let files = fs::read_dir(top)
        .unwrap()
        .map(|folder| folder.unwrap().path().join(&uid));
    assert_eq!(files.filter(|file| fs::remove_file(file).is_ok()).count(), 1);
}

/// Starts the agent while the API is away, sees that it ends nothing, and lets the API return.
async fn return_without_the_api(cluster: &mut Cluster, pids: &BTreeSet<u32>) {
    cluster.servers[0].process.kill();
    cluster.agents[0].start();
    let socket = cluster.sandbox.path("node-0/inspection/socket");
    until("it has taken stock", async || {
        std::os::unix::net::UnixStream::connect(&socket).is_ok()
    })
    .await;
    throughout(seconds(1), async || assert!(pids.iter().all(|pid| is_alive(*pid)))).await;
    cluster.start_servers().await;
}

async fn pid_of(cluster: &Cluster, job: &str) -> Option<u32> {
    let allocation = cluster
        .allocations(job)
        .await
        .pop()
        .filter(|one| one.status.phase == Phase::Running)?;
    allocation.status.tasks[0].pid
}

async fn run_all(cluster: &Cluster, jobs: impl IntoIterator<Item = Job>) -> Vec<u32> {
    let starts = jobs
        .into_iter()
        .map(async |job| start(cluster, &single(job)).await.status.tasks[0].pid.unwrap());
    futures::future::join_all(starts).await
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn without_its_state_an_agent_adopts_what_is_wanted_and_ends_the_rest() {
    let mut cluster = Cluster::with_agents(1).await;
    let cue = cluster.sandbox.path("cue");
    let mut batch = cluster.job("batch", 1, &format!("until [ -e {cue} ]; do sleep 0.1; done"));
    batch.spec.r#type = JobType::Batch;
    let boxed = |name| cluster.container_job(name, 1, "sleep 900");
    let jobs = [
        cluster.sleeper("kept", 1),
        boxed("boxed"),
        cluster.sleeper("gone", 1),
        boxed("boxed-gone"),
        batch,
    ];
    let pids = run_all(&cluster, jobs).await;

    cluster.agents[0].kill();
    fs::write(cue, "").unwrap();
    until("the batch job is done", async || !is_alive(pids[4])).await;
    for job in ["gone", "boxed-gone"] {
        cluster.admin.delete::<Job>(&key(job)).await.unwrap();
    }
    fs::remove_file(cluster.sandbox.path("node-0/agent.redb")).unwrap();
    return_without_the_api(&mut cluster, &pids[..4].iter().copied().collect()).await;

    until("the unwanted have ended", async || {
        !is_alive(pids[2]) && cluster.sandbox.containers().len() == 1
    })
    .await;
    until("the exit is collected", async || {
        cluster.phases("batch").await == [Phase::Succeeded]
    })
    .await;
    for (job, pid) in [("kept", pids[0]), ("boxed", pids[1])] {
        let exec = || run(cluster.orchctl_command(&["exec", job, "--", "true"]));
        until("it is adopted", async || exec().await.is_ok()).await;
        assert_eq!(pid_of(&cluster, job).await, Some(pid));
    }
    assert_eq!((cluster.starts("kept"), cluster.starts("batch")), (1, 1));
}

/// `lose` does its worst while the agent is away.
async fn is_ended_before_it_starts_again(lose: impl AsyncFnOnce(&Cluster)) {
    let mut cluster = Cluster::with_agents(1).await;
    // A second copy would not get the lock. The program keeps nothing by which it could be told from another.
    let script = "exec 9>> $TEST_SANDBOX/lock; flock -n 9 || touch $TEST_SANDBOX/twice; cd /; exec sleep 900";
    let pids = run_all(&cluster, [cluster.job("kept", 1, script), cluster.sleeper("gone", 1)]).await;
    until("both are under way", async || {
        cluster.processes("kept").len() + cluster.processes("gone").len() == 2
    })
    .await;
    cluster.agents[0].kill();
    cluster.admin.delete::<Job>(&key("gone")).await.unwrap();
    lose(&cluster).await;
    return_without_the_api(&mut cluster, &pids.iter().copied().collect()).await;

    until("both have ended", async || !pids.iter().any(|pid| is_alive(*pid))).await;
    until("the wanted one runs again", async || {
        pid_of(&cluster, "kept")
            .await
            .is_some_and(|pid| cluster.processes("kept") == [pid].into())
    })
    .await;
    assert!(cluster.starts("kept") == 2 && !fs::exists(cluster.sandbox.path("twice")).unwrap());
    until("one supervisor is left", async || supervisors(&cluster).len() == 1).await;
}

#[tokio::test]
async fn a_task_whose_folder_is_gone_is_ended_before_it_starts_again() {
    is_ended_before_it_starts_again(async |cluster| {
        strike_off(cluster, "kept").await;
        wipe(cluster);
    })
    .await;
}

#[tokio::test]
async fn so_is_one_whose_supervisor_is_gone_too() {
    is_ended_before_it_starts_again(async |cluster| {
        kill_supervisor(cluster).await;
        wipe(cluster);
    })
    .await;
}

#[tokio::test]
async fn so_is_one_that_has_lost_its_supervisor_and_its_record() {
    is_ended_before_it_starts_again(async |cluster| {
        kill_supervisor(cluster).await;
        strike_off(cluster, "kept").await;
        fs::remove_file(cluster.sandbox.path("node-0/agent.redb")).unwrap();
    })
    .await;
}

#[tokio::test]
async fn so_is_one_whose_folder_was_replaced_by_a_copy() {
    is_ended_before_it_starts_again(async |cluster| {
        let mut replace = cluster.sandbox.command("sh");
        replace
            .args(["-c", "cp -a node-0 copy && rm -r node-0 && mv copy node-0"])
            .current_dir(cluster.sandbox.path(""));
        run(replace).await.unwrap();
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_is_found_by_its_labels_alone() {
    let mut cluster = Cluster::with_agents(1).await;
    let pids = run_all(
        &cluster,
        ["kept", "gone"].map(|name| cluster.container_job(name, 1, "sleep 900")),
    )
    .await;
    cluster.agents[0].kill();
    strike_off(&cluster, "kept").await;
    strike_off(&cluster, "gone").await;
    cluster.admin.delete::<Job>(&key("gone")).await.unwrap();
    wipe(&cluster);
    return_without_the_api(&mut cluster, &pids.iter().copied().collect()).await;
    until("the wanted one has started afresh", async || {
        pid_of(&cluster, "kept").await.is_some_and(|pid| pid != pids[0])
    })
    .await;
    assert!(!is_alive(pids[0]));
    until("it alone is left", async || cluster.sandbox.containers().len() == 1).await;
}

#[tokio::test]
async fn another_cluster_hears_of_a_found_task_and_cannot_end_it() {
    let mut cluster = Cluster::with_agents(1).await;
    let pids = cluster.launch(&cluster.sleeper("kept", 1)).await;
    cluster.agents[0].kill();
    wipe(&cluster);
    cluster.lose_servers();
    cluster.start_servers().await;
    cluster.agents[0].start();
    until("it is a stray", async || {
        cluster
            .all::<Node>("")
            .await
            .iter()
            .any(|node| node.status.strays.len() == 1)
    })
    .await;
    throughout(seconds(2), async || assert_eq!(cluster.processes("kept"), pids)).await;
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn an_agent_on_a_copy_of_the_folder_touches_none_of_the_originals_tasks() {
    let mut cluster = Cluster::with_agents(1).await;
    let jobs = [
        cluster.sleeper("plain", 1),
        cluster.container_job("boxed", 1, "sleep 900"),
    ];
    let pids = futures::future::join_all(
        jobs.iter()
            .map(async |job| start(&cluster, job).await.status.tasks[0].pid.unwrap()),
    )
    .await;
    let containers = cluster.sandbox.containers();
    cluster.agents[0].kill();
    let mut copy = cluster.sandbox.command("cp");
    copy.args(["-a", &cluster.sandbox.path("node-0"), &cluster.sandbox.path("copy")]);
    run(copy).await.unwrap();
    let mut command = cluster.sandbox.command(ORCH);
    command.args([
        "agent",
        "--server",
        &cluster.servers[0].url().to_string(),
        "--token-file",
        "absent",
    ]);
    command.args([
        "--data-dir",
        &cluster.sandbox.path("copy"),
        "--cpu",
        "4",
        "--memory",
        "8Gi",
    ]);
    let clone = Process::spawn(&cluster.sandbox, Site::Loopback, "copy", command);
    clone.prints("is a copy of").await;
    throughout(seconds(3), async || {
        assert!(pids.iter().all(|pid| is_alive(*pid)));
        assert_eq!(
            (cluster.starts("plain"), cluster.sandbox.containers()),
            (1, containers.clone())
        );
    })
    .await;
}
