//! Which steps a volume needs, given its claims. The order of calls and "never two writers" are both here.

use orch_api::{
    Allocation, Attachment, AttachmentState, Claim, ClaimState, Liveness, Node, NodeReference, Operation, Reclaim, Uid,
    VolumePhase, VolumeStep,
};

use super::advance::Advance;

fn step(operation: Operation, node: &NodeReference, allocation_uid: Uid) -> VolumeStep {
    VolumeStep { operation, node: node.clone(), allocation_uid }
}

fn whole(operation: Operation) -> VolumeStep {
    VolumeStep { operation, ..VolumeStep::default() }
}

/// What the nodes say of a restored volume.
enum Found {
    /// No node has it, though it may be attached to any.
    Nowhere,
    /// `unrecorded` are the nodes that rightly have it, though the status does not say so yet. Their calls are repeated,
    /// and it stays in doubt meanwhile: should their tasks be told to stop, nothing else would wait for them to let go.
    Held { unrecorded: Vec<NodeReference> },
}

impl Advance<'_, '_, '_> {
    /// Any one of the steps may be taken next. Also returns why anything else waits.
    pub(super) fn steps(&mut self) -> (Vec<VolumeStep>, Vec<String>) {
        let is_deleted = self.volume.metadata.deletion_timestamp.is_some();
        let is_doomed = is_deleted && self.volume.spec.reclaim == Reclaim::Delete;
        match self.status.phase {
            VolumePhase::Ready => {}
            // Only by repeating the call can its id be learned.
            VolumePhase::Creating if is_doomed => return (vec![whole(Operation::CreateVolume)], Vec::new()),
            VolumePhase::Pending | VolumePhase::Creating if !is_deleted => {
                return (vec![whole(Operation::CreateVolume)], Vec::new());
            }
            _ => return Default::default(),
        }
        let (mut steps, mut reasons, mut ahead) = (Vec::new(), Vec::new(), Vec::new());
        if self.status.unconfirmed && (is_doomed || !is_deleted) {
            match self.confirm() {
                Ok(Found::Held { unrecorded }) => {
                    (self.status.unconfirmed, ahead) = (!unrecorded.is_empty(), unrecorded)
                }
                Ok(Found::Nowhere) if self.refuses_to_detach_from_all() => self.detach_from_each_host(),
                Ok(Found::Nowhere) => return (vec![whole(Operation::ControllerUnpublishVolume)], reasons),
                Err(reason) => reasons.push(reason),
            }
        }
        let may_build = !self.status.unconfirmed;
        let holders = self.holders(&mut reasons);
        let is_live = |claim: &&Claim| claim.state != ClaimState::Unpublishing && self.claimant(claim).is_some();
        for claim in holders.iter().filter(|claim| !is_live(claim)) {
            steps.push(step(Operation::NodeUnpublishVolume, &claim.node, claim.allocation_uid));
        }
        for attachment in &self.status.attachments {
            let is_needed = holders.iter().any(|claim| claim.node == attachment.node);
            match attachment.state {
                state if is_needed && state != AttachmentState::Detaching => {}
                state if state.may_be_staged() => {
                    steps.push(step(Operation::NodeUnstageVolume, &attachment.node, Uid::default()))
                }
                _ if self.may_be_in_use(attachment) => {}
                _ => steps.push(step(Operation::ControllerUnpublishVolume, &attachment.node, Uid::default())),
            }
        }
        for claim in holders.iter().filter(is_live).filter(|claim| may_build || ahead.contains(&claim.node)) {
            let (operation, allocation) = match self.status.attachment(claim.node.uid).map(|one| one.state) {
                None | Some(AttachmentState::Attaching) => (Operation::ControllerPublishVolume, Uid::default()),
                Some(AttachmentState::Detaching) => continue,
                Some(AttachmentState::Staged) if claim.state == ClaimState::Published => continue,
                Some(AttachmentState::Staged) => (Operation::NodePublishVolume, claim.allocation_uid),
                Some(_) => (Operation::NodeStageVolume, Uid::default()),
            };
            steps.push(step(operation, &claim.node, allocation));
        }
        match self.status.claims.first() {
            Some(claim) if is_deleted => reasons.push(format!("it is deleted once {} has ended", claim.allocation)),
            None if is_doomed && may_build && self.status.attachments.is_empty() => match self.is_kept_for_twin() {
                true => self.status.phase = VolumePhase::Deleted,
                false => steps.push(whole(Operation::DeleteVolume)),
            },
            _ => {}
        }
        (steps, reasons)
    }

    /// A snapshot that was taken halfway up shows an attachment that nothing needs yet, though a task may use it by now.
    fn may_be_in_use(&self, attachment: &Attachment) -> bool {
        let may_have_it = |node: &Node| {
            node.liveness() != Liveness::Heard
                || node.status.awaiting_report
                || node.status.storage.volumes.contains(&self.volume.metadata.uid)
        };
        self.status.unconfirmed
            && attachment.state != AttachmentState::Detaching
            && self.node(&attachment.node).is_some_and(may_have_it)
    }

    /// The claims that may be mounted, and those that are free to be.
    fn holders(&self, reasons: &mut Vec<String>) -> Vec<Claim> {
        let mode = self.volume.spec.access_mode;
        let (waiting, mut holders): (Vec<_>, Vec<_>) =
            self.status.claims.iter().cloned().partition(|claim| claim.state == ClaimState::Waiting);
        // One on a silent node would only draw the volume to where it cannot be taken back.
        for claim in waiting.into_iter().filter(|claim| self.silence_of(&claim.node).is_none()) {
            let clashes =
                |other: &&Claim| !mode.allows_pair(other.node == claim.node, !other.read_only && !claim.read_only);
            // A node that lost its claims by force may write for as long as it is attached.
            let is_in_the_way = |state| {
                !mode.spans_nodes()
                    || (state == AttachmentState::Detaching && !mode.allows_pair(false, !claim.read_only))
            };
            let mut elsewhere = self.status.attachments.iter().filter(|one| one.node != claim.node);
            if let Some(other) = holders.iter().find(clashes) {
                let held = format!("{} on {} has it", other.allocation, other.node.name);
                reasons.push(
                    self.silence_of(&other.node).map_or(held.clone(), |silence| format!("{held}, and {silence}")),
                );
            } else if let Some(other) = elsewhere.find(|one| is_in_the_way(one.state)) {
                reasons.push(format!("it is still attached to {}", other.node.name));
            } else if let Some(twin) = self.twin_in_the_way() {
                reasons.push(format!("the Volume {} has the same disk; delete one of the two", twin.metadata.key()));
            } else {
                holders.push(claim);
            }
        }
        holders
    }

    /// After a restore, asks the nodes where the volume is.
    fn confirm(&mut self) -> Result<Found, String> {
        let is_shared = self.volume.spec.access_mode.allows_pair(false, true);
        let listed = self.status.attachments.iter().filter_map(|one| self.node(&one.node));
        let holds = |node: &Node| node.status.storage.volumes.contains(&self.volume.metadata.uid);
        // A node keeps its mounts while its plugin restarts, and is then no host.
        let holders = self.pass.world.all::<Node>().filter(|node| holds(node));
        let suspects = self.hosts.iter().copied().chain(listed).chain(holders).filter(|_| !is_shared);
        let suspects: Vec<_> = suspects.map(|node| (node, holds(node))).collect();
        // A node whose task has the right to it need not let go, and could not.
        let claims = self.holders(&mut Vec::new());
        let rightful = claims.into_iter().filter(|claim| self.claimant(claim).is_some_and(Allocation::is_wanted));
        let rightful: Vec<_> = rightful.map(|claim| claim.node).collect();
        let (mut is_held, mut unrecorded) = (is_shared, Vec::new());
        for (node, has_it) in suspects {
            let reference = node.reference();
            if self.is_off(&reference) {
                continue;
            } else if node.liveness() != Liveness::Heard || node.status.awaiting_report {
                let why =
                    self.silence_of(&reference).unwrap_or_else(|| format!("{} has yet to report", reference.name));
                return Err(format!("it may have moved since the restored snapshot was taken, and {why}"));
            } else if has_it && self.status.attachment(reference.uid).is_none_or(|one| !one.state.may_be_staged()) {
                if !rightful.contains(&reference) {
                    let name = reference.name;
                    return Err(format!("{name} got it after the restored snapshot was taken, and must let go"));
                }
                unrecorded.push(reference);
            }
            is_held |= has_it;
        }
        Ok(if is_held { Found::Held { unrecorded } } else { Found::Nowhere })
    }

    /// The specification allows a call without a node id, but some plugins do not.
    fn refuses_to_detach_from_all(&self) -> bool {
        let step = whole(Operation::ControllerUnpublishVolume);
        self.status.failures.iter().any(|failure| failure.step == step && failure.next_try.is_none())
    }

    fn detach_from_each_host(&mut self) {
        let status = &mut self.status;
        for node in self.hosts {
            let plugins = node.status.storage.plugins.iter().filter(|plugin| plugin.id == self.volume.spec.plugin);
            let service = plugins.filter_map(|plugin| plugin.node.as_ref()).next();
            if let Some(service) = service.filter(|_| status.attachment(node.metadata.uid).is_none()) {
                let (node, node_id) = (node.reference(), service.node_id.clone());
                status.attachments.push(Attachment { node, node_id, ..Attachment::default() });
            }
        }
        status.attachments.iter_mut().for_each(|attachment| attachment.state = AttachmentState::Detaching);
        status.claims.iter_mut().for_each(|claim| claim.state = ClaimState::Waiting);
        status.unconfirmed = false;
    }
}
