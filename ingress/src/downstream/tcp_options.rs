//! What holds for the connections on both sides of the proxy.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::net::sockopt;

/// Of a request or an answer. It is also the most of a body that is buffered for one.
pub(crate) const LARGEST_HEAD: usize = 64 << 10;

/// Notices within a minute that a silent peer has vanished.
pub(crate) fn towards_instance(socket: impl AsFd + Copy) -> io::Result<()> {
    sockopt::set_tcp_nodelay(socket, true)?;
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, Duration::from_secs(30))?;
    sockopt::set_tcp_keepintvl(socket, Duration::from_secs(10))?;
    Ok(sockopt::set_tcp_keepcnt(socket, 3)?)
}

/// Also drops a client that takes nothing of its answer for a minute.
pub(super) fn towards_client(socket: impl AsFd + Copy) -> io::Result<()> {
    towards_instance(socket)?;
    Ok(sockopt::set_tcp_user_timeout(socket, 60_000)?)
}
