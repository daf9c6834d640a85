//! The local volumes of a model agent.

use std::collections::BTreeMap;

use orch_api::wire::{Action, Write};
use orch_api::{Kind, NodeName, Uid, UnlistedFolder, Volume, VolumePhase};
use serde_json::json;

use crate::task::Task;

#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) held: UnlistedFolder,
    /// Stands for its contents, and rises with every write.
    pub(crate) rows: u64,
    /// The generation that it was copied for, until it is taken into use.
    pub(crate) copied_for: Option<u64>,
}

impl Folder {
    /// It was copied for this move, or taken into use before a restore brought the move back.
    fn has_arrived(&self, generation: u64, moves: u32) -> bool {
        self.copied_for
            .map_or(self.held.moves > moves, |copied_for| copied_for == generation)
    }
}

/// The local volumes of one node.
#[derive(Default)]
pub(crate) struct Folders {
    pub(crate) held: BTreeMap<Uid, Folder>,
    pub(crate) listed: Vec<Volume>,
}

pub(crate) fn is_in_use(tasks: &BTreeMap<Uid, Task>, id: Uid) -> bool {
    let uses = |task: &Task| task.allocation.spec.folders.iter().any(|usage| usage.id == id);
    tasks
        .values()
        .any(|task| uses(task) && !task.phase.is_finished() && task.has_folders)
}

impl Folders {
    pub(crate) fn listing(&self, id: Uid) -> Option<&Volume> {
        self.listed
            .iter()
            .find(|one| one.folder().is_some_and(|(folder, _)| folder.id == id))
    }

    /// Whether a task may start on it.
    pub(crate) fn is_ready(&self, id: Uid, here: &NodeName, tasks: &BTreeMap<Uid, Task>) -> bool {
        let Some((volume, folder)) = self.listing(id).zip(self.held.get(&id)) else {
            return false;
        };
        volume
            .folder()
            .is_some_and(|(_, is)| is.node == *here && is.moves <= folder.held.moves)
            && (volume.status.phase, volume.is_moving(), folder.copied_for) == (VolumePhase::Ready, false, None)
            && !is_in_use(tasks, id)
    }

    pub(crate) fn holds(&self, id: Uid) -> bool {
        self.held.contains_key(&id)
    }

    pub(crate) fn unlisted(&self, here: &NodeName) -> Vec<UnlistedFolder> {
        let is_unlisted = |held: &UnlistedFolder| {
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
            let Some((wanted, is)) = volume.folder().filter(|(folder, _)| folder.is_local()) else {
                continue;
            };
            let key = volume.metadata.key();
            let phase = volume.status.phase;
            if is.node == *here && phase == VolumePhase::Pending {
                let namespace = key.namespace.to_string();
                let name = key.name.to_string();
                let held = UnlistedFolder {
                    namespace,
                    name,
                    folder: wanted.clone(),
                    moves: is.moves,
                };
                self.held.entry(wanted.id).or_insert(Folder {
                    held,
                    rows: 0,
                    copied_for: None,
                });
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
