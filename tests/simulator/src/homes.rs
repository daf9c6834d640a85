//! Local volumes and host folders: a model agent's part, what their operator does, and what must hold.

use std::collections::BTreeMap;

use orch_api::wire::{Action, Write};
use orch_api::{HeldFolder, Kind, Node, NodeName, ObjectKey, Phase, Uid, V0_2, Volume, VolumePhase};
use serde_json::json;

use crate::invariants::{Slot, Violation, require, slot_of};
use crate::simulation::Simulation;
use crate::task::Task;
use crate::volumes::is_dead;

pub(crate) const HOST_VOLUME: &str = "disk";

#[derive(Clone)]
struct Folder {
    held: HeldFolder,
    /// Stands for its contents, and rises with every write.
    rows: u64,
    /// The generation that it was copied for, until it is taken into use.
    copied_for: Option<u64>,
}

impl Folder {
    /// It was copied for this move, or taken into use before a restore brought the move back.
    fn has_arrived(&self, generation: u64, moves: u32) -> bool {
        self.copied_for.map_or(self.held.moves > moves, |copied_for| copied_for == generation)
    }
}

/// The local volumes of one node.
#[derive(Default)]
pub(crate) struct Folders {
    held: BTreeMap<Uid, Folder>,
    pub(crate) listed: Vec<Volume>,
}

/// What has really been written.
#[derive(Default)]
pub(crate) struct Data {
    rows: BTreeMap<Slot, u64>,
    hosts: BTreeMap<Slot, NodeName>,
}

fn is_in_use(tasks: &BTreeMap<Uid, Task>, id: Uid) -> bool {
    let uses = |task: &Task| task.allocation.spec.folders.iter().any(|usage| usage.id == id);
    tasks.values().any(|task| uses(task) && !task.phase.is_finished() && task.has_folders)
}

impl Folders {
    fn listing(&self, id: Uid) -> Option<&Volume> {
        self.listed.iter().find(|one| one.folder().is_some_and(|(folder, _)| folder.id == id))
    }

    /// Whether a task may start on it.
    pub(crate) fn is_ready(&self, id: Uid, here: &NodeName, tasks: &BTreeMap<Uid, Task>) -> bool {
        let Some((volume, folder)) = self.listing(id).zip(self.held.get(&id)) else { return false };
        volume.folder().is_some_and(|(_, is)| is.node == *here && is.moves <= folder.held.moves)
            && (volume.status.phase, volume.is_moving(), folder.copied_for) == (VolumePhase::Ready, false, None)
            && !is_in_use(tasks, id)
    }

    pub(crate) fn holds(&self, id: Uid) -> bool {
        self.held.contains_key(&id)
    }

    pub(crate) fn unlisted(&self, here: &NodeName) -> Vec<HeldFolder> {
        let is_unlisted = |held: &HeldFolder| {
            let listed = self.listing(held.folder.id).and_then(Volume::folder);
            listed.is_none_or(|(_, is)| is.node != *here && is.moves <= held.moves)
        };
        self.held
            .values()
            .filter(|one| one.copied_for.is_none())
            .map(|one| one.held.clone())
            .filter(is_unlisted)
            .collect()
    }

    /// Makes, takes into use and erases, and returns what there is to report.
    pub(crate) fn keep(&mut self, here: &NodeName, tasks: &BTreeMap<Uid, Task>) -> Vec<Write> {
        let mut writes = Vec::new();
        for volume in &self.listed {
            let Some((wanted, is)) = volume.folder().filter(|(folder, _)| folder.is_local()) else { continue };
            let (key, phase) = (volume.metadata.key(), volume.status.phase);
            if is.node == *here && phase == VolumePhase::Pending {
                let (namespace, name) = (key.namespace.to_string(), key.name.to_string());
                let held = HeldFolder { namespace, name, folder: wanted.clone(), moves: is.moves };
                self.held.entry(wanted.id).or_insert(Folder { held, rows: 0, copied_for: None });
            }
            let status = match self.held.get_mut(&wanted.id) {
                Some(folder) if is.node == *here && folder.held.moves >= is.moves => {
                    if folder.copied_for.is_some() && folder.held.moves > is.moves {
                        continue;
                    }
                    folder.copied_for = None;
                    let is_news = phase != VolumePhase::Ready || folder.held.moves != is.moves;
                    is_news.then(|| json!({"phase": "Ready", "folder": {"moves": folder.held.moves}}))
                }
                Some(folder) if wanted.node == *here && folder.has_arrived(volume.metadata.generation, is.moves) => {
                    Some(json!({"phase": "Creating"}))
                }
                folder if wanted.node != *here && is.left_on.contains(here) && phase == VolumePhase::Ready => {
                    let is_outdated = folder.is_none_or(|one| one.held.moves < is.moves || one.copied_for.is_some());
                    (is_outdated && !is_in_use(tasks, wanted.id)).then(|| {
                        self.held.remove(&wanted.id);
                        json!({"folder": {"leftOn": Vec::from_iter(is.left_on.iter().filter(|node| *node != here))}})
                    })
                }
                _ => None,
            };
            let patch =
                |status| json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": status});
            writes.extend(status.map(|status| Write::new(Action::PatchStatus, Kind::Volume, key, &patch(status))));
        }
        writes
    }
}

