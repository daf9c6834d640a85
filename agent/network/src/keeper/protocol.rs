//! What an agent asks of its keeper, on the socket in the router's folder.
//!
//! Each request is a line of JSON, and so is its answer: null, or why it failed. A keeper runs on through upgrades of
//! its agent, so it ignores unknown fields and refuses unknown requests.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use orch_api::wire::network::Peer;
use orch_api::{Protocol, Uid};
use serde::{Deserialize, Serialize};

use crate::key::PrivateKey;

pub(super) const SOCKET: &str = "socket";

/// Each can be repeated.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Remove the router and exit when this connection ends.
    Tie,
    Exit,
    /// Keep this namespace alive, with a link of that name to it in the folder. Without one, let it go.
    Hold {
        name: String,
        namespace: Option<PathBuf>,
    },
    /// At this address of the router.
    ServeDns {
        address: Ipv4Addr,
    },
    /// Each name is without the zone, and one with no address is gone.
    Names {
        reset: bool,
        names: Vec<(String, Vec<SocketAddr>)>,
        /// Who is asked for the other names of the zone.
        fallback: Option<SocketAddr>,
    },
    /// In place of those that the allocation had.
    Publish {
        allocation: Uid,
        ports: Vec<PublishedPort>,
    },
    /// Give up the ports of all other allocations.
    Retain {
        allocations: Vec<Uid>,
    },
    OpenTunnel {
        port: u16,
    },
    /// Its link must have been removed.
    CloseTunnel,
    Connect {
        key: PrivateKey,
        peers: Vec<Peer>,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedPort {
    pub protocol: Protocol,
    pub address: SocketAddr,
    pub door: SocketAddrV4,
}
