//! The console without TLS, which `orch dev` offers to browsers on its own machine.

use std::net::SocketAddr;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PlainConsole {
    Off,
    OnLoopback,
}

impl PlainConsole {
    pub(crate) fn is_offered_to(self, peer: SocketAddr) -> bool {
        self == Self::OnLoopback && peer.ip().to_canonical().is_loopback()
    }
}

/// Marks a request that came without TLS.
#[derive(Clone, Copy)]
pub(crate) struct WithoutTls;
