//! Local volumes and host folders: what their operator does, and what must hold.

use std::collections::BTreeMap;

use orch_api::wire::{Action, Write};
use orch_api::{Kind, Node, NodeName, ObjectKey, Phase, UnlistedFolder, V0_2, Volume};
use serde_json::json;

use crate::folders::{Folder, is_in_use};
use crate::invariants::{Slot, slot_of};
use crate::violation::{Violation, require};
use crate::volumes::is_dead;
use crate::world::World;

/// What has really been written.
#[derive(Default)]
pub(crate) struct Data {
    rows: BTreeMap<Slot, u64>,
    hosts: BTreeMap<Slot, NodeName>,
}

/// Moves a local volume, or calls its move off.
pub(crate) fn move_a_volume(world: &mut World) -> Option<Write> {
    let state = &world.store.state;
    let random = &mut world.environment.random;
    let mut local = state.objects::<Volume>();
    local.retain(|one| one.folder().is_some_and(|(folder, _)| folder.is_local()));
    let volume = random.choice(local)?;
    let node = random.choice(state.objects::<Node>())?;
    let patch = json!({"spec": {"folder": {"node": node.name()}}});
    Some(Write::new(Action::Patch, Kind::Volume, volume.metadata.key(), &patch))
}

/// Copies what both ends of a move have heard of, once its source has let go.
pub(crate) fn copy_folders(world: &mut World) {
    let now = world.environment.now;
    let mut copies = Vec::new();
    for source in world
        .agents
        .iter()
        .filter(|agent| now >= agent.faults.off.max(agent.faults.mute))
    {
        for volume in &source.folders.listed {
            let Some((to, (wanted, is))) = volume.destination().zip(volume.folder()) else {
                continue;
            };
            let whole = source
                .folders
                .held
                .get(&wanted.id)
                .filter(|one| one.copied_for.is_none());
            if let Some(folder) = whole
                && is.node == source.name
                && !is_in_use(&source.tasks, wanted.id)
            {
                let held = UnlistedFolder {
                    moves: is.moves + 1,
                    ..folder.held.clone()
                };
                copies.push((
                    to.clone(),
                    Folder {
                        held,
                        rows: folder.rows,
                        copied_for: Some(volume.metadata.generation),
                    },
                ));
            }
        }
    }
    for (to, copy) in copies {
        let Some(agent) = world
            .agents
            .iter_mut()
            .find(|agent| agent.name == to && now >= agent.faults.off)
        else {
            continue;
        };
        let id = copy.held.folder.id;
        let folders = &mut agent.folders;
        let is_asked = folders
            .listing(id)
            .is_some_and(|one| Some(one.metadata.generation) == copy.copied_for && one.destination() == Some(&to));
        let is_outdated = |one: &Folder| one.copied_for.is_some() || one.held.moves + 1 < copy.held.moves;
        if is_asked && folders.held.get(&id).is_none_or(is_outdated) && !is_in_use(&agent.tasks, id) {
            folders.held.insert(id, copy);
        }
    }
}

/// Data is gone for good once a restore has unlisted it and the only node that has it is dead.
fn write_off_forgotten_data(world: &mut World, data: &mut Data) {
    let (dead, living): (Vec<_>, Vec<_>) = world.agents.iter_mut().partition(|agent| is_dead(agent));
    for folders in dead.into_iter().map(|agent| &mut agent.folders.held) {
        folders.retain(|id, Folder { held, .. }| {
            let volume = world
                .store
                .state
                .object::<Volume>(&ObjectKey::new(&held.namespace, &held.name));
            let is_known = volume.is_some() || living.iter().any(|agent| agent.folders.holds(*id));
            if !is_known {
                data.rows
                    .remove(&(held.folder.job.clone(), held.folder.index.to_string()));
            }
            is_known
        });
    }
}

/// Each task that runs writes, and must first find all that its slot has ever written.
pub(crate) fn check_data(world: &mut World, data: &mut Data) -> Result<(), Violation> {
    if world.store.has_lost_writes {
        // A snapshot cannot know where an instance first ran after it was taken, and a host folder does not say.
        data.hosts.clear();
        write_off_forgotten_data(world, data);
    }
    let now = world.environment.now;
    let is_recorded = *world.store.state.cluster_version() >= V0_2;
    for agent in world.agents.iter_mut().filter(|agent| now >= agent.faults.off) {
        let running = agent.tasks.values().filter(|task| task.phase == Phase::Running);
        for (task, usage) in running.flat_map(|task| task.allocation.spec.folders.iter().map(move |one| (task, one))) {
            let slot = slot_of(&task.allocation);
            let name = &task.allocation.metadata.name;
            if usage.volume.is_empty() {
                let home = data.hosts.entry(slot).or_insert(agent.name.clone());
                require(!is_recorded || *home == agent.name, || {
                    format!("{name} has left its host folder on {home}")
                })?;
                continue;
            }
            let written = data.rows.entry(slot).or_default();
            let folder = agent.folders.held.get_mut(&usage.id);
            let Some(folder) = folder.filter(|folder| folder.rows == *written) else {
                return Err(format!("{name} runs without the latest data of {}", usage.name));
            };
            folder.rows = *written + 1;
            *written += 1;
        }
    }
    Ok(())
}
