//! Standby controllers, and clients with a choice of servers.

use std::time::Instant;

use futures::future::join_all;
use orch_api::{ControllerName, Event, Kind, Member, ObjectKey, Reason, Role};
use orch_client::{ClientError, Request};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::harness::*;

#[tokio::test]
async fn a_standby_takes_over_soon_after_a_crash_and_at_once_after_a_clean_exit() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let spawn = |name| cluster.spawn_controller(ControllerName::Scheduler, name, &[]);
    let leads = async |process: &Process| {
        let leader = async || cluster.leader_of(ControllerName::Scheduler).await.spec.pid;
        until(&format!("{} leads", process.name), async || {
            leader().await == process.pid()
        })
        .await;
    };
    let mut leader = spawn("first");
    leads(&leader).await;

    for (name, signal, limit) in [
        ("SIGKILL", Signal::KILL, seconds(5)),
        ("SIGTERM", Signal::TERM, seconds(1)),
    ] {
        let standby = spawn(name);
        let has_joined = |member: &Member| member.spec.pid == standby.pid();
        until("the standby has joined", async || {
            cluster.all("").await.iter().any(has_joined)
        })
        .await;
        assert_eq!(
            cluster.leader_of(ControllerName::Scheduler).await.spec.pid,
            leader.pid()
        );
        let began = Instant::now();
        leader.signal(signal);
        leads(&standby).await;
        report(&format!("takeover after {name}"), began.elapsed(), limit);
        leader = standby;
    }

    cluster.admin.create(&cluster.sleeper("late", 0)).await.unwrap();
    cluster.running("late", 0).await;
}

#[tokio::test]
async fn a_scheduler_on_trial_takes_the_lead_and_is_ready_only_once_it_has_written() {
    let cluster = Cluster::with_agents(0).await;
    cluster.launch(&cluster.sleeper("settled", 0)).await;
    let name = ObjectKey::global("scheduler");
    let role: Role = cluster.admin.get(&name).await.unwrap();
    let mut read_only = role.clone();
    read_only
        .rules
        .retain(|rule| !rule.resources.iter().any(|resource| resource == "jobs/status"));
    let metadata = cluster.admin.update(&read_only).await.unwrap().metadata;

    let address = Site::Loopback.listen_address(API_PORT);
    let new = cluster.spawn_controller(
        ControllerName::Scheduler,
        "new",
        &["--trial", "--listen", &address.to_string()],
    );
    let probe = async || Some(http_get(TcpStream::connect(address).await.ok()?, "/readyz").await);
    until("its write is refused", async || {
        let (code, answer) = probe().await.unwrap_or_default();
        assert_ne!(code, 200);
        answer.contains("jobs/status")
    })
    .await;
    assert_eq!(cluster.leader_of(ControllerName::Scheduler).await.spec.pid, new.pid());
    cluster.admin.update(&Role { metadata, ..role }).await.unwrap();
    until("it is ready", async || probe().await.unwrap().0 == 200).await;

    let mut other = cluster.spawn_controller(ControllerName::Drain, "other", &["--trial"]);
    assert!(!other.exit().await.success() && other.output().contains("--trial is for the scheduler"));
}

#[tokio::test]
async fn a_server_that_is_stopped_leaves_no_write_in_doubt() {
    let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    for round in 0..3 {
        let client = cluster.servers[0].client();
        let written = Notify::new();
        // It goes on past the refusals of the last moments, so that some write meets the end of the connection.
        let write = async |writer| {
            for number in 0.. {
                match client.create(&note(&format!("{round}-{writer}-{number}"), "")).await {
                    Ok(_) => written.notify_one(),
                    Err(ClientError::Unreachable(_)) => return,
                    Err(error) => assert!(!error.is_outcome_unknown(), "{error}"),
                }
            }
        };
        let stop = async {
            written.notified().await;
            cluster.servers[0].process.terminate().await;
        };
        tokio::join!(join_all((0..8).map(write)), stop);
        cluster.servers[0].process.start();
        cluster.servers[0].ready().await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn clients_and_agents_leave_a_frozen_server() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    cluster.launch(&cluster.sleeper("steady", 1)).await;
    let before = (cluster.snapshot("steady").await, cluster.node_states().await);
    // Clients learn of the second server from the first, which takes up to a second to start naming it.
    until("orchctl remembers the second server", async || {
        cluster.orchctl(&["get", "nodes"]).await;
        let remembered = std::fs::read_to_string(cluster.servers[0].file("admin.kubeconfig.servers"));
        remembered.is_ok_and(|urls| urls.contains(&cluster.servers[1].url().to_string()))
    })
    .await;
    cluster.admin.create(&note("probe", "")).await.unwrap();
    assert_eq!(cluster.admin.server().await.unwrap(), cluster.servers[0].url());

    cluster.servers[0].process.signal(Signal::STOP);
    let began = Instant::now();
    cluster.admin.get::<Event>(&key("probe")).await.unwrap();
    report("a connected client moves on", began.elapsed(), seconds(2));
    let began = Instant::now();
    cluster.orchctl(&["get", "nodes"]).await;
    report("orchctl moves on", began.elapsed(), seconds(2));

    cluster.launch(&cluster.sleeper("late", 1)).await;
    let unharmed = async || assert_eq!((cluster.snapshot("steady").await, cluster.node_states().await), before);
    throughout(seconds(9), &unharmed).await;
    // It wakes believing that it leads, and that it has not heard from the node for a whole TTL.
    cluster.servers[0].process.signal(Signal::CONT);
    throughout(seconds(4), &unharmed).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_server_without_its_store_turns_unready_and_ends_its_watches() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 1)).await;
    let version = cluster
        .admin
        .create(&note("before", ""))
        .await
        .unwrap()
        .metadata
        .resource_version;
    let mut watch = Watch::open(&cluster.admin, version).await.unwrap();

    cluster.etcd.members[0].signal(Signal::STOP);
    let began = Instant::now();
    assert_eq!(watch.expect_next().await, Seen::End);
    report("the watch ends", began.elapsed(), seconds(3));
    assert!(!cluster.servers[0].is_ready().await);
    assert_eq!(
        refusal(cluster.admin.get::<Event>(&key("before")).await),
        Reason::ServiceUnavailable
    );

    cluster.etcd.members[0].signal(Signal::CONT);
    cluster.servers[0].ready().await;
    let after = cluster.admin.create(&note("after", "")).await.unwrap();
    let mut resumed = Watch::open(&cluster.admin, version).await.unwrap();
    assert_eq!(resumed.expect_next().await, Seen::Change("ADDED".into(), after.into()));
}

#[tokio::test]
async fn a_lone_server_that_is_slow_keeps_its_clients_connections() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let watch = Request::get(Kind::Event.path(&key(""))).query("watch", true);
    let mut watch = cluster.admin.send(watch).await.unwrap();

    cluster.servers[0].process.signal(Signal::STOP);
    let times_out = async || {
        cluster
            .admin
            .send(Request::get("/readyz").timeout(seconds(1)))
            .await
            .is_err()
    };
    until("a request times out", times_out).await;
    cluster.servers[0].process.signal(Signal::CONT);
    cluster.admin.create(&note("probe", "")).await.unwrap();
    assert!(
        watch.line().await.unwrap().is_some(),
        "the watch ended with its connection"
    );
}
