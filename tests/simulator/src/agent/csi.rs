//! A model of a CSI plugin, to which the agent makes the calls that its core and the controllers choose.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::volumes::{CallStep, CallTracker, is_claimed};
use orch_agent_core::{Assignment, Workload};
use orch_api::wire::Write;
use orch_api::{
    AccessMode, CallOutcome, ControllerService, NodeService, NodeStorage, ObjectKey, Operation, PluginStatus,
    PluginType, Uid, Volume, VolumeCall,
};
use serde_json::json;

use super::local_volumes::report;
use super::services::Surroundings;
use crate::clock::milliseconds;
use crate::host::Mount;

#[derive(Default)]
pub(super) struct CsiWorkers(BTreeMap<Uid, Worker>);

#[derive(Default)]
struct Worker {
    calls: CallTracker,
    /// The call that this agent has asked to begin, and when it takes effect once that is stored.
    asked: Option<(Uid, Option<Duration>)>,
}

pub(super) fn plugin_status(workload: &Workload, task: usize, around: &Surroundings) -> PluginStatus {
    let plugin = workload.task(task).csi_plugin.clone().unwrap_or_default();
    let key = &workload.assignment.key;
    PluginStatus {
        namespace: key.namespace.to_string(),
        allocation: key.name.to_string(),
        allocation_uid: workload.uid(),
        healthy_since: Some(around.clocks().wall),
        controller: (plugin.r#type != PluginType::Node).then(|| ControllerService {
            creates: true,
            attaches: true,
            ..ControllerService::default()
        }),
        node: plugin.serves_node().then(|| NodeService {
            node_id: format!("machine-{}", around.host.number),
            stages: true,
            has_controller: true,
            ..NodeService::default()
        }),
        id: plugin.id,
        ..PluginStatus::default()
    }
}

pub(super) fn storage(around: &Surroundings) -> NodeStorage {
    let plugins = Vec::from_iter(around.services.plugins.values().cloned());
    let volumes = Vec::from_iter(around.host.folder.mounts.keys().copied());
    let boot = if plugins.is_empty() && volumes.is_empty() {
        String::new()
    } else {
        around.host.boot_id()
    };
    NodeStorage {
        boot,
        plugins,
        volumes,
        unlisted_folders: Vec::new(),
    }
}

/// Why the allocation must wait for one of its CSI volumes.
pub(super) fn obstacle(
    assignment: &Assignment,
    is_told_to_stop: bool,
    around: &Surroundings,
) -> Result<Option<String>, String> {
    let services = &*around.services;
    for usage in &assignment.spec.volumes {
        let key = ObjectKey::new(&assignment.key.namespace, &usage.name);
        let has_claim = is_claimed(
            services.listed_volumes(),
            &key,
            assignment.uid,
            is_told_to_stop && services.volumes.is_some(),
        )?;
        let is_mounted = |volume: &Volume| {
            let mount = around.host.folder.mounts.get(&volume.metadata.uid);
            volume.metadata.key() == key && mount.is_some_and(|mount| mount.targets.get(&assignment.uid) == Some(&true))
        };
        if !has_claim || !services.listed_volumes().any(is_mounted) {
            return Ok(Some(format!("waiting for the volume {}", usage.name)));
        }
    }
    Ok(None)
}

impl CsiWorkers {
    /// Whether a call is under way.
    pub(super) fn are_busy(&self) -> bool {
        self.0.values().any(|worker| worker.asked.is_some())
    }

    /// Returns what there is to report.
    pub(super) fn reconcile(&mut self, node: Uid, around: &mut Surroundings) -> Vec<Write> {
        let Some(listed) = around.services.volumes.clone() else {
            return Vec::new();
        };
        let listed = BTreeMap::from_iter(
            listed
                .iter()
                .filter_map(|(uid, object)| Some((*uid, <&Volume>::try_from(&**object).ok()?))),
        );
        for uid in listed.keys().chain(around.host.folder.mounts.keys()) {
            self.0.entry(*uid).or_default();
        }
        let mut writes = Vec::new();
        for (uid, worker) in &mut self.0 {
            let volume = listed.get(uid).copied();
            let cleared = worker.clear_stale(*uid, node, volume, around);
            worker.asked.take_if(|(id, _)| {
                volume
                    .and_then(|volume| volume.status.call.as_ref())
                    .is_none_or(|call| call.id != *id)
            });
            writes.extend(volume.and_then(|volume| worker.answer(node, volume, cleared, around)));
        }
        writes
    }
}

