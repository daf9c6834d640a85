//! Connections to an instance. Each carries one request at a time, also in HTTP/2, so that none waits behind a stream.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::upload::Upload;
use crate::downstream::tcp_options::{self, LARGEST_HEAD};

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// Servers close idle connections, the hastiest of the common ones after 2s.
const SURELY_OPEN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    Any,
    /// For a request that cannot be sent again if the instance closes the connection just then.
    Recent,
    Never,
}

#[derive(Default)]
pub(crate) struct Pool {
    /// For each protocol, the last used last.
    idle: [Mutex<Vec<(Connection, Instant)>>; 2],
}

pub(crate) enum Connection {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

pub(crate) async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_PATIENCE, TcpStream::connect(address)).await??;
    tcp_options::towards_instance(&stream)?;
    Ok(stream)
}

impl Pool {
    pub(crate) fn take(&self, protocol: Protocol, reuse: Reuse, now: Instant) -> Option<Connection> {
        let is_allowed = |(_, since): &mut (Connection, Instant)| match reuse {
            Reuse::Any => true,
            Reuse::Recent => now < *since + SURELY_OPEN,
            Reuse::Never => false,
        };
        let mut idle = self.idle[protocol as usize].lock();
        std::iter::from_fn(|| idle.pop_if(is_allowed))
            .map(|(connection, _)| connection)
            .find(Connection::is_ready)
    }

    pub(crate) fn put_back(&self, connection: Connection, now: Instant) {
        let protocol = match connection {
            Connection::Http1(_) => Protocol::Http1,
            Connection::Http2(_) => Protocol::Http2,
        };
        self.idle[protocol as usize].lock().push((connection, now));
    }

    pub(crate) fn close_unused(&self, now: Instant) {
        for idle in &self.idle {
            idle.lock().retain(|(_, since)| now < *since + LONGEST_IDLE);
        }
    }
}

impl Connection {
    pub(crate) async fn open(address: SocketAddr, protocol: Protocol) -> io::Result<Self> {
        let stream = TokioIo::new(connect(address).await?);
        match protocol {
            Protocol::Http1 => {
                let mut builder = http1::Builder::new();
                let handshake = builder.max_buf_size(LARGEST_HEAD).handshake(stream);
                let (sender, connection) = handshake.await.map_err(io::Error::other)?;
                tokio::spawn(connection.with_upgrades());
                Ok(Self::Http1(sender))
            }
            Protocol::Http2 => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                let handshake = builder.max_header_list_size(LARGEST_HEAD as u32).handshake(stream);
                let (sender, connection) = handshake.await.map_err(io::Error::other)?;
                tokio::spawn(connection);
                Ok(Self::Http2(sender))
            }
        }
    }

    /// The error has the request if none of it was sent.
    pub(crate) async fn send(
        &mut self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        match self {
            Self::Http1(sender) => sender.try_send_request(request).await,
            Self::Http2(sender) => Box::pin(sender.try_send_request(request)).await,
        }
    }

    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }
}
