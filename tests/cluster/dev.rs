//! `orch dev`, as the README shows it, and the example manifests.

use std::os::unix::process::CommandExt;

use orch_api::{ConditionType, Job, JobType, Node};
use rustix::process::{Pid, kill_process_group};

use crate::harness::*;

const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests");
const HELLO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/hello.yaml");

async fn orchctl(sandbox: &Sandbox, arguments: &[&str]) -> Result<String, String> {
    let mut command = sandbox.command(ORCHCTL);
    command.args(arguments);
    run(command).await
}

/// Starts `orch dev` as a terminal would, in a process group of its own, and waits for the example's first line.
async fn start_hello(sandbox: &Sandbox, name: &str, listen: &str) -> (Process, String) {
    let mut command = sandbox.command(ORCH);
    command
        .args([
            "dev",
            "-f",
            HELLO,
            "--data-dir",
            &sandbox.path("data"),
            "--listen",
            listen,
        ])
        .process_group(0);
    let dev = Process::spawn(sandbox, Site::Loopback, name, command);
    dev.prints("orchctl get nodes").await;
    orchctl(sandbox, &["wait", "job/hello", "--for=condition=Ready"])
        .await
        .unwrap();
    let first_line = eventually("the example has output", async || {
        Some(
            orchctl(sandbox, &["logs", "hello"])
                .await
                .ok()?
                .lines()
                .next()?
                .to_owned(),
        )
    });
    (dev, first_line.await)
}

async fn press_control_c(dev: &mut Process) {
    kill_process_group(Pid::from_raw(dev.pid().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(dev.exit().await.success());
}

async fn the_only<R: orch_api::Resource>(sandbox: &Sandbox) -> R {
    let printed = orchctl(sandbox, &["get", R::INFO.plural, "-o", "json"]).await.unwrap();
    let mut list: orch_client::List<R> = serde_json::from_str(&printed).unwrap();
    assert_eq!(list.items.len(), 1, "{printed}");
    list.items.remove(0)
}

fn free_address() -> String {
    Site::Loopback.listen_address(API_PORT).to_string()
}

#[tokio::test]
async fn it_shows_the_example_running_and_control_c_leaves_no_process() {
    let sandbox = Sandbox::new();
    let (mut dev, first_line) = start_hello(&sandbox, "dev", &free_address()).await;
    let node: Node = the_only(&sandbox).await;
    for shown in [node.metadata.name.as_str(), "hello", "running", &first_line] {
        dev.prints(shown).await;
    }
    assert!(orchctl(&sandbox, &["get", "nodes"]).await.unwrap().contains("Ready"));
    assert!(!std::fs::exists(sandbox.path("home/.kube")).unwrap());

    let processes = sandbox.processes();
    assert!(
        processes.len() >= 3,
        "expected orch, a supervisor and a task: {processes:?}"
    );
    press_control_c(&mut dev).await;
    assert_eq!(
        processes
            .into_iter()
            .chain(sandbox.processes())
            .find(|pid| is_alive(*pid)),
        None
    );
}

#[tokio::test]
async fn killing_it_leaves_no_process() {
    let sandbox = Sandbox::new();
    let (mut dev, _) = start_hello(&sandbox, "dev", &free_address()).await;
    let processes = sandbox.processes();
    dev.kill();
    until("its processes are gone", async || {
        !processes.iter().any(|pid| is_alive(*pid))
    })
    .await;
    assert!(sandbox.processes().is_empty());
}

#[tokio::test]
async fn a_second_run_finds_the_same_state() {
    let sandbox = Sandbox::new();
    let listen = free_address();
    let mut identities = Vec::new();
    for name in ["first", "second"] {
        let (mut dev, first_line) = start_hello(&sandbox, name, &listen).await;
        dev.prints(&first_line).await;
        let job = the_only::<Job>(&sandbox).await.metadata;
        let node = the_only::<Node>(&sandbox).await.metadata;
        identities.push((job.uid, job.generation, node.uid));
        press_control_c(&mut dev).await;
    }
    assert_eq!(identities[0], identities[1]);
}

#[tokio::test]
async fn a_busy_port_and_a_locked_folder_get_one_line() {
    let sandbox = Sandbox::new();
    let busy = free_address();
    let (mut dev, _) = start_hello(&sandbox, "dev", &busy).await;
    let locked = sandbox.path("data");
    for (data_dir, listen, culprit) in [
        (&sandbox.path("other"), &busy, &busy),
        (&locked, &free_address(), &locked),
    ] {
        let mut command = sandbox.command(ORCH);
        command.args(["dev", "--data-dir", data_dir, "--listen", listen]);
        let complaint = run(command).await.unwrap_err();
        assert!(
            complaint.lines().count() == 1 && complaint.contains(culprit),
            "{complaint}"
        );
    }
    assert!(dev.is_running());
    orchctl(&sandbox, &["get", "job", "hello"])
        .await
        .expect("the failed runs spoiled the user's kubeconfig");
}

#[tokio::test]
async fn every_example_and_the_starter_job_becomes_ready_or_complete() {
    let cluster = Cluster::with_agents(2).await;
    let starter = cluster.sandbox.path("starter.yaml");
    std::fs::write(&starter, cluster.orchctl(&["init"]).await).unwrap();
    let examples = std::fs::read_dir(MANIFESTS)
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    // Those in `containers/` need Docker, and have tests of their own.
    for file in examples.filter(|path| path.ends_with(".yaml")).chain([starter]) {
        cluster.orchctl(&["apply", "-f", &file]).await;
        until(&format!("the jobs of {file} are ready or complete"), async || {
            let jobs: Vec<Job> = cluster.all("").await;
            assert!(!jobs.is_empty(), "{file} has no job");
            jobs.iter().all(
                |Job {
                     metadata, spec, status, ..
                 }| {
                    let goal = if spec.r#type == JobType::Batch {
                        ConditionType::Complete
                    } else {
                        ConditionType::Ready
                    };
                    status.observed_generation == metadata.generation && status.conditions.is_true(goal)
                },
            )
        })
        .await;
    }
}

#[tokio::test]
async fn orchctl_goes_on_working_once_the_administrator_is_revoked() {
    let sandbox = Sandbox::new();
    let (mut dev, _) = start_hello(&sandbox, "dev", "127.0.0.1:0").await;
    let revoke = ["credentials", "revoke", "admin"];
    until("it is revoked", async || orchctl(&sandbox, &revoke).await.is_ok()).await;
    until("orchctl works again", async || {
        orchctl(&sandbox, &["get", "jobs"]).await.is_ok()
    })
    .await;
    dev.terminate().await;
}
