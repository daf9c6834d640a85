//! Copies of a data folder, twins of a name, and the same machine coming back.

use std::process::Command;

use orch_api::{AgentLocation, Event, Job, Node, NodePhase, ObjectKey, Uid};

use crate::harness::*;

const NAME: &str = "node-0";
const SHORT_TTL: &[&str] = &["server", "--heartbeat-ttl", "4s"];

fn exclusive(cluster: &Cluster) -> Job {
    let mut job = cluster.sleeper("db", 1);
    job.spec.groups[0].exclusive = Some(true);
    job
}

/// `command` ends with the program. The agent has the first node's name, and begins with this server.
fn spawn_with(cluster: &Cluster, mut command: Command, log: &str, folder: &str, server: usize) -> Process {
    let server = &cluster.servers[server];
    command.args([
        "agent",
        "--server",
        &server.url().to_string(),
        "--token-file",
        &server.file("join-token"),
    ]);
    command.args([
        "--name",
        NAME,
        "--data-dir",
        &cluster.sandbox.path(folder),
        "--docker",
        "off",
    ]);
    Process::spawn(&cluster.sandbox, Site::Loopback, log, command)
}

fn spawn(cluster: &Cluster, log: &str, folder: &str, server: usize) -> Process {
    spawn_with(cluster, cluster.sandbox.command(ORCH), log, folder, server)
}

async fn holder(cluster: &Cluster) -> (Uid, AgentLocation) {
    eventually("the node has an agent", async || {
        let node: Node = cluster.admin.get(&ObjectKey::global(NAME)).await.ok()?;
        Some((node.metadata.uid, *node.status.agent_location?))
    })
    .await
}

#[tokio::test]
async fn a_copy_of_a_data_folder_is_refused_through_restarts_and_a_restore() {
    let mut cluster = Cluster::with_agents(1).await;
    let original = holder(&cluster).await;
    cluster.agents[0].terminate().await;
    let mut copy = cluster.sandbox.command("cp");
    copy.args(["-a", &cluster.sandbox.path(NAME), &cluster.sandbox.path("clone")]);
    run(copy).await.unwrap();
    // The copy comes first, while nobody speaks for the node.
    let clone = spawn(&cluster, "clone", "clone", 0);
    clone.prints("is in use by another agent").await;
    cluster.agents[0].start();
    let task = cluster.launch(&exclusive(&cluster)).await;
    let events: Vec<Event> = cluster.all("reason=SecondAgent").await;
    assert!(
        matches!(&events[..], [event] if event.message.contains(&cluster.sandbox.path("clone"))),
        "{events:?}"
    );

    let file = cluster.save_snapshot("backup").await;
    cluster.servers[0].process.kill();
    cluster.start_servers().await;
    cluster.restore_snapshot(&file).await;
    cluster.node_turns(NAME, NodePhase::Ready).await;
    throughout(seconds(2), async || assert_eq!(holder(&cluster).await, original)).await;
    assert_eq!((cluster.running("db", 1).await, cluster.starts("db")), (task, 1));
}

#[tokio::test]
async fn a_twin_gets_a_name_with_exclusive_work_only_after_a_fence_and_the_first_then_ends_that_work() {
    let mut cluster = Cluster::start(Plan::embedded(SHORT_TTL)).await;
    cluster.add_agent().await;
    let task = *cluster.launch(&exclusive(&cluster)).await.first().unwrap();
    let original = holder(&cluster).await;
    cluster.agents[0].kill();
    let twin = spawn(&cluster, "twin", "twin", 0);
    twin.prints("orchctl node fence node-0").await;
    throughout(seconds(5), async || {
        assert_eq!((holder(&cluster).await, cluster.starts("db")), (original.clone(), 1))
    })
    .await;

    cluster.orchctl(&["node", "fence", NAME]).await;
    until("the twin has the name", async || holder(&cluster).await.0 != original.0).await;
    assert!(is_alive(task));
    cluster.agents[0].start();
    until("the first has ended its work", async || !is_alive(task)).await;
    cluster.agents[0].prints("is in use by another agent").await;
    cluster.running("db", 1).await;
    assert_eq!(holder(&cluster).await.1.data_dir, cluster.sandbox.path("twin"));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_wiped_folder_gets_its_node_back_once_no_server_reaches_the_old_agent() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    let (uid, agent_location) = holder(&cluster).await;
    std::fs::rename(cluster.sandbox.path(NAME), cluster.sandbox.path("gone")).unwrap();
    let fresh = spawn(&cluster, "fresh", NAME, 1);
    fresh.prints("is in use by another agent").await;
    assert_eq!(holder(&cluster).await.1, agent_location);

    cluster.agents[0].kill();
    until("the new agent speaks for the node", async || {
        holder(&cluster).await.1 != agent_location
    })
    .await;
    cluster.launch(&exclusive(&cluster)).await;
    assert_eq!(holder(&cluster).await.0, uid);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_reboot_is_neither_refused_nor_held_up() {
    // Under this TTL, nothing that waits for the node's silence would happen in time.
    let cluster = Cluster::start(Plan::embedded(&["server", "--heartbeat-ttl", "1h"])).await;
    let mut own_host = cluster.sandbox.command("unshare");
    own_host.args(["--pid", "--fork", "--mount-proc", "--kill-child", ORCH]);
    let mut agent = spawn_with(&cluster, own_host, NAME, NAME, 0);
    let task = *cluster.launch(&exclusive(&cluster)).await.first().unwrap();
    let (uid, agent_location) = holder(&cluster).await;
    // The kernel would otherwise give the next namespace the same number.
    let _old_boot = std::fs::File::open(format!("/proc/{task}/ns/pid")).unwrap();
    let earlier = cluster
        .sandbox
        .processes()
        .into_iter()
        .filter(|pid| *pid != cluster.servers[0].process.pid());
    let earlier = Vec::from_iter(earlier);
    agent.kill();
    until("the machine is off", async || !earlier.iter().any(|pid| is_alive(*pid))).await;

    agent.start();
    until("the task is back", async || cluster.starts("db") == 2).await;
    let (later_uid, later_location) = holder(&cluster).await;
    assert!(later_uid == uid && later_location.id != agent_location.id);
    assert!(!agent.output().contains("cannot enrol"), "{}", agent.output());
}

#[tokio::test]
async fn the_agent_of_a_deleted_node_enrols_again_before_a_waiting_twin() {
    let cluster = Cluster::with_agents(1).await;
    let task = cluster.launch(&exclusive(&cluster)).await;
    let (uid, agent_location) = holder(&cluster).await;
    let twin = spawn(&cluster, "twin", "twin", 0);
    twin.prints("is in use by another agent").await;
    cluster.admin.delete::<Node>(&ObjectKey::global(NAME)).await.unwrap();
    until("there is a new node", async || holder(&cluster).await.0 != uid).await;
    assert_eq!(holder(&cluster).await.1, agent_location);
    assert_eq!(cluster.running("db", 1).await, task);
}
