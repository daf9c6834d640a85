//! What a task's changed inputs lead to.

use orch_api::{Health, Phase};

use super::*;

async fn change(cluster: &Cluster, name: &str, value: &str) {
    cluster
        .admin
        .patch::<Secret>(&key(name), &json!({"data": secret(name, value).data}))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_changed_secret_restarts_one_replica_at_a_time() {
    let cluster = Cluster::with_agents(1).await;
    let inputs = json!({"envFrom": [{"secret": "login"}], "stop": {"command": noting("drain")}});
    let tasks = [
        task(&cluster, "main", "note $VALUE; idle", inputs),
        task(&cluster, "other", "idle", json!({})),
    ];
    let group = json!({"count": 3, "update": {"minHealthyTime": "300ms"}, "tasks": tasks});
    cluster.admin.create(&job("web", "service", group)).await.unwrap();
    let all = async |holds: &dyn Fn(&Allocation) -> bool| {
        Some(cluster.allocations("web").await).filter(|all| all.len() == 3 && all.iter().all(holds))
    };
    let waits = |it: &Allocation| it.status.phase == Phase::Pending && it.status.message.contains("login");
    eventually("all wait for the secret", async || all(&waits).await).await;
    cluster.admin.create(&secret("login", "first")).await.unwrap();
    let is_healthy = |it: &Allocation| it.status.health == Health::Healthy && journal(&cluster, it) == ["first"];
    eventually("all are healthy", async || all(&is_healthy).await).await;

    change(&cluster, "login", "second").await;
    let is_renewed = |it: &Allocation| it.status.ready && journal(&cluster, it) == ["first", "drain", "second"];
    let mut renewed = eventually("all have restarted", async || all(&is_renewed).await).await;
    renewed.sort_by_key(|it| it.status.tasks[0].started_at);
    for pair in renewed.windows(2) {
        let earlier = &pair[0].status.tasks[0];
        let later = &pair[1].status.tasks[0];
        let gap = later.finished_at.unwrap().since(earlier.started_at.unwrap());
        assert!(
            gap.as_millis() >= 300,
            "{later:?} stopped before {earlier:?} was healthy"
        );
    }
    assert!(
        renewed
            .iter()
            .all(|it| it.status.restart_done == 1 && it.status.tasks[1].restarts == 0)
    );
    clear_away(&cluster, &["web"]).await;
}

#[tokio::test]
async fn a_changed_template_is_followed_by_its_signal_or_command_even_if_the_agent_was_away() {
    let mut cluster = Cluster::with_agents(1).await;
    let template = |name: &str, on_change: Value| {
        let data = format!("{{{{ secret \"{name}\" \"VALUE\" }}}}");
        json!({"destination": format!("${{ORCH_SECRETS_DIR}}/{name}"), "data": data, "onChange": on_change})
    };
    let templates = [
        template(
            "signalled",
            json!({"action": "signal", "signal": "SIGHUP", "splay": "200ms"}),
        ),
        template(
            "commanded",
            json!({"action": "command", "command": noting("ran $(cat secrets/commanded)")}),
        ),
    ];
    for name in ["signalled", "commanded"] {
        cluster.admin.create(&secret(name, "old")).await.unwrap();
    }
    let script = "trap 'note got $(cat secrets/signalled)' HUP; note start; idle";
    let group = json!({"tasks": [task(&cluster, "main", script, json!({"templates": templates}))]});
    cluster.admin.create(&job("web", "service", group)).await.unwrap();
    let web = turns(&cluster, "web", "started", |it| {
        it.status.ready && journal(&cluster, it) == ["start"]
    })
    .await;

    cluster.agents[0].kill();
    change(&cluster, "signalled", "new").await;
    cluster.agents[0].start();
    until("it is signalled", async || {
        journal(&cluster, &web) == ["start", "got new"]
    })
    .await;
    change(&cluster, "commanded", "newer").await;
    until("the command runs", async || {
        journal(&cluster, &web) == ["start", "got new", "ran newer"]
    })
    .await;
    assert_eq!(cluster.allocations("web").await[0].status.tasks, web.status.tasks);

    cluster
        .admin
        .patch::<Job>(&key("web"), &json!({"spec": {"stopped": true}}))
        .await
        .unwrap();
    turns(&cluster, "web", "stopped", |it| it.status.phase == Phase::Stopped).await;
    assert!(!std::fs::exists(format!("{}/tasks/main/secrets", folder(&cluster, &web))).unwrap());
}
