//! The proxy's side towards clients.

mod accept;
mod connections;
pub(crate) mod framing;
mod http;
mod peer;
mod socket;
pub(crate) mod tcp_options;
mod tls;
pub(crate) mod watch;

pub(crate) use accept::Acceptor;
pub(crate) use connections::Connections;
