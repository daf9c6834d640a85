//! Who uses each volume and who runs each plugin, and so which volumes a change concerns.

use std::collections::BTreeSet;

use orch_api::{Allocation, Kind, Node, NodeName, Object, ObjectKey, PluginStatus, PluginType, Volume};

use crate::cache::Cache;
use crate::controller::Change;
use crate::queue::Queue;

#[derive(Default)]
pub(super) struct VolumeIndex {
    /// A volume, which need not exist, and an unfinished allocation that uses it.
    users: BTreeSet<(ObjectKey, ObjectKey)>,
    /// A plugin, and a node that reports it.
    plugin_nodes: BTreeSet<(String, NodeName)>,
    /// A plugin, and an allocation of its controller, in any phase.
    controllers: BTreeSet<(String, ObjectKey)>,
    /// Only the first release let a disk have several.
    disks: BTreeSet<DiskUse>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DiskUse {
    plugin: String,
    disk: String,
    volume: ObjectKey,
}

impl DiskUse {
    fn of(volume: &Volume) -> Self {
        Self {
            plugin: volume.spec.plugin.clone(),
            disk: volume.disk().to_owned(),
            volume: volume.metadata.key(),
        }
    }
}

impl VolumeIndex {
    pub(super) fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let wake = &mut |volume: ObjectKey| queue.add((Kind::Volume, volume), change.now);
        match change.object {
            Object::Volume(volume) => self.volume_changed(volume, change, wake),
            Object::Allocation(allocation) => self.allocation_changed(allocation, change, wake),
            Object::Node(node) => self.node_changed(node, change, wake),
            Object::Secret(secret) if !change.is_initial => {
                let nearby = change
                    .cache
                    .within(Kind::Volume, &secret.metadata.namespace)
                    .flat_map(<&Volume>::try_from);
                for volume in nearby.filter(|volume| volume.spec.secret == secret.metadata.name) {
                    wake(volume.metadata.key());
                }
            }
            _ => {}
        }
    }

    fn volume_changed(&mut self, volume: &Volume, change: &Change, wake: &mut impl FnMut(ObjectKey)) {
        let key = volume.metadata.key();
        if let Some(old) = change.old_as::<Volume>() {
            self.disks.remove(&DiskUse::of(old));
        }
        if let Some(new) = change.cache.get::<Volume>(&key)
            && !new.disk().is_empty()
        {
            self.disks.insert(DiskUse::of(new));
        }
        for duplicate in self.duplicates_of(volume) {
            wake(duplicate.clone());
        }
        wake(key);
    }

    fn allocation_changed(&mut self, allocation: &Allocation, change: &Change, wake: &mut impl FnMut(ObjectKey)) {
        let key = allocation.metadata.key();
        let new = change.cache.get::<Allocation>(&key);
        for volume in change
            .old_as::<Allocation>()
            .into_iter()
            .chain([allocation])
            .flat_map(Allocation::volume_keys)
        {
            self.users.remove(&(volume.clone(), key.clone()));
            wake(volume);
        }
        if let Some(new) = new
            && !new.status.phase.is_finished()
        {
            self.users.extend(new.volume_keys().map(|volume| (volume, key.clone())));
        }
        // A node's word for a plugin counts only while that runs there.
        let standing = |one: &Allocation| (one.spec.node_uid, one.status.phase, one.is_wanted());
        let has_changed = !change.is_initial && change.old_as().map(standing) != new.map(standing);
        for plugin in &allocation.spec.csi_plugins {
            let entry = (plugin.id.clone(), key.clone());
            if new.is_none() {
                self.controllers.remove(&entry);
            } else if plugin.r#type == PluginType::Controller {
                self.controllers.insert(entry);
            }
            if has_changed {
                let waits = |one: &&Volume| one.spec.plugin == plugin.id && !one.status.message.is_empty();
                for volume in change.cache.all::<Volume>().filter(waits) {
                    wake(volume.metadata.key());
                }
            }
        }
    }

    fn node_changed(&mut self, node: &Node, change: &Change, wake: &mut impl FnMut(ObjectKey)) {
        let old = change.old_as::<Node>();
        let new = change.cache.node(&node.metadata.name);
        let entry = |plugin: &PluginStatus| (plugin.id.clone(), node.name());
        for plugin in old.iter().flat_map(|old| &old.status.storage.plugins) {
            self.plugin_nodes.remove(&entry(plugin));
        }
        self.plugin_nodes
            .extend(new.iter().flat_map(|new| &new.status.storage.plugins).map(entry));
        if !change.is_initial && old.map(storage_view) != new.map(storage_view) {
            let is_concerned = |one: &&Volume| !one.status.message.is_empty() || one.nodes().contains(&node.name());
            for volume in change.cache.all::<Volume>().filter(is_concerned) {
                wake(volume.metadata.key());
            }
        }
    }

    pub(super) fn users_of<'a>(&self, key: &ObjectKey, cache: &'a Cache) -> Vec<&'a Allocation> {
        let users = self
            .users
            .range((key.clone(), ObjectKey::default())..)
            .take_while(|(one, _)| one == key);
        users.filter_map(|(_, allocation)| cache.get(allocation)).collect()
    }

    pub(super) fn duplicates_of<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = &'a ObjectKey> {
        let from_here = self.disks.range(
            DiskUse {
                volume: ObjectKey::default(),
                ..DiskUse::of(volume)
            }..,
        );
        let same = from_here.take_while(|other| other.plugin == volume.spec.plugin && other.disk == volume.disk());
        same.map(|other| &other.volume)
            .filter(|key| **key != volume.metadata.key())
    }

    pub(super) fn has_controller(&self, plugin: &str) -> bool {
        self.controllers
            .range((plugin.to_owned(), ObjectKey::default())..)
            .next()
            .is_some_and(|(id, _)| id == plugin)
    }

    pub(super) fn nodes_of<'a>(&self, plugin: &str, cache: &'a Cache) -> Vec<&'a Node> {
        let plugin_nodes = self.plugin_nodes.range((plugin.to_owned(), NodeName::default())..);
        plugin_nodes
            .take_while(|(id, _)| id == plugin)
            .filter_map(|(_, name)| cache.node(name))
            .collect()
    }
}

/// All of a node that matters to volumes.
fn storage_view(node: &Node) -> impl PartialEq {
    let Node {
        metadata, spec, status, ..
    } = node;
    (
        metadata.uid,
        node.liveness(),
        spec.fenced_silence,
        status.agent_stopped,
        status.awaiting_report,
        status.strays.is_empty(),
        &status.storage,
    )
}
