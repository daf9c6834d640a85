//! Hands out the addresses of a node's subnet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use orch_api::{Cidr, Text, Uid};
use serde::{Deserialize, Serialize};

/// The subnet's first address, and the gateway.
const RESERVED: u32 = 2;

/// A node that is cut off may still send to an address that was given up. So they go round, and stay with one namespace
/// for as long as they can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Addresses {
    subnet: Cidr,
    held: BTreeMap<Uid, Ipv4Addr>,
    last_namespaces: BTreeMap<Ipv4Addr, Text>,
    latest: Ipv4Addr,
}

impl Addresses {
    pub fn new(subnet: Cidr) -> Self {
        Self {
            subnet,
            held: BTreeMap::new(),
            last_namespaces: BTreeMap::new(),
            latest: subnet.first(),
        }
    }

    pub fn subnet(&self) -> Cidr {
        self.subnet
    }

    pub fn of(&self, allocation: Uid) -> Option<Ipv4Addr> {
        self.held.get(&allocation).copied()
    }

    pub fn holders(&self) -> impl Iterator<Item = Uid> {
        self.held.keys().copied()
    }

    /// The one that it has, or a free one. None if all are held.
    pub fn take(&mut self, allocation: Uid, namespace: &str) -> Option<Ipv4Addr> {
        if let Some(address) = self.of(allocation) {
            return Some(address);
        }
        let held = BTreeSet::from_iter(self.held.values());
        let all = (RESERVED..self.subnet.size() - 1).map(|offset| self.subnet.nth(offset));
        let in_turn = all
            .clone()
            .filter(|it| *it > self.latest)
            .chain(all.filter(|it| *it <= self.latest));
        let mut free = in_turn.filter(|address| !held.contains(address));
        let is_no_others = |address: &Ipv4Addr| self.last_namespaces.get(address).is_none_or(|last| last == namespace);
        let address = free.clone().find(is_no_others).or_else(|| free.next())?;
        self.latest = address;
        self.held.insert(allocation, address);
        self.last_namespaces.insert(address, namespace.into());
        Some(address)
    }

    pub fn release(&mut self, allocation: Uid) -> Option<Ipv4Addr> {
        self.held.remove(&allocation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_go_round_and_pass_to_another_namespace_last() {
        let mut addresses = Addresses::new("10.0.0.0/29".parse().unwrap());
        let uid = Uid::from_random_bits;
        let take =
            |addresses: &mut Addresses, id, namespace| addresses.take(uid(id), namespace).map(|it| it.octets()[3]);
        for (id, namespace, last) in [(1, "a", 2), (1, "a", 2), (2, "b", 3)] {
            assert_eq!(take(&mut addresses, id, namespace), Some(last));
        }
        addresses.release(uid(1));
        addresses.release(uid(2));
        let taken = [3, 4, 5, 6, 7, 8].map(|id| take(&mut addresses, id, "b"));
        assert_eq!(taken, [Some(4), Some(5), Some(6), Some(3), Some(2), None]);
    }
}
