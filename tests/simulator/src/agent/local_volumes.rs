//! Carries out what the core decides for each local volume.

use orch_agent_core::Assignment;
use orch_agent_core::volumes::{FolderStep, LocalFolder, new_copy};
use orch_api::wire::{Action, Write};
use orch_api::{Kind, Uid, Volume, VolumePhase};
use serde_json::{Value, json};

use super::services::{Services, Surroundings};
use crate::host::{Host, LocalVolume};

fn local_id(volume: &Volume) -> Option<Uid> {
    volume
        .folder()
        .filter(|(folder, _)| folder.is_local())
        .map(|(folder, _)| folder.id)
}

pub(super) fn folder<'a>(id: Uid, services: &'a Services, host: &'a Host) -> LocalFolder<'a> {
    let record = host.folder.local_volumes.get(&id).map(|volume| &volume.record);
    LocalFolder {
        here: &host.plan.node,
        record,
        is_whole: record.is_some_and(|record| record.copy.is_none()),
        is_in_use: record.is_some_and(|record| services.table.is_active(record.user)),
        volume: services.listed_volumes().find(|volume| local_id(volume) == Some(id)),
    }
}

/// Gives the allocation its local volumes, or says why it must wait.
pub(super) fn claim(assignment: &Assignment, around: &mut Surroundings) -> Option<String> {
    for usage in assignment.spec.folders.iter().filter(|usage| !usage.volume.is_empty()) {
        if let Some(why) = folder(usage.id, around.services, around.host).obstacle_for(assignment.uid) {
            return Some(format!("waiting for the volume {}: {why}", usage.name));
        }
        around.host.folder.local_volumes.get_mut(&usage.id)?.record.user = assignment.uid;
    }
    None
}

/// Fails if the Volume has changed, so a report never answers an order that it has not seen.
pub(super) fn report(volume: &Volume, status: Value) -> Write {
    let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": status});
    Write::new(Action::PatchStatus, Kind::Volume, volume.metadata.key(), &patch)
}

/// Returns what there is to report. The files of a copy are fetched by `copy_local_volumes`.
pub(super) fn reconcile(around: &mut Surroundings) -> Vec<Write> {
    if around.services.volumes.is_none() {
        return Vec::new();
    }
    let mut ids = Vec::from_iter(
        around
            .services
            .listed_volumes()
            .filter_map(local_id)
            .chain(around.host.folder.local_volumes.keys().copied()),
    );
    ids.sort();
    ids.dedup();
    ids.into_iter().filter_map(|id| reconcile_one(id, around)).collect()
}

fn reconcile_one(id: Uid, around: &mut Surroundings) -> Option<Write> {
    let can_write = !around.is_disk_full();
    let found = folder(id, around.services, around.host);
    let is_in_use = found.is_in_use;
    let step = found.next_step();
    let volume = around
        .services
        .listed_volumes()
        .find(|volume| local_id(volume) == Some(id));
    let held = &mut around.host.folder.local_volumes;
    match step {
        FolderStep::Own(identity) if can_write => {
            let record = &mut held.entry(id).or_default().record;
            record.identity = identity;
            record.copy = None;
            reconcile_one(id, around)
        }
        FolderStep::Receive if can_write && !is_in_use => {
            let volume = volume?;

            if let Some(record) = new_copy(held.get(&id).map(|held| &held.record), volume) {
                held.insert(
                    id,
                    LocalVolume {
                        record,
                        ..LocalVolume::default()
                    },
                );
            }
            let is_proven = held.get(&id)?.record.copy?.is_proven;
            (is_proven && volume.status.phase != VolumePhase::Creating)
                .then(|| report(volume, json!({"phase": VolumePhase::Creating, "message": null})))
        }
        FolderStep::Report(status) => Some(report(volume?, status)),
        FolderStep::Erase(status) if !is_in_use => {
            held.remove(&id);
            Some(report(volume?, status?))
        }
        FolderStep::Missing => {
            let volume = volume.filter(|volume| volume.status.message.is_empty() && !volume.is_moving())?;
            Some(report(
                volume,
                json!({"message": "its folder is missing or out of date"}),
            ))
        }
        _ => None,
    }
}
