//! What must always hold, and what must hold once the faults have ended.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Fence;
use orch_api::*;
use orch_client::Change;
use orch_rules::State;

use crate::agent::{Agent, CAPACITY};
use crate::server::TTL;
use crate::store::{Commit, Store};

pub(crate) type Violation = String;

fn require(holds: bool, violation: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation()) }
}

/// Fails if a write that carries `fence` would now come from a deposed leader.
pub(crate) fn check_fence(state: &State, fence: Option<&Fence>) -> Result<(), Violation> {
    let Some(fence) = fence else { return Ok(()) };
    let lease = state.object::<Lease>(&ObjectKey::global(&fence.lease)).unwrap_or_default().spec;
    require((&lease.holder, lease.term) == (&fence.holder, fence.term), || format!("a deposed leader wrote: {fence:?}"))
}

fn used(allocations: &[Allocation], node: Uid) -> Resources {
    let holding = allocations.iter().filter(|one| one.spec.node_uid == node && !one.status.phase.is_finished());
    holding.map(|one| one.spec.resources).sum()
}

pub(crate) fn check_commit(state: &State, commit: &Commit, nodes_are_healthy: bool) -> Result<(), Violation> {
    for change in &commit.changes {
        match change {
            Change::Put(Object::Allocation(allocation)) => {
                let AllocationSpec { node_name, node_uid, .. } = &allocation.spec;
                require(used(&state.objects(), *node_uid).fits_in(CAPACITY), || {
                    format!("{node_name} is overcommitted")
                })?;
                let name = &allocation.metadata.name;
                require(!nodes_are_healthy || allocation.is_wanted(), || {
                    format!("control-plane faults alone stopped {name}")
                })?;
            }
            Change::Put(Object::Node(node)) if nodes_are_healthy => {
                require(node.liveness() != Liveness::Expired, || {
                    format!("control-plane faults alone expired {}", node.name())
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Time in which the control plane was deaf never counts against a node.
pub(crate) fn check_silence(commit: &Commit, agents: &mut [Agent]) -> Result<(), Violation> {
    // A pause too short to interrupt the pulse of lease renewals goes unnoticed.
    const UNNOTICED: Duration = Duration::from_millis(1500);
    for change in &commit.changes {
        let Change::Put(Object::Node(node)) = change else { continue };
        let Some(Agent { name, silence, .. }) = agents.iter_mut().find(|agent| agent.name == node.name()) else {
            continue;
        };
        let is_believed = matches!(node.liveness(), Liveness::Held | Liveness::Expired) && !node.is_unconfirmed();
        if std::mem::replace(&mut silence.is_believed, is_believed) && !is_believed {
            silence.longest = silence.present;
        }
        let longest = silence.longest;
        require(!is_believed || longest + UNNOTICED >= TTL, || {
            format!("{name} was judged after {longest:?} of real silence")
        })?;
    }
    Ok(())
}

type Slot<'a> = (&'a str, u32);

fn copies<'a>(agents: &'a [Agent], now: Duration) -> BTreeMap<Slot<'a>, Vec<&'a Allocation>> {
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for allocation in agents.iter().flat_map(|agent| agent.running(now)) {
        copies.entry((&*allocation.spec.job, allocation.spec.index)).or_default().push(allocation);
    }
    copies
}

pub(crate) fn check_agents(
    store: &Store,
    agents: &[Agent],
    now: Duration,
    nodes_are_healthy: bool,
) -> Result<(), Violation> {
    require(!nodes_are_healthy || agents.iter().all(|agent| agent.stops == 0), || {
        "control-plane faults alone stopped a task".into()
    })?;
    // A snapshot may want a copy on one node while a later copy is still being stopped on another.
    if store.has_lost_writes {
        return Ok(());
    }
    let state = &store.state;
    for (slot, copies) in copies(agents, now).iter().filter(|(_, copies)| copies.len() > 1) {
        let never_twice = |allocation: &&&Allocation| {
            state
                .object::<JobVersion>(&allocation.version_key())
                .is_some_and(|version| !version.spec.template.groups[0].disconnect.replace)
        };
        require(copies.iter().filter(never_twice).count() < 2, || format!("{slot:?} must not run twice, and does"))?;
    }
    Ok(())
}

/// Whether nothing is left to do.
pub(crate) fn check_settled(state: &State, agents: &[Agent], now: Duration) -> Result<(), Violation> {
    let allocations = state.objects::<Allocation>();
    let mut rooms = Vec::new();
    for agent in agents {
        let (name, is_alive) = (&agent.name, now >= agent.faults.off);
        let node = state.object::<Node>(&ObjectKey::global(name)).unwrap_or_default();
        let is_open =
            node.status.phase == NodePhase::Ready && !node.status.awaiting_report && node.status.strays.is_empty();
        let is_given_up = matches!(node.status.phase, NodePhase::Down | NodePhase::Pending);
        require(if is_alive { is_open } else { is_given_up }, || format!("{name} is stuck as {:?}", node.status))?;
        rooms.extend(is_alive.then(|| CAPACITY - used(&allocations, node.metadata.uid)));
        for allocation in
            allocations.iter().filter(|one| one.spec.node_name == *name && !one.status.phase.is_finished())
        {
            let runs = agent.running(now).any(|running| running.metadata.uid == allocation.metadata.uid);
            let is_truthful = if runs {
                allocation.status.phase == Phase::Running && allocation.is_wanted()
            } else {
                allocation.status.phase.is_in_doubt()
            };
            require(is_truthful, || format!("{} is stuck as {:?}", allocation.metadata.name, allocation.status.phase))?;
        }
    }
    let mut copies = copies(agents, now);
    for job in state.objects::<Job>() {
        check_job(&job, &allocations, &rooms, &mut copies)?;
    }
    require(copies.is_empty(), || format!("these run, and nobody wants them: {:?}", copies.keys()))
}

/// Takes the job's slots out of `copies`.
fn check_job<'a>(
    job: &Job,
    allocations: &'a [Allocation],
    rooms: &[Resources],
    copies: &mut BTreeMap<Slot<'a>, Vec<&'a Allocation>>,
) -> Result<(), Violation> {
    let (name, group) = (job.metadata.name.as_str(), &job.spec.groups[0]);
    let has_room = rooms.iter().any(|room| group.resources().fits_in(*room));
    let (mut running, mut outdated, mut waiting) = (0, 0, 0);
    for index in 0..group.count {
        let slot: Vec<_> = allocations.iter().filter(|one| (&*one.spec.job, one.spec.index) == (name, index)).collect();
        let found = slot.first().and_then(|one| copies.remove(&(&*one.spec.job, index))).unwrap_or_default();
        let succeeded = slot.iter().any(|one| one.is_wanted() && one.status.phase == Phase::Succeeded);
        let may_still_run = !group.disconnect.replace && slot.iter().any(|one| one.status.phase.is_in_doubt());
        require(found.len() < 2, || format!("{name} has {} copies of slot {index}", found.len()))?;
        require(found.len() == 1 || succeeded || may_still_run || !has_room, || {
            format!("slot {index} of {name} is empty, though it fits")
        })?;
        running += found.len() as u32;
        outdated += found.iter().filter(|one| one.spec.resources != group.resources()).count();
        waiting += usize::from(found.is_empty() && !succeeded);
    }
    require(outdated == 0 || waiting > 0 || !has_room, || format!("the update of {name} is stuck"))?;
    let status = &job.status;
    let is_truthful = (status.running, status.observed_generation) == (running, job.metadata.generation)
        && (waiting + outdated == 0 || !status.conditions.is_true(ConditionType::Ready));
    require(is_truthful, || format!("{name} runs {running}, but says {status:?}"))
}
