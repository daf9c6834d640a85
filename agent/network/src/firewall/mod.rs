//! The nftables of a router, and its table on the machine.
//!
//! The rules are fixed, and look everything up in hashed sets. So neither a packet nor a change costs more as services
//! are added.

mod elements;
mod rules;
mod tables;
mod vigil;

pub use self::elements::{Element, Frontend, Owner};
pub(crate) use self::rules::{Layout, TUNNEL, link_to};
pub(crate) use self::tables::Tables;
pub(crate) use self::vigil::Vigil;
