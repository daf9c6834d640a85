//! Opens the instances of routed services to the proxies on this node, which choose among them by themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use orch_agent_core::network::{Directory, Target};
use orch_api::{Allowed, ObjectKey, Protocol, Text};
use orch_network::{Element, Tenant};

#[derive(Default)]
pub(super) struct Openings {
    /// Those that are the ingress.
    tenants: BTreeSet<Tenant>,
    targets: BTreeMap<ObjectKey, BTreeSet<SocketAddrV4>>,
    has_changed: bool,
}

impl Openings {
    /// Returns whether each service must be updated anew.
    pub(super) fn set_tenants(&mut self, directory: &Directory, all: &BTreeMap<Tenant, BTreeSet<Text>>) -> bool {
        let is_ingress = |(tenant, namespaces): &(&Tenant, &BTreeSet<Text>)| {
            let mut proxies = directory.proxies();
            proxies.any(|proxy| proxy.map_or(**tenant == Tenant::NODE, |namespace| namespaces.contains(namespace)))
        };
        let tenants = all.iter().filter(is_ingress).map(|(tenant, _)| *tenant).collect();
        let is_new = std::mem::replace(&mut self.tenants, tenants) != self.tenants;
        self.has_changed |= is_new;
        is_new
    }

    pub(super) fn update_service(&mut self, directory: &Directory, service: &ObjectKey) {
        let mut targets = BTreeSet::new();
        if !self.tenants.is_empty() {
            let backends = directory.backends(service, &[Allowed::INGRESS.into()].into());
            targets.extend(backends.into_iter().filter_map(|backend| match backend.target {
                Target::Inside(target) if backend.protocol == Protocol::Tcp => Some(target),
                _ => None,
            }));
        }
        self.has_changed |= self.targets.remove(service).unwrap_or_default() != targets;
        if !targets.is_empty() {
            self.targets.insert(service.clone(), targets);
        }
    }

    /// All of them, if they have changed. Services may share a target.
    pub(super) fn take_elements(&mut self) -> Option<Vec<Element>> {
        let of_target = |target: &SocketAddrV4| {
            let of_node = self
                .tenants
                .contains(&Tenant::NODE)
                .then_some(Element::RoutedFromNode(*target));
            Vec::from_iter(
                self.tenants
                    .iter()
                    .map(|tenant| Element::Routed(*tenant, *target))
                    .chain(of_node),
            )
        };
        let elements = self.targets.values().flatten().flat_map(of_target);
        std::mem::take(&mut self.has_changed).then(|| elements.collect())
    }
}
