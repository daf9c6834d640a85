//! Finds out where a volume is that came from a snapshot, and so may have moved since.

use orch_api::{
    Allocation, Attachment, AttachmentState, ClaimState, Liveness, Node, NodeReference, Operation, Uid, Volume,
};

use super::reconciler::VolumeReconciler;
use super::steps::volume_step;

/// What the nodes say of a restored volume.
pub(super) enum Whereabouts {
    /// No node has it, though it may be attached to any.
    Nowhere,
    /// `unrecorded` are the nodes that rightly have it, though the status does not say so yet. Their calls are
    /// repeated, and it stays in doubt meanwhile: should their tasks be told to stop, nothing else would wait for them
    /// to let go.
    Mounted { unrecorded: Vec<NodeReference> },
}

impl VolumeReconciler<'_, '_, '_> {
    /// A snapshot that was taken halfway up shows an attachment that nothing needs yet, though a task may use it by
    /// now.
    pub(super) fn may_be_in_use(&self, attachment: &Attachment) -> bool {
        let may_have_it = |node: &Node| {
            node.liveness() != Liveness::Heard
                || node.status.awaiting_report
                || node.status.storage.volumes.contains(&self.volume.metadata.uid)
        };
        self.status.unconfirmed
            && attachment.state != AttachmentState::Detaching
            && self.node(&attachment.node).is_some_and(may_have_it)
    }

    /// After a restore, asks the nodes where the volume is.
    pub(super) fn confirm(&mut self) -> Result<Whereabouts, String> {
        let is_shared = self.volume.spec.access_mode.allows_pair(false, true);
        let listed = self.status.attachments.iter().filter_map(|one| self.node(&one.node));
        let has_mounted = |node: &Node| node.status.storage.volumes.contains(&self.volume.metadata.uid);
        // A node keeps its mounts while its plugin restarts, and is then not among the plugin's nodes.
        let mounted_on = self.context.cache.all::<Node>().filter(|node| has_mounted(node));
        let suspects: Vec<_> = if is_shared {
            Vec::new()
        } else {
            self.plugin_nodes
                .iter()
                .copied()
                .chain(listed)
                .chain(mounted_on)
                .map(|node| (node, has_mounted(node)))
                .collect()
        };
        // A node whose task has the right to it need not let go, and could not.
        let claims = self.active_claims(&mut Vec::new());
        let rightful = claims
            .into_iter()
            .filter(|claim| self.claimant(claim).is_some_and(Allocation::is_wanted));
        let rightful: Vec<_> = rightful.map(|claim| claim.node).collect();
        // A Node that was deleted cannot be asked, and its agent may be about to enrol again.
        if !is_shared
            && let Some(survivor) = self
                .status
                .claims
                .iter()
                .find_map(|claim| self.survivor_on(&claim.node))
        {
            return Err(format!(
                "{} may still have it, on a node that was deleted",
                survivor.metadata.name
            ));
        }
        let mut is_mounted = is_shared;
        let mut unrecorded = Vec::new();
        for &(node, has_it) in &suspects {
            let reference = node.reference();
            if self.is_off(&reference) {
                continue;
            } else if node.liveness() != Liveness::Heard || node.status.awaiting_report {
                let why = self
                    .silence_of(&reference)
                    .unwrap_or_else(|| format!("{} has yet to report", reference.name));
                return Err(format!(
                    "it may have moved since the restored snapshot was taken, and {why}"
                ));
            } else if has_it
                && self
                    .status
                    .attachment(reference.uid)
                    .is_none_or(|one| !one.state.may_be_staged())
            {
                if !rightful.contains(&reference) {
                    let name = reference.name;
                    return Err(format!(
                        "{name} got it after the restored snapshot was taken, and must let go"
                    ));
                }
                unrecorded.push(reference);
            }
            is_mounted |= has_it;
        }
        if !is_mounted && let Some((node, _)) = suspects.iter().find(|(node, _)| self.has_unknown_volume(node)) {
            return Err(format!(
                "{} uses a volume that the restored snapshot lacks, which may be the same disk",
                node.name()
            ));
        }
        Ok(if is_mounted {
            Whereabouts::Mounted { unrecorded }
        } else {
            Whereabouts::Nowhere
        })
    }

    /// Whether a stray there may write to a Volume that was made since the snapshot, perhaps for a disk that was kept.
    fn has_unknown_volume(&mut self, node: &Node) -> bool {
        let cache = self.context.cache;
        let is_known = |uid: &Uid| cache.all::<Volume>().any(|one| one.metadata.uid == *uid);
        !node.status.strays.is_empty()
            && !self.is_off(&node.reference())
            && !node.status.storage.volumes.iter().all(is_known)
    }

    /// The specification allows a call without a node id, but some plugins do not.
    pub(super) fn refuses_to_detach_from_all(&self) -> bool {
        let step = volume_step(Operation::ControllerUnpublishVolume);
        self.status
            .failures
            .iter()
            .any(|failure| failure.step == step && failure.next_try.is_none())
    }

    pub(super) fn detach_from_each_node(&mut self) {
        let status = &mut self.status;
        for node in self.plugin_nodes {
            let plugins = node
                .status
                .storage
                .plugins
                .iter()
                .filter(|plugin| plugin.id == self.volume.spec.plugin);
            let service = plugins.filter_map(|plugin| plugin.node.as_ref()).next();
            if let Some(service) = service
                && status.attachment(node.metadata.uid).is_none()
            {
                let node = node.reference();
                let node_id = service.node_id.clone();
                status.attachments.push(Attachment {
                    node,
                    node_id,
                    ..Attachment::default()
                });
            }
        }
        for attachment in &mut status.attachments {
            attachment.state = AttachmentState::Detaching;
        }
        for claim in &mut status.claims {
            claim.state = ClaimState::Waiting;
        }
        status.unconfirmed = false;
    }
}
