//! Kubernetes' own Python client, which refuses an answer that lacks a required field.

use std::path::PathBuf;

use orch_api::Phase;

use super::*;

/// Where `tests/run` installs it.
fn interpreter() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    cache.join("orch/test-tools/kubernetes-client/bin/python")
}

#[tokio::test]
#[ignore = "needs the Python client"]
async fn it_reads_every_document_and_kind() {
    let cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let mut once = cluster.job("once", 1, "true");
    once.spec.r#type = orch_api::JobType::Batch;
    cluster.admin.create(&once).await.unwrap();
    until("it has ended", async || {
        cluster.phases("once").await == [Phase::Succeeded]
    })
    .await;

    let mut python = cluster.sandbox.command(interpreter().to_str().unwrap());
    python
        .env("KUBECONFIG", cluster.servers[0].file("admin.kubeconfig"))
        .env("TMPDIR", cluster.sandbox.path(""));
    python.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cluster/kubernetes/python_client.py"
    ));
    shows(
        &run(python).await.unwrap_or_else(|error| panic!("{error}")),
        &["all calls were answered"],
    );
}
