//! A machine's part of the service network. It outlasts the agent, and its rules are whatever its directory says.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use orch_agent_core::network::{Addresses, Attachment, Backend, Directory, Topic};
use orch_api::{Cidr, NodeName, ObjectKey, Text, Uid};

use super::hardware::{Host, HostPlan};

/// What the data folder has of it.
#[derive(Default)]
pub(crate) struct NetworkFolder {
    pub(crate) directory: Directory,
    pub(crate) addresses: Option<Addresses>,
}

/// An allocation that has been admitted since the last boot.
pub(crate) struct Guest {
    pub(crate) namespace: Text,
    pub(crate) wants_address: bool,
}

impl NetworkFolder {
    /// Through its stored form.
    pub(crate) fn read(&self, node: &NodeName) -> Self {
        let stored = serde_json::to_vec(&(self.directory.snapshot(), &self.addresses));
        let (snapshot, addresses) = stored
            .and_then(|json| serde_json::from_slice(&json))
            .expect("a directory reads as it was written");
        Self {
            directory: Directory::restore(node.clone(), snapshot),
            addresses,
        }
    }
}

impl HostPlan {
    pub(crate) fn is_networked(&self) -> bool {
        !self.is_rootless && !self.is_older
    }
}

impl Host {
    pub(crate) fn directory(&self) -> &Directory {
        &self.folder.network.directory
    }

    pub(crate) fn subnet(&self) -> Option<Cidr> {
        self.folder.network.addresses.as_ref().map(Addresses::subnet)
    }

    pub(crate) fn wants_router(&self) -> bool {
        self.directory().has_services() || self.guests.values().any(|guest| guest.wants_address)
    }

    pub(crate) fn has_router(&self) -> bool {
        let is_in_range = |subnet| self.directory().settings().is_some_and(|it| it.is_subnet(subnet));
        self.wants_router() && self.subnet().is_some_and(is_in_range)
    }

    pub(crate) fn address_of(&self, allocation: Uid) -> Option<Ipv4Addr> {
        let address = self.folder.network.addresses.as_ref()?.of(allocation);
        address.filter(|_| self.guests.contains_key(&allocation))
    }

    pub(crate) fn attachment(&self, allocation: Uid) -> Option<Attachment> {
        let address = self.address_of(allocation);
        (address.is_some() || self.has_router()).then_some(Attachment { address, generation: 0 })
    }

    /// For each guest that wants one, and has none.
    pub(crate) fn hand_out_addresses(&mut self) {
        if self.has_router()
            && let Some(addresses) = &mut self.folder.network.addresses
        {
            for (allocation, guest) in self.guests.iter().filter(|(_, guest)| guest.wants_address) {
                addresses.take(*allocation, &guest.namespace);
            }
        }
    }

    pub(crate) fn release_guest(&mut self, allocation: Uid) {
        self.guests.remove(&allocation);
        if let Some(addresses) = &mut self.folder.network.addresses {
            addresses.release(allocation);
        }
    }

    /// The namespaces of the tasks that run here.
    pub(crate) fn tenants(&self) -> BTreeSet<&Text> {
        let running = self.kernel.living();
        running.map(|process| &process.run.slot.job.namespace).collect()
    }

    /// Everywhere that a new connection of one of its tasks may go.
    pub(crate) fn routes(&self) -> Vec<Route<'_>> {
        let mut routes = Vec::new();
        if !self.directory().has_services() || !self.has_router() {
            return routes;
        }
        let tenants = self.tenants();
        for topic in self.directory().topics() {
            let Topic::Service(service) = topic else { continue };
            for &tenant in &tenants {
                let backends = self.directory().backends(&service, &[tenant.clone()].into());
                routes.extend(backends.into_iter().map(|backend| Route {
                    tenant,
                    service: service.clone(),
                    backend,
                }));
            }
        }
        routes
    }
}

pub(crate) struct Route<'a> {
    pub(crate) tenant: &'a Text,
    pub(crate) service: ObjectKey,
    pub(crate) backend: Backend,
}
