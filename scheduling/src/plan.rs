//! Compares a job with its allocations, and lists the steps between them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::Batch;
use orch_api::{
    Allocation, AllocationSpec, Desired, Group, Job, JobName, JobStatus, JobType, JobVersion, NodeName, ObjectKey,
    ObjectMeta, Resources, Time, Uid,
};

use crate::Capacity;
use crate::picker::Picker;
use crate::slot::{Instance, JOB_DELETED, Slot, UPDATED, Verdict};
use crate::summary::Summary;

/// Everything stored under one job's name, as of one moment.
pub struct JobView<'a> {
    /// None once it is deleted.
    pub job: Option<&'a Job>,
    pub versions: Vec<&'a JobVersion>,
    pub allocations: Vec<&'a Allocation>,
}

/// Changes that must happen together.
#[derive(Debug, Default)]
pub struct Step {
    pub create: Option<Allocation>,
    /// With the resourceVersion that was read.
    pub update: Option<Allocation>,
    /// The step must not happen if one of these has changed.
    pub unchanged: Vec<Allocation>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// What the allocations amount to. Given only when no step is left, so it never claims what is not yet stored.
    pub status: Option<JobStatus>,
    /// Sizes that fit nowhere. Plan again when that much room appears.
    pub blocked: BTreeSet<Resources>,
    /// Plan again after this long, even if nothing changes.
    pub again_in: Option<Duration>,
}

/// Reserves room in `capacity` for what it places, and stops at about `most_steps`.
pub fn plan(
    view: &JobView,
    capacity: &mut Capacity,
    most_steps: usize,
    now: Time,
    new_uid: &mut dyn FnMut() -> Uid,
) -> Plan {
    let mut planner =
        Planner { capacity, new_uid, most_steps, now, plan: Plan::default(), summary: Summary::default() };
    let (mut slots, unwanted) = sort_into_slots(view);
    for (allocation, reason) in unwanted {
        planner.update(stopped(allocation, reason));
    }
    if let Some(job) = view.job {
        for group in &job.spec.groups {
            planner.group(job, group, &slots.remove(group.name.as_str()).unwrap_or_default());
        }
        if planner.plan.steps.is_empty() {
            planner.plan.status = Some(planner.summary.status(job, &view.allocations, now));
        }
    }
    planner.plan
}

type Slots<'a> = BTreeMap<u32, Slot<'a>>;

/// Returns the slots of each group, and the wanted allocations that belong in none, with the reason.
fn sort_into_slots<'a>(view: &JobView<'a>) -> (BTreeMap<&'a str, Slots<'a>>, Vec<(&'a Allocation, &'static str)>) {
    let (mut slots, mut unwanted) = (BTreeMap::<_, Slots>::new(), Vec::new());
    let mut compared = BTreeMap::new();
    let mut allocations = view.allocations.clone();
    allocations.sort_by_key(|allocation| allocation.spec.sequence);
    for allocation in allocations {
        let spec = &allocation.spec;
        let group = view.job.and_then(|job| job.spec.group(&spec.group)).filter(|group| spec.index < group.count);
        let Some((job, group)) = view.job.zip(group) else {
            let reason = if view.job.is_some() { "ScaledDown" } else { JOB_DELETED };
            unwanted.extend(allocation.is_wanted().then_some((allocation, reason)));
            continue;
        };
        let comparison = *compared.entry((&spec.job_version, &spec.group)).or_insert_with(|| {
            let version = view.versions.iter().find(|version| version.metadata.name == spec.job_version)?;
            let old = version.spec.template.group(&spec.group).filter(|_| version.spec.job_uid == job.metadata.uid)?;
            Some((old.tasks == group.tasks, Group { count: group.count, ..old.clone() } == *group))
        });
        // One of an earlier job of this name is stopped, but still keeps a group that never runs twice waiting.
        if comparison.is_none() && allocation.is_wanted() {
            unwanted.push((allocation, JOB_DELETED));
        }
        let (same_tasks, same_policies) = comparison.unwrap_or_default();
        let slot = slots.entry(group.name.as_str()).or_default().entry(spec.index).or_default();
        slot.0.push(Instance { allocation, same_tasks, same_policies });
    }
    (slots, unwanted)
}

