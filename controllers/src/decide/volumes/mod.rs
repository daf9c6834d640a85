//! `csi-attach` and `csi-detach`. Both work out a volume's next status in the same way, and each stores it only when
//! the move is in its own direction. The calls themselves are made by agents.

mod advance;
mod callers;
mod steps;
#[cfg(test)]
mod tests;
mod twins;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Allocation, Kind, Node, NodeName, Object, ObjectKey, PluginType, StopReason, Uid, Volume, VolumeCall, VolumeStatus,
};

use self::advance::Advance;
use self::twins::Twin;
use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

/// Allows for a caller whose clock runs slow.
const CALL_MARGIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Volumes {
    tears_down: bool,
    /// A volume, which need not exist, and an unfinished allocation that uses it.
    users: BTreeSet<(ObjectKey, ObjectKey)>,
    /// A plugin, and a node that reports it.
    hosts: BTreeSet<(String, NodeName)>,
    /// A plugin, and an allocation of its controller, in any phase.
    controllers: BTreeSet<(String, ObjectKey)>,
    /// A plugin, the id of a disk, and a Volume of it. Only the first release let a disk have several.
    disks: BTreeSet<(String, String, ObjectKey)>,
    /// When each call that is under way was first seen.
    begun: BTreeMap<ObjectKey, (Uid, Duration)>,
}

impl Controller for Volumes {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let (key, world) = (notice.object.metadata().key(), notice.world);
        let mut wake = |volume: ObjectKey| queue.add((Kind::Volume, volume), notice.now);
        match notice.object {
            Object::Volume(volume) => {
                let entry = |one: &Volume| (one.spec.plugin.clone(), one.disk().to_owned(), key.clone());
                let old = notice.old.and_then(|old| <&Volume>::try_from(old).ok());
                old.into_iter().for_each(|old| _ = self.disks.remove(&entry(old)));
                self.disks.extend(world.get::<Volume>(&key).filter(|one| !one.disk().is_empty()).map(entry));
                self.twins_of(volume).cloned().chain([key]).for_each(wake);
            }
            Object::Allocation(allocation) => {
                let old = notice.old.and_then(|old| <&Allocation>::try_from(old).ok());
                for volume in old.into_iter().chain([&**allocation]).flat_map(Allocation::volume_keys) {
                    self.users.remove(&(volume.clone(), key.clone()));
                    wake(volume);
                }
                let live = world.get::<Allocation>(&key).filter(|one| !one.status.phase.is_finished());
                self.users.extend(live.into_iter().flat_map(Allocation::volume_keys).map(|one| (one, key.clone())));
                for plugin in allocation.spec.csi_plugins.iter().filter(|one| one.r#type == PluginType::Controller) {
                    let entry = (plugin.id.clone(), key.clone());
                    if world.get::<Allocation>(&key).is_some() {
                        self.controllers.insert(entry);
                    } else if self.controllers.remove(&entry) {
                        let waits = |one: &&Volume| one.spec.plugin == plugin.id && !one.status.message.is_empty();
                        world.all::<Volume>().filter(waits).for_each(|volume| wake(volume.metadata.key()));
                    }
                }
            }
            Object::Node(node) => {
                let (old, new) = (notice.old.and_then(|old| <&Node>::try_from(old).ok()), world.node(&key.name));
                let entry = |plugin: &orch_api::PluginStatus| (plugin.id.clone(), node.name());
                for plugin in old.iter().flat_map(|old| &old.status.storage.plugins) {
                    self.hosts.remove(&entry(plugin));
                }
                self.hosts.extend(new.iter().flat_map(|new| &new.status.storage.plugins).map(entry));
                if notice.is_news && old.map(standing) != new.map(standing) {
                    let is_concerned =
                        |one: &&Volume| !one.status.message.is_empty() || one.nodes().contains(&node.name());
                    world.all::<Volume>().filter(is_concerned).for_each(|volume| wake(volume.metadata.key()));
                }
            }
            Object::Secret(_) if notice.is_news => {
                let nearby = world.within(Kind::Volume, &key.namespace).flat_map(<&Volume>::try_from);
                nearby.filter(|volume| volume.spec.secret == key.name).for_each(|volume| wake(volume.metadata.key()));
            }
            _ => {}
        }
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let (world, mut decision) = (pass.world, Decision::default());
        let volume = world.get::<Volume>(key);
        let patience = self.patience(key, volume.and_then(|one| one.status.call.as_ref()), pass.clock.monotonic);
        let Some(volume) = volume.filter(|volume| volume.spec.folder.is_none()) else { return decision };
        let hosts = self.hosts_of(&volume.spec.plugin, world);
        let users = self.users_of(key, world);
        let twin = |key: &ObjectKey| {
            let is_wanted = self.users_of(key, world).iter().any(|user| user.is_wanted());
            Some(Twin { volume: world.get(key)?, is_wanted })
        };
        let twins = self.twins_of(volume).filter_map(twin).collect();
        let advance = Advance::new(volume, &hosts, self.has_controller(&volume.spec.plugin), twins, pass);
        let Advance { status, again_in, evicted, .. } = advance.run(&users, patience);
        decision.again_in = again_in;
        if !evicted.is_empty() {
            // If their node returned, it would otherwise keep them running on a volume that has gone elsewhere.
            for mut allocation in evicted.into_iter().filter(|_| self.tears_down).cloned() {
                allocation.stop(StopReason::VolumeDetached);
                decision.write(Write::update(&allocation));
            }
        } else if status != volume.status && is_teardown(&volume.status, &status) == self.tears_down {
            decision.write(Write::update_status(&Volume { status, ..volume.clone() }));
        }
        decision
    }
}

