//! Each common mistake gets a message that says what to do next.

use super::*;

#[tokio::test]
async fn orchctl_says_what_to_do_next() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster
        .add_agent_with(&["--docker", &cluster.sandbox.path("no-docker.sock")])
        .await;
    let mut unconfigured = cluster.sandbox.command(ORCHCTL);
    unconfigured.args(["get", "jobs"]);
    assert_has(
        &run(unconfigured).await.unwrap_err(),
        &["no cluster is configured", "orch dev"],
    );
    assert_has(
        &complaint(&cluster, "get deployments").await,
        &["unknown kind", "did you mean \"jobs\""],
    );
    let manifest = "{apiVersion: orch.dev/v1, kind: Jbo, metadata: {name: web}}";
    assert_has(&feed(&cluster, "apply -f -", manifest).await.errors, &["Jbo", "Job"]);

    let mut job = cluster.sleeper("web", 1);
    job.spec.groups[0].tasks[0].image = "web.invalid/web".into();
    cluster.admin.create(&job).await.unwrap();
    until("the job says why it waits", async || {
        say(&cluster, "why web").await.contains("start Docker")
    })
    .await;

    let file = cluster.sandbox.path("ann.kubeconfig");
    say(
        &cluster,
        &format!("token create ann --role viewer -A --output-file {file}"),
    )
    .await;
    let deletion = format!("delete job web --kubeconfig {file}");
    assert_has(
        &complaint(&cluster, &deletion).await,
        &["ask an administrator for a role"],
    );
    say(&cluster, "token revoke ann").await;
    assert_has(&complaint(&cluster, &deletion).await, &["Get a fresh one"]);

    cluster.servers[0].process.kill();
    assert_has(
        &complaint(&cluster, "get jobs").await,
        &["cannot reach the API", "Check that the server is running"],
    );
}

#[tokio::test]
async fn an_agent_says_what_to_do_next() {
    let mut cluster = Cluster::with_agents(0).await;
    let token = cluster.sandbox.path("token");
    let old = std::fs::read(cluster.servers[0].file("join-token")).unwrap();
    say(&cluster, "token join --rotate").await;
    let mut command = cluster.sandbox.command(ORCH);
    command.args([
        "agent",
        "--server",
        &cluster.servers[0].url().to_string(),
        "--token-file",
        &token,
    ]);
    command.args(["--data-dir", &cluster.sandbox.path("agent"), "--docker", "off"]);
    let agent = Process::spawn(&cluster.sandbox, Site::Loopback, "agent", command);
    let advised = async |count| {
        until("it says where the token is", async || {
            agent.output().matches("; copy join-token").count() == count
        })
        .await
    };
    advised(1).await;
    for (count, contents) in [(2, &b"nonsense"[..]), (3, &old)] {
        orch_files::write_private(token.as_ref(), contents).unwrap();
        advised(count).await;
    }
    cluster.servers[0].process.kill();
    agent.prints("check that --server names a running server").await;
}

#[tokio::test]
async fn a_dry_run_deletes_nothing() {
    let cluster = Cluster::with_agents(0).await;
    let file = cluster.sandbox.path("ann.kubeconfig");
    say(&cluster, "create namespace shop").await;
    say(
        &cluster,
        &format!("token create ann --role viewer -A --output-file {file}"),
    )
    .await;
    for flag in ["--dry-run", "--dry-run=server"] {
        assert_eq!(
            say(&cluster, &format!("delete ns shop {flag}")).await,
            "namespace \"shop\" deleted (dry run)\n"
        );
        assert_has(
            &complaint(&cluster, &format!("delete ns none {flag}")).await,
            &["not found"],
        );
    }
    assert!(!say(&cluster, "get ns shop -o json").await.contains("deletionTimestamp"));
    assert_has(
        &complaint(
            &cluster,
            &format!("delete ns shop --dry-run=server --kubeconfig {file}"),
        )
        .await,
        &["may not"],
    );
}
