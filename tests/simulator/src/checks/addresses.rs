//! No two nodes have one subnet, and no two running allocations one address.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Cidr, NodeName, Object, Subnet};

use super::facts::{Check, Scene};
use crate::control_plane::ObjectChange;
use crate::host::Instance;
use crate::violation::{Invariant, Verdict};
use crate::workload::Happening;

#[derive(Default)]
pub(super) struct Addresses {
    granted: BTreeMap<Cidr, NodeName>,
    /// The subnets whose grant a restore has lost. A second node may be given one, until the first claims it.
    forgotten: BTreeSet<Cidr>,
}

impl Check for Addresses {
    fn written(&mut self, change: &ObjectChange, _: &Scene) -> Verdict {
        if let Object::Subnet(subnet) = &*change.object {
            let is_regained = self.granted.get(&subnet.spec.cidr) == Some(&subnet.spec.node);
            if is_regained && change.before.is_none() {
                self.forgotten.remove(&subnet.spec.cidr);
            }
            self.granted.insert(subnet.spec.cidr, subnet.spec.node.clone());
        }
        Ok(())
    }

    fn restored(&mut self, scene: &Scene) {
        let is_lost = |cidr: &&Cidr| scene.world.plane.store.get::<Subnet>(&Subnet::key_of(**cidr)).is_none();
        self.forgotten.extend(self.granted.keys().filter(is_lost));
    }

    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        let Happening::Started(run) = happening else {
            return Ok(());
        };
        let Some(address) = run.address else { return Ok(()) };
        let twins = &scene.world.causes.twins;
        for other in scene.living().filter(|other| other.address == run.address) {
            let is_excused = if other.node == run.node {
                // A copy of a data folder has the subnet of the original, and knows nothing of what that does later.
                other.machine != run.machine && (twins.contains(&run.machine) || twins.contains(&other.machine))
            } else {
                self.forgotten.iter().any(|subnet| subnet.contains(address))
            };
            Invariant::AddressesAreUnique.require(other.is_beside(run) || is_excused, || {
                format!("{run} has {address}, and so has {other}")
            })?;
        }
        Ok(())
    }

    /// A machine that is off counts too: nobody can know that it will not come back.
    fn look(&mut self, _: &[Instance], scene: &Scene) -> Verdict {
        let mut holders = BTreeMap::new();
        for machine in &scene.world.machines {
            let node = &machine.host.plan.node;
            if let Some(subnet) = machine.host.subnet().filter(|subnet| !self.forgotten.contains(subnet)) {
                let first = *holders.entry(subnet).or_insert(node);
                Invariant::AddressesAreUnique.require(first == node, || format!("{first} and {node} have {subnet}"))?;
            }
        }
        Ok(())
    }
}
