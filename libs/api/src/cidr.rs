//! A block of IPv4 addresses.

use std::borrow::Cow;
use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::ids::{serde_as_text, string_schema};

/// Such as `10.48.0.0/12`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cidr(Ipv4Net);
string_schema!(Cidr, {"type": "string"});
serde_as_text!(Cidr);

impl Cidr {
    /// The block of that size in which `address` lies.
    pub fn around(address: Ipv4Addr, prefix: u8) -> Self {
        Self(Ipv4Net::new_assert(address, prefix.min(32)).trunc())
    }

    pub fn first(self) -> Ipv4Addr {
        self.0.network()
    }

    pub fn prefix(self) -> u8 {
        self.0.prefix_len()
    }

    /// How many addresses it has.
    pub fn size(self) -> u32 {
        self.0.hostmask().to_bits().saturating_add(1)
    }

    /// It counts from 0, and begins again past the end.
    pub fn nth(self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.first().to_bits() + offset % self.size())
    }

    pub fn contains(self, address: Ipv4Addr) -> bool {
        self.0.contains(&address)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.first()) || other.contains(self.first())
    }
}

impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<Ipv4Net>() {
            Ok(block) if block == block.trunc() => Ok(Self(block)),
            Ok(block) => Err(format!("{text} does not begin its block; write {}", block.trunc())),
            Err(_) => Err(format!(
                "{text:?} is not a block of IPv4 addresses, such as 10.48.0.0/12"
            )),
        }
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
