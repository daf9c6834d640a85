//! Keeps a volume's claims in line with the allocations that use it, and with their nodes.

use orch_api::{Allocation, AttachmentState, Claim, ClaimState, Liveness, NodeReference, ObjectKey, Phase};

use super::reconciler::VolumeReconciler;

impl<'a> VolumeReconciler<'a, '_, '_> {
    pub(super) fn add_claims(&mut self, users: &[&Allocation]) {
        for Allocation { metadata, spec, .. } in users.iter().filter(|one| one.is_wanted()) {
            if self.volume.metadata.deletion_timestamp.is_none() && self.status.claim(metadata.uid).is_none() {
                self.status.claims.push(Claim {
                    allocation: metadata.name.to_string(),
                    allocation_uid: metadata.uid,
                    node: NodeReference {
                        name: spec.node_name.clone(),
                        uid: spec.node_uid,
                    },
                    read_only: spec
                        .volumes
                        .iter()
                        .any(|one| one.name == self.volume.metadata.name && one.read_only),
                    state: ClaimState::Waiting,
                });
            }
        }
    }

    /// An agent whose Node was deleted comes back as another, with its tasks and their mounts.
    pub(super) fn follow_enrolments(&mut self) {
        for index in 0..self.status.claims.len() {
            let Some(Allocation { spec, .. }) = self.claimant(&self.status.claims[index]) else {
                continue;
            };
            let old = std::mem::replace(&mut self.status.claims[index].node.uid, spec.node_uid);
            if old == spec.node_uid {
                continue;
            }
            if self.status.attachment(spec.node_uid).is_some() {
                self.status.attachments.retain(|one| one.node.uid != old);
            }
            // Also the call that is under way, or its outcome would be about no attachment.
            let attached = self.status.attachments.iter_mut().map(|one| &mut one.node);
            let called = self.status.call.iter_mut().map(|call| &mut call.step.node);
            for node in attached.chain(called).filter(|node| node.uid == old) {
                node.uid = spec.node_uid;
            }
        }
    }

    /// Makes no further call, and waits only for the tasks that have it.
    pub(super) fn give_up(mut self) -> Self {
        let mut claims = std::mem::take(&mut self.status.claims);
        claims.retain(|claim| {
            let may_write =
                |one: &Allocation| one.status.phase != Phase::Pending || claim.state == ClaimState::Published;
            claim.state != ClaimState::Waiting
                && self.claimant(claim).is_some_and(may_write)
                && !self.is_off(&claim.node)
        });
        let status = &mut self.status;
        status
            .attachments
            .retain(|one| claims.iter().any(|claim| claim.node == one.node));
        status.message = claims
            .first()
            .map(|claim| format!("it is deleted once {} has ended", claim.allocation))
            .unwrap_or_default();
        status.claims = claims;
        status.call = None;
        status.failures = Vec::new();
        self
    }

    /// An allocation that has the volume on a deleted node, and has not been given up.
    pub(super) fn survivor_on(&self, node: &NodeReference) -> Option<&'a Allocation> {
        let runs_on = |one: &&Allocation| {
            one.spec.node_uid == node.uid
                && one.status.given_up_at.is_none()
                && !one.is_written_off()
                && one.volume_keys().any(|key| key == self.volume.metadata.key())
        };
        if self.node(node).is_some() {
            return None;
        }
        self.context.cache.unfinished_on(&node.name).find(runs_on)
    }

    /// None once it has finished or gone.
    pub(super) fn claimant(&self, claim: &Claim) -> Option<&'a Allocation> {
        let found = self
            .context
            .cache
            .get::<Allocation>(&ObjectKey::new(&self.volume.metadata.namespace, &claim.allocation));
        found.filter(|one| one.metadata.uid == claim.allocation_uid && !one.status.phase.is_finished())
    }

    /// Whether the volume may be taken from the node without its help.
    pub(super) fn is_off(&mut self, node: &NodeReference) -> bool {
        let Some(node) = self.node(node).filter(|node| !node.is_fenced()) else {
            return self.survivor_on(node).is_none();
        };
        // A silence that may be the control plane's own fault does not count.
        if node.liveness() != Liveness::Expired {
            return false;
        }
        let Some((since, limit)) = node.silent_since().zip(self.volume.spec.detach_after) else {
            return false;
        };
        let left = self.context.timeline.left(since, limit.0);
        if !left.is_zero() {
            self.requeue_within(left);
        }
        left.is_zero()
    }

    /// Drops the claims that need no call, and what a node that is off or has rebooted can no longer have.
    pub(super) fn release_claims(&mut self) {
        for claim in std::mem::take(&mut self.status.claims) {
            let claimant = self.claimant(&claim);
            let is_waiting = claim.state == ClaimState::Waiting;
            let is_refused = self.volume.metadata.deletion_timestamp.is_some();
            if self.is_off(&claim.node) {
                self.evicted
                    .extend(claimant.filter(|one| !one.is_written_off() && !is_waiting));
            } else if !is_waiting || (claimant.is_some_and(Allocation::is_wanted) && !is_refused) {
                self.status.claims.push(claim);
            }
        }
        for index in 0..self.status.attachments.len() {
            let attachment = self.status.attachments[index].clone();
            let boot = self.node(&attachment.node).map_or("", |node| &node.status.storage.boot);
            if self.is_off(&attachment.node) {
                self.status.attachments[index].state = AttachmentState::Detaching;
            } else if !boot.is_empty() && boot != attachment.boot {
                self.status.doubt_mounts(attachment.node.uid);
            }
        }
    }
}
