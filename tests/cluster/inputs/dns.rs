//! The agent's DNS server.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::*;

const SHOP: &str = "shop.default.orch.internal.";
const A: u8 = 1;
const SRV: u8 = 33;
const HEADER_LENGTH: usize = 12;

/// Written by hand, so that the server's library is not its own judge.
fn question(name: &str, kind: u8) -> Vec<u8> {
    let labels = name
        .split('.')
        .flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()));
    [0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]
        .into_iter()
        .chain(labels)
        .chain([0, kind, 0, 1])
        .collect()
}

/// The address or port in the only answer, or else the response code.
fn summary(reply: &[u8]) -> String {
    let name_length = reply[HEADER_LENGTH..].iter().position(|byte| *byte == 0).unwrap() + 1;
    match (reply[3] & 15, reply[7], &reply[HEADER_LENGTH + name_length + 4..]) {
        (0, 1, [_, _, 0, A, _, _, _, _, _, _, 0, 4, a, b, c, d, ..]) => format!("{a}.{b}.{c}.{d}"),
        (0, 1, record @ [_, _, 0, SRV, ..]) => u16::from_be_bytes([record[16], record[17]]).to_string(),
        (2, ..) => "ServFail".into(),
        (3, ..) => "NXDomain".into(),
        _ => format!("{reply:?}"),
    }
}

async fn by_udp(server: SocketAddr, name: &str) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let mut reply = Vec::with_capacity(512);
    socket.connect(server).await.unwrap();
    socket.send(&question(name, A)).await.unwrap();
    socket
        .recv_buf(&mut reply)
        .await
        .map_or_else(|error| error.to_string(), |_| summary(&reply))
}

async fn by_tcp(server: SocketAddr, name: &str, kind: u8) -> String {
    let mut stream = TcpStream::connect(server).await.unwrap();
    let question = question(name, kind);
    stream.write_u16(question.len().try_into().unwrap()).await.unwrap();
    stream.write_all(&question).await.unwrap();
    let mut reply = vec![0; stream.read_u16().await.unwrap().into()];
    stream.read_exact(&mut reply).await.unwrap();
    summary(&reply)
}

/// A resolver that answers every query over UDP, with "no such name".
pub(crate) async fn upstream() -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let mut bytes = Vec::with_capacity(512);
            let (_, client) = socket.recv_buf_from(&mut bytes).await.unwrap();
            bytes[2] = 0x81;
            bytes[3] = 0x83;
            socket.send_to(&bytes, client).await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn dns_follows_services_and_outlasts_the_api_and_a_restart() {
    let mut cluster = Cluster::start(Plan::embedded(&["server"])).await;
    let server = Site::Loopback.listen_address(53);
    let upstream = upstream().await.to_string();
    let flags = [
        "--dns-listen",
        &server.to_string(),
        "--dns-forward",
        &upstream,
        "--advertise",
        "127.0.0.1",
    ];
    cluster.add_agent_with(&flags).await;
    until("the name is known not to exist", async || {
        by_udp(server, SHOP).await == "NXDomain"
    })
    .await;

    let mut job = cluster.sleeper("shop", 1);
    job.spec.groups[0].ports = from_value(json!([{"name": "http"}])).unwrap();
    job.spec.groups[0].services = from_value(json!([{"name": "shop", "port": "http"}])).unwrap();
    cluster.launch(&job).await;
    until("the service is found", async || {
        by_udp(server, SHOP).await == "127.0.0.1"
    })
    .await;
    let port = cluster.allocations("shop").await[0].spec.ports[0].port;
    assert_eq!(by_tcp(server, SHOP, SRV).await, port.to_string());

    assert_eq!(by_udp(server, "absent.example.").await, "NXDomain");
    assert_eq!(
        by_tcp(server, "absent.example.", A).await,
        "ServFail",
        "that resolver has no TCP"
    );

    let saved = || std::fs::read_to_string(cluster.sandbox.path("node-0/endpoints.json")).unwrap_or_default();
    until("the agent has stored it", async || saved().contains("shop")).await;
    cluster.servers[0].process.kill();
    assert_eq!(by_udp(server, SHOP).await, "127.0.0.1");
    cluster.agents[0].kill();
    cluster.agents[0].start();
    until("the restarted agent finds it", async || {
        by_udp(server, SHOP).await == "127.0.0.1"
    })
    .await;

    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    cluster.orchctl(&["delete", "job", "shop"]).await;
    until("the service is gone", async || by_udp(server, SHOP).await == "NXDomain").await;
}
