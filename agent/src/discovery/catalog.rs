//! A copy of Endpoints, indexed by service.

use std::collections::BTreeMap;

use orch_api::{NodeName, Object, ObjectKey, ServiceInstance, Text};
use orch_client::{Change, Update};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Instance {
    pub node: NodeName,
    pub service: ServiceInstance,
}

#[derive(Default)]
pub(crate) struct Catalog {
    by_allocation: BTreeMap<ObjectKey, Vec<Instance>>,
    /// For each service, the allocations that offer it.
    by_service: BTreeMap<ObjectKey, std::collections::BTreeSet<Text>>,
}

impl Catalog {
    pub(crate) fn apply(&mut self, update: Update) {
        if update.reset {
            *self = Self::default();
        }
        for change in update.changes {
            match change {
                // A name that stops resolving would do more harm than a detail that is missing.
                Change::Put(Object::Endpoint(endpoint)) | Change::Unreadable(Object::Endpoint(endpoint), _) => {
                    let key = endpoint.metadata.key();
                    let node = endpoint.node_name;
                    let instances = endpoint.services.into_iter().map(|service| Instance {
                        node: node.clone(),
                        service,
                    });
                    self.set(key, instances.collect());
                }
                other => self.set(other.object().metadata().key(), Vec::new()),
            }
        }
    }

    pub(super) fn set(&mut self, allocation: ObjectKey, instances: Vec<Instance>) {
        let key_of = |instance: &Instance| ObjectKey::new(&allocation.namespace, &instance.service.name);
        for key in self.by_allocation.remove(&allocation).iter().flatten().map(key_of) {
            if self
                .by_service
                .get_mut(&key)
                .is_some_and(|names| names.remove(&allocation.name) && names.is_empty())
            {
                self.by_service.remove(&key);
            }
        }
        for key in instances.iter().map(key_of) {
            self.by_service.entry(key).or_default().insert(allocation.name.clone());
        }
        if !instances.is_empty() {
            self.by_allocation.insert(allocation, instances);
        }
    }

    /// In the order of their allocations' names.
    pub(crate) fn instances<'a>(&'a self, service: &'a ObjectKey) -> impl Iterator<Item = &'a Instance> {
        self.offers(service).flat_map(|(_, instances)| instances)
    }

    /// The same, with the name of each allocation.
    pub(crate) fn offers<'a>(
        &'a self,
        service: &'a ObjectKey,
    ) -> impl Iterator<Item = (&'a Text, impl Iterator<Item = &'a Instance>)> {
        self.by_service.get(service).into_iter().flatten().map(|name| {
            let all = self
                .by_allocation
                .get(&ObjectKey::new(&service.namespace, name))
                .into_iter()
                .flatten();
            (name, all.filter(|instance| instance.service.name == service.name))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_allocation.is_empty()
    }

    pub(super) fn has(&self, service: &ObjectKey) -> bool {
        self.by_service.contains_key(service)
    }

    /// Forgets the services that `other` has too.
    pub(super) fn yield_to(&mut self, other: &Self) {
        let shared = self.by_service.iter().filter(|(service, _)| other.has(service));
        let offers =
            shared.flat_map(|(service, names)| names.iter().map(|name| ObjectKey::new(&service.namespace, name)));
        for allocation in offers.collect::<Vec<_>>() {
            let mut instances = self.by_allocation.get(&allocation).cloned().unwrap_or_default();
            instances.retain(|instance| !other.has(&ObjectKey::new(&allocation.namespace, &instance.service.name)));
            self.set(allocation, instances);
        }
    }

    pub(super) fn of(entries: Vec<(ObjectKey, Vec<Instance>)>) -> Self {
        let mut catalog = Self::default();
        for (allocation, instances) in entries {
            catalog.set(allocation, instances);
        }
        catalog
    }

    pub(super) fn entries(&self) -> Vec<(ObjectKey, Vec<Instance>)> {
        self.by_allocation.clone().into_iter().collect()
    }
}
