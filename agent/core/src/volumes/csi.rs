//! What a node does about a CSI volume: which of its mounts must go, and how to answer its call.

use orch_api::{CallOutcome, ObjectKey, Uid, Volume, VolumeCall};

/// Whether the cluster has given the allocation a claim on this one of the node's volumes. Fails if there is none, and
/// `is_final`: the list is up to date, and the allocation is told to stop, so that it is given no new claim.
pub fn is_claimed<'a>(
    mut listed: impl Iterator<Item = &'a Volume>,
    volume: &ObjectKey,
    allocation: Uid,
    is_final: bool,
) -> Result<bool, String> {
    let has_claim = listed.any(|one| one.metadata.key() == *volume && one.status.claim(allocation).is_some());
    if is_final && !has_claim {
        return Err(format!("the volume {} has been taken from it", volume.name));
    }
    Ok(has_claim)
}

/// One volume on one node, for as long as the agent runs.
#[derive(Default)]
pub struct CallTracker {
    /// The last call that was taken up, and how it ended.
    last: Option<(Uid, CallOutcome)>,
}

/// What the cluster no longer has on this node: after a forced detach, or a restore.
#[derive(Default, PartialEq)]
pub struct StaleMounts {
    /// The allocations to unpublish it for.
    pub targets: Vec<Uid>,
    pub must_unstage: bool,
}

pub enum CallStep<'a> {
    /// Store `begun` with a compare-and-swap, make the call, and pass its outcome to [`CallTracker::ended`].
    Make(&'a VolumeCall),
    Report(CallOutcome),
}

impl CallTracker {
    /// For a volume that may be staged here, and published for `targets`. `volume` is None if it is not listed.
    pub fn stale_mounts(
        &self,
        node: Uid,
        volume: Option<&Volume>,
        targets: impl IntoIterator<Item = Uid>,
    ) -> StaleMounts {
        let status = volume.map(|volume| &volume.status);
        // The attachment does not yet show what the last call did.
        let call = status
            .and_then(|status| status.call.as_ref())
            .filter(|call| call.step.operation.is_local());
        // The stored call counts too, as an agent that has restarted no longer remembers making it.
        let is_staging =
            call.is_some_and(|call| (call.begun && call.caller.uid == node) || self.outcome_of(call).is_some());
        let attachment = status.and_then(|status| status.attachment(node));
        let is_kept = is_staging || attachment.is_some_and(|attachment| attachment.state.may_be_staged());
        let is_stale = |allocation: &Uid| !is_kept || status.is_none_or(|status| status.claim(*allocation).is_none());
        StaleMounts {
            targets: targets.into_iter().filter(is_stale).collect(),
            must_unstage: !is_kept,
        }
    }

    /// None if the volume has no open call for this node.
    pub fn next_step<'a>(&mut self, node: Uid, volume: &'a Volume) -> Option<CallStep<'a>> {
        let call = volume
            .status
            .call
            .as_ref()
            .filter(|call| call.caller.uid == node && call.outcome.is_none())?;
        if call.begun && self.outcome_of(call).is_none() {
            self.ended(
                call,
                CallOutcome {
                    error: "the agent was interrupted".into(),
                    ..CallOutcome::default()
                },
            );
        }
        Some(
            self.outcome_of(call)
                .cloned()
                .map_or(CallStep::Make(call), CallStep::Report),
        )
    }

    pub fn ended(&mut self, call: &VolumeCall, outcome: CallOutcome) {
        self.last = Some((call.id, outcome));
    }

    fn outcome_of(&self, call: &VolumeCall) -> Option<&CallOutcome> {
        self.last
            .as_ref()
            .filter(|(id, _)| *id == call.id)
            .map(|(_, outcome)| outcome)
    }
}
