//! Downloads over HTTPS. The API server's `/healthz` stands in for a file server.

use orch_api::{NodePhase, Phase};

use super::*;

#[tokio::test]
async fn an_artifact_comes_only_from_a_server_that_the_host_trusts() {
    let cluster = Cluster::start(Plan::embedded(&["server"])).await;
    let server = &cluster.servers[0];
    let sandbox = &cluster.sandbox;
    let trusted = cluster.sandbox.path("trusted.pem");
    std::fs::write(&trusted, "").unwrap();
    let mut command = sandbox.command(ORCH);
    command.args([
        "agent",
        "--server",
        &server.url().to_string(),
        "--token-file",
        &server.file("join-token"),
    ]);
    command
        .args(["--name", "node", "--data-dir", &sandbox.path("node")])
        .env("SSL_CERT_FILE", &trusted);
    let _agent = Process::spawn(sandbox, Site::Loopback, "node", command);
    cluster.node_turns("node", NodePhase::Ready).await;
    let job = |name| {
        let mut job = cluster.job(name, 1, "grep -x ok local/healthz && exec sleep 900");
        let group = &mut job.spec.groups[0];
        group.tasks[0].artifacts = from_value(json!([{"url": format!("{}/healthz", server.url())}])).unwrap();
        group.restart.attempts = 0;
        group.reschedule.attempts = Some(0);
        job
    };

    cluster.admin.create(&job("wary")).await.unwrap();
    until("it fails", async || cluster.phases("wary").await == [Phase::Failed]).await;
    let status = json!(cluster.allocations("wary").await[0].status).to_string();
    assert!(status.contains("invalid peer certificate"), "{status}");

    std::fs::write(&trusted, authority_pem(server)).unwrap();
    cluster.launch(&job("trusting")).await;
}
