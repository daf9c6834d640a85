//! Pulls from a real registry that wants a password.

use orch_api::{Binary, Event, Secret};
use serde_json::json;

use super::*;

#[tokio::test]
#[ignore = "needs Docker, busybox-static and docker-registry"]
async fn an_image_is_pulled_with_the_password_in_a_secret() {
    let cluster = Cluster::with_agents(1).await;
    let registry = Registry::start(&cluster.sandbox, "registry", true).await;
    let image = registry.push(&cluster.sandbox, "shop");

    for (name, password) in [("right", "sesame"), ("wrong", "barley")] {
        let fields = [("username", "shop"), ("password", password)];
        let data = fields.map(|(key, value)| (key.into(), Binary(value.into()))).into();
        cluster
            .admin
            .create(&Secret {
                metadata: named(name),
                data,
                ..Secret::default()
            })
            .await
            .unwrap();
    }
    let job = |name, docker| {
        amend(
            cluster.container_job(name, 1, "echo pulled"),
            json!({}),
            json!({"image": image, "docker": docker}),
        )
    };
    let failure = failure_of(&cluster, job("never", json!({"pull": "never"}))).await;
    assert!(failure.contains("lacks the image"), "{failure}");
    assert_eq!(
        output_of(&cluster, job("right", json!({"pullSecret": "right"}))).await,
        "pulled\n"
    );
    until("the pull is an event", async || {
        cluster
            .all::<Event>("")
            .await
            .iter()
            .any(|event| event.reason == "Pulling")
    })
    .await;
    assert_eq!(output_of(&cluster, job("present", json!({}))).await, "pulled\n");
    let failure = failure_of(&cluster, job("wrong", json!({"pull": "always", "pullSecret": "wrong"}))).await;
    assert!(
        failure.contains("cannot pull") && failure.contains("unauthorized"),
        "{failure}"
    );
    assert!(!failure.contains("barley") && !cluster.agents[0].output().contains("barley"));
}
