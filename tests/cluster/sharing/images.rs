//! An image that took a login stays with the namespaces that have one.

use super::*;

#[tokio::test]
#[ignore = "needs Docker, busybox-static and docker-registry"]
async fn a_private_image_takes_the_namespaces_own_login_under_every_name() {
    let mut cluster = Cluster::with_agents(1).await;
    let mut private = Registry::start(&cluster.sandbox, "private", true).await;
    let mut public = Registry::start(&cluster.sandbox, "public", false).await;
    let image = private.push(&cluster.sandbox, "shop");
    let open = public.push(&cluster.sandbox, "tool");
    for namespace in ["staging", "partner"] {
        add_namespace(&cluster, namespace).await;
    }
    for (namespace, password) in [("default", "sesame"), ("partner", "sesame"), ("staging", "barley")] {
        add_secret(
            &cluster,
            namespace,
            "login",
            &[("username", "shop"), ("password", password)],
        )
        .await;
    }
    let job = |cluster: &Cluster, namespace, name: &str, image: &str, docker| {
        let task = json!({"image": image, "docker": docker});
        within(
            namespace,
            amend(
                cluster.container_job(name, 1, "echo ran"),
                json!({"network": {"mode": "host"}}),
                task,
            ),
        )
    };
    let login = || json!({"pullSecret": "login"});
    let never = || json!({"pull": "never"});
    for (name, image) in [("first", &image), ("tool", &open)] {
        assert_eq!(
            output_of(&cluster, job(&cluster, "default", name, image, login())).await,
            "ran\n"
        );
    }

    cluster.agents[0].kill();
    cluster.agents[0].start();
    let inspect = |format| {
        cluster
            .sandbox
            .docker(&["inspect", "--format", format, &image])
            .unwrap()
    };
    let id = inspect("{{.Id}}");
    let digest = inspect("{{index .RepoDigests 0}}");
    assert_eq!(
        output_of(&cluster, job(&cluster, "partner", "second", &digest, login())).await,
        "ran\n"
    );
    let by_name = [(&*image, json!({})), (&image, never()), (&image, login())];
    let attempts = by_name.into_iter().chain([
        (&*id, never()),
        (&id[7..19], never()),
        (&digest, json!({})),
        (&digest, login()),
    ]);
    let attempts = attempts.enumerate().map(|(index, (image, docker))| {
        failure_of(
            &cluster,
            job(&cluster, "staging", &format!("borrower-{index}"), image, docker),
        )
    });
    for failure in futures::future::join_all(attempts).await {
        assert!(
            failure.contains("is private, and takes a docker.pullSecret"),
            "{failure}"
        );
    }

    private.process.kill();
    public.process.kill();
    let built_here = cluster.sandbox.busybox();
    let allowed = [
        ("default", "again", &image),
        ("staging", "public", &open),
        ("staging", "local", &built_here),
    ];
    let runs =
        allowed.map(|(namespace, name, image)| output_of(&cluster, job(&cluster, namespace, name, image, json!({}))));
    assert_eq!(futures::future::join_all(runs).await, ["ran\n"; 3]);
    cluster.agents[0].restart_with(&["--share-images"]);
    assert_eq!(
        output_of(&cluster, job(&cluster, "staging", "shared", &image, json!({}))).await,
        "ran\n"
    );
}
