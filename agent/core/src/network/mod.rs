//! What a node knows of the service network, and which addresses its allocations get.

mod addresses;
mod directory;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;

pub use self::addresses::Addresses;
pub use self::directory::{Backend, Directory, Snapshot, Target, Topic};

/// An allocation's place on the service network.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attachment {
    /// None if its tasks are on the node's network.
    pub address: Option<Ipv4Addr>,
    /// Rises whenever its network namespace is replaced.
    pub generation: u32,
}
