//! What is particular to a write of an Allocation.

use orch_api::{Allocation, Identity, Kind, Node, ObjectKey, Reason, Status, StopReason};
use orch_state::State;

use crate::context::Context;
use crate::disposition::Disposition;
use crate::kinds::node::{beyond_report, require_heard};

pub(crate) fn settle(
    state: &State,
    context: &Context,
    deleting: bool,
    old: &Allocation,
    new: &mut Allocation,
) -> Result<Disposition, Status> {
    if let Identity::Node { name, .. } = context.caller {
        let was = &old.status;
        let is = &new.status;
        if is.phase.is_in_doubt() || (was.given_up_at, &was.replacement) != (is.given_up_at, &is.replacement) {
            return Err(beyond_report(Kind::Allocation, &new.metadata.name));
        }
        if is.report_number < was.report_number {
            return Err(Status::about(
                Reason::Conflict,
                Kind::Allocation,
                &new.metadata.name,
                "has a later report",
            ));
        }
        if was.phase.is_in_doubt()
            && !is.phase.is_finished()
            && let Some(node) = state.object::<Node>(&ObjectKey::global(name))
        {
            require_heard(&node)?;
        }
    }
    if new.status.phase != old.status.phase {
        new.status.replacement = None;
    }
    if !new.status.phase.is_in_doubt() {
        new.status.given_up_at = None;
    }
    if new.metadata.deletion_timestamp.is_none() {
        return Ok(Disposition::Store);
    }
    if new.is_wanted() {
        new.stop(StopReason::Deleted);
    }
    // It keeps its slot and resources until its node has stopped it. Only a delete that is made while the node is
    // known to be silent is someone's word that it no longer runs.
    Ok(
        if new.status.phase.is_finished() || (deleting && new.status.phase.is_in_doubt()) {
            Disposition::Remove
        } else {
            Disposition::Store
        },
    )
}
