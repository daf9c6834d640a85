//! `orchctl port-forward`.

use super::*;
use crate::security::callers::add_namespace;

async fn forward(cluster: &Cluster, line: &str) -> Forwarder {
    Forwarder::start(cluster, port_forward(cluster, ORCHCTL, &admin(cluster), line)).await
}

#[tokio::test]
async fn each_direction_flows_and_ends_by_itself() {
    let cluster = Cluster::with_agents(1).await;
    let instance = Instance::launch(&cluster).await;
    let forwarder = forward(&cluster, "web 0").await;
    assert!(forwarder.address.ip().is_loopback());
    converse(&instance, &forwarder, 1, LARGE_BYTES).await;
    converse(&instance, &forwarder, 20, 1000).await;

    // The task ends its half first.
    let (mut client, mut task) = instance.connect(&forwarder).await;
    transfer(&mut task, &mut client, b"hello").await;
    transfer(&mut client, &mut task, &noise(1, LARGE_BYTES)).await;

    // A direction that is not read holds up its sender, and not the other direction.
    let (mut client, mut task) = instance.connect(&forwarder).await;
    let flooded = flood(&mut task).await;
    transfer(&mut client, &mut task, &noise(2, LARGE_BYTES)).await;
    drop(task);
    assert_eq!(soon(client.read_to_end(&mut Vec::new())).await.unwrap(), flooded);

    let (mut client, mut task) = instance.connect(&forwarder).await;
    let flooded = flood(&mut client).await;
    transfer(&mut task, &mut client, &noise(3, LARGE_BYTES)).await;
    drop(client);
    assert_eq!(soon(task.read_to_end(&mut Vec::new())).await.unwrap(), flooded);
    assert!(
        !forwarder.process.output().contains("warning"),
        "{}",
        forwarder.process.output()
    );
}

#[tokio::test]
async fn a_connection_that_breaks_does_not_look_complete() {
    let mut cluster = Cluster::with_agents(1).await;
    let instance = Instance::launch(&cluster).await;
    let mut forwarder = forward(&cluster, "web 0").await;
    let established = async |forwarder: &Forwarder| {
        let (mut client, mut task) = instance.connect(forwarder).await;
        task.write_u8(1).await.unwrap();
        soon(client.read_u8()).await.unwrap();
        (client, task)
    };

    let (mut client, task) = established(&forwarder).await;
    task.set_zero_linger().unwrap();
    drop(task);
    assert!(is_reset(&mut client).await);

    let (mut client, mut task) = established(&forwarder).await;
    flood(&mut client).await;
    forwarder.process.kill();
    assert!(is_reset(&mut task).await);

    let forwarder = forward(&cluster, "web 0").await;
    let (mut client, _task) = established(&forwarder).await;
    cluster.agents[0].kill();
    assert!(is_reset(&mut client).await);
    forwarder.process.prints("cut off").await;

    cluster.agents[0].start();
    converse(&instance, &forwarder, 1, 1000).await;
}

#[tokio::test]
async fn a_new_connection_finds_the_instance_that_replaced_the_old() {
    let cluster = Cluster::with_agents(2).await;
    let first = Instance::launch(&cluster).await;
    let forwarder = forward(&cluster, "web 0").await;
    converse(&first, &forwarder, 1, 1000).await;

    let Instance { allocation, listener } = first;
    drop(listener);
    let mut client = forwarder.connect().await;
    cluster.orchctl(&["evict", &allocation]).await;
    let second = Instance::other_than(&cluster, &allocation).await;
    transfer(&mut client, &mut second.accept().await, b"it waited").await;
    converse(&second, &forwarder, 2, 1000).await;
}

#[tokio::test]
async fn only_the_declared_ports_of_an_allocation_are_reached() {
    let cluster = Cluster::with_agents(1).await;
    let instance = Instance::launch(&cluster).await;
    let own = instance.listener.local_addr().unwrap();
    let to_port = async |port| forward(&cluster, &format!("allocation/{} 0:{port}", instance.allocation)).await;
    converse(&instance, &to_port(own.port()).await, 1, 1000).await;
    let ports = cluster.allocations("web").await.remove(0).spec.ports;
    let udp = ports.iter().find(|port| port.name == "dns").unwrap().port;
    let neighbour = TcpListener::bind((own.ip(), 0)).await.unwrap();
    for port in [neighbour.local_addr().unwrap().port(), udp] {
        let forwarder = to_port(port).await;
        assert!(is_reset(&mut forwarder.connect().await).await);
        forwarder.process.prints("not among the TCP ports").await;
    }
    assert!(neighbour.into_std().unwrap().accept().is_err());

    let forwarder = to_port(own.port()).await;
    drop(instance);
    assert!(is_reset(&mut forwarder.connect().await).await);
    forwarder.process.prints("Connection refused").await;
}

#[tokio::test]
#[ignore = "needs Docker and busybox-static"]
async fn a_container_is_reached_by_its_service_and_by_either_number_of_its_port() {
    let cluster = Cluster::with_agents(1).await;
    let mut job = web(&cluster);
    let server = cluster.container_job("web", 1, "echo hello > /local/index.html; httpd -f -h /local -p 8080");
    job.spec.groups[0].tasks = server.spec.groups[0].tasks.clone();
    job.spec.groups[0].ports[0].container_port = Some(8080);
    cluster.admin.create(&job).await.unwrap();
    let endpoint = eventually("it is healthy", async || cluster.all::<Endpoint>("").await.pop()).await;
    let to_port = |port| format!("allocation/{} 0:{port}", endpoint.metadata.name);
    for line in ["web 0".into(), to_port(8080), to_port(endpoint.services[0].port)] {
        let forwarder = forward(&cluster, &line).await;
        until(&format!("{line} is served"), async || {
            let mut client = forwarder.connect().await;
            let mut answer = String::new();
            client.write_all(b"GET / HTTP/1.0\r\n\r\n").await.is_ok()
                && client.read_to_string(&mut answer).await.is_ok()
                && answer.ends_with("hello\n")
        })
        .await;
    }
}

#[tokio::test]
async fn mistakes_and_missing_rights_are_reported_at_the_start() {
    let cluster = Cluster::with_agents(1).await;
    let instance = Instance::launch(&cluster).await;
    add_namespace(&cluster, "other").await;
    let mut idle = web(&cluster);
    idle.metadata.namespace = "other".into();
    idle.spec.groups[0].count = 0;
    cluster.admin.create(&idle).await.unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let taken = taken.local_addr().unwrap().port();

    let admin = admin(&cluster);
    let viewer = user(&cluster, "viewer", "viewer").await;
    let developer = user(&cluster, "developer", "developer").await;
    for (kubeconfig, line, wanted) in [
        (
            &admin,
            "nothing 0",
            r#"service "nothing" in namespace "default" not found"#,
        ),
        (
            &admin,
            "web 0 -n other",
            "has no healthy instance; see `orchctl why web",
        ),
        (&admin, "allocation/nothing 0:80", "not found"),
        (&admin, &format!("web {taken}"), "Give another port"),
        (&viewer, "web 0", "allocations/portforward"),
        (&developer, "web 0 -n other", "Check the namespace"),
        (&developer, "allocation/any 0:80 -n other", "allocations/portforward"),
    ] {
        is_refused(port_forward(&cluster, ORCHCTL, kubeconfig, line), wanted).await;
    }

    let mut forwarder = revoking_ends_a_connection(&cluster, &instance, ORCHCTL, "web 0").await;
    // It may be reset before this end has seen it open.
    let _next = tokio::net::TcpStream::connect(forwarder.address).await;
    assert!(!forwarder.process.exit().await.success());
}
