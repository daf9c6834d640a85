//! What the last release left on disk, or left running, in the hands of this build.

use std::path::Path;

use orch_api::{Secret, VERSION};

use super::*;

/// A server on the embedded store and an agent, with a chart's release, a secret and a job.
async fn released_cluster() -> Cluster {
    let mut cluster = Cluster::start_in(Sandbox::of_last_release(), Plan::embedded(&["server"])).await;
    cluster.add_agent().await;
    cluster
        .tell("create secret generic login --from-literal PASSWORD=swordfish")
        .await;
    cluster.tell("token create reader --role viewer --ttl 1h").await;
    let mut web = json!(cluster.sleeper("web", 2));
    web["spec"]["groups"][0]["tasks"][0]["templates"] =
        json!([{"destination": "secrets/word", "data": "{{ secret \"login\" \"PASSWORD\" }}"}]);
    cluster
        .tell(&format!("apply --wait -f {}", cluster.manifest(&web)))
        .await;
    let chart = Path::new(&cluster.sandbox.orch)
        .ancestors()
        .nth(2)
        .unwrap()
        .join("charts/example");
    cluster
        .tell(&format!("chart install site {} --set count=1 --wait", chart.display()))
        .await;
    cluster
        .tell(&format!("chart upgrade site {} --set count=2 --wait", chart.display()))
        .await;
    cluster
}

#[tokio::test]
#[ignore = "needs Docker, busybox-static and the last release"]
async fn a_released_server_and_agent_are_taken_over_with_all_that_they_had() {
    let mut cluster = released_cluster().await;
    let boxed = cluster.container_job("boxed", 1, "echo boxed; sleep 900");
    cluster
        .tell(&format!("apply --wait -f {}", cluster.manifest(&json!(boxed))))
        .await;
    let running = async |cluster: &Cluster| {
        let jobs = [
            cluster.snapshot("web").await,
            cluster.snapshot("site").await,
            cluster.snapshot("boxed").await,
        ];
        (jobs, cluster.sandbox.containers())
    };
    let released = cluster.sandbox.orch.clone();
    let tasks = running(&cluster).await;

    // Against the advice, the agent goes first. It works with the old server, and can itself go back.
    for (program, version, job) in [
        (ORCH, VERSION, "early"),
        (&released, "0.1.0", "back"),
        (ORCH, VERSION, "again"),
    ] {
        cluster.move_agent(0, program, version).await;
        cluster
            .tell(&format!(
                "apply --wait -f {}",
                cluster.manifest(&json!(cluster.sleeper(job, 1)))
            ))
            .await;
        assert_eq!(running(&cluster).await, tasks, "{job}");
    }
    assert_eq!(["early", "back", "again"].map(|job| cluster.starts(job)), [1; 3]);

    cluster.tell("cluster hold").await;
    let objects = lasting_objects(&cluster.admin).await;
    let audit_log = cluster.servers[0].file("audit.log");
    cluster.move_server(0, ORCH).await;
    assert_whole(&objects, &lasting_objects(&cluster.admin).await);
    cluster.tell("cluster release").await;
    cluster.version_turns(VERSION).await;
    assert_eq!(running(&cluster).await, tasks);
    let audited = std::fs::read_to_string(audit_log).unwrap();
    assert!(
        audited.contains("\"login\"") && audited.matches("\"clusters\"").count() >= 2,
        "{audited}"
    );

    for (line, wanted) in [
        ("logs web", "started"),
        ("logs boxed", "boxed"),
        ("exec web -- cat secrets/word", "swordfish"),
        ("chart history site", "superseded"),
        ("chart rollback site 1 --wait", "site"),
        ("get job site", "1/1"),
    ] {
        let printed = cluster.ask(line).await.unwrap();
        assert!(printed.contains(wanted), "{line}: {printed}");
    }

    // The released supervisor is still the parent, and both restarts and stops tasks for the new agent.
    let victim = *cluster.processes("web").first().unwrap();
    send_signal(victim, Signal::KILL);
    until("the task is restarted", async || cluster.starts("web") == 3).await;
    for pid in cluster.running("web", 2).await {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let parent = status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))
            .unwrap()
            .trim();
        assert_eq!(
            std::fs::read_link(format!("/proc/{parent}/exe")).unwrap(),
            Path::new(&released)
        );
    }
    cluster.ask("delete jobs web boxed").await.unwrap();
    until("they end", async || {
        cluster.processes("web").is_empty() && cluster.sandbox.containers().is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs busybox-static and the last release"]
async fn work_that_needs_a_socket_fails_by_name_under_a_released_supervisor() {
    let mut cluster = released_cluster().await;
    cluster.move_server(0, ORCH).await;
    cluster.move_agent(0, ORCH, VERSION).await;
    cluster.version_turns(VERSION).await;
    let mut job = json!(cluster.sleeper("front", 1));
    let port = Site::Loopback.listen_address(0).port();
    job["spec"]["groups"][0]["ports"] = json!([{"name": "web", "static": port, "socket": true}]);
    cluster
        .ask(&format!("apply -f {}", cluster.manifest(&job)))
        .await
        .unwrap();
    until("the start is refused", async || {
        let allocations = json!(cluster.allocations("front").await);
        allocations.to_string().contains("cannot hold a port's socket")
    })
    .await;
    assert_eq!(cluster.starts("front"), 0);
}

#[tokio::test]
#[ignore = "needs busybox-static and the last release"]
async fn a_released_snapshot_is_restored_whole_into_a_new_cluster() {
    let mut cluster = released_cluster().await;
    cluster.tell("cluster hold").await;
    let mut objects = lasting_objects(&cluster.admin).await;
    let tasks = cluster.processes("web");
    let file = cluster.save_snapshot("released.snapshot").await;
    cluster.lose_servers();
    cluster.restart_first_server(&[]).await;
    cluster.start_servers().await;
    cluster.version_turns(VERSION).await;
    cluster.ask(&format!("snapshot restore {file} --yes")).await.unwrap();

    // A restore puts in doubt what was seen of the world, until the node confirms it.
    assert_eq!(cluster.running("web", 2).await, tasks);
    cluster.ask("wait jobs --all --for=condition=Ready").await.unwrap();
    let mut restored = lasting_objects(&cluster.admin).await;
    for object in objects.values_mut().chain(restored.values_mut()) {
        object.pointer_mut("/status/conditions").map(Value::take);
    }
    assert_whole(&objects, &restored);
    assert_eq!(
        cluster.admin.get::<Secret>(&key("login")).await.unwrap().data["PASSWORD"].0,
        b"swordfish"
    );

    // It is held, as the snapshot was, so the way back is still open.
    let released = cluster.sandbox.orch.clone();
    cluster.move_server(0, &released).await;
    cluster
        .tell(&format!(
            "apply --wait -f {}",
            cluster.manifest(&json!(cluster.sleeper("late", 1)))
        ))
        .await;
    assert_eq!((cluster.processes("web"), cluster.starts("web")), (tasks, 2));
}
