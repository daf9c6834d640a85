//! Checks, and what follows from their results.

use std::time::Duration;

use orch_api::{Endpoint, Health};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::*;

/// Answers on a task's port in its place: with the status that was last sent, or for 0 not at all.
async fn stand_in() -> (u16, watch::Sender<u16>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, status) = watch::channel(503);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut status = status.clone();
            tokio::spawn(async move {
                let _ = stream.read(&mut [0; 1024]).await;
                let status = status
                    .wait_for(|status| *status != 0)
                    .await
                    .map_or(500, |status| *status);
                let _ = stream
                    .write_all(format!("HTTP/1.1 {status} Any\r\n\r\n").as_bytes())
                    .await;
            });
        }
    });
    (port, sender)
}

fn services(allocation: &Allocation) -> Vec<&str> {
    allocation
        .status
        .services
        .iter()
        .map(|service| service.name.as_str())
        .collect()
}

#[tokio::test]
async fn checks_decide_readiness_health_and_discovery_also_across_a_restart_of_the_agent() {
    let mut cluster = Cluster::with_agents(1).await;
    let (port, status) = stand_in().await;
    let mut group = json!({
        "ports": [{"name": "http", "static": port}],
        "services": [{"name": "shop", "port": "http"}, {"name": "admin", "port": "http"}],
        "checks": [
            {"name": "open", "port": "http", "tcp": {}, "interval": "200ms", "timeout": "1m"},
            {"name": "page", "service": "shop", "port": "http", "http": {}, "interval": "200ms", "timeout": "1m"},
        ],
        "update": {"minHealthyTime": "200ms", "healthyDeadline": "1s"},
        "tasks": [task(&cluster, "main", "idle", json!({}))],
    });
    cluster
        .admin
        .create(&job("web", "service", group.clone()))
        .await
        .unwrap();
    let failing = turns(&cluster, "web", "unhealthy", |it| {
        it.status.health == Health::Unhealthy && services(it) == ["admin"] && it.status.message.contains("503")
    });
    let failing = failing.await;
    assert!(!failing.status.ready && failing.status.message.starts_with("check page fails"));
    events_until(&cluster, &failing, "CheckFailed: check page fails: the answer was 503").await;

    status.send_replace(200);
    let healthy = turns(&cluster, "web", "healthy", |it| it.status.health == Health::Healthy).await;
    assert_eq!(
        (healthy.status.ready, services(&healthy)),
        (true, vec!["shop", "admin"])
    );
    let endpoint: Endpoint = cluster.admin.get(&healthy.metadata.key()).await.unwrap();
    assert_eq!(endpoint.services, healthy.status.services);

    // With no answer to its checks, the next agent has only what this one stored.
    status.send_replace(0);
    cluster.agents[0].terminate().await;
    cluster.agents[0].start();
    let is_back = async || !cluster.all::<orch_api::Node>("").await[0].status.agent_stopped;
    until("the agent is back", is_back).await;
    let is_unchanged = async || assert_eq!(cluster.allocations("web").await[0].status, healthy.status);
    throughout(Duration::from_secs(1), is_unchanged).await;

    group["services"][1]["name"] = json!("staff");
    group["checks"][1]["name"] = json!("renamed");
    cluster
        .admin
        .patch::<Job>(&key("web"), &json!({"spec": job("web", "service", group).spec}))
        .await
        .unwrap();
    let is_on_trial = |it: &Allocation| services(it) == ["shop", "staff"] && it.status.health != Health::Healthy;
    let changed = turns(
        &cluster,
        "web",
        "on its new version, whose check has no result",
        is_on_trial,
    )
    .await;
    assert_eq!(changed.status.tasks, healthy.status.tasks);
    status.send_replace(200);
    turns(&cluster, "web", "healthy again", |it| it.is_available()).await;

    status.send_replace(500);
    let unready = turns(&cluster, "web", "unready", |it| !it.status.ready).await;
    assert_eq!(
        (unready.status.health, services(&unready)),
        (Health::Healthy, vec!["staff"])
    );
    assert!(
        unready.status.message.starts_with("check renamed fails"),
        "{}",
        unready.status.message
    );
}

#[tokio::test]
async fn a_command_check_that_keeps_failing_restarts_its_task_alone() {
    let cluster = Cluster::with_agents(1).await;
    let check = json!({
        "name": "alive", "task": "main", "interval": "100ms", "timeout": "30s", "restart": {"failures": 2, "grace": "0s"},
        "command": shell("[ ! -e \"$ORCH_ALLOC_DIR/stuck\" ] || { echo wedged; exit 4; }"),
    });
    let script = "trap 'rm $ORCH_ALLOC_DIR/stuck; exit' TERM; note start; idle";
    let tasks = [
        task(&cluster, "main", script, json!({})),
        task(&cluster, "other", "idle", json!({})),
    ];
    cluster
        .admin
        .create(&job("web", "service", json!({"checks": [check], "tasks": tasks})))
        .await
        .unwrap();
    let before = turns(&cluster, "web", "ready", |it| {
        it.status.ready && journal(&cluster, it) == ["start"]
    })
    .await;

    std::fs::write(format!("{}/alloc/stuck", folder(&cluster, &before)), "").unwrap();
    let after = turns(&cluster, "web", "restarted", |it| {
        it.status.ready && it.status.tasks[0].restarts == 1
    })
    .await;
    assert_eq!(after.status.tasks[1], before.status.tasks[1]);
    let event = "Restarting: task main failed its check alive: the command exited with code 4: \"wedged\"";
    events_until(&cluster, &after, event).await;
}