impl Worker {
    fn clear_stale(
        &self,
        uid: Uid,
        node: Uid,
        volume: Option<&Volume>,
        around: &mut Surroundings,
    ) -> Result<(), &'static str> {
        let Some(mount) = around.host.folder.mounts.get(&uid) else {
            return Ok(());
        };
        let stale = self.calls.stale_mounts(node, volume, mount.targets.keys().copied());
        for allocation in stale.targets {
            unpublish(uid, allocation, around)?;
        }
        if stale.must_unstage {
            unstage(uid, around)
        } else {
            Ok(())
        }
    }

    fn answer(
        &mut self,
        node: Uid,
        volume: &Volume,
        cleared: Result<(), &'static str>,
        around: &mut Surroundings,
    ) -> Option<Write> {
        // The real worker waits in the call, and so is not asked what to do meanwhile.
        if let Some((_, takes_effect_at)) = &mut self.asked
            && let Some(call) = volume.status.call.as_ref().filter(|call| call.begun)
        {
            let takes_effect_at = *takes_effect_at.get_or_insert_with(|| around.environment.within(milliseconds(400)));
            if around.environment.now < takes_effect_at {
                return None;
            }
            let made = if call.step.operation.is_local() {
                cleared
            } else {
                Ok(())
            }
            .and_then(|()| make(volume, call, around));
            self.calls.ended(
                call,
                made.unwrap_or_else(|error| CallOutcome {
                    error: error.into(),
                    ..CallOutcome::default()
                }),
            );
            self.asked = None;
        }
        let call = match self.calls.next_step(node, volume)? {
            CallStep::Make(call) => {
                self.asked = Some((call.id, None));
                json!({"begun": true})
            }
            CallStep::Report(outcome) => json!({"outcome": outcome}),
        };
        Some(report(volume, json!({"call": call})))
    }
}

fn make(volume: &Volume, call: &VolumeCall, around: &mut Surroundings) -> Result<CallOutcome, &'static str> {
    if !around.services.plugins.contains_key(&call.plugin_allocation_uid) {
        return Err("the plugin has gone");
    }
    let environment = &mut *around.environment;
    let luck = if environment.now < environment.cloud.flaky_until {
        environment.random.u8(..4)
    } else {
        3
    };
    if luck == 0 {
        return Err("the cloud is unavailable");
    }
    let uid = volume.metadata.uid;
    let disk = if call.step.operation == Operation::CreateVolume {
        uid.to_string()
    } else {
        volume.status.external_id.clone()
    };
    let disks = &mut environment.cloud.disks;
    let mounts = &mut around.host.folder.mounts;
    let new_mount = || Mount {
        key: volume.metadata.key(),
        disk: disk.clone(),
        has_many_writers: volume.spec.access_mode == AccessMode::MultiNodeMultiWriter,
        targets: BTreeMap::new(),
    };
    match call.step.operation {
        Operation::CreateVolume => _ = disks.entry(disk.clone()).or_default(),
        Operation::DeleteVolume => _ = disks.remove(&disk),
        Operation::ControllerPublishVolume => {
            _ = disks
                .get_mut(&disk)
                .ok_or("there is no such disk")?
                .attached_to
                .insert(call.node_id.clone())
        }
        Operation::ControllerUnpublishVolume => {
            if let Some(disk) = disks.get_mut(&disk) {
                disk.attached_to
                    .retain(|node| *node != call.node_id && !call.node_id.is_empty());
            }
        }
        Operation::NodeStageVolume => _ = mounts.entry(uid).or_insert_with(new_mount),
        Operation::NodePublishVolume => {
            _ = mounts
                .entry(uid)
                .or_insert_with(new_mount)
                .targets
                .insert(call.step.allocation_uid, true)
        }
        Operation::NodeUnpublishVolume => unpublish(uid, call.step.allocation_uid, around)?,
        Operation::NodeUnstageVolume => unstage(uid, around)?,
    }
    if luck == 1 {
        return Err("the call has timed out");
    }
    Ok(CallOutcome {
        external_id: disk,
        boot: around.host.boot_id(),
        ..CallOutcome::default()
    })
}

fn require_node_plugin(around: &Surroundings) -> Result<(), &'static str> {
    let is_there = around.services.plugins.values().any(|plugin| plugin.node.is_some());
    if is_there {
        Ok(())
    } else {
        Err("the node has no healthy plugin")
    }
}

fn unpublish(volume: Uid, allocation: Uid, around: &mut Surroundings) -> Result<(), &'static str> {
    require_node_plugin(around)?;
    if let Some(mount) = around.host.folder.mounts.get_mut(&volume) {
        if mount.targets.contains_key(&allocation) && around.services.table.is_active(allocation) {
            return Err("an allocation that has it mounted is still running");
        }
        mount.targets.remove(&allocation);
    }
    Ok(())
}

fn unstage(volume: Uid, around: &mut Surroundings) -> Result<(), &'static str> {
    let targets = around
        .host
        .folder
        .mounts
        .get(&volume)
        .map(|mount| mount.targets.clone());
    for allocation in targets.unwrap_or_default().into_keys() {
        unpublish(volume, allocation, around)?;
    }
    require_node_plugin(around)?;
    around.host.folder.mounts.remove(&volume);
    Ok(())
}
