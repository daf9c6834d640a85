//! Containers' addresses, and the network that those of one allocation share.

mod aliases;
mod bridge;
mod pause_image;
mod shared;

pub(super) use self::bridge::{Bridge, address_for_ports};
pub(super) use self::shared::{SharedNetworks, pause_container_name};
