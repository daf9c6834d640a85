//! What must hold once the faults have ended.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::*;
use orch_state::State;

use crate::agent::{Agent, CAPACITY};
use crate::invariants::{Slot, copies, slot_of, used};
use crate::violation::{Violation, require};

/// The nodes that take work, and what is free on them.
type FreeByNode = BTreeMap<String, Resources>;

/// Whether nothing is left to do.
pub(crate) fn check_settled(state: &State, agents: &[Agent], now: Duration) -> Result<(), Violation> {
    let allocations = state.objects::<Allocation>();
    let mut free_by_node = FreeByNode::new();
    for agent in agents {
        let name = &agent.name;
        let is_alive = now >= agent.faults.off;
        let node = state.object::<Node>(&ObjectKey::global(name)).unwrap_or_default();
        let is_open = node.status.phase == NodePhase::Ready
            && !node.status.awaiting_report
            && node.status.strays.is_empty()
            && node.status.conditions.is_true(ConditionType::Ready);
        let is_given_up = matches!(node.status.phase, NodePhase::Down | NodePhase::Pending);
        require(if is_alive { is_open } else { is_given_up }, || {
            format!("{name} is stuck as {:?}", node.status)
        })?;
        if is_alive && node.spec.drain.is_none() {
            free_by_node.insert(name.to_string(), CAPACITY - used(&allocations, node.metadata.uid));
        }
        let here: Vec<_> = allocations
            .iter()
            .filter(|one| one.spec.node_name == *name && !one.status.phase.is_finished())
            .collect();
        for allocation in &here {
            let runs = agent
                .running(now)
                .any(|running| running.metadata.uid == allocation.metadata.uid);
            let is_truthful = if runs {
                allocation.status.phase == Phase::Running && allocation.is_wanted()
            } else {
                // A restore has forgotten that its data went to a node which has since died.
                let is_stranded = allocation.spec.folders.iter().any(|usage| {
                    let holds = |other: &Agent| other.folders.holds(usage.id);
                    !holds(agent) && agents.iter().any(|other| now < other.faults.off && holds(other))
                });
                allocation.status.phase.is_in_doubt() || (allocation.status.phase == Phase::Pending && is_stranded)
            };
            require(is_truthful, || {
                format!("{} is stuck as {:?}", allocation.metadata.name, allocation.status.phase)
            })?;
        }
        if is_alive && let Some(drain) = &node.spec.drain {
            let left: Vec<_> = here.iter().filter(|one| one.status.phase == Phase::Running).collect();
            let may_wait = drain.deadline.is_none() && left.iter().any(|one| one.spec.eviction.is_some());
            let is_drained = node.status.conditions.is_true(ConditionType::Drained);
            require(is_drained == left.is_empty() && (is_drained || may_wait), || {
                format!("the drain of {name} is stuck")
            })?;
        }
    }
    let mut copies = copies(agents, now);
    // Nothing may run for the others.
    for job in state
        .objects::<Job>()
        .into_iter()
        .filter(|job| !job.spec.stopped && job.spec.periodic.is_none())
    {
        check_job(state, &job, &allocations, &free_by_node, &mut copies)?;
    }
    require(copies.is_empty(), || {
        format!("these run, and nobody wants them: {:?}", copies.keys())
    })
}