impl Volumes {
    pub(super) fn detaching() -> Self {
        Self { tears_down: true, ..Self::default() }
    }

    /// How much longer a begun call may be under way.
    fn patience(&mut self, key: &ObjectKey, call: Option<&VolumeCall>, now: Duration) -> Duration {
        let Some(call) = call.filter(|call| call.begun) else {
            self.begun.remove(key);
            return Duration::ZERO;
        };
        let seen = self.begun.entry(key.clone()).or_insert((call.id, now));
        if seen.0 != call.id {
            *seen = (call.id, now);
        }
        (seen.1 + VolumeCall::TIMEOUT + CALL_MARGIN).saturating_sub(now)
    }

    fn users_of<'a>(&self, key: &ObjectKey, world: &'a World) -> Vec<&'a Allocation> {
        let users = self.users.range((key.clone(), ObjectKey::default())..).take_while(|(one, _)| one == key);
        users.filter_map(|(_, allocation)| world.get(allocation)).collect()
    }

    fn twins_of<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = &'a ObjectKey> {
        let from_here =
            self.disks.range((volume.spec.plugin.clone(), volume.disk().to_owned(), ObjectKey::default())..);
        let same = from_here.take_while(|(plugin, id, _)| *plugin == volume.spec.plugin && id == volume.disk());
        same.map(|(.., key)| key).filter(|key| **key != volume.metadata.key())
    }

    fn has_controller(&self, plugin: &str) -> bool {
        self.controllers.range((plugin.to_owned(), ObjectKey::default())..).next().is_some_and(|(id, _)| id == plugin)
    }

    fn hosts_of<'a>(&self, plugin: &str, world: &'a World) -> Vec<&'a Node> {
        let hosts = self.hosts.range((plugin.to_owned(), NodeName::default())..);
        hosts.take_while(|(id, _)| id == plugin).filter_map(|(_, name)| world.node(name)).collect()
    }
}

/// All of a node that matters to volumes.
fn standing(node: &Node) -> impl PartialEq {
    let Node { metadata, spec, status, .. } = node;
    (metadata.uid, node.liveness(), spec.fenced_silence, status.agent_stopped, status.awaiting_report, &status.storage)
}

fn is_teardown(old: &VolumeStatus, new: &VolumeStatus) -> bool {
    let call = new.call.as_ref().or(old.call.as_ref()).map(|call| &call.step);
    let step = call.or(new.failures.first().map(|failure| &failure.step));
    step.map_or(new.claims.len() < old.claims.len() || new.attachments.len() < old.attachments.len(), |step| {
        step.operation.is_teardown()
    })
}
