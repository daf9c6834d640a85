//! A container's port, its checks, and the pull ahead of its successor.

use orch_api::{Health, Phase};

use super::*;

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_is_checked_through_its_port_and_serves_on_until_the_next_image_is_there() {
    let cluster = Cluster::with_agents(1).await;
    let script = "until [ -e /alloc/cue ]; do sleep 0.1; done; echo up > /local/index.html; \
        httpd -f -p $ORCH_PORT_http -h $ORCH_LOCAL_DIR";
    let task = json!(cluster.container_job("web", 1, script).spec.groups[0].tasks[0]);
    let mut group = json!({
        "exclusive": true,
        "ports": [{"name": "http", "containerPort": 8080}],
        "checks": [
            {"name": "open", "port": "http", "tcp": {}, "interval": "200ms"},
            {"name": "page", "port": "http", "http": {}, "interval": "200ms"},
        ],
        "tasks": [task],
    });
    cluster
        .admin
        .create(&job("web", "service", group.clone()))
        .await
        .unwrap();
    let silent = turns(&cluster, "web", "failing", |it| {
        it.status.message.starts_with("check open fails")
    })
    .await;
    std::fs::write(format!("{}/alloc/cue", folder(&cluster, &silent)), "").unwrap();
    let old = turns(&cluster, "web", "healthy", |it| it.status.health == Health::Healthy).await;
    assert!(cluster.sandbox.containers().contains(&old.status.tasks[0].container));

    let next = format!("next.invalid/next:{}", cluster.sandbox.image_tag());
    group["tasks"][0] = merged(task, json!({"image": next, "docker": {"pull": "never"}}));
    cluster
        .admin
        .patch::<Job>(&key("web"), &json!({"spec": job("web", "service", group).spec}))
        .await
        .unwrap();
    let waiting = turns(&cluster, "web", "pulling ahead", |it| it.status.prefetch.is_some()).await;
    assert!(waiting.status.prefetch.unwrap().failure.contains("lacks the image"));
    assert_eq!((waiting.status.ready, &waiting.status.tasks), (true, &old.status.tasks));
    events_until(&cluster, &old, "PullFailed").await;

    cluster
        .sandbox
        .docker(&["tag", &cluster.sandbox.busybox(), &next])
        .unwrap();
    until("it is replaced", async || {
        cluster.phases("web").await == [Phase::Stopped, Phase::Running]
    })
    .await;
    clear_away(&cluster, &["web"]).await;
}
