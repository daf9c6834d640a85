//! Finds the plugin that is to take a step.

use std::hash::{DefaultHasher, Hash, Hasher};

use orch_api::{
    Allocation, AttachmentState, ClaimState, Kind, Liveness, Node, NodeReference, NodeService, ObjectKey, Operation,
    PluginStatus, VolumeCall, VolumeStep,
};

use super::reconciler::VolumeReconciler;

pub(super) enum Route {
    /// It has no id yet.
    Call(Box<VolumeCall>),
    /// The plugin has no such step.
    Skip,
    Wait(String),
}

impl<'a> VolumeReconciler<'a, '_, '_> {
    /// Each further attempt goes to the next of the healthy controller plugins.
    pub(super) fn route(&self, step: &VolumeStep, attempts: u32) -> Route {
        use Operation::*;
        let id = &self.volume.spec.plugin;
        let target = self.node(&step.node);
        let local: Vec<_> = target
            .iter()
            .flat_map(|node| self.plugins(node))
            .filter(|(_, one)| one.node.is_some())
            .collect();
        let service = local.first().and_then(|(_, plugin)| plugin.node.as_ref());
        let attached_as = self.status.attachment(step.node.uid).map(|one| one.node_id.clone());
        if service.is_none() && (step.operation.is_local() || step.operation == ControllerPublishVolume) {
            let lack = || format!("{} has no healthy node plugin {id}", step.node.name);
            return Route::Wait(self.silence_of(&step.node).unwrap_or_else(lack));
        }
        let needs_no_controller = match step.operation {
            // An attempt that a controller has made must be seen through, or undone, by a controller.
            ControllerPublishVolume => {
                service.is_some_and(|service| self.stands_alone(service))
                    && attached_as.as_ref().is_none_or(String::is_empty)
            }
            // To a plugin, an empty id would mean every node.
            ControllerUnpublishVolume if !step.node.uid.is_unset() => attached_as.as_ref().is_none_or(String::is_empty),
            ControllerUnpublishVolume => {
                let mut plugins = self.plugin_nodes.iter().flat_map(|node| self.plugins(node));
                plugins.any(|(_, plugin)| plugin.node.as_ref().is_some_and(|service| self.stands_alone(service)))
            }
            _ => false,
        };
        if needs_no_controller {
            return Route::Skip;
        }
        let node_id = attached_as
            .or(service.map(|service| service.node_id.clone()))
            .unwrap_or_default();
        let candidates = if step.operation.is_local() {
            local
        } else {
            self.controllers().collect()
        };
        let Some((caller, plugin)) = candidates.get(attempts as usize % candidates.len().max(1)) else {
            let advice = match step.operation {
                CreateVolume if !self.has_controller => "; without one, a Volume can only adopt a disk by `externalId`",
                DeleteVolume if !self.has_controller => "; without one, only `reclaim: retain` lets the Volume go",
                _ => "",
            };
            return Route::Wait(format!("no controller plugin {id} is healthy{advice}"));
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

    fn controllers(&self) -> impl Iterator<Item = (&'a Node, &'a PluginStatus)> {
        self.plugin_nodes
            .iter()
            .flat_map(|node| self.plugins(node))
            .filter(|(_, one)| one.controller.is_some())
    }

    /// Whether a node plugin is given the volume without a controller having attached it. One that does not say is
    /// tried, if nothing suggests that a controller will come: a plugin for a network file system is often run so.
    fn stands_alone(&self, service: &NodeService) -> bool {
        let is_adopted = !self.volume.spec.external_id.is_empty();
        let is_unaided = || is_adopted && !self.has_controller && self.controllers().next().is_none();
        if service.has_controller {
            service.hides_controller && is_unaided()
        } else {
            !self.is_known_to_attach()
        }
    }

    /// A controller's own word counts for more than what a node plugin says of it.
    fn is_known_to_attach(&self) -> bool {
        self.controllers()
            .any(|(_, plugin)| plugin.controller.as_ref().is_some_and(|service| service.attaches))
    }

    /// Goes back a step where such a try has failed, and a controller that attaches has come since.
    pub(super) fn attach_after_all(&mut self) {
        for index in 0..self.status.attachments.len() {
            let status = &self.status;
            let attachment = &self.status.attachments[index];
            if attachment.state == AttachmentState::Detaching {
                continue;
            }
            let mut steps = status.failures.iter().map(|failure| &failure.step);
            let has_failed = steps.any(|step| step.node == attachment.node && !step.operation.is_teardown());
            let mut claims = status.claims.iter().filter(|claim| claim.node == attachment.node);
            if !attachment.node_id.is_empty() || !has_failed || claims.any(|claim| claim.state == ClaimState::Published)
            {
                continue;
            }
            let plugins = self
                .node(&attachment.node)
                .into_iter()
                .flat_map(|node| self.plugins(node));
            let service = plugins
                .filter_map(|(_, plugin)| plugin.node.as_ref())
                .find(|one| !one.node_id.is_empty());
            if let Some(service) = service
                && self.is_known_to_attach()
            {
                let attachment = &mut self.status.attachments[index];
                attachment.state = AttachmentState::Attaching;
                attachment.node_id = service.node_id.clone();
            }
        }
    }

    /// A node is believed only about plugins that were placed on it, since a caller gets to read the volume's secret.
    fn plugins(&self, node: &'a Node) -> impl Iterator<Item = (&'a Node, &'a PluginStatus)> + use<'a> {
        let cache = self.context.cache;
        let is_reachable = node.liveness() == Liveness::Heard && !node.status.agent_stopped;
        let is_placed = move |plugin: &&PluginStatus| {
            let allocation = cache.get::<Allocation>(&ObjectKey::new(&plugin.namespace, &plugin.allocation));
            allocation.is_some_and(|Allocation { spec, .. }| {
                spec.node_uid == node.metadata.uid && spec.csi_plugins.iter().any(|placed| placed.id == plugin.id)
            })
        };
        let healthy = node.healthy_plugins(&self.volume.spec.plugin);
        healthy
            .filter(move |plugin| is_reachable && is_placed(plugin))
            .map(move |plugin| (node, plugin))
    }

    /// A digest of all that could make a failed call succeed, so that it is tried again at once when that changes.
    fn cause(&self, candidates: &[(&Node, &PluginStatus)]) -> String {
        let volume = self.volume;
        let mut hasher = DefaultHasher::new();
        let secret = self.context.cache.object(
            Kind::Secret,
            &ObjectKey::new(&volume.metadata.namespace, &volume.spec.secret),
        );
        (
            volume.metadata.generation,
            secret.map(|secret| secret.metadata().resource_version),
        )
            .hash(&mut hasher);
        for (_, plugin) in candidates {
            plugin.healthy_since.hash(&mut hasher);
        }
        format!("{:x}", hasher.finish())
    }

    /// What to tell an operator if the node is silent.
    pub(super) fn silence_of(&self, node: &NodeReference) -> Option<String> {
        if let Some(Allocation { metadata, .. }) = self.survivor_on(node) {
            let advice = format!(
                "if it is off, run `orchctl delete allocation {} -n {}`",
                metadata.name, metadata.namespace
            );
            return Some(format!("{} was deleted, and may still run; {advice}", node.name));
        }
        let name = &node.name;
        let since = self.node(node)?.silent_since()?;
        let limit = self
            .volume
            .spec
            .detach_after
            .map(|limit| format!(", or wait until {}", since + limit.0));
        Some(format!(
            "{name} is silent; if it is off, run `orchctl node fence {name}`{}",
            limit.unwrap_or_default()
        ))
    }
}
