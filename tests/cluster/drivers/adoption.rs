//! Tasks outlast their agent, and containers a silence of Docker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orch_api::{Lifecycle, Node, TaskStatus, Text};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinHandle, JoinSet};

use super::*;

/// Prints rising numbers on both streams.
const COUNT: &str =
    "n=0; while sleep 0.5; do for i in 1 2 3; do n=$((n + 1)); echo out $n; echo err $n >&2; done; done";

async fn tasks(cluster: &Cluster) -> BTreeMap<Text, TaskStatus> {
    let running = cluster
        .all::<Allocation>("")
        .await
        .into_iter()
        .filter(|found| found.status.phase == Phase::Running);
    running
        .map(|mut allocation| (allocation.metadata.name, allocation.status.tasks.remove(0)))
        .collect()
}

/// How far the log counts. It must have each number once.
async fn counted(cluster: &Cluster, allocation: &str) -> usize {
    let log = cluster.orchctl(&["logs", allocation]).await;
    let counts = ["out ", "err "].map(|stream| {
        let numbers: Vec<usize> = log
            .lines()
            .filter_map(|line| line.strip_prefix(stream)?.parse().ok())
            .collect();
        assert!(numbers.iter().copied().eq(1..=numbers.len()), "{allocation}: {log}");
        numbers.len()
    });
    assert_eq!(counts[0] + counts[1], log.lines().count(), "{allocation}: {log}");
    counts[0].min(counts[1])
}

async fn a_killed_agent_changes_nothing(each: u32) {
    let mut cluster = Cluster::with_agents(1).await;
    let small = json!({"resources": {"cpu": "50m", "memory": "32Mi"}});
    for job in [
        cluster.job("process", each, COUNT),
        cluster.container_job("container", each, COUNT),
    ] {
        cluster
            .admin
            .create(&amend(job, json!({}), small.clone()))
            .await
            .unwrap();
    }
    for running in 1..=2 * each as usize {
        until("one more runs", async || tasks(&cluster).await.len() >= running).await;
    }
    let before = tasks(&cluster).await;
    let containers = cluster.sandbox.containers();
    let ending = "echo before; until [ -e /alloc/cue ]; do sleep 0.1; done; echo after; exit 3";
    let once = json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}});
    let mut ending = amend(cluster.container_job("ending", 1, ending), once, json!({}));
    ending.spec.r#type = JobType::Batch;
    let ending = start(&cluster, &ending).await;

    cluster.agents[0].kill();
    let cue = format!("node-0/allocations/{}/alloc/cue", ending.metadata.uid);
    std::fs::write(cluster.sandbox.path(&cue), "").unwrap();
    cluster
        .sandbox
        .docker(&["wait", &ending.status.tasks[0].container])
        .unwrap();
    // The same name and a data folder of its own make another agent.
    let [stray, foreign] = ["node-0", "elsewhere"].map(|folder| {
        let uid = orch_api::Uid::random();
        let labels = [
            "--label=orch.dev/node=node-0".into(),
            format!("--label=orch.dev/data-dir={}", cluster.sandbox.path(folder)),
            format!("--label=orch.dev/allocation-uid={uid}"),
            format!("--name=orch-{uid}.main.0"),
            cluster.sandbox.busybox(),
        ];
        let run = ["run", "--detach", "--network=none"]
            .into_iter()
            .chain(labels.iter().map(String::as_str));
        cluster.sandbox.docker(&run.collect::<Vec<_>>()).unwrap()
    });
    assert!(cluster.sandbox.containers().contains(&stray));
    cluster.agents[0].start();

    until("the exit is collected", async || {
        cluster.phases("ending").await == [Phase::Failed]
    })
    .await;
    assert_eq!(
        cluster.allocations("ending").await[0].status.tasks[0].exit_code,
        Some(3)
    );
    assert_eq!(cluster.orchctl(&["logs", "ending"]).await, "before\nafter\n");
    let expected = containers.into_iter().chain([foreign]).collect();
    until("the stray and the ended one are removed", async || {
        cluster.sandbox.containers() == expected
    })
    .await;
    let mut seen = BTreeMap::new();
    for name in before.keys() {
        seen.insert(name, counted(&cluster, name).await);
    }
    for (name, count) in seen {
        until("its log goes on", async || counted(&cluster, name).await > count).await;
    }
    assert_eq!(tasks(&cluster).await, before);
    assert!(before.values().all(|task| task.pid.is_some_and(is_alive)));
}

mod brief {
    #[tokio::test]
    #[ignore = "needs Docker and busybox-static"]
    async fn a_killed_agent_changes_none_of_six_tasks_and_loses_no_line() {
        super::a_killed_agent_changes_nothing(3).await;
    }
}

mod full {
    #[tokio::test]
    #[ignore = "needs Docker and busybox-static"]
    async fn a_killed_agent_changes_none_of_fifty_tasks_and_loses_no_line() {
        super::a_killed_agent_changes_nothing(25).await;
    }
}

