//! Reading what tasks print.

use crate::harness::*;

/// Follows a task's output through one server, while the task prints more.
async fn follow_through(cluster: &Cluster, server: &Server) {
    let cue = cluster.sandbox.path("cue");
    let script = format!("echo first; until [ -e {cue} ]; do sleep 0.1; done; echo second >&2; exec sleep 900");
    cluster.admin.create(&cluster.job("talker", 1, &script)).await.unwrap();
    cluster.job_turns("talker", orch_api::ConditionType::Ready).await;

    let command = cluster.orchctl_command(&["logs", "talker", "-f", "--kubeconfig", &server.file("admin.kubeconfig")]);
    let follower = Process::spawn(&cluster.sandbox, Site::Loopback, "follower", command);
    follower.prints("first\n").await;
    std::fs::write(cue, "").unwrap();
    follower.prints("second\n").await;
    assert_eq!(follower.output(), "first\nsecond\n");
}

#[tokio::test]
async fn output_can_be_followed_and_read_by_job_or_by_allocation() {
    let cluster = Cluster::with_agents(1).await;
    follow_through(&cluster, &cluster.servers[0]).await;
    let allocation = cluster.allocations("talker").await.remove(0).metadata.name;
    for name in ["talker", &allocation] {
        assert_eq!(
            cluster.orchctl(&["logs", name, "--task", "main"]).await,
            "first\nsecond\n"
        );
    }
    let complaint = run(cluster.orchctl_command(&["logs", "talker", "--task", "absent"]))
        .await
        .unwrap_err();
    assert!(complaint.contains("absent"), "{complaint}");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn output_can_be_read_through_a_server_that_the_agent_is_not_connected_to() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    follow_through(&cluster, &cluster.servers[1]).await;
    // Whichever server the agent chose, one of these has to pass the call on.
    let path = orch_api::Kind::Allocation.path(&cluster.allocations("talker").await[0].metadata.key()) + "/log";
    for server in &cluster.servers {
        let response = server.client().send(orch_client::Request::get(&path)).await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), "first\nsecond\n");
    }
}