fn stopped(allocation: &Allocation, reason: &str) -> Allocation {
    let mut stopped = allocation.clone();
    (stopped.spec.desired, stopped.spec.stop_reason) = (Desired::Stop, reason.into());
    stopped
}

struct Planner<'a> {
    capacity: &'a mut Capacity,
    new_uid: &'a mut dyn FnMut() -> Uid,
    most_steps: usize,
    now: Time,
    plan: Plan,
    summary: Summary,
}

/// What is fixed while one group is planned.
struct Placing<'a> {
    job: &'a Job,
    group: &'a Group,
    need: Resources,
    picker: Picker,
}

impl Planner<'_> {
    fn is_full(&self) -> bool {
        self.plan.steps.len() >= self.most_steps.max(1)
    }

    fn update(&mut self, allocation: Allocation) {
        if !self.is_full() {
            self.plan.steps.push(Step { update: Some(allocation), ..Step::default() });
        }
    }

    fn group(&mut self, job: &Job, group: &Group, slots: &Slots) {
        // The slots still show what the steps so far have stopped, so those steps go first.
        if self
            .plan
            .steps
            .iter()
            .any(|step| step.update.as_ref().is_some_and(|one| one.spec.stop_reason == JOB_DELETED))
        {
            return;
        }
        let (is_batch, empty) = (job.spec.r#type == JobType::Batch, Slot::default());
        let judge = |index| {
            let slot = slots.get(&index).unwrap_or(&empty);
            (index, slot, slot.judge(is_batch, group.disconnect.replace))
        };
        let judged: Vec<_> = (0..group.count).map(judge).collect();
        let keepers = judged.iter().filter_map(|(.., verdict)| match verdict {
            Verdict::Filled(keeper) => Some(keeper),
            _ => None,
        });
        let (current, outdated): (Vec<&Instance>, Vec<_>) = keepers.partition(|keeper| keeper.same_tasks);
        let need = group.resources();
        let picker = Picker::new(need, current.iter().map(|keeper| &keeper.allocation.spec.node_name));
        let mut placing = Placing { job, group, need, picker };
        // A service loses one healthy instance at a time to an update.
        let probation = current.iter().filter_map(|keeper| keeper.probation_left(self.now)).max();
        let mut may_disrupt =
            probation.is_none() && !judged.iter().any(|(_, slot, verdict)| slot.is_disrupted(verdict));
        self.plan.again_in = self.plan.again_in.into_iter().chain(probation.filter(|_| !outdated.is_empty())).min();
        let mut unplaced = 0;
        for (index, slot, verdict) in &judged {
            if self.is_full() {
                return;
            }
            slot.surplus(verdict).for_each(|surplus| self.update(stopped(surplus, "Superseded")));
            self.summary.count(verdict);
            match *verdict {
                Verdict::Vacant(previous) => unplaced += usize::from(!self.fill(&mut placing, *index, slot, previous)),
                Verdict::Filled(keeper) if !keeper.same_tasks && (is_batch || may_disrupt || !keeper.is_healthy()) => {
                    let replaced = self.replace(&mut placing, slot, keeper.allocation);
                    may_disrupt &= !replaced;
                    unplaced += usize::from(!replaced);
                }
                Verdict::Filled(keeper) if keeper.same_tasks && !keeper.same_policies => {
                    let mut moved = keeper.allocation.clone();
                    moved.spec.job_version = job.version_name();
                    self.update(moved);
                }
                _ => {}
            }
        }
        if unplaced > 0 {
            self.plan.blocked.insert(need);
            self.summary.blocked(group, unplaced, &self.capacity.explain(need));
        }
    }

    /// Returns whether there was room.
    fn fill(&mut self, placing: &mut Placing, index: u32, slot: &Slot, previous: Option<&Allocation>) -> bool {
        let troubled = previous.filter(|previous| previous.is_wanted());
        let Some(node) = placing.picker.pick(self.capacity, troubled.map(|one| &one.spec.node_name)) else {
            return false;
        };
        let mut new = self.allocation(placing, index, slot, node, previous);
        let replacement = troubled.and_then(|previous| previous.status.replacement.as_ref());
        new.spec.attempt = replacement.map_or(0, |replacement| replacement.attempt);
        // One that is in doubt stays wanted: it may be running, and its replacement may never start.
        let update = troubled.filter(|one| one.status.phase.is_finished()).map(|one| stopped(one, "Replaced"));
        let in_doubt =
            slot.0.iter().map(|one| one.allocation).filter(|one| one.is_wanted() && one.status.phase.is_in_doubt());
        let unchanged = in_doubt.take(Batch::MAX_WRITES_PER_TRANSACTION - 2).cloned().collect();
        self.plan.steps.push(Step { create: Some(new), update, unchanged });
        true
    }

    /// Stops an outdated allocation, but only if its successor has somewhere to go. Returns whether it has.
    fn replace(&mut self, placing: &mut Placing, slot: &Slot, old: &Allocation) -> bool {
        let (may_overlap, need) = (placing.group.disconnect.replace, placing.need);
        let node = may_overlap.then(|| placing.picker.pick(self.capacity, None)).flatten();
        let fits_afterwards = || {
            self.capacity.free(&old.spec.node_name).is_some_and(|free| need.fits_in(free + old.spec.resources))
                || self.capacity.next_fitting(need, None).is_some()
        };
        if node.is_none() && !fits_afterwards() {
            // On its own node, this much more is enough.
            self.plan.blocked.insert(need - old.spec.resources);
            return false;
        }
        let create = node.map(|node| self.allocation(placing, old.spec.index, slot, node, Some(old)));
        self.plan.steps.push(Step { create, update: Some(stopped(old, UPDATED)), ..Step::default() });
        true
    }

    fn allocation(
        &mut self,
        placing: &Placing,
        index: u32,
        slot: &Slot,
        node: (NodeName, Uid),
        previous: Option<&Allocation>,
    ) -> Allocation {
        let Placing { job, group, need, .. } = placing;
        let name = format!("{}-{}", job.metadata.name, (self.new_uid)().short());
        let assign = |port: &orch_api::Port| {
            let orch_api::PortRange { first, last } = Default::default();
            let chance = u16::from_str_radix(&(self.new_uid)().short()[..4], 16).unwrap_or_default();
            orch_api::AssignedPort {
                name: port.name.clone(),
                port: port.r#static.unwrap_or(first + chance % (last - first)),
                protocols: port.protocols().into(),
                host_network: port.host_network.clone(),
            }
        };
        let ports = group.ports.iter().map(assign).collect();
        let labels = [(Allocation::JOB_LABEL, job.metadata.name.as_str()), (Allocation::GROUP_LABEL, &group.name)];
        Allocation {
            metadata: ObjectMeta {
                labels: labels.into_iter().collect(),
                ..ObjectMeta::named(ObjectKey::new(&job.metadata.namespace, &name))
            },
            spec: AllocationSpec {
                job: JobName(job.metadata.name.clone()),
                job_version: job.version_name(),
                group: group.name.clone(),
                index,
                node_name: node.0,
                node_uid: node.1,
                resources: *need,
                ports,
                replaces: previous.map(|previous| previous.metadata.name.clone()).unwrap_or_default(),
                sequence: slot.next_sequence(),
                ..AllocationSpec::default()
            },
            ..Allocation::default()
        }
    }
}
