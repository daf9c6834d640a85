//! Tasks that take all they can, and what is left when many have come and gone.

use std::collections::BTreeSet;
use std::fs;

use orch_api::Job;
use serde_json::json;

use super::*;

/// It would stop at a few hundred processes even if no limit held.
const FORKS: &str = "grow() { if [ $1 -gt 0 ]; then (grow $(($1 - 1))) & (grow $(($1 - 1))) & fi; \
    exec setsid sleep 900; }; (for n in $(seq 100); do sleep 900 & done) & (grow 7) & exec sleep 900";
const HOG: &str = "exec dd if=/dev/zero of=/dev/null bs=300M count=1";

fn entries(folder: &str) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[tokio::test]
#[ignore = "needs root"]
async fn endless_forks_a_memory_hog_and_a_log_flood_harm_nobody_else() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--max-task-pids", "64"]).await;
    cluster.launch(&cluster.sleeper("steady", 1)).await;
    let before = (cluster.snapshot("steady").await, cluster.node_states().await);

    let forks = start(&cluster, &cluster.job("forks", 1, FORKS)).await;
    let cgroups = cgroups_of(&forks.status.tasks[0].pid.into_iter().collect());
    let read = |name| {
        cgroups
            .iter()
            .find_map(|cgroup| fs::read_to_string(cgroup.join(name)).ok())
            .unwrap()
    };
    until("forks are refused", async || !read("pids.events").starts_with("max 0")).await;
    assert!(read("pids.current").trim().parse::<u32>().unwrap() <= 64);
    let logs = json!({"logs": {"maxFiles": 2, "maxFileSize": "1Mi"}});
    let flood = cluster.job(
        "flood",
        1,
        "yes a line that says nothing | head -c 100M; echo; echo done; exec sleep 900",
    );
    let flood = start(&cluster, &amend(flood, json!({}), logs)).await;

    let failure = failure_of(&cluster, cluster.job("hog", 1, HOG)).await;
    assert!(failure.contains("memory"), "{failure}");
    let roomy = amend(
        cluster.job("roomy", 1, HOG),
        json!({}),
        json!({"resources": {"memoryMax": "400Mi"}}),
    );
    output_of(&cluster, roomy).await;
    assert_eq!(
        output_of(&cluster, cluster.job("quiet", 1, "echo heard")).await,
        "heard\n"
    );

    until("the flood is over", async || {
        run(cluster.orchctl_command(&["logs", "flood", "--tail", "1"]))
            .await
            .is_ok_and(|line| line == "done\n")
    })
    .await;
    let files = fs::read_dir(
        cluster
            .sandbox
            .path(&format!("node-0/allocations/{}/logs/main", flood.metadata.uid)),
    );
    assert!(
        files
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
            <= 2 << 20
    );
    let members: Vec<u32> = read("cgroup.procs").lines().map(|pid| pid.parse().unwrap()).collect();
    // A shell that cannot fork gives up, so fewer than the limit remain.
    assert!(members.len() > 2);
    stop(&cluster, "forks").await;
    assert!(!members.into_iter().any(is_alive) && !cgroups.iter().any(|cgroup| cgroup.exists()));
    assert_eq!((cluster.snapshot("steady").await, cluster.node_states().await), before);
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_has_the_same_limits() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--max-task-pids", "64"]).await;
    let failure = failure_of(&cluster, cluster.container_job("hog", 1, HOG)).await;
    assert!(failure.contains("memory"), "{failure}");
    let forks = cluster.container_job(
        "forks",
        1,
        "(for n in $(seq 100); do sleep 900 & done) 2>&1 | head -n 1 & sleep 2",
    );
    let log = output_of(&cluster, forks).await;
    assert!(log.contains("can't fork"), "{log}");
}

async fn allocations_leave_nothing_behind(rounds: usize, count: u32) {
    let mut cluster = Cluster::with_agents(0).await;
    let volume = cluster.sandbox.path("volume");
    fs::create_dir(&volume).unwrap();
    cluster.add_agent_with(&["--allow-host-path", &volume]).await;
    let data = cluster.sandbox.path("node-0");
    let group = json!({"volumes": [{"name": "data", "hostPath": volume, "readOnly": true}]});
    let task = json!({
        "resources": {"cpu": "10m", "memory": "16Mi"},
        "mounts": [{"volume": "data", "path": "data"}],
        "templates": [{"destination": "secrets/key", "data": "hidden"}],
    });
    let come_and_go = async |name: &str, count| {
        let job = amend(
            cluster.job(name, count, "setsid tail -f /dev/null & exec sleep 900"),
            group.clone(),
            task.clone(),
        );
        let cgroups = cgroups_of(&cluster.launch(&job).await);
        assert!(cgroups.len() >= count as usize);
        cluster.admin.delete::<Job>(&key(name)).await.unwrap();
        until("their folders are gone", async || {
            entries(&format!("{data}/allocations")) == 0
        })
        .await;
        assert_eq!(cgroups.iter().find(|cgroup| cgroup.exists()), None);
    };
    come_and_go("first", 1).await;
    let processes = cluster.sandbox.processes();
    let others = BTreeSet::from([cluster.servers[0].process.pid()]);
    let descriptors = || {
        processes
            .difference(&others)
            .map(|pid| entries(&format!("/proc/{pid}/fd")))
            .sum::<usize>()
    };
    let idle = descriptors();
    for round in 0..rounds {
        come_and_go(&format!("round-{round}"), count).await;
    }
    assert_eq!(cluster.sandbox.processes(), processes);
    until("the descriptors are closed", async || descriptors() <= idle).await;
    assert_eq!(cluster.sandbox.mounts(), [""; 0]);
    let mut users = fs::read_dir("/run/orch/users")
        .unwrap()
        .flat_map(|claim| fs::read_link(claim?.path()));
    assert_eq!(users.find(|folder| folder.starts_with(&data)), None);
}

mod brief {
    #[tokio::test]
    #[ignore = "needs root"]
    async fn forty_allocations_leave_nothing_behind() {
        super::allocations_leave_nothing_behind(2, 20).await;
    }
}

mod full {
    #[tokio::test]
    #[ignore = "needs root"]
    async fn a_thousand_allocations_leave_nothing_behind() {
        super::allocations_leave_nothing_behind(5, 200).await;
    }
}
