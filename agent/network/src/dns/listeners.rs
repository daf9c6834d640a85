//! DNS over UDP and TCP, and the forwarding of other names.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::answers::{Reply, Transport, Zone, reply};

/// For each listener: the most connections, and the most queries being forwarded.
const MOST_AT_ONCE: usize = 1024;
/// For all of them together.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(3);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_DATAGRAM: usize = 4096;
/// After an error such as a lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Resolver(pub Arc<dyn Zone>);

impl Resolver {
    fn reply(&self, query: &[u8], transport: Transport, client: SocketAddr, listener: SocketAddr) -> Option<Reply> {
        reply(query, &*self.0, transport, || self.0.resolvers_for(client, listener))
    }

    pub async fn serve_datagrams(self, socket: UdpSocket) {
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
                        let answer = first_answer(&to, |resolver| ask_by_datagram(resolver, &query)).await;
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

    pub async fn serve_streams(self, listener: TcpListener) {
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
            Reply::Forward { to, failure } => first_answer(&to, |resolver| ask_by_stream(resolver, &query))
                .await
                .unwrap_or(failure),
        };
        send(stream, &answer).await
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}

/// Asks them in turn, as the C library does. One that fails or refuses gives way to the next.
async fn first_answer<F>(resolvers: &[SocketAddr], ask: impl Fn(SocketAddr) -> F) -> Option<Vec<u8>>
where
    F: Future<Output = io::Result<Vec<u8>>>,
{
    let patience = FORWARD_TIMEOUT.div_f32(resolvers.len().max(1) as f32);
    let mut last = None;
    for &resolver in resolvers {
        last = within(patience, ask(resolver)).await.ok().or(last);
        let code = last
            .as_ref()
            .and_then(|answer| answer.get(3))
            .map(|flags| ResponseCode::from_low(flags & 15));
        if matches!(code, Some(ResponseCode::NoError | ResponseCode::NXDomain)) {
            break;
        }
    }
    last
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
