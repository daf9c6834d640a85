//! Port forwarding. A test listens on the allocation's port itself, and so holds both ends of each connection.

mod kubectl;
mod orchctl;

use std::net::SocketAddr;
use std::process::Command;

use futures::future::join_all;
use orch_api::{Endpoint, Job, Uid};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::harness::*;

/// Far more than all the buffers on the way hold.
const FLOOD_BYTES: usize = 128 << 20;
const LARGE_BYTES: usize = 8 << 20;

/// The job `web`, with the service `web` on its port `http`, and a port that is only for UDP.
fn web(cluster: &Cluster) -> Job {
    let mut job = cluster.sleeper("web", 1);
    let ports = json!([{"name": "http"}, {"name": "dns", "protocols": ["udp"]}]);
    job.spec.groups[0].ports = serde_json::from_value(ports).unwrap();
    job.spec.groups[0].services = serde_json::from_value(json!([{"name": "${ORCH_JOB}", "port": "http"}])).unwrap();
    job
}

struct Instance {
    allocation: String,
    listener: TcpListener,
}

impl Instance {
    async fn launch(cluster: &Cluster) -> Self {
        cluster.launch(&web(cluster)).await;
        Self::other_than(cluster, "").await
    }

    async fn other_than(cluster: &Cluster, former: &str) -> Self {
        let endpoint = eventually("the service has an instance", async || {
            let endpoints = cluster.all::<Endpoint>("").await;
            endpoints.into_iter().find(|endpoint| endpoint.metadata.name != former)
        })
        .await;
        let service = &endpoint.services[0];
        Self {
            allocation: endpoint.metadata.name.to_string(),
            listener: TcpListener::bind((service.address.as_str(), service.port))
                .await
                .unwrap(),
        }
    }

    async fn accept(&self) -> TcpStream {
        soon(self.listener.accept()).await.unwrap().0
    }

    /// The client's end of a new connection, and the task's.
    async fn connect(&self, forwarder: &Forwarder) -> (TcpStream, TcpStream) {
        (forwarder.connect().await, self.accept().await)
    }
}

/// A running `port-forward`, of orchctl or kubectl.
struct Forwarder {
    process: Process,
    address: SocketAddr,
}

impl Forwarder {
    async fn start(cluster: &Cluster, command: Command) -> Self {
        let name = format!("forwarder-{}", Uid::random().short());
        let process = Process::spawn(&cluster.sandbox, Site::Loopback, &name, command);
        let address = eventually("it says where it listens", async || {
            let output = process.output();
            let (address, _) = output.split_once("Forwarding from ")?.1.split_once(' ')?;
            address.parse().ok()
        })
        .await;
        Self { process, address }
    }

    async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.address).await.unwrap()
    }
}

fn port_forward(cluster: &Cluster, program: &str, kubeconfig: &str, line: &str) -> Command {
    let mut command = cluster.sandbox.command(program);
    command.env("KUBECACHEDIR", cluster.sandbox.path("kube-cache"));
    command
        .args(["--kubeconfig", kubeconfig, "port-forward"])
        .args(line.split(' '));
    command
}

fn admin(cluster: &Cluster) -> String {
    cluster.servers[0].file("admin.kubeconfig")
}

/// The kubeconfig of a new user, whose role holds in the namespace `default`.
async fn user(cluster: &Cluster, name: &str, role: &str) -> String {
    let file = cluster.sandbox.path(name);
    let kubeconfig = cluster
        .orchctl(&["token", "create", name, "--role", role, "-n", "default"])
        .await;
    std::fs::write(&file, kubeconfig).unwrap();
    file
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.expect("a connection hangs")
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Sends the bytes and then a half-close, and expects just that at the other end.
async fn transfer(from: &mut TcpStream, to: &mut TcpStream, bytes: &[u8]) {
    let mut received = Vec::new();
    let sending = async {
        from.write_all(bytes).await?;
        from.shutdown().await
    };
    soon(async { tokio::try_join!(sending, to.read_to_end(&mut received)) })
        .await
        .unwrap();
    assert!(received == bytes, "{} of {} bytes came", received.len(), bytes.len());
}

/// Several connections at once, each with a request that ends in a half-close, and then an answer.
async fn converse(instance: &Instance, forwarder: &Forwarder, count: u64, length: usize) {
    let mut pairs = Vec::new();
    for _ in 0..count {
        pairs.push(instance.connect(forwarder).await);
    }
    join_all(
        pairs
            .into_iter()
            .zip(0..)
            .map(|((mut client, mut task), seed)| async move {
                transfer(&mut client, &mut task, &noise(2 * seed, length)).await;
                transfer(&mut task, &mut client, &noise(2 * seed + 1, length)).await;
            }),
    )
    .await;
}

/// Writes to a peer that does not read until that is held up, and returns how many bytes were taken.
async fn flood(socket: &mut TcpStream) -> usize {
    let chunk = vec![0; 64 << 10];
    let mut total = 0;
    while let Ok(written) = timeout(seconds(1), socket.write(&chunk)).await {
        total += written.unwrap();
        assert!(total < FLOOD_BYTES, "nothing holds the sender up");
    }
    total
}

async fn is_reset(socket: &mut TcpStream) -> bool {
    soon(socket.read_to_end(&mut Vec::new())).await.is_err()
}

/// Returns the forwarder, which has lost its connection.
async fn revoking_ends_a_connection(cluster: &Cluster, instance: &Instance, program: &str, line: &str) -> Forwarder {
    let kubeconfig = user(cluster, "alice", "developer").await;
    let forwarder = Forwarder::start(cluster, port_forward(cluster, program, &kubeconfig, line)).await;
    let (mut client, mut task) = instance.connect(&forwarder).await;
    client.write_u8(1).await.unwrap();
    soon(task.read_u8()).await.unwrap();
    cluster.orchctl(&["token", "revoke", "alice"]).await;
    assert!(is_reset(&mut task).await);
    assert!(soon(client.read_u8()).await.is_err());
    until("it is in the audit log", async || {
        let log = std::fs::read_to_string(cluster.servers[0].file("audit.log")).unwrap();
        let parts = [r#""user":"alice""#, "allocations/portforward", &instance.allocation];
        log.lines()
            .any(|line| parts.iter().all(|part| line.contains(part)) && !line.contains("dryRun"))
    })
    .await;
    forwarder
}

async fn is_refused(command: Command, wanted: &str) {
    let complaint = run(command).await.expect_err(wanted);
    assert!(complaint.contains(wanted), "no {wanted:?} in:\n{complaint}");
}
