//! Keeps each job's allocations in line with its spec. The choices themselves are in `orch_scheduling`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{Batch, Write};
use orch_api::{Job, Kind, NodeName, Object, ObjectKey, ObjectMeta, Resources};
use orch_scheduling::{Capacity, JobView, Step, plan};

use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

#[derive(Default)]
pub(super) struct Scheduler {
    capacity: Capacity,
    /// Nodes that changed, or on which room was reserved for writes that may have failed.
    to_recount: BTreeSet<NodeName>,
    /// Jobs that wait for room, and how much. They cost nothing until some appears.
    blocked: BTreeMap<ObjectKey, BTreeSet<Resources>>,
}

impl Controller for Scheduler {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        match notice.object {
            Object::Job(_) => queue.add(notice.subject(), notice.now),
            Object::Node(node) => drop(self.to_recount.insert(node.name())),
            Object::Allocation(allocation) => {
                self.to_recount.insert(allocation.spec.node_name.clone());
                queue.add((Kind::Job, allocation.job_key()), notice.now);
            }
            _ => {}
        }
    }

    fn begin(&mut self, world: &World, queue: &mut Queue, now: Duration) {
        let (mut nodes_changed, mut most_freed) = (false, None::<Resources>);
        for name in std::mem::take(&mut self.to_recount) {
            let before = self.capacity.free(&name).unwrap_or_default();
            match world.node(&name) {
                Some(node) => nodes_changed |= self.capacity.update(node, world.used_on(node)),
                None => {
                    self.capacity.remove(&name);
                    nodes_changed = true;
                }
            }
            if let Some(free) = self.capacity.free(&name).filter(|free| !free.fits_in(before)) {
                let most = most_freed.unwrap_or_default();
                most_freed = Some(Resources { cpu: most.cpu.max(free.cpu), memory: most.memory.max(free.memory) });
            }
        }
        if nodes_changed || most_freed.is_some() {
            let may_fit =
                |needs: &BTreeSet<Resources>| needs.iter().any(|need| need.fits_in(most_freed.unwrap_or_default()));
            // A change among the nodes also changes the reason that a job gives for waiting.
            for (job, _) in self.blocked.iter().filter(|(_, needs)| nodes_changed || may_fit(needs)) {
                queue.add((Kind::Job, job.clone()), now);
            }
        }
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let world = pass.world;
        let view = JobView {
            job: world.get(key),
            versions: world.versions_of(key).collect(),
            allocations: world.allocations_of(key).collect(),
        };
        let plan = plan(&view, &mut self.capacity, pass.room, pass.clock.wall, &mut || pass.new_uid());
        if plan.blocked.is_empty() {
            self.blocked.remove(key)
        } else {
            self.blocked.insert(key.clone(), plan.blocked)
        };

        let mut decision = Decision { again_in: plan.again_in, ..Decision::default() };
        // Plain placements share transactions, which the store commits much faster.
        let mut placements = Vec::new();
        for Step { create, update, unchanged } in plan.steps {
            self.to_recount.extend(create.as_ref().map(|allocation| allocation.spec.node_name.clone()));
            let create = create.as_ref().map(Write::create);
            // Writing an allocation as it is changes nothing, but fails if it has changed meanwhile.
            let conditional: Vec<_> = update.iter().chain(&unchanged).map(Write::update).collect();
            if conditional.is_empty() {
                placements.extend(create);
            } else {
                decision.transactions.push(conditional.into_iter().chain(create).collect());
            }
            if placements.len() == Batch::MAX_WRITES_PER_TRANSACTION {
                decision.transactions.push(std::mem::take(&mut placements));
            }
        }
        decision.transactions.extend(Some(placements).filter(|placements| !placements.is_empty()));
        if let Some((job, status)) = view.job.zip(plan.status).filter(|(job, status)| job.status != *status) {
            let metadata =
                ObjectMeta { resource_version: job.metadata.resource_version, ..ObjectMeta::named(key.clone()) };
            decision.write(Write::update_status(&Job { metadata, status, ..Job::default() }));
        }
        decision
    }
}
