//! What must always hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::*;
use orch_client::Change;
use orch_state::State;

use crate::agent::{Agent, CAPACITY};
use crate::environment::Scenario;
use crate::server::TTL;
use crate::store::Commit;
use crate::user::DAEMON;
use crate::violation::{Violation, require};

pub(crate) fn used(allocations: &[Allocation], node: Uid) -> Resources {
    let holding = allocations
        .iter()
        .filter(|one| one.spec.node_uid == node && !one.status.phase.is_finished());
    holding.map(|one| one.spec.resources).sum()
}

pub(crate) fn check_commit(state: &State, commit: &Commit, scenario: Scenario) -> Result<(), Violation> {
    for change in &commit.changes {
        match change {
            Change::Put(Object::Allocation(allocation)) => {
                let AllocationSpec {
                    node_name, node_uid, ..
                } = &allocation.spec;
                let all = state.objects();
                require(used(&all, *node_uid).fits_in(CAPACITY), || {
                    format!("{node_name} is overcommitted")
                })?;
                let holding = all
                    .iter()
                    .filter(|one| one.spec.node_uid == *node_uid && !one.status.phase.is_finished());
                let mut held = BTreeSet::new();
                require(
                    holding
                        .flat_map(|one| &one.spec.ports)
                        .all(|port| held.insert(port.port)),
                    || format!("a port of {node_name} is held twice"),
                )?;
                let name = &allocation.metadata.name;
                require(scenario != Scenario::Undisturbed || allocation.is_wanted(), || {
                    format!("control-plane faults alone stopped {name}")
                })?;
            }
            Change::Put(Object::Node(node)) if scenario != Scenario::Chaos => {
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
        let Change::Put(Object::Node(node)) = change else {
            continue;
        };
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

/// A job and an index, or for the job that runs on every node, a node.
pub(crate) type Slot = (JobName, String);

pub(crate) fn slot_of(allocation: &Allocation) -> Slot {
    let AllocationSpec {
        job, node_name, index, ..
    } = &allocation.spec;
    (
        job.clone(),
        if job.0 == DAEMON {
            node_name.to_string()
        } else {
            index.to_string()
        },
    )
}

pub(crate) fn copies(agents: &[Agent], now: Duration) -> BTreeMap<Slot, Vec<&Allocation>> {
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for allocation in agents.iter().flat_map(|agent| agent.running(now)) {
        copies.entry(slot_of(allocation)).or_default().push(allocation);
    }
    copies
}

/// To delete a node is to say that it is off, and one that is not heard cannot contradict that. Nor can a snapshot know
/// of a node that joined later.
pub(crate) fn excuse(state: &State, agents: &mut [Agent], is_restored: bool) {
    for agent in agents {
        let node = state
            .get(Kind::Node, &ObjectKey::global(&agent.name))
            .map(|node| node.uid);
        for task in agent
            .tasks
            .values_mut()
            .filter(|task| Some(task.allocation.spec.node_uid) != node)
        {
            let key = task.allocation.metadata.key();
            let is_given_up = || {
                state
                    .object(&key)
                    .is_some_and(|one: Allocation| one.status.given_up_at.is_some())
            };
            let is_first_look = !std::mem::replace(&mut task.is_orphan, true);
            task.may_run_twice |= is_restored || agent.silence.present > TTL / 2 || (is_first_look && is_given_up());
        }
    }
}

pub(crate) fn check_agents(agents: &[Agent], now: Duration, scenario: Scenario) -> Result<(), Violation> {
    require(
        scenario != Scenario::Undisturbed || agents.iter().all(|agent| agent.stops == 0),
        || "control-plane faults alone stopped a task".into(),
    )?;
    for (slot, copies) in copies(agents, now).iter().filter(|(_, copies)| copies.len() > 1) {
        let never_twice = |allocation: &&&Allocation| {
            let mut tasks = agents
                .iter()
                .filter_map(|agent| agent.tasks.get(&allocation.metadata.uid));
            tasks.all(|task| task.never_runs_twice && !task.may_run_twice)
        };
        require(copies.iter().filter(never_twice).count() < 2, || {
            format!("{slot:?} must not run twice, and does")
        })?;
    }
    Ok(())
}
