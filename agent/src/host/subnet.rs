use std::net::IpAddr;
use std::str::FromStr;

/// Such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug)]
pub struct Subnet {
    pub(super) address: IpAddr,
    pub(super) prefix: u32,
}

impl Subnet {
    pub(crate) fn contains(self, address: IpAddr) -> bool {
        match (self.address, address) {
            (IpAddr::V4(ours), IpAddr::V4(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            (IpAddr::V6(ours), IpAddr::V6(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            _ => false,
        }
    }
}

impl FromStr for Subnet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('/').and_then(|(address, prefix)| {
            Some(Self {
                address: address.parse().ok()?,
                prefix: prefix.parse().ok()?,
            })
        });
        let fits = |subnet: &Self| subnet.prefix <= if subnet.address.is_ipv4() { 32 } else { 128 };
        parsed
            .filter(fits)
            .ok_or("write a network as ADDRESS/BITS, such as 10.0.0.0/8")
    }
}
