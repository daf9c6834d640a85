//! Hears when anyone changes the machine's rules, as a firewall does when it is reloaded.

use std::io;

use netlink_sys::protocols::NETLINK_NETFILTER;

use crate::netlink::{Netlink, messages};

const NFNLGRP_NFTABLES: u32 = 7;
/// The types of message about a set's elements, and the one that ends each transaction.
const NOT_OF_RULES: [u16; 3] = [0x0a0c, 0x0a0e, 0x0a0f];

pub(crate) struct Vigil(Netlink);

impl Vigil {
    pub(crate) fn begin() -> io::Result<Self> {
        let netlink = Netlink::open(NETLINK_NETFILTER)?;
        netlink.0.add_membership(NFNLGRP_NFTABLES)?;
        netlink.0.set_non_blocking(true)?;
        Ok(Self(netlink))
    }

    /// Since it was last asked.
    pub(crate) fn has_news(&self) -> bool {
        let is_of_rules = |message: &[u8]| match message {
            [_, _, _, _, first, second, ..] => !NOT_OF_RULES.contains(&u16::from_ne_bytes([*first, *second])),
            _ => false,
        };
        let mut has_news = false;
        loop {
            match self.0.0.recv_from_full() {
                Ok((datagram, _)) => has_news |= messages(&datagram).any(is_of_rules),
                // Any other error means that messages were lost.
                Err(error) => return has_news || error.kind() != io::ErrorKind::WouldBlock,
            }
        }
    }
}
