//! DNS over UDP and TCP, and the forwarding of other names.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::answers::{Reply, Transport, reply};
use super::directory::Directory;
use crate::addresses::source_toward;

/// For each listener: the most connections, and the most queries being forwarded.
const MOST_AT_ONCE: usize = 128;
const FORWARD_TIMEOUT: Duration = Duration::from_secs(3);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_DATAGRAM: usize = 4096;
/// After an error such as a lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Resolver {
    /// None until something is known.
    pub directory: RwLock<Option<Directory>>,
    pub forward: Option<SocketAddr>,
    /// Who may use the forwarder, besides the machine's own processes.
    pub is_welcome: Box<dyn Fn(IpAddr) -> bool + Send + Sync>,
}

/// A process of this machine may speak from any of its addresses: Docker masquerades what is sent to its bridge's.
fn is_local(client: IpAddr, listener: IpAddr) -> bool {
    client.is_loopback() || client == listener || source_toward(client) == Some(client)
}

impl Resolver {
    fn reply(&self, query: &[u8], transport: Transport, client: SocketAddr, listener: SocketAddr) -> Option<Reply> {
        let answer = |forward| reply(query, self.directory.read().as_ref(), transport, forward);
        let client = client.ip().to_canonical();
        let listener = listener.ip().to_canonical();
        match answer(self.forward)? {
            Reply::Forward { .. } if !(self.is_welcome)(client) && !is_local(client, listener) => answer(None),
            reply => Some(reply),
        }
    }

    pub(super) async fn serve_datagrams(self: Arc<Self>, socket: UdpSocket) {
        let socket = Arc::new(socket);
        let mut buffer = vec![0; LARGEST_DATAGRAM];
        let mut forwards = JoinSet::new();
        loop {
            let (Ok((length, client)), Ok(listener)) = (socket.recv_from(&mut buffer).await, socket.local_addr())
            else {
                sleep(PAUSE).await;
                continue;
            };
            while forwards.try_join_next().is_some() {}
            match self.reply(&buffer[..length], Transport::Datagram, client, listener) {
                Some(Reply::Forward { to, failure }) if forwards.len() < MOST_AT_ONCE => {
                    let socket = socket.clone();
                    let query = buffer[..length].to_vec();
                    forwards.spawn(async move {
                        let answer = within(FORWARD_TIMEOUT, ask_by_datagram(to, &query)).await;
                        let _ = socket.send_to(&answer.unwrap_or(failure), client).await;
                    });
                }
                Some(Reply::Answer(bytes) | Reply::Forward { failure: bytes, .. }) => {
                    let _ = socket.send_to(&bytes, client).await;
                }
                None => {}
            }
        }
    }

    pub(super) async fn serve_streams(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((mut stream, _)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            if connections.len() < MOST_AT_ONCE {
                let this = self.clone();
                connections
                    .spawn(async move { while within(IDLE_TIMEOUT, this.exchange(&mut stream)).await.is_ok() {} });
            }
        }
    }

    async fn exchange(&self, stream: &mut TcpStream) -> io::Result<()> {
        let query = receive(stream).await?;
        let reply = self.reply(&query, Transport::Stream, stream.peer_addr()?, stream.local_addr()?);
        let answer = match reply.ok_or(io::ErrorKind::InvalidData)? {
            Reply::Answer(bytes) => bytes,
            Reply::Forward { to, failure } => within(FORWARD_TIMEOUT, ask_by_stream(to, &query))
                .await
                .unwrap_or(failure),
        };
        send(stream, &answer).await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}

/// A socket for each query gives it a port that nobody can guess.
async fn ask_by_datagram(resolver: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = if resolver.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(query).await?;
    let mut answer = Vec::with_capacity(LARGEST_DATAGRAM);
    socket.recv_buf(&mut answer).await?;
    Ok(answer)
}

async fn ask_by_stream(resolver: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(resolver).await?;
    send(&mut stream, query).await?;
    receive(&mut stream).await
}

async fn send(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}

async fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_tasks_and_those_who_are_welcome_use_the_forwarder() {
        let is_welcome = Box::new(|client| client == IpAddr::from([198, 51, 100, 2]));
        let resolver = Resolver {
            directory: RwLock::default(),
            forward: Some(([127, 0, 0, 1], 53).into()),
            is_welcome,
        };
        let query = b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x06absent\x07example\0\0\x01\0\x01";
        for (client, is_forwarded) in [
            ("127.0.0.5", true),
            ("198.51.100.2", true),
            ("::ffff:198.51.100.2", true),
            ("198.51.100.3", false),
        ] {
            let from = SocketAddr::new(client.parse().unwrap(), 4000);
            let listener = ([127, 0, 0, 1], 53).into();
            match resolver.reply(query, Transport::Datagram, from, listener).unwrap() {
                Reply::Forward { .. } => assert!(is_forwarded, "{client}"),
                Reply::Answer(bytes) => assert!(!is_forwarded && bytes[3] & 15 == 5, "{client} is not refused"),
            }
        }
    }
}
