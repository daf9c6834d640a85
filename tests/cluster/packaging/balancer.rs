//! Agents that reach their servers through one address, as they do through a Kubernetes Service.

use tokio::net::{TcpListener, TcpStream};

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn logs_reach_their_reader_through_a_load_balancer() {
    let cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let servers: Vec<_> = cluster.servers.iter().map(|server| server.address).collect();
    tokio::spawn(async move {
        for server in servers.into_iter().cycle() {
            let mut near = listener.accept().await.unwrap().0;
            let mut far = TcpStream::connect(server).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let mut agent = cluster.sandbox.command(ORCH);
    agent.args([
        "agent",
        "--server",
        &address,
        "--token-file",
        &cluster.servers[0].file("join-token"),
    ]);
    agent.args(["--data-dir", &cluster.sandbox.path("agent"), "--docker", "off"]);
    let _agent = Process::spawn(&cluster.sandbox, Site::Loopback, "agent", agent);
    // Of the three logs that this reads, one at least starts out for the wrong server.
    runs_a_job(|arguments| cluster.orchctl_command(arguments)).await;
}
