//! Where containers' ports answer, and who may use the DNS forwarder.

use tokio::net::{TcpStream, UdpSocket};

use super::*;

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_port_is_published_on_the_advertised_address_alone_unless_told() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--advertise", "127.0.0.2"]).await;
    let answers = async |cluster: &Cluster, name, containers| {
        let ports = json!({"ports": [{"name": "http", "containerPort": 80}]});
        let mut job = amend(cluster.container_job(name, 1, "httpd -f -p 80"), ports, json!({}));
        // Several have their ports on the holder of their network.
        let beside = cluster
            .container_job(name, 1, "sleep 900")
            .spec
            .groups
            .remove(0)
            .tasks
            .remove(0);
        job.spec.groups[0].tasks.push(orch_api::Task {
            name: "beside".into(),
            ..beside
        });
        job.spec.groups[0].tasks.truncate(containers);
        let port = start(cluster, &job).await.spec.ports[0].port;
        until("it answers", async || {
            TcpStream::connect(("127.0.0.2", port)).await.is_ok()
        })
        .await;
        TcpStream::connect(("127.0.0.3", port)).await.is_ok()
    };
    assert!(!answers(&cluster, "alone", 1).await);
    assert!(!answers(&cluster, "pair", 2).await);

    let move_to = |cluster: &mut Cluster, flags: &[&str]| {
        cluster.agents[0].kill();
        let mut command = cluster.sandbox.command(ORCH);
        command.args([
            "agent",
            "--server",
            &cluster.servers[0].url().to_string(),
            "--token-file",
            "absent",
        ]);
        command
            .args([
                "--data-dir",
                &cluster.sandbox.path("node-0"),
                "--advertise",
                "127.0.0.4",
            ])
            .args(flags);
        cluster.agents[0] = Process::spawn(&cluster.sandbox, Site::Loopback, "node-0", command);
    };
    move_to(&mut cluster, &[]);
    for job in ["alone", "pair"] {
        let port = cluster.allocations(job).await[0].spec.ports[0].port;
        until("it has followed the address", async || {
            TcpStream::connect(("127.0.0.4", port)).await.is_ok()
        })
        .await;
    }
    move_to(&mut cluster, &["--publish-on", "0.0.0.0"]);
    assert!(answers(&cluster, "open", 1).await);
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_may_use_the_forwarder() {
    let mut cluster = Cluster::with_agents(0).await;
    // Its own address shows which of the machine's is on the bridge.
    let route = cluster
        .sandbox
        .docker(&["run", "--rm", &cluster.sandbox.busybox(), "ip", "route"])
        .unwrap();
    let gateway = route.split_whitespace().nth(2).unwrap();
    let listener = format!("{gateway}:{}", Site::Loopback.listen_address(53).port());
    let upstream = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    cluster
        .add_agent_with(&[
            "--dns-listen",
            &listener,
            "--dns-forward",
            &upstream.local_addr().unwrap().to_string(),
        ])
        .await;
    start(
        &cluster,
        &cluster.container_job("asker", 1, &format!("nslookup absent.example. {listener}; sleep 900")),
    )
    .await;
    let mut query = Vec::with_capacity(512);
    tokio::time::timeout(PATIENCE, upstream.recv_buf(&mut query))
        .await
        .unwrap()
        .unwrap();
    assert!(String::from_utf8_lossy(&query).contains("absent"));
}
