//! Opens the proxy's ports, or takes them over from whoever holds them across its restarts.

use std::io;
use std::net::{SocketAddr, TcpListener};

use listenfd::ListenFd;

use crate::error::IngressError;
use crate::options::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Http,
    Https,
    Tcp,
}

pub struct Listeners {
    pub(crate) public: Vec<(Purpose, TcpListener)>,
    pub(crate) status: Option<TcpListener>,
}

impl Listeners {
    /// Call it before any thread starts, since it changes the environment.
    pub fn open(options: &Options) -> Result<Self, IngressError> {
        let mut inherited = inherit().map_err(IngressError::Inherit)?;
        let mut open = |address: SocketAddr| {
            let held = inherited.iter().position(|(held, _)| held.port() == address.port());
            held.map_or_else(|| bind(address), |index| Ok(inherited.remove(index).1))
        };
        let wanted = (options.http.iter().map(|address| (Purpose::Http, address)))
            .chain(options.https.iter().map(|address| (Purpose::Https, address)))
            .chain(options.tcp.iter().map(|address| (Purpose::Tcp, address)));
        let public = wanted.map(|(purpose, address)| Ok((purpose, open(*address)?)));
        let public = public.collect::<Result<_, IngressError>>()?;
        let status = options.listen.map(open).transpose()?;
        match inherited.pop() {
            Some((address, _)) => Err(IngressError::UnusedSocket(address)),
            None => Ok(Self { public, status }),
        }
    }
}

fn inherit() -> io::Result<Vec<(SocketAddr, TcpListener)>> {
    let mut sockets = ListenFd::from_env();
    let listeners = (0..sockets.len()).filter_map(|index| sockets.take_tcp_listener(index).transpose());
    listeners
        .map(|listener| listener.and_then(|listener| Ok((listener.local_addr()?, listener))))
        .collect()
}

fn bind(address: SocketAddr) -> Result<TcpListener, IngressError> {
    let bound = TcpListener::bind(address).and_then(|listener| {
        // As long a queue as the kernel allows, for the crowd that comes back after a restart.
        rustix::net::listen(&listener, i32::MAX)?;
        Ok(listener)
    });
    bound.map_err(|source| IngressError::Listen { address, source })
}
