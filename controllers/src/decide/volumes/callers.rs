//! Finds the plugin that is to take a step.

use std::hash::{DefaultHasher, Hash, Hasher};

use orch_api::{
    Allocation, Kind, Liveness, Node, NodeReference, ObjectKey, Operation, PluginStatus, VolumeCall, VolumeStep,
};

use super::advance::Advance;

pub(super) enum Route {
    /// It has no id yet.
    Call(Box<VolumeCall>),
    /// The plugin has no such step.
    Skip,
    Wait(String),
}

impl<'a> Advance<'a, '_, '_> {
    /// Each further attempt goes to the next of the healthy controller plugins.
    pub(super) fn route(&self, step: &VolumeStep, attempts: u32) -> Route {
        use Operation::*;
        let (id, target) = (&self.volume.spec.plugin, self.node(&step.node));
        let local: Vec<_> =
            target.iter().flat_map(|node| self.plugins(node)).filter(|(_, one)| one.node.is_some()).collect();
        let service = local.first().and_then(|(_, plugin)| plugin.node.as_ref());
        let attached_as = self.status.attachment(step.node.uid).map(|one| one.node_id.clone());
        if service.is_none() && (step.operation.is_local() || step.operation == ControllerPublishVolume) {
            let lack = || format!("{} has no healthy node plugin {id}", step.node.name);
            return Route::Wait(self.silence_of(&step.node).unwrap_or_else(lack));
        }
        let needs_no_controller = match step.operation {
            ControllerPublishVolume => service.is_some_and(|service| !service.has_controller),
            // To a plugin, an empty id would mean every node.
            ControllerUnpublishVolume if !step.node.uid.is_unset() => attached_as.as_ref().is_none_or(String::is_empty),
            ControllerUnpublishVolume => {
                let mut plugins = self.hosts.iter().flat_map(|node| self.plugins(node));
                plugins.any(|(_, plugin)| plugin.node.as_ref().is_some_and(|service| !service.has_controller))
            }
            _ => false,
        };
        if needs_no_controller {
            return Route::Skip;
        }
        let node_id = attached_as.or(service.map(|service| service.node_id.clone())).unwrap_or_default();
        let candidates = if step.operation.is_local() {
            local
        } else {
            self.hosts.iter().flat_map(|node| self.plugins(node)).filter(|(_, one)| one.controller.is_some()).collect()
        };
        let Some((caller, plugin)) = candidates.get(attempts as usize % candidates.len().max(1)) else {
            return Route::Wait(format!("no controller plugin {id} is healthy"));
        };
        match (step.operation, &plugin.controller) {
            (ControllerPublishVolume | ControllerUnpublishVolume, Some(service)) if !service.attaches => Route::Skip,
            (ControllerPublishVolume, _) if node_id.is_empty() => {
                Route::Wait(format!("the plugin {id} gives no id for {}", step.node.name))
            }
            (CreateVolume | DeleteVolume, Some(service)) if !service.creates => {
                Route::Wait(format!("the plugin {id} neither creates nor deletes volumes"))
            }
            _ => Route::Call(Box::new(VolumeCall {
                step: step.clone(),
                node_id,
                caller: caller.reference(),
                plugin_allocation_uid: plugin.allocation_uid,
                cause: self.cause(&candidates),
                ..VolumeCall::default()
            })),
        }
    }

    /// A node is believed only about plugins that were placed on it, since a caller gets to read the volume's secret.
    fn plugins(&self, node: &'a Node) -> impl Iterator<Item = (&'a Node, &'a PluginStatus)> + use<'a> {
        let (world, is_reachable) = (self.pass.world, node.liveness() == Liveness::Heard && !node.status.agent_stopped);
        let is_placed = move |plugin: &&PluginStatus| {
            let allocation = world.get::<Allocation>(&ObjectKey::new(&plugin.namespace, &plugin.allocation));
            allocation.is_some_and(|Allocation { spec, .. }| {
                spec.node_uid == node.metadata.uid && spec.csi_plugins.iter().any(|placed| placed.id == plugin.id)
            })
        };
        let healthy = node.healthy_plugins(&self.volume.spec.plugin).filter(move |_| is_reachable);
        healthy.filter(is_placed).map(move |plugin| (node, plugin))
    }

    fn cause(&self, candidates: &[(&Node, &PluginStatus)]) -> String {
        let (volume, mut hasher) = (self.volume, DefaultHasher::new());
        let secret =
            self.pass.world.object(Kind::Secret, &ObjectKey::new(&volume.metadata.namespace, &volume.spec.secret));
        (volume.metadata.generation, secret.map(|secret| secret.metadata().resource_version)).hash(&mut hasher);
        candidates.iter().for_each(|(_, plugin)| plugin.healthy_since.hash(&mut hasher));
        format!("{:x}", hasher.finish())
    }

    /// What to tell an operator if the node is silent.
    pub(super) fn silence_of(&self, node: &NodeReference) -> Option<String> {
        if let Some(Allocation { metadata, .. }) = self.survivor_on(node) {
            let advice =
                format!("if it is off, run `orchctl delete allocation {} -n {}`", metadata.name, metadata.namespace);
            return Some(format!("{} was deleted, and may still run; {advice}", node.name));
        }
        let (name, since) = (&node.name, self.node(node)?.silent_since()?);
        let limit = self.volume.spec.detach_after.map(|limit| format!(", or wait until {}", since + limit.0));
        Some(format!("{name} is silent; if it is off, run `orchctl node fence {name}`{}", limit.unwrap_or_default()))
    }
}
