//! One version is one image.

use std::collections::BTreeSet;

use super::*;

#[tokio::test]
#[ignore = "needs Docker, busybox-static and docker-registry"]
async fn a_tag_is_resolved_once_and_again_on_a_restart_without_the_service_needing_the_registry() {
    let mut cluster = Cluster::with_agents(1).await;
    let mut agent = cluster.agents.remove(0);
    let sandbox = &cluster.sandbox;
    let mut registry = Registry::start(&cluster.sandbox, "registry", false).await;
    let tag = registry.push(sandbox, "shop");
    let images = async || {
        let all = wanted(&cluster, "web").await;
        let image = |one: &Allocation| sandbox.docker(&["inspect", "-f", "{{.Image}}", &one.status.tasks[0].container]);
        (
            all.len(),
            BTreeSet::from_iter(all.iter().map(|one| image(one).unwrap())),
        )
    };
    let after = async |line: &str| {
        say(&cluster, line).await;
        say(&cluster, "rollout status web").await;
        images().await
    };
    let group = json!({"update": {"minHealthyTime": "100ms", "maxParallel": 3, "autoRevert": true}, "restart": {"attempts": 0},
        // Docker can take longer than `minHealthyTime` to tell of an exit.
        "checks": [{"name": "whole", "command": ["sh", "-c", "[ ! -e /broken ]"], "interval": "500ms", "timeout": "30s"}]});
    let job = with(
        cluster.container_job("web", 1, "[ ! -e /broken ] && sleep 900"),
        group,
        json!({"image": tag}),
    );
    apply(&cluster, "--wait", &[&job]).await.unwrap();
    let (_, first) = images().await;

    // An agent that loses its records before it has reported the image learns it from the container.
    let reported = async || wanted(&cluster, "web").await.remove(0);
    let before = reported().await;
    assert_eq!(before.status.images.len(), 1);
    agent.kill();
    let unreported = json!({"status": {"images": null}});
    cluster
        .admin
        .patch_status::<Allocation>(&before.metadata.key(), &unreported)
        .await
        .unwrap();
    std::fs::remove_file(sandbox.path("node-0/agent.redb")).unwrap();
    agent.start();
    until("it reports the image", async || {
        reported().await.status.images == before.status.images
    })
    .await;
    assert_eq!(
        reported().await.status.tasks[0].container,
        before.status.tasks[0].container
    );

    let publish = |file: &str| {
        let container = sandbox.docker(&["create", &sandbox.busybox()]).unwrap();
        sandbox
            .docker(&["cp", &sandbox.path("registry.yaml"), &format!("{container}:{file}")])
            .unwrap();
        for step in [
            &["commit", &container, &tag][..],
            &["rm", &container],
            &["push", &tag],
            &["rmi", &tag],
        ] {
            sandbox.docker(step).unwrap();
        }
    };
    publish("/second");
    assert_eq!(after("scale web 2").await, (2, first.clone()));
    let (count, second) = after("rollout restart web").await;
    assert!(
        count == 2 && second.len() == 1 && second != first,
        "{first:?} {second:?}"
    );

    publish("/broken");
    say(&cluster, "rollout restart web").await;
    assert_has(
        &attempt(&cluster, "rollout status web").await.unwrap_err(),
        &["reverted to the earlier images"],
    );
    registry.process.kill();
    say(&cluster, "scale web 3").await;
    until("all three are healthy", async || {
        let all = wanted(&cluster, "web").await;
        all.len() == 3 && all.iter().all(Allocation::is_available)
    })
    .await;
    assert_eq!(images().await, (3, second.clone()));

    say(&cluster, "delete job web").await;
    until("its containers are gone", async || sandbox.containers().is_empty()).await;
    first
        .union(&second)
        .for_each(|image| drop(sandbox.docker(&["rmi", "--force", image])));
}
