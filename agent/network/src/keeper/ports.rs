//! Holds the published ports, so that none is taken from a program of the machine, or by one.
//!
//! The kernel sends their traffic past these sockets. What still arrives is relayed: IPv6, and everything while a
//! firewall has flushed the rules.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::{Protocol, Uid};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::protocol::PublishedPort;

/// For each port.
const MOST_CLIENTS: usize = 4096;
const IDLE_DATAGRAMS: Duration = Duration::from_secs(90);
/// After an error such as a lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Ports(HashMap<Uid, (Vec<PublishedPort>, JoinSet<()>)>);

impl Ports {
    pub(super) async fn publish(&mut self, allocation: Uid, ports: Vec<PublishedPort>) -> io::Result<()> {
        if self.0.get(&allocation).is_some_and(|(held, _)| *held == ports) {
            return Ok(());
        }
        if let Some((_, mut relays)) = self.0.remove(&allocation) {
            relays.shutdown().await;
        }
        let mut relays = JoinSet::new();
        for &PublishedPort {
            protocol,
            address,
            door,
        } in &ports
        {
            let outcome = match protocol {
                Protocol::Tcp => bind(address, TcpListener::bind)
                    .await
                    .map(|it| relays.spawn(relay_streams(it, door))),
                Protocol::Udp => bind(address, UdpSocket::bind)
                    .await
                    .map(|it| relays.spawn(relay_datagrams(it, door))),
            };
            if let Err(error) = outcome {
                relays.shutdown().await;
                return Err(io::Error::other(format!("{address}: {error}")));
            }
        }
        if !ports.is_empty() {
            self.0.insert(allocation, (ports, relays));
        }
        Ok(())
    }

    pub(super) async fn retain(&mut self, allocations: &[Uid]) {
        let others = Vec::from_iter(self.0.extract_if(|allocation, _| !allocations.contains(allocation)));
        for (_, (_, mut relays)) in others {
            relays.shutdown().await;
        }
    }
}

/// All addresses are those of IPv6 too, where the machine has that.
async fn bind<T, F: Future<Output = io::Result<T>>>(
    address: SocketAddr,
    bind: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    if address.ip().is_unspecified() && std::net::UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok() {
        return bind((Ipv6Addr::UNSPECIFIED, address.port()).into()).await;
    }
    bind(address).await
}

async fn relay_streams(listener: TcpListener, door: SocketAddrV4) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < MOST_CLIENTS {
            connections.spawn(async move {
                let mut task = TcpStream::connect(door).await?;
                client.set_nodelay(true)?;
                task.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut client, &mut task).await
            });
        }
    }
}

/// Each client has a socket of its own toward the task, by which the answers find their way back.
async fn relay_datagrams(socket: UdpSocket, door: SocketAddrV4) {
    let socket = Arc::new(socket);
    let mut clients = HashMap::<SocketAddr, Weak<UdpSocket>>::new();
    let mut answerers = JoinSet::new();
    loop {
        let mut datagram = Vec::with_capacity(u16::MAX.into());
        let Ok((_, client)) = socket.recv_buf_from(&mut datagram).await else {
            sleep(PAUSE).await;
            continue;
        };
        while answerers.try_join_next().is_some() {
            clients.retain(|_, onward| onward.strong_count() > 0);
        }
        let mut onward = clients.get(&client).and_then(Weak::upgrade);
        if onward.is_none()
            && clients.len() < MOST_CLIENTS
            && let Ok(new) = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await
            && new.connect(door).await.is_ok()
        {
            let new = onward.insert(Arc::new(new));
            clients.insert(client, Arc::downgrade(new));
            answerers.spawn(relay_answers(new.clone(), Arc::downgrade(&socket), client));
        }
        if let Some(onward) = onward {
            let _ = onward.send(&datagram).await;
        }
    }
}

async fn relay_answers(onward: Arc<UdpSocket>, published: Weak<UdpSocket>, client: SocketAddr) -> Option<()> {
    loop {
        let mut answer = Vec::with_capacity(u16::MAX.into());
        timeout(IDLE_DATAGRAMS, onward.recv_buf(&mut answer)).await.ok()?.ok()?;
        published.upgrade()?.send_to(&answer, client).await.ok()?;
    }
}
