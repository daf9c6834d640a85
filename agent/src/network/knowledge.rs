//! All that the router is made from, and where it is kept.
//!
//! What must last through a reboot is in the data folder. What must last through the loss of that folder is in `/run`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use orch_agent_core::network::{Addresses, Attachment, Directory, Topic};
use orch_api::{Cidr, NodeName, Text, Uid};
use orch_network::Tenant;
use serde::de::DeserializeOwned;

use super::guest::Guest;
use super::journal::{Entry, Journal, replace};
use super::lease::Lease;
use crate::causes::RetryLog;

const LEASE: &str = "lease";

pub(super) struct Knowledge {
    pub directory: Directory,
    pub lease: Lease,
    pub guests: BTreeMap<Uid, Guest>,
    /// What the router has yet to be told of.
    pub touched: BTreeSet<Topic>,
    pub touched_guests: BTreeSet<Uid>,
    journal: Journal,
    lasting: PathBuf,
    volatile: PathBuf,
    retry_log: RetryLog,
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Knowledge {
    pub(super) fn open(node: NodeName, lasting: PathBuf, volatile: PathBuf) -> Self {
        let (journal, directory) = Journal::open(lasting.join("directory"), node);
        let guest = |entry: fs::DirEntry| {
            let allocation = serde_json::from_value(entry.file_name().to_str()?.into()).ok()?;
            Some((allocation, read(&entry.path())?))
        };
        let guests = BTreeMap::from_iter(
            fs::read_dir(&volatile)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(guest),
        );
        Self {
            directory,
            lease: read(&volatile.join(LEASE))
                .or_else(|| read(&lasting.join(LEASE)))
                .unwrap_or_default(),
            touched: BTreeSet::new(),
            touched_guests: guests.keys().copied().collect(),
            guests,
            journal,
            lasting,
            volatile,
            retry_log: RetryLog::default(),
        }
    }

    /// A full disk must not keep the network from following the cluster.
    fn note<T>(&mut self, outcome: std::io::Result<T>) {
        if let Err(error) = outcome {
            self.retry_log.failed("store the state of the service network", &error);
        }
    }

    pub(super) fn learn(&mut self, entry: Entry) {
        let line = serde_json::to_vec(&entry).ok();
        self.touched.extend(
            self.directory
                .apply(entry.update, entry.cluster_id, |_| entry.keeps_former),
        );
        let outcome = self.journal.record(line, &self.directory);
        self.note(outcome);
    }

    pub(super) fn forget_former_cluster(&mut self) {
        self.touched.extend(self.directory.forget_former());
        let outcome = self.journal.record(None, &self.directory);
        self.note(outcome);
    }

    pub(super) fn save_lease(&mut self) {
        let json = serde_json::to_vec(&self.lease).unwrap_or_default();
        for folder in [self.lasting.clone(), self.volatile.clone()] {
            self.note(replace(&folder.join(LEASE), &json));
        }
    }

    /// Makes the next key, which is used as soon as the cluster has it.
    pub(super) fn begin_rotation(&mut self) -> std::io::Result<()> {
        let generation = self.directory.settings().map_or(0, |settings| settings.key_generation);
        self.lease.begin_rotation(generation)?;
        self.save_lease();
        Ok(())
    }

    /// The cluster has this of the node, and has told its peers.
    pub(super) fn confirm(&mut self, subnet: Cidr, public_key: &str) -> std::io::Result<()> {
        if self.lease.finish_rotation(public_key) {
            self.save_lease();
        }
        let is_usable = self
            .directory
            .settings()
            .is_some_and(|settings| settings.is_subnet(subnet));
        if is_usable && self.subnet() != Some(subnet) {
            self.touched_guests.extend(self.guests.keys());
            // The key may have come with a copy of another node's data folder.
            if self.lease.addresses.replace(Addresses::new(subnet)).is_some() {
                self.begin_rotation()?;
            }
            self.save_lease();
        }
        Ok(())
    }

    /// None unless it has one in the present range.
    pub(super) fn subnet(&self) -> Option<Cidr> {
        let subnet = self.lease.addresses.as_ref()?.subnet();
        self.directory.settings()?.is_subnet(subnet).then_some(subnet)
    }

    pub(super) fn address_of(&self, allocation: Uid) -> Option<Ipv4Addr> {
        self.lease.addresses.as_ref()?.of(allocation)
    }

    pub(super) fn attachment(&self, allocation: Uid) -> Option<Attachment> {
        Some(Attachment {
            address: Some(self.address_of(allocation)?),
            generation: self.guests.get(&allocation)?.attachments.saturating_sub(1),
        })
    }

    pub(super) fn take_address(&mut self, allocation: Uid) {
        if let (Some(addresses), Some(guest)) = (&mut self.lease.addresses, self.guests.get(&allocation))
            && guest.wants_address
            && addresses.of(allocation).is_none()
            && addresses.take(allocation, &guest.namespace).is_some()
        {
            self.save_lease();
        }
    }

    fn release_address(&mut self, allocation: Uid) {
        if let Some(address) = self.lease.addresses.as_mut().and_then(|all| all.release(allocation)) {
            self.touched.insert(Topic::Address(address));
            self.save_lease();
        }
    }

    /// Those with an address or a record.
    pub(super) fn allocations(&self) -> BTreeSet<Uid> {
        let holders = self.lease.addresses.iter().flat_map(Addresses::holders);
        self.guests.keys().copied().chain(holders).collect()
    }

    pub(super) fn put_guest(&mut self, allocation: Uid, mut guest: Guest) {
        if !guest.wants_address {
            self.release_address(allocation);
        }
        if guest.tenant == 0 {
            let namesake = self.guests.values().find(|other| other.namespace == guest.namespace);
            let is_free = |number: &u32| self.guests.values().all(|other| other.tenant != *number);
            let free = || (Tenant::NODE.0 + 1..).find(is_free);
            guest.tenant = namesake.map(|other| other.tenant).or_else(free).unwrap_or_default();
        }
        if self.guests.get(&allocation) != Some(&guest) {
            let json = serde_json::to_vec(&guest).unwrap_or_default();
            self.note(replace(&self.volatile.join(allocation.to_string()), &json));
            self.guests.insert(allocation, guest);
        }
        self.touched_guests.insert(allocation);
    }

    pub(super) fn remove_guest(&mut self, allocation: Uid) {
        self.release_address(allocation);
        if let Some(guest) = self.guests.remove(&allocation) {
            self.touched.insert(Topic::Instance(guest.full_name()));
            self.touched_guests.insert(allocation);
            let _ = fs::remove_file(self.volatile.join(allocation.to_string()));
        }
    }

    /// The namespaces for which each tenant speaks.
    pub(super) fn tenants(&self) -> BTreeMap<Tenant, BTreeSet<Text>> {
        let mut tenants = BTreeMap::<_, BTreeSet<_>>::new();
        for guest in self.guests.values() {
            let own = (guest.wants_address || guest.user.is_some()).then_some(Tenant(guest.tenant));
            for tenant in own.into_iter().chain(guest.passes_for_node.then_some(Tenant::NODE)) {
                tenants.entry(tenant).or_default().insert(guest.namespace.clone());
            }
        }
        if self.directory.proxies().any(|namespace| namespace.is_none()) {
            tenants.entry(Tenant::NODE).or_default();
        }
        tenants
    }

    /// Once no task is left to be found again.
    pub(super) fn clear_volatile(&self) {
        let _ = fs::remove_dir_all(&self.volatile);
    }
}
