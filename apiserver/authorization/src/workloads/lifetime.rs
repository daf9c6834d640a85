//! A task has its identity for as long as its allocation runs.

use orch_api::{Allocation, Keyring, Node, ObjectKey, Phase, Reason, Status, Workload};
use orch_state::State;

/// Why an allocation has no identity any more, to follow its name. One that is stopping still needs it, and so does one
/// whose node is silent, until other work has taken its place.
pub fn end_of_identity(state: &State, allocation: &Allocation) -> Option<&'static str> {
    let Allocation { spec, status, .. } = allocation;
    let node = state.object::<Node>(&ObjectKey::global(&spec.node_name));
    let node = node.filter(|node| node.metadata.uid == spec.node_uid && node.metadata.deletion_timestamp.is_none());
    if status.phase.is_finished() {
        Some("has finished")
    } else if status.phase == Phase::Lost || allocation.is_written_off() {
        Some("is lost")
    } else if status.given_up_at.is_some() && !allocation.is_wanted() {
        Some("was given up while its node was silent")
    } else {
        match node {
            None => Some("is on a node that was deleted"),
            Some(node) if node.is_fenced() => Some("is on a node that is fenced"),
            Some(_) => None,
        }
    }
}

pub(crate) fn check(state: &State, workload: &Workload) -> Result<(), Status> {
    let refusal = |message| Err(Status::new(Reason::Unauthorized, message));
    let keyring: Keyring = state.object(&Keyring::key()).unwrap_or_default();
    if keyring.status.signing.get(&workload.signing_key).is_none() {
        return refusal(format!(
            "the key {} that signed the token is no longer in use",
            workload.signing_key
        ));
    }
    let allocation = state.object::<Allocation>(&workload.allocation);
    let end = match allocation.filter(|allocation| allocation.metadata.uid == workload.allocation_uid) {
        Some(allocation) => end_of_identity(state, &allocation),
        None => Some("is gone"),
    };
    end.map_or(Ok(()), |end| {
        refusal(format!("the token's allocation {} {end}", workload.allocation))
    })
}