/// Takes the job's slots out of `copies`.
fn check_job(
    state: &State,
    job: &Job,
    allocations: &[Allocation],
    free_by_node: &FreeByNode,
    copies: &mut BTreeMap<Slot, Vec<&Allocation>>,
) -> Result<(), Violation> {
    let name = JobName(job.metadata.name.clone());
    let group = &job.spec.groups[0];
    let status = job.status.groups.first().cloned().unwrap_or_default();
    let rollout = status.rollout.unwrap_or_default();
    let has_failed = matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted);
    let is_halted = status
        .inputs
        .as_ref()
        .is_some_and(|inputs| inputs.state == RolloutState::Failed);
    let versions = state.objects::<JobVersion>();
    let own = || {
        versions
            .iter()
            .filter(|version| version.spec.job_uid == job.metadata.uid)
    };
    let good = own().find(|version| Some(version.spec.version) == status.good_version);
    require(good.is_some() == status.good_version.is_some(), || {
        format!("the good version of {name} is gone")
    })?;
    // A slot may be waiting for either version.
    let need = good.map_or(group.resources(), |good| {
        good.spec.template.groups[0].resources().max(group.resources())
    });
    let fits_somewhere = free_by_node.values().any(|free| need.fits_in(*free));
    let is_current = |one: &Allocation| {
        let version = own().find(|version| version.metadata.name == one.spec.job_version);
        one.spec.run == job.status.controls.run
            && version.is_some_and(|it| it.spec.template.groups[0].serves_like(group))
    };
    let places: Vec<_> = if job.spec.r#type.is_per_node() {
        state
            .objects::<Node>()
            .iter()
            .map(|node| node.name().to_string())
            .collect()
    } else {
        (0..group.count).map(|index| index.to_string()).collect()
    };
    let volumes = state.objects::<Volume>();
    let job_is_batch = job.spec.r#type.is_batch();
    let mut running = 0;
    let mut outdated = 0;
    let mut moving = 0;
    let mut waiting = 0;
    let mut unready = 0;
    let mut asking = 0;
    // Slots in which nothing serves. A sick successor beside an instance that does is no reason not to be ready.
    let mut unserved = 0;
    for place in places {
        let is_own = |one: &Folder| one.job == name && one.index.to_string() == place;
        let home = volumes
            .iter()
            .find(|volume| volume.spec.folder.as_deref().is_some_and(is_own));
        let fits = if let Some((volume, (folder, is))) = home.and_then(|one| Some((one, one.folder()?))) {
            let both_live = [&folder.node, &is.node].iter().all(|node| {
                state
                    .object(&ObjectKey::global(node))
                    .is_some_and(|node: Node| node.liveness() == Liveness::Heard)
            });
            require(!volume.is_moving() || !both_live, || {
                format!("the move of {} is stuck", volume.metadata.name)
            })?;
            !volume.is_moving() && free_by_node.get(&*folder.node).is_some_and(|free| need.fits_in(*free))
        } else if job.spec.r#type.is_per_node() {
            free_by_node.get(&place).is_some_and(|free| need.fits_in(*free))
        } else {
            fits_somewhere
        };
        let is_expected = !job.spec.r#type.is_per_node() || free_by_node.contains_key(&place);
        let key = (name.clone(), place);
        let slot: Vec<_> = allocations.iter().filter(|one| slot_of(one) == key).collect();
        let mut found = copies.remove(&key).unwrap_or_default();
        let index = key.1.parse().unwrap_or(u32::MAX);
        // One that was kept when the group was scaled down stands in for this slot's own.
        let stands_in = |(job, _): &Slot, one: &Allocation| {
            let is_needed = found.is_empty() || found.iter().any(|own| own.spec.replaces == one.metadata.name);
            *job == name && one.spec.index >= group.count && !job_is_batch && is_needed
        };
        let stand_in = copies
            .iter()
            .find(|(slot, all)| stands_in(slot, all[0]))
            .map(|(slot, _)| slot.clone());
        found.extend(stand_in.and_then(|slot| copies.remove(&slot)).into_iter().flatten());
        let succeeded = slot
            .iter()
            .any(|one| one.status.phase == Phase::Succeeded && is_current(one))
            || job.status.finished.iter().any(|finished| finished.has_index(index));
        let may_still_run = group.never_runs_twice()
            && slot
                .iter()
                .any(|one| one.status.phase.is_in_doubt() && !one.is_written_off());
        let awaits_data = slot
            .iter()
            .any(|one| one.is_wanted() && one.status.phase == Phase::Pending);
        let unhealthy = found.iter().filter(|one| !one.is_available()).count();
        // A canary waits for the others to have free, and an outgoing instance for a successor that is healthy.
        let has_spare = (rollout.canaries > 0 && !has_failed)
            || (unhealthy > 0 && (is_halted || found.iter().any(|one| one.spec.eviction.is_some())));
        require(found.len() <= 1 + usize::from(has_spare), || {
            format!("{key:?} has {} copies", found.len())
        })?;
        require(
            !found.is_empty() || succeeded || may_still_run || awaits_data || !fits,
            || format!("{key:?} is empty, though it fits"),
        )?;
        running += found.len() as u32;
        outdated += found.iter().filter(|one| fits && !is_current(one)).count();
        moving += found.iter().filter(|one| fits && one.spec.eviction.is_some()).count();
        waiting += usize::from(found.is_empty() && !succeeded && is_expected);
        unready += unhealthy;
        unserved += usize::from(unhealthy > 0 && unhealthy == found.len());
        asking += found
            .iter()
            .filter(|one| one.status.restart_request > one.status.restart_done)
            .count();
    }
    let is_held_up = waiting > 0 || status.unplaced > 0;
    require(outdated == 0 || is_held_up || has_failed || is_halted, || {
        format!("the update of {name} is stuck: {:?}", job.status)
    })?;
    require(asking == 0 || is_held_up || is_halted || unready > 0, || {
        format!("the changed inputs of {name} are stuck: {:?}", job.status)
    })?;
    require(moving == 0 || is_held_up || unready > 0, || {
        format!("an eviction from {name} is stuck: {:?}", job.status)
    })?;
    let is_truthful = job.is_observed()
        && job.status.running == running
        && (waiting + outdated + asking + unserved == 0 || !job.status.conditions.is_true(ConditionType::Ready));
    require(is_truthful, || {
        format!("{name} runs {running}, but says {:?}", job.status)
    })
}