/// Passes connections on to the engine. Aborting it cuts them all. With `swallowed`, it counts each start of a
/// container there, and keeps back the answer.
fn relay(socket: &str, swallowed: Option<Arc<AtomicUsize>>) -> JoinHandle<()> {
    let _ = std::fs::remove_file(socket);
    let listener = UnixListener::bind(socket).unwrap();
    tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((agent, _)) = listener.accept().await {
            let swallowed = swallowed.clone();
            connections.spawn(async move {
                let mut agent = BufReader::new(agent);
                let mut engine = UnixStream::connect("/var/run/docker.sock").await?;
                let mut request = String::new();
                agent.read_line(&mut request).await?;
                engine.write_all(request.as_bytes()).await?;
                let (Some(count), true) = (swallowed, request.contains("/start")) else {
                    return tokio::io::copy_bidirectional(&mut agent, &mut engine).await.map(drop);
                };
                count.fetch_add(1, Ordering::Relaxed);
                tokio::io::copy(&mut agent, &mut engine).await.map(drop)
            });
        }
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Docker and busybox-static"]
async fn fifteen_seconds_without_docker_harm_nothing() {
    let mut cluster = Cluster::with_agents(0).await;
    let socket = cluster.sandbox.path("docker.sock");
    let engine = relay(&socket, None);
    cluster.add_agent_with(&["--docker", &socket]).await;
    // It cannot be run while Docker is away, which is no failure of the task's.
    let restart = json!({"failures": 3, "grace": "0s"});
    let check = json!({"name": "alive", "command": ["true"], "interval": "1s", "timeout": "30s", "restart": restart});
    let steady = amend(
        cluster.container_job("steady", 1, COUNT),
        json!({"checks": [check]}),
        json!({}),
    );
    let name = start(&cluster, &steady).await.metadata.name;
    let is_ready = async || cluster.allocations("steady").await[0].status.ready;
    until("its check passes", is_ready).await;
    until("it has output", async || counted(&cluster, &name).await > 0).await;
    let before = tasks(&cluster).await;

    engine.abort();
    assert!(engine.await.is_err());
    cluster
        .admin
        .create(&cluster.container_job("late", 1, "sleep 900"))
        .await
        .unwrap();
    for restarts_the_agent in [true, false] {
        throughout(seconds(8), async || {
            assert_eq!(cluster.all::<Node>("").await[0].status.drivers, ["process", "docker"]);
            assert_eq!(tasks(&cluster).await, before);
            assert!(cluster.allocations("steady").await[0].status.ready);
        })
        .await;
        if restarts_the_agent {
            cluster.agents[0].kill();
            cluster.agents[0].start();
        }
    }
    let count = counted(&cluster, &name).await;
    let _engine = relay(&socket, None);
    until("the log has caught up", async || {
        counted(&cluster, &name).await > count + 50
    })
    .await;
    until("the late one runs", async || {
        cluster.phases("late").await == [Phase::Running]
    })
    .await;
    assert_eq!(cluster.allocations("late").await[0].status.tasks[0].restarts, 0);
    assert_eq!(tasks(&cluster).await[&name], before[&name]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Docker and busybox-static"]
async fn a_start_that_docker_leaves_unanswered_keeps_nothing_from_ending() {
    let mut cluster = Cluster::with_agents(0).await;
    let socket = cluster.sandbox.path("docker.sock");
    let swallowed = Arc::new(AtomicUsize::new(0));
    let _engine = relay(&socket, Some(swallowed.clone()));
    cluster.add_agent_with(&["--docker", &socket]).await;
    let job = |name| {
        let mut job = cluster.container_job(name, 1, "sleep 900");
        let mut sidecar = cluster
            .job(name, 1, "exec sleep 900")
            .spec
            .groups
            .remove(0)
            .tasks
            .remove(0);
        sidecar.name = "beside".into();
        sidecar.lifecycle = Some(Lifecycle::Sidecar);
        job.spec.groups[0].tasks.push(sidecar);
        job
    };
    let mut stopped = job("stopped");
    let mut last = cluster
        .job("stopped", 1, "exec sleep 900")
        .spec
        .groups
        .remove(0)
        .tasks
        .remove(0);
    last.name = "last".into();
    last.lifecycle = Some(Lifecycle::Poststop);
    stopped.spec.groups[0].tasks.push(last);
    cluster.admin.create(&stopped).await.unwrap();
    until("its start is swallowed", async || {
        swallowed.load(Ordering::Relaxed) == 1
    })
    .await;
    let late = amend(job("late"), json!({"timeout": "8s"}), json!({}));
    cluster
        .admin
        .patch::<Job>(&key("stopped"), &json!({"spec": {"stopped": true}}))
        .await
        .unwrap();
    let is_cleaning_up = async || {
        cluster.allocations("stopped").await[0]
            .status
            .tasks
            .iter()
            .any(|task| task.name == "last" && task.pid.is_some())
    };
    let (failure, ()) = tokio::join!(
        failure_of(&cluster, late),
        until("its poststop task runs", is_cleaning_up)
    );
    assert!(failure.contains("longer than its timeout"), "{failure}");
    assert_eq!(cluster.sandbox.containers().len(), 0);
}
