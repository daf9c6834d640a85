//! The order in which tasks start and stop.

use orch_api::{Phase, TaskState};

use super::*;

#[tokio::test]
async fn tasks_run_in_their_stages_and_each_step_is_an_event() {
    let cluster = Cluster::with_agents(1).await;
    let wait_for = |word: &str| format!("until grep -qs {word} $ORCH_ALLOC_DIR/journal; do sleep 0.05; done");
    let stage = |lifecycle: &str, script: &str| task(&cluster, lifecycle, script, json!({"lifecycle": lifecycle}));
    let tasks = [
        stage("poststop", "note poststop"),
        stage("poststart", &format!("{}; note poststart", wait_for("main"))),
        task(
            &cluster,
            "main",
            &format!("note main on ${{node.name}}; {}", wait_for("poststart")),
            json!({}),
        ),
        stage("sidecar", "trap 'note sidecar ends; exit' TERM; note sidecar; idle"),
        stage(
            "prestart",
            &format!(
                "{}; [ -e again ] || {{ touch again; exit 7; }}; note prestart",
                wait_for("sidecar")
            ),
        ),
    ];
    cluster
        .admin
        .create(&job(
            "staged",
            "batch",
            json!({"tasks": tasks, "restart": {"delay": "0s"}}),
        ))
        .await
        .unwrap();
    let slow =
        json!({"tasks": [task(&cluster, "slow", "idle", json!({}))], "timeout": "1s", "reschedule": {"attempts": 0}});
    cluster.admin.create(&job("slow", "batch", slow)).await.unwrap();

    let staged = turns(&cluster, "staged", "done", |it| it.status.phase == Phase::Succeeded).await;
    let expected = [
        "sidecar",
        "prestart",
        "main on node-0",
        "poststart",
        "poststop",
        "sidecar ends",
    ];
    assert_eq!(journal(&cluster, &staged), expected);
    let mut events = events_until(&cluster, &staged, "Exited: task sidecar").await;
    events.retain(|line| line.contains("prestart") || line.contains("sidecar"));
    let events: Vec<_> = events
        .iter()
        .map(|line| line.split(" with pid").next().unwrap())
        .collect();
    let expected = [
        "Exited: task prestart exited with code 7; restarting after 100ms",
        "Started: task prestart started",
        "Exited: task prestart exited with code 0",
        "Stopping: task sidecar is being stopped",
    ];
    // The first two are the starts of both, in either order.
    assert_eq!(events[2..6], expected);

    let slow = turns(&cluster, "slow", "failed", |it| it.status.phase == Phase::Failed).await;
    assert_eq!(slow.status.message, "it ran longer than its timeout of 1s");
    events_until(&cluster, &slow, "Failed: it ran longer").await;
}

#[tokio::test]
async fn a_task_leaves_discovery_before_it_is_touched_and_a_killed_agent_goes_on_with_the_stop() {
    let mut cluster = Cluster::with_agents(1).await;
    let stop = json!({"delay": "3s", "command": noting("drain"), "signal": "SIGUSR1", "timeout": "2s"});
    // The signal also ends the first sleep.
    let script = "trap 'note signal' USR1; note $ORCH_HOST_IP_http:$ORCH_PORT_http; idle; idle";
    let group = json!({
        "ports": [{"name": "http"}],
        "services": [{"name": "${ORCH_JOB}", "port": "http", "tags": ["on-${node.name}"]}],
        "tasks": [task(&cluster, "main", script, json!({"stop": stop}))],
    });
    cluster.admin.create(&job("web", "service", group)).await.unwrap();
    let is_serving = |it: &Allocation| it.status.ready && !journal(&cluster, it).is_empty();
    let serving = turns(&cluster, "web", "serving", is_serving).await;
    let [service] = &serving.status.services[..] else {
        panic!("{:?}", serving.status)
    };
    assert_eq!(
        (service.name.as_str(), &service.tags[..]),
        ("web", &["on-node-0".to_owned()][..])
    );
    assert_eq!(service.port, serving.spec.ports[0].port);
    let address = format!("{}:{}", service.address, service.port);

    cluster
        .admin
        .patch::<Job>(&key("web"), &json!({"spec": {"stopped": true}}))
        .await
        .unwrap();
    let leaving = turns(&cluster, "web", "out of discovery", |it| it.status.services.is_empty()).await;
    cluster.agents[0].kill();
    assert_eq!(
        (leaving.status.ready, leaving.status.tasks[0].state),
        (false, TaskState::Running)
    );
    assert_eq!(journal(&cluster, &leaving), [&*address]);
    cluster.agents[0].start();

    let stopped = turns(&cluster, "web", "stopped", |it| it.status.phase == Phase::Stopped).await;
    assert_eq!(journal(&cluster, &stopped), [&*address, "drain", "signal"]);
    assert_eq!(stopped.status.tasks[0].message, "was killed by SIGKILL");
}
