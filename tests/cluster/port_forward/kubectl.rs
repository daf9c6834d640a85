//! `kubectl port-forward`, through the Pod view.

use super::*;

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_forwards_to_a_pod() {
    let cluster = Cluster::with_agents(1).await;
    let instance = Instance::launch(&cluster).await;
    let line = |port: &str| format!("pod/{} :{port} --address 127.0.0.1", instance.allocation);
    let kubectl = |kubeconfig: &str, port: &str| port_forward(&cluster, "kubectl", kubeconfig, &line(port));
    let forwarder = Forwarder::start(&cluster, kubectl(&admin(&cluster), "http")).await;
    converse(&instance, &forwarder, 1, LARGE_BYTES).await;
    // More than it may have at once.
    for _ in 0..7 {
        converse(&instance, &forwarder, 20, 50_000).await;
    }

    // A client that keeps its half open, and one that goes in the middle of an answer.
    let (mut client, mut task) = instance.connect(&forwarder).await;
    transfer(&mut task, &mut client, b"hello").await;
    assert!(!is_reset(&mut task).await);
    let (client, mut task) = instance.connect(&forwarder).await;
    flood(&mut task).await;
    drop(client);
    // kubectl reports that as a reset or as a half-close, whichever of its two copies notices first.
    assert!(soon(task.read_u8()).await.is_err());
    drop(task);

    // A task that resets one connection does not end the others.
    let (mut client, mut task) = instance.connect(&forwarder).await;
    client.write_u8(1).await.unwrap();
    soon(task.read_u8()).await.unwrap();
    task.set_zero_linger().unwrap();
    drop(task);
    assert!(soon(client.read_u8()).await.is_err());
    converse(&instance, &forwarder, 2, 1000).await;

    let neighbour = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let undeclared = neighbour.local_addr().unwrap().port().to_string();
    let forwarder = Forwarder::start(&cluster, kubectl(&admin(&cluster), &undeclared)).await;
    let _client = forwarder.connect().await;
    forwarder.process.prints("not among the TCP ports").await;

    let viewer = user(&cluster, "viewer", "viewer").await;
    is_refused(kubectl(&viewer, "http"), "allocations/portforward").await;
    let mut forwarder = revoking_ends_a_connection(&cluster, &instance, "kubectl", &line("http")).await;
    assert!(!forwarder.process.exit().await.success());
}

#[tokio::test]
#[ignore = "needs etcd and kubectl"]
async fn kubectl_and_orchctl_forward_through_any_server() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    cluster.add_agent().await;
    let instance = Instance::launch(&cluster).await;
    let pod = format!("pod/{} :http --address 127.0.0.1", instance.allocation);
    // Whichever server the agent chose, one of these has to pass the calls on.
    for server in &cluster.servers {
        for (program, line) in [(ORCHCTL, "web 0"), ("kubectl", &pod)] {
            let command = port_forward(&cluster, program, &server.file("admin.kubeconfig"), line);
            let forwarder = Forwarder::start(&cluster, command).await;
            converse(&instance, &forwarder, 3, LARGE_BYTES / 4).await;
        }
    }
}
