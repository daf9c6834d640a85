//! The agent's DNS server.

use std::net::SocketAddr;

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::*;

const SHOP: &str = "shop.default.orch.internal.";

fn question(name: &str, kind: RecordType) -> Vec<u8> {
    Message::query().add_query(Query::query(Name::from_ascii(name).unwrap(), kind)).to_vec().unwrap()
}

/// The records in order, or else the response code.
fn summary(reply: &[u8]) -> String {
    let reply = Message::from_vec(reply).unwrap();
    let mut records: Vec<_> = reply.answers.iter().map(|record| record.data.to_string()).collect();
    records.sort();
    if records.is_empty() { format!("{:?}", reply.metadata.response_code) } else { records.join(",") }
}

async fn by_udp(server: SocketAddr, name: &str) -> String {
    let (socket, mut reply) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), Vec::with_capacity(512));
    socket.connect(server).await.unwrap();
    socket.send(&question(name, RecordType::A)).await.unwrap();
    socket.recv_buf(&mut reply).await.map_or_else(|error| error.to_string(), |_| summary(&reply))
}

async fn by_tcp(server: SocketAddr, name: &str, kind: RecordType) -> String {
    let (mut stream, question) = (TcpStream::connect(server).await.unwrap(), question(name, kind));
    stream.write_u16(question.len().try_into().unwrap()).await.unwrap();
    stream.write_all(&question).await.unwrap();
    let mut reply = vec![0; stream.read_u16().await.unwrap().into()];
    stream.read_exact(&mut reply).await.unwrap();
    summary(&reply)
}

/// A resolver that answers one query over UDP, with "no such name".
async fn upstream() -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut bytes = Vec::with_capacity(512);
        let (_, client) = socket.recv_buf_from(&mut bytes).await.unwrap();
        let mut reply = Message::from_vec(&bytes).unwrap().into_response();
        reply.metadata.response_code = hickory_proto::op::ResponseCode::NXDomain;
        socket.send_to(&reply.to_vec().unwrap(), client).await.unwrap();
    });
    address
}

#[tokio::test]
async fn dns_follows_services_and_outlasts_the_api_and_a_restart() {
    let mut cluster = Cluster::start(Plan::embedded(&["server"])).await;
    let (server, upstream) = (Site::Loopback.listen_address(53), upstream().await.to_string());
    let flags = ["--dns-listen", &server.to_string(), "--dns-forward", &upstream, "--advertise", "127.0.0.1"];
    cluster.add_agent_with(&flags).await;
    until("the name is known not to exist", async || by_udp(server, SHOP).await == "NXDomain").await;

    let mut job = cluster.sleeper("shop", 1);
    job.spec.groups[0].ports = parsed(json!([{"name": "http"}]));
    job.spec.groups[0].services = parsed(json!([{"name": "shop", "port": "http"}]));
    cluster.launch(&job).await;
    until("the service is found", async || by_udp(server, SHOP).await == "127.0.0.1").await;
    let port = cluster.allocations("shop").await[0].spec.ports[0].port;
    assert_eq!(by_tcp(server, SHOP, RecordType::SRV).await, format!("1 1 {port} ip-7f000001.orch.internal."));

    assert_eq!(by_udp(server, "absent.example.").await, "NXDomain");
    assert_eq!(by_tcp(server, "absent.example.", RecordType::A).await, "ServFail", "that resolver has no TCP");

    let saved = || std::fs::read_to_string(cluster.sandbox.path("node-0/endpoints.json")).unwrap_or_default();
    until("the agent has stored it", async || saved().contains("shop")).await;
    cluster.servers[0].process.kill();
    assert_eq!(by_udp(server, SHOP).await, "127.0.0.1");
    cluster.agents[0].kill();
    cluster.agents[0].start();
    until("the restarted agent finds it", async || by_udp(server, SHOP).await == "127.0.0.1").await;

    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    cluster.orchctl(&["delete", "job", "shop"]).await;
    until("the service is gone", async || by_udp(server, SHOP).await == "NXDomain").await;
}
