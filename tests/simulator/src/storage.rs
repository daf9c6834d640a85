//! A model of a cloud's disks, and of the agent's part in moving them. The cloud refuses nothing, so only the
//! controllers keep a volume from two writers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::*;
use serde_json::json;

use crate::environment::Environment;
use crate::task::Task;

pub(crate) const PLUGIN: &str = "disks";

enum Progress {
    /// It has asked to begin, and may make the call until this time.
    Asked(Duration),
    /// The call takes effect at this time.
    Making(Duration),
    Made(CallOutcome),
}

#[derive(Default)]
pub(crate) struct Storage {
    pub(crate) listed: Vec<Volume>,
    /// For each staged volume, the allocations that it is published for.
    pub(crate) mounts: BTreeMap<Uid, BTreeSet<Uid>>,
    /// By volume.
    calls: BTreeMap<Uid, (Uid, Progress)>,
}

impl Storage {
    /// As when the agent restarts.
    pub(crate) fn forget_calls(&mut self) {
        self.calls.clear();
    }

    /// Makes the calls that are due, and returns what there is to report.
    pub(crate) fn work(
        &mut self,
        node: &Node,
        tasks: &BTreeMap<Uid, Task>,
        environment: &mut Environment,
    ) -> Vec<Write> {
        self.clear_stale(node.metadata.uid, tasks);
        let mut writes = Vec::new();
        let now = environment.now;
        for volume in self.listed.clone() {
            let is_open = |call: &&VolumeCall| call.caller.uid == node.metadata.uid && call.outcome.is_none();
            let Some(call) = volume.status.call.as_ref().filter(is_open) else {
                continue;
            };
            let known = self.calls.remove(&volume.metadata.uid).filter(|(id, _)| *id == call.id);
            let progress = match known.map(|(_, progress)| progress) {
                None if !call.begun => Progress::Asked(now + VolumeCall::TIMEOUT),
                Some(asked @ Progress::Asked(_)) if !call.begun => asked,
                Some(Progress::Asked(deadline)) if now < deadline => {
                    Progress::Making(environment.within(Duration::from_secs(1)))
                }
                Some(Progress::Making(at)) if now < at => Progress::Making(at),
                Some(Progress::Making(at)) if now < at + Duration::from_secs(2) => {
                    Progress::Made(self.make(&volume, call, tasks, environment))
                }
                Some(made @ Progress::Made(_)) => made,
                _ => Progress::Made(failure("interrupted")),
            };
            let report = match &progress {
                Progress::Asked(_) => Some(json!({"begun": true})),
                Progress::Making(_) => None,
                Progress::Made(outcome) => Some(json!({"outcome": outcome})),
            };
            writes.extend(report.map(|call| {
                let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": {"call": call}});
                Write::new(Action::PatchStatus, Kind::Volume, volume.metadata.key(), &patch)
            }));
            self.calls.insert(volume.metadata.uid, (call.id, progress));
        }
        writes.extend(self.describe(node, tasks));
        writes
    }

    fn clear_stale(&mut self, node: Uid, tasks: &BTreeMap<Uid, Task>) {
        self.mounts.retain(|uid, targets| {
            let status = self
                .listed
                .iter()
                .find(|volume| volume.metadata.uid == *uid)
                .map(|volume| &volume.status);
            let is_kept = status.is_some_and(|status| {
                let is_own = |call: &VolumeCall| self.calls.get(uid).is_some_and(|(id, _)| *id == call.id);
                status
                    .call
                    .iter()
                    .any(|call| call.step.operation.is_local() && is_own(call))
                    || status.attachment(node).is_some_and(|one| one.state.may_be_staged())
            });
            targets.retain(|one| {
                runs(tasks, *one) || (is_kept && status.is_some_and(|status| status.claim(*one).is_some()))
            });
            is_kept || !targets.is_empty()
        });
    }

    fn make(
        &mut self,
        volume: &Volume,
        VolumeCall { step, node_id, .. }: &VolumeCall,
        tasks: &BTreeMap<Uid, Task>,
        environment: &mut Environment,
    ) -> CallOutcome {
        let luck = if environment.now < environment.cloud.flaky_until {
            environment.random.u8(..4)
        } else {
            3
        };
        let uid = volume.metadata.uid;
        let disks = &mut environment.cloud.disks;
        let disk = uid.to_string();
        let is_mounted = |one| self.mounts.get(&uid).is_some_and(|all| all.contains(&one));
        match step.operation {
            _ if luck == 0 => return failure("unavailable"),
            Operation::CreateVolume => drop(disks.entry(disk.clone()).or_default()),
            Operation::DeleteVolume => drop(disks.remove(&disk)),
            Operation::ControllerPublishVolume => drop(disks.entry(disk.clone()).or_default().insert(node_id.clone())),
            Operation::ControllerUnpublishVolume => {
                disks
                    .entry(disk.clone())
                    .and_modify(|nodes| nodes.retain(|node| node != node_id && !node_id.is_empty()));
            }
            Operation::NodeStageVolume => drop(self.mounts.entry(uid).or_default()),
            Operation::NodePublishVolume => drop(self.mounts.entry(uid).or_default().insert(step.allocation_uid)),
            Operation::NodeUnpublishVolume if is_mounted(step.allocation_uid) && runs(tasks, step.allocation_uid) => {
                return failure("still running");
            }
            Operation::NodeUnpublishVolume => {
                self.mounts
                    .entry(uid)
                    .and_modify(|all| all.retain(|one| *one != step.allocation_uid));
            }
            Operation::NodeUnstageVolume if self.mounts.get(&uid).is_some_and(|all| !all.is_empty()) => {
                return failure("still published");
            }
            Operation::NodeUnstageVolume => drop(self.mounts.remove(&uid)),
        }
        if luck == 1 {
            failure("timed out")
        } else {
            CallOutcome {
                external_id: disk,
                ..CallOutcome::default()
            }
        }
    }

    /// The patch that makes the Node's status true, unless it is.
    fn describe(&self, node: &Node, tasks: &BTreeMap<Uid, Task>) -> Option<Write> {
        let serving = tasks
            .values()
            .filter(|task| task.serves() && !task.allocation.spec.csi_plugins.is_empty());
        let plugin = |Task {
                          allocation: Allocation { metadata, .. },
                          ..
                      }: &Task| PluginStatus {
            id: PLUGIN.into(),
            namespace: metadata.namespace.to_string(),
            allocation: metadata.name.to_string(),
            allocation_uid: metadata.uid,
            healthy_since: metadata.creation_timestamp,
            controller: Some(ControllerService {
                creates: true,
                attaches: true,
                ..ControllerService::default()
            }),
            node: Some(NodeService {
                node_id: node.name().to_string(),
                has_controller: true,
                ..NodeService::default()
            }),
            ..PluginStatus::default()
        };
        let (plugins, volumes): (Vec<_>, Vec<_>) =
            (serving.map(plugin).collect(), self.mounts.keys().copied().collect());
        let shown = &node.status.storage;
        ((&shown.plugins, &shown.volumes) != (&plugins, &volumes)).then(|| {
            let status = json!({"storage": {"plugins": plugins, "volumes": volumes}});
            let patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "status": status});
            Write::new(Action::PatchStatus, Kind::Node, node.metadata.key(), &patch)
        })
    }
}

fn runs(tasks: &BTreeMap<Uid, Task>, allocation: Uid) -> bool {
    tasks.get(&allocation).is_some_and(|task| !task.phase.is_finished())
}

fn failure(error: &str) -> CallOutcome {
    CallOutcome {
        error: error.into(),
        ..CallOutcome::default()
    }
}
