//! Where the nodes send new connections: only where they are allowed, and not to an instance that leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_agent_core::NODES_PATIENCE;
use orch_agent_core::network::Target;
use orch_api::{Allowed, Group, Node, Object, Uid};

use super::facts::{Check, Scene};
use crate::agent::Machine;
use crate::clock::seconds;
use crate::control_plane::ObjectChange;
use crate::host::{Instance, Route};
use crate::situation::{Coverage, Situation};
use crate::violation::{Invariant, Verdict};
use crate::workload::{Happening, Run};

/// Covers the way of a change from the store into a node's directory.
pub(super) const SPREADING: Duration = seconds(1);

/// When an instance was last seen healthy, and since when it had been so.
pub(super) struct Health {
    pub(super) since: Duration,
    pub(super) until: Duration,
}

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) coverage: Coverage,
    /// Of the allocations with services.
    pub(super) health: BTreeMap<Uid, Health>,
    /// Whom any version of each has allowed, since a node that is cut off goes by an earlier one.
    audiences: BTreeMap<Uid, BTreeSet<String>>,
    /// When each was told to stop, or given up.
    left_at: BTreeMap<Uid, Duration>,
    /// When a restored snapshot last spoke for some node. The servers tell the nodes nothing meanwhile.
    unconfirmed_at: Duration,
    looked_at: Duration,
}

/// The namespaces that its services allow, with its own.
pub(super) fn audiences<'a>(namespace: &'a str, group: &'a Group) -> impl Iterator<Item = &'a str> {
    let allowed = group.services.iter().flat_map(|service| &service.allow);
    allowed.map(|allowed| allowed.namespace.as_str()).chain([namespace])
}

pub(super) fn includes(audience: &str, tenant: &str) -> bool {
    audience == tenant || audience == Allowed::ALL
}

/// Whether a task that is signalled now cannot have met a fault in its drain.
pub(super) fn is_calm_for_stops(scene: &Scene) -> bool {
    let faults_end = scene.world.causes.faults_end;
    // The longest that a drain takes, and then the longest `stop.delay` of a generated task.
    let stopping = NODES_PATIENCE + seconds(5) + seconds(2);
    faults_end.is_zero() || scene.now > faults_end + stopping
}

impl Check for Traffic {
    fn written(&mut self, change: &ObjectChange, scene: &Scene) -> Verdict {
        if let Object::Allocation(one) = &*change.object
            && let Some(group) = scene.facts.group_of(one).filter(|group| !group.services.is_empty())
        {
            let uid = one.metadata.uid;
            let known = self.audiences.entry(uid).or_default();
            known.extend(audiences(&one.metadata.namespace, group).map(String::from));
            if change.is_deleted || !one.is_wanted() || one.status.given_up_at.is_some() {
                self.left_at.entry(uid).or_insert(scene.now);
            } else {
                self.left_at.remove(&uid);
            }
        }
        Ok(())
    }

    fn restored(&mut self, scene: &Scene) {
        self.left_at.clear();
        self.unconfirmed_at = scene.now;
    }

    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        match happening {
            Happening::AskedToStop(run) if run.is_main() && !run.group().services.is_empty() => {
                self.check_signal(run, scene)
            }
            _ => Ok(()),
        }
    }

    fn look(&mut self, instances: &[Instance], scene: &Scene) -> Verdict {
        if self.audiences.is_empty() {
            return Ok(());
        }
        if scene.world.plane.store.all::<Node>().any(Node::is_unconfirmed) {
            self.unconfirmed_at = scene.now;
        }
        self.note_health(instances, scene.now);
        for machine in &scene.world.machines {
            for route in machine.host.routes() {
                self.check_allowed(machine, &route, scene)?;
                self.check_stays(machine, &route, scene)?;
            }
        }
        Ok(())
    }
}

impl Traffic {
    fn note_health(&mut self, instances: &[Instance], now: Duration) {
        for one in instances.iter().filter(|one| one.is_healthy(now)) {
            let fresh = || Health { since: now, until: now };
            let health = self.health.entry(one.main.run.allocation()).or_insert_with(fresh);
            if health.until < self.looked_at {
                health.since = now;
            }
            health.until = now;
        }
        self.looked_at = now;
    }

    /// Whether nothing has kept news from the node for this long.
    fn has_heard(&self, machine: &Machine, span: Duration, scene: &Scene) -> bool {
        machine.has_followed_for(span, scene.now) && scene.now > self.unconfirmed_at + span
    }

    fn check_allowed(&mut self, machine: &Machine, route: &Route, scene: &Scene) -> Verdict {
        let Route {
            tenant,
            service,
            backend,
        } = route;
        let number = machine.host.number;
        let allows = |allocation| {
            let mut audiences = self.audiences.get(&allocation).into_iter().flatten();
            audiences.any(|audience| includes(audience, tenant))
        };
        Invariant::ServicesAreClosed.require(allows(backend.allocation), || {
            format!("machine {number} sends {tenant} to {service}, which does not allow it")
        })?;
        // The address may have passed to another allocation since the node last heard.
        if let Target::Inside(target) = backend.target
            && let Some(holder) = scene.living().find(|run| run.address == Some(*target.ip()))
        {
            let is_open = holder.slot.job.namespace == **tenant || allows(holder.allocation());
            Invariant::ServicesAreClosed.require(is_open, || {
                format!("machine {number} sends {tenant} to {target} for {service}, and there is {holder}")
            })?;
        }
        if service.namespace != **tenant {
            self.coverage.reach(Situation::ServiceAllowsAnotherNamespace);
        }
        if matches!(backend.target, Target::Outside(_)) {
            self.coverage.reach(Situation::ServiceIsReachedOffTheNetwork);
        }
        Ok(())
    }

    /// Whatever has become of the instance's own node.
    fn check_stays(&self, machine: &Machine, route: &Route, scene: &Scene) -> Verdict {
        let left_at = self.left_at.get(&route.backend.allocation);
        let is_late =
            left_at.is_some_and(|at| scene.now > *at + SPREADING) && self.has_heard(machine, SPREADING, scene);
        Invariant::ServicesLeadToTheHealthy.require(!is_late, || {
            let number = machine.host.number;
            format!(
                "machine {number} sends to an instance of {} that has left",
                route.service
            )
        })
    }

    /// A node that is not on the service network cannot ask the others.
    fn check_signal(&mut self, run: &Run, scene: &Scene) -> Verdict {
        let machines = &scene.world.machines;
        let own = &machines[run.machine];
        if !is_calm_for_stops(scene) || !own.host.has_router() || !self.has_heard(own, SPREADING, scene) {
            return Ok(());
        }
        for machine in machines.iter().filter(|one| self.has_heard(one, SPREADING, scene)) {
            let routes = machine.host.routes();
            let is_sending = routes.iter().any(|it| it.backend.allocation == run.allocation());
            Invariant::InstancesLeaveBeforeTheyStop.require(!is_sending, || {
                format!("{run} is signalled, and machine {} sends to it", machine.host.number)
            })?;
        }
        if self.health.contains_key(&run.allocation()) {
            self.coverage.reach(Situation::InstanceLeavesItsService);
        }
        Ok(())
    }
}
