//! A cluster is lost with all its data, and is rebuilt from a snapshot and the root key.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use orch_api::{Allocation, Binary, EnvSource, Job, Member, Phase, Secret};

use crate::harness::*;

const JOB: &str = "steady";
const COUNT: u32 = 6;
const PASSWORD: &str = "swordfish";

/// Three agents with two tasks each, which have a secret in their environment.
async fn cluster_at_work(plan: Plan) -> Cluster {
    let mut cluster = Cluster::start(plan).await;
    for _ in 0..3 {
        cluster.add_agent().await;
    }
    let data = [("PASSWORD".into(), Binary(PASSWORD.into()))].into();
    cluster
        .admin
        .create(&Secret {
            metadata: named("login"),
            data,
            ..Secret::default()
        })
        .await
        .unwrap();
    let mut job = cluster.sleeper(JOB, COUNT);
    job.spec.groups[0].tasks[0].env_from = vec![EnvSource {
        secret: "login".into(),
        ..EnvSource::default()
    }];
    cluster.launch(&job).await;
    cluster
}

/// Waits for the job, and returns its processes. The agents in `live` must have run throughout.
async fn recovery(cluster: &mut Cluster, began: Instant, live: std::ops::Range<usize>) -> BTreeSet<u32> {
    let processes = cluster.running(JOB, COUNT).await;
    report("the job runs, from the restore", began.elapsed(), seconds(30));
    let mut spread = BTreeMap::<_, u32>::new();
    for allocation in cluster
        .all::<Allocation>(&format!("spec.job={JOB},status.phase=Running"))
        .await
    {
        *spread.entry(allocation.spec.node_name.to_string()).or_default() += 1;
    }
    assert_eq!(
        spread,
        cluster.agents[live.clone()]
            .iter()
            .map(|agent| (agent.name.clone(), 2))
            .collect()
    );
    assert!(cluster.agents[live].iter_mut().all(Process::is_running));
    assert_eq!(
        cluster.admin.get::<Secret>(&key("login")).await.unwrap().data["PASSWORD"].0,
        PASSWORD.as_bytes()
    );
    for pid in &processes {
        let environment = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
        assert!(
            environment
                .split('\0')
                .any(|variable| variable == format!("PASSWORD={PASSWORD}")),
            "no secret"
        );
    }
    // The join token of the cluster restored into still works.
    cluster.add_agent().await;
    processes
}

/// Every machine is lost. The new ones have joined the empty cluster by the time of the restore.
async fn total_loss(plan: Plan, reuse_names: bool) {
    let mut cluster = cluster_at_work(plan).await;
    let file = cluster.save_snapshot("backup").await;
    let old_members = cluster.all::<Member>("").await;
    cluster.lose_servers();
    cluster.lose_machines().await;
    cluster.replace_etcd(None).await;
    cluster.start_servers().await;
    for index in 0..3 {
        if reuse_names {
            cluster.agents[index].start();
            cluster
                .node_turns(&cluster.agents[index].name, orch_api::NodePhase::Ready)
                .await;
        } else {
            cluster.add_agent().await;
        }
    }

    let began = Instant::now();
    cluster.restore_snapshot(&file).await;
    let members = cluster.all::<Member>("").await;
    assert!(
        members
            .iter()
            .all(|member| old_members.iter().all(|old| old.metadata.name != member.metadata.name))
    );
    until("the first task has started", async || {
        // In this order, so that a task which starts in between proves nothing false.
        let job = cluster.admin.get::<Job>(&key(JOB)).await.unwrap();
        let phases = cluster.phases(JOB).await;
        let has_started = cluster.starts(JOB) > COUNT as usize || !cluster.processes(JOB).is_empty();
        let claims_nothing = job.status.running == 0 && !phases.contains(&Phase::Running);
        let is_placed = has_started || phases.len() > COUNT as usize;
        assert!(
            claims_nothing || is_placed,
            "shown as running before any was placed: {phases:?}"
        );
        has_started
    })
    .await;
    recovery(&mut cluster, began, if reuse_names { 0..3 } else { 3..6 }).await;
    assert_eq!(cluster.starts(JOB), 2 * COUNT as usize);
}

/// Only the control plane is lost or moved, so no task may notice.
async fn with_the_old_agents(plan: Plan, rebuild: impl AsyncFnOnce(&mut Cluster)) {
    let mut cluster = cluster_at_work(plan).await;
    let file = cluster.save_snapshot("backup").await;
    let before = cluster.processes(JOB);
    cluster.lose_servers();
    rebuild(&mut cluster).await;
    for agent in &cluster.agents {
        cluster.node_turns(&agent.name, orch_api::NodePhase::Ready).await;
    }
    let began = Instant::now();
    cluster.restore_snapshot(&file).await;
    assert_eq!(recovery(&mut cluster, began, 0..3).await, before);
    assert_eq!(
        (cluster.starts(JOB), cluster.allocations(JOB).await.len()),
        (COUNT as usize, COUNT as usize)
    );
}

async fn raw_etcd_restore() {
    let mut cluster = cluster_at_work(Plan::on_etcd(&["server"], 3)).await;
    let backup = cluster.save_etcd().await;
    let before = cluster.processes(JOB);
    cluster.launch(&cluster.sleeper("later", 3)).await;
    let began = Instant::now();
    cluster.replace_etcd(Some(&backup)).await;
    eventually("the restore is noticed", async || cluster.last_restore().await).await;
    assert_eq!(recovery(&mut cluster, began, 0..3).await, before);
    until("work that etcd has forgotten is stopped", async || {
        cluster.processes("later").is_empty()
    })
    .await;
    assert_eq!((cluster.processes(JOB), cluster.starts(JOB)), (before, COUNT as usize));
}

mod brief {
    use super::*;

    #[tokio::test]
    async fn reused_names_on_the_embedded_store() {
        total_loss(Plan::embedded(&["server"]), true).await;
    }
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs etcd"]
    async fn reused_names() {
        total_loss(Plan::on_etcd(&["server"], 3), true).await;
    }

    #[tokio::test]
    #[ignore = "needs etcd"]
    async fn new_names() {
        total_loss(Plan::on_etcd(&["server"], 3), false).await;
    }

    #[tokio::test]
    #[ignore = "needs etcd"]
    async fn old_agents_still_running() {
        with_the_old_agents(Plan::on_etcd(&["server"], 3), async |cluster| {
            cluster.replace_etcd(None).await;
            cluster.start_servers().await;
        })
        .await;
    }

    #[tokio::test]
    #[ignore = "needs etcd"]
    async fn embedded_to_etcd() {
        with_the_old_agents(Plan::embedded(&["server"]), Cluster::move_to_etcd).await;
    }

    #[tokio::test]
    #[ignore = "needs etcd"]
    async fn etcd_itself() {
        raw_etcd_restore().await;
    }
}