impl Simulation {
    /// Moves a local volume, or calls its move off.
    pub(crate) fn move_a_volume(&mut self) -> Option<Write> {
        let (state, random) = (&self.store.state, &mut self.environment.random);
        let mut local = state.objects::<Volume>();
        local.retain(|one| one.folder().is_some_and(|(folder, _)| folder.is_local()));
        let (volume, node) = (random.choice(local)?, random.choice(state.objects::<Node>())?);
        let patch = json!({"spec": {"folder": {"node": node.name()}}});
        Some(Write::new(Action::Patch, Kind::Volume, volume.metadata.key(), &patch))
    }

    /// Copies what both ends of a move have heard of, once its source has let go.
    pub(crate) fn copy_folders(&mut self) {
        let now = self.environment.now;
        let mut copies = Vec::new();
        for source in self.agents.iter().filter(|agent| now >= agent.faults.off.max(agent.faults.mute)) {
            for volume in &source.folders.listed {
                let Some((to, (wanted, is))) = volume.destination().zip(volume.folder()) else { continue };
                let whole = source.folders.held.get(&wanted.id).filter(|one| one.copied_for.is_none());
                if let Some(folder) = whole.filter(|_| is.node == source.name && !is_in_use(&source.tasks, wanted.id)) {
                    let held = HeldFolder { moves: is.moves + 1, ..folder.held.clone() };
                    copies.push((
                        to.clone(),
                        Folder { held, rows: folder.rows, copied_for: Some(volume.metadata.generation) },
                    ));
                }
            }
        }
        for (to, copy) in copies {
            let Some(agent) = self.agents.iter_mut().find(|agent| agent.name == to && now >= agent.faults.off) else {
                continue;
            };
            let (id, folders) = (copy.held.folder.id, &mut agent.folders);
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
    fn write_off_forgotten_data(&mut self) {
        let (dead, living): (Vec<_>, Vec<_>) = self.agents.iter_mut().partition(|agent| is_dead(agent));
        for folders in dead.into_iter().map(|agent| &mut agent.folders.held) {
            folders.retain(|id, Folder { held, .. }| {
                let volume = self.store.state.object::<Volume>(&ObjectKey::new(&held.namespace, &held.name));
                let is_known = volume.is_some() || living.iter().any(|agent| agent.folders.holds(*id));
                if !is_known {
                    self.data.rows.remove(&(held.folder.job.clone(), held.folder.index.to_string()));
                }
                is_known
            });
        }
    }

    /// Each task that runs writes, and must first find all that its slot has ever written.
    pub(crate) fn check_data(&mut self) -> Result<(), Violation> {
        if self.store.has_lost_writes {
            // A snapshot cannot know where an instance first ran after it was taken, and a host folder does not say.
            self.data.hosts.clear();
            self.write_off_forgotten_data();
        }
        let (now, data, is_recorded) =
            (self.environment.now, &mut self.data, *self.store.state.cluster_version() >= V0_2);
        for agent in self.agents.iter_mut().filter(|agent| now >= agent.faults.off) {
            let running = agent.tasks.values().filter(|task| task.phase == Phase::Running);
            for (task, usage) in
                running.flat_map(|task| task.allocation.spec.folders.iter().map(move |one| (task, one)))
            {
                let (slot, name) = (slot_of(&task.allocation), &task.allocation.metadata.name);
                if usage.volume.is_empty() {
                    let home = data.hosts.entry(slot).or_insert(agent.name.clone());
                    require(!is_recorded || *home == agent.name, || {
                        format!("{name} has left its host folder on {home}")
                    })?;
                    continue;
                }
                let (written, folder) = (data.rows.entry(slot).or_default(), agent.folders.held.get_mut(&usage.id));
                let Some(folder) = folder.filter(|folder| folder.rows == *written) else {
                    return Err(format!("{name} runs without the latest data of {}", usage.name));
                };
                (folder.rows, *written) = (*written + 1, *written + 1);
            }
        }
        Ok(())
    }
}
