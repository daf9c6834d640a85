//! Pulls from a real registry that wants a password.

use std::fs;

use orch_api::{Binary, Event, Secret};
use serde_json::json;

use super::*;

#[tokio::test]
#[ignore = "needs Docker, busybox-static and docker-registry"]
async fn an_image_is_pulled_with_the_password_in_a_secret() {
    let cluster = Cluster::with_agents(1).await;
    let (sandbox, address) = (&cluster.sandbox, Site::Loopback.listen_address(5000).to_string());
    // The password is sesame.
    fs::write(sandbox.path("passwords"), "shop:$2y$04$wThQLXKM7LHGvjQJeXlFOuiK/FYZ7eN4hpp6a3Js5O4g7d7p.ap1i").unwrap();
    let settings = json!({
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": sandbox.path("registry")}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": sandbox.path("passwords")}},
    });
    fs::write(sandbox.path("registry.yaml"), serde_yaml::to_string(&settings).unwrap()).unwrap();
    let mut command = sandbox.command("docker-registry");
    command.args(["serve", &sandbox.path("registry.yaml")]);
    let registry = Process::spawn(sandbox, Site::Loopback, "registry", command);
    registry.prints("listening on").await;
    let image = format!("{address}/shop:{}", sandbox.image_tag());
    sandbox.docker(&["tag", &sandbox.busybox(), &image]).unwrap();
    sandbox.docker(&["login", "--username", "shop", "--password", "sesame", &address]).unwrap();
    sandbox.docker(&["push", &image]).unwrap();
    sandbox.docker(&["rmi", &image]).unwrap();

    for (name, password) in [("right", "sesame"), ("wrong", "barley")] {
        let fields = [("username", "shop"), ("password", password)];
        let data = fields.map(|(key, value)| (key.into(), Binary(value.into()))).into();
        cluster.admin.create(&Secret { metadata: named(name), data, ..Secret::default() }).await.unwrap();
    }
    let job = |name, docker| {
        amend(cluster.container_job(name, 1, "echo pulled"), json!({}), json!({"image": image, "docker": docker}))
    };
    let failure = failure_of(&cluster, job("never", json!({"pull": "never"}))).await;
    assert!(failure.contains("lacks the image"), "{failure}");
    assert_eq!(output_of(&cluster, job("right", json!({"pullSecret": "right"}))).await, "pulled\n");
    until("the pull is an event", async || {
        cluster.all::<Event>("").await.iter().any(|event| event.reason == "Pulling")
    })
    .await;
    assert_eq!(output_of(&cluster, job("present", json!({}))).await, "pulled\n");
    let failure = failure_of(&cluster, job("wrong", json!({"pull": "always", "pullSecret": "wrong"}))).await;
    assert!(failure.contains("cannot pull") && failure.contains("unauthorized"), "{failure}");
    assert!(!failure.contains("barley") && !cluster.agents[0].output().contains("barley"));
}
