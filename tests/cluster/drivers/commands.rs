//! A command that runs in a task, as a check does.

use orch_api::ConditionType;
use serde_json::json;

use super::*;

/// The check hangs until the test lets it pass, and each hung one must be killed.
async fn a_check_runs_within(cluster: &Cluster, job: Job) {
    let script = "cd $ORCH_ALLOC_DIR; [ -e pass ] && [ $(id -u) = $(cat uid) ] && exit; echo >> runs; sleep 777";
    let check =
        json!({"name": "ready", "task": "main", "command": ["sh", "-c", script], "interval": "1s", "timeout": "1s"});
    let allocation = start(cluster, &amend(job, json!({"checks": [check]}), json!({}))).await;
    let shared = cluster
        .sandbox
        .path(&format!("node-0/allocations/{}/alloc", allocation.metadata.uid));
    let cgroups = cgroups_of_task(allocation.status.tasks[0].pid.unwrap());
    until("it has hung twice", async || {
        std::fs::read(format!("{shared}/runs")).is_ok_and(|runs| runs.len() > 1)
    })
    .await;
    until("one hangs beside the task", async || hung(&cgroups) > 0).await;
    std::fs::write(format!("{shared}/pass"), "").unwrap();
    cluster.job_turns(&allocation.spec.job, ConditionType::Ready).await;
    until("none hangs", async || hung(&cgroups) == 0).await;
}

fn cgroups_of_task(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap()
}

fn hung(cgroups: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let has = |process: &std::path::Path, file, text| {
        std::fs::read_to_string(process.join(file)).is_ok_and(|read| read == text)
    };
    processes
        .filter(|process| has(process, "cmdline", "sleep\x00777\0") && has(process, "cgroup", cgroups))
        .count()
}

const TASK: &str = "id -u > $ORCH_ALLOC_DIR/uid; exec sleep 900";

#[tokio::test]
#[ignore = "needs root"]
async fn a_check_runs_within_a_process_task_and_is_killed_when_it_is_late() {
    let cluster = Cluster::with_agents(1).await;
    a_check_runs_within(&cluster, cluster.job("checked", 1, TASK)).await;
}

#[tokio::test]
#[ignore = "needs root, Docker and busybox-static"]
async fn a_check_runs_within_a_container_and_is_killed_when_it_is_late() {
    let cluster = Cluster::with_agents(1).await;
    a_check_runs_within(&cluster, cluster.container_job("checked", 1, TASK)).await;
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn orchctl_runs_a_command_in_a_container_and_sees_what_it_uses() {
    let cluster = Cluster::with_agents(1).await;
    start(
        &cluster,
        &cluster.container_job("busy", 1, "dd if=/dev/zero of=/dev/shm/held bs=1M count=20; sleep 900"),
    )
    .await;
    std::fs::write(cluster.sandbox.path("input"), "typed\n").unwrap();
    let mut command = cluster.orchctl_command(&[
        "exec",
        "busy",
        "-i",
        "--",
        "sh",
        "-c",
        "cat; echo $ORCH_JOB >&2; exit 3",
    ]);
    command.stdin(std::fs::File::open(cluster.sandbox.path("input")).unwrap());
    let output = tokio::time::timeout(PATIENCE, tokio::process::Command::from(command).output())
        .await
        .unwrap()
        .unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"typed\n"[..]));
    assert!(output.stderr.starts_with(b"busy\n"));
    until("its memory shows", async || {
        let table = cluster.orchctl(&["top", "allocations"]).await;
        let mut sizes = table
            .split_whitespace()
            .filter_map(|word| word.parse::<orch_api::Bytes>().ok());
        sizes.any(|size| (20 << 20..30 << 20).contains(&size.0))
    })
    .await;
}
