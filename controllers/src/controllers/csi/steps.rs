//! Which steps a volume needs, given its claims. The order of calls and "never two writers" are both here.

use orch_api::{
    Attachment, AttachmentState, Bug, Claim, ClaimState, NodeReference, Operation, Reclaim, Uid, VolumePhase,
    VolumeStep,
};

use super::duplicates::{duplicate_in_the_way, is_kept_for_duplicate};
use super::reconciler::VolumeReconciler;
use super::restore::Whereabouts;

fn step(operation: Operation, node: &NodeReference, allocation_uid: Uid) -> VolumeStep {
    VolumeStep {
        operation,
        node: node.clone(),
        allocation_uid,
    }
}

pub(super) fn volume_step(operation: Operation) -> VolumeStep {
    VolumeStep {
        operation,
        ..VolumeStep::default()
    }
}

#[derive(Default)]
pub(super) struct NextSteps {
    /// Any one of these may be taken next.
    pub(super) steps: Vec<VolumeStep>,
    /// Why anything else waits.
    pub(super) reasons: Vec<String>,
}

impl NextSteps {
    fn only(operation: Operation) -> Self {
        Self {
            steps: vec![volume_step(operation)],
            reasons: Vec::new(),
        }
    }
}

impl VolumeReconciler<'_, '_, '_> {
    pub(super) fn steps(&mut self) -> NextSteps {
        let is_deleted = self.volume.metadata.deletion_timestamp.is_some();
        let will_be_destroyed = is_deleted && self.volume.spec.reclaim == Reclaim::Delete;
        match self.status.phase {
            VolumePhase::Ready => {}
            // Only by repeating the call can its id be learned.
            VolumePhase::Creating if will_be_destroyed => return NextSteps::only(Operation::CreateVolume),
            VolumePhase::Pending | VolumePhase::Creating if !is_deleted => {
                return NextSteps::only(Operation::CreateVolume);
            }
            _ => return NextSteps::default(),
        }
        let mut steps = Vec::new();
        let mut reasons = Vec::new();
        let mut unrecorded_on = Vec::new();
        if self.status.unconfirmed && (will_be_destroyed || !is_deleted) {
            match self.confirm() {
                Ok(Whereabouts::Mounted { unrecorded }) => {
                    self.status.unconfirmed = !unrecorded.is_empty();
                    unrecorded_on = unrecorded;
                }
                Ok(Whereabouts::Nowhere) if self.refuses_to_detach_from_all() => self.detach_from_each_node(),
                Ok(Whereabouts::Nowhere) => return NextSteps::only(Operation::ControllerUnpublishVolume),
                Err(reason) => reasons.push(reason),
            }
        }
        let is_confirmed = !self.status.unconfirmed;
        let active_claims = self.active_claims(&mut reasons);
        let is_live = |claim: &&Claim| claim.state != ClaimState::Unpublishing && self.claimant(claim).is_some();
        for claim in active_claims.iter().filter(|claim| !is_live(claim)) {
            steps.push(step(Operation::NodeUnpublishVolume, &claim.node, claim.allocation_uid));
        }
        for attachment in &self.status.attachments {
            let is_needed = active_claims.iter().any(|claim| claim.node == attachment.node);
            match attachment.state {
                state if is_needed && state != AttachmentState::Detaching => {}
                state if state.may_be_staged() => {
                    steps.push(step(Operation::NodeUnstageVolume, &attachment.node, Uid::default()))
                }
                _ if self.may_be_in_use(attachment) => {}
                _ => steps.push(step(
                    Operation::ControllerUnpublishVolume,
                    &attachment.node,
                    Uid::default(),
                )),
            }
        }
        for claim in active_claims
            .iter()
            .filter(is_live)
            .filter(|claim| is_confirmed || unrecorded_on.contains(&claim.node))
        {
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
            None if will_be_destroyed && is_confirmed && self.status.attachments.is_empty() => {
                if is_kept_for_duplicate(self.volume, &self.duplicates) {
                    self.status.phase = VolumePhase::Deleted;
                } else {
                    steps.push(volume_step(Operation::DeleteVolume));
                }
            }
            _ => {}
        }
        NextSteps { steps, reasons }
    }

    /// Whether detaching from an earlier Node would take the volume from this one, as the plugin knows them by one id.
    fn is_same_machine(&self, earlier: &Attachment, node: &NodeReference) -> bool {
        let plugins = self
            .node(node)
            .into_iter()
            .flat_map(|node| &node.status.storage.plugins);
        let mut services = plugins
            .filter(|plugin| plugin.id == self.volume.spec.plugin)
            .flat_map(|plugin| &plugin.node);
        earlier.node.name == node.name || services.any(|service| service.node_id == earlier.node_id)
    }

    /// The claims that may be mounted, and those that are free to be.
    pub(super) fn active_claims(&self, reasons: &mut Vec<String>) -> Vec<Claim> {
        let mode = self.volume.spec.access_mode;
        let (waiting, mut active_claims): (Vec<_>, Vec<_>) = self
            .status
            .claims
            .iter()
            .cloned()
            .partition(|claim| claim.state == ClaimState::Waiting);
        // One on a silent node would only draw the volume to where it cannot be taken back.
        for claim in waiting
            .into_iter()
            .filter(|claim| self.silence_of(&claim.node).is_none())
        {
            let clashes =
                |other: &&Claim| !mode.allows_pair(other.node == claim.node, !other.read_only && !claim.read_only);
            // A node that lost its claims by force may write for as long as it is attached.
            let is_in_the_way = |one: &&Attachment| {
                !mode.spans_nodes()
                    || (one.state == AttachmentState::Detaching && !mode.allows_pair(false, !claim.read_only))
                    || self.is_same_machine(one, &claim.node)
            };
            let mut elsewhere = self.status.attachments.iter().filter(|one| one.node != claim.node);
            if Bug::SecondWriter.is_planted() {
                active_claims.push(claim);
            } else if let Some(other) = active_claims.iter().find(clashes) {
                let user = format!("{} on {} has it", other.allocation, other.node.name);
                reasons.push(match self.silence_of(&other.node) {
                    Some(silence) => format!("{user}, and {silence}"),
                    None => user,
                });
            } else if let Some(other) = elsewhere.find(is_in_the_way) {
                reasons.push(format!("it is still attached to {}", other.node.name));
            } else if let Some(duplicate) = duplicate_in_the_way(self.volume, &self.duplicates) {
                reasons.push(format!(
                    "the Volume {} has the same disk; delete one of the two",
                    duplicate.metadata.key()
                ));
            } else {
                active_claims.push(claim);
            }
        }
        active_claims
    }
}
