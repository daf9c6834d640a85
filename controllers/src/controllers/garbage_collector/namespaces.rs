//! Empties a deleted namespace, and then removes it.

use orch_api::{Kind, Object, Phase};

use super::policy::{COLLECTION_DELAY, delete};
use crate::controller::{Context, Decision};

pub(super) fn empty_namespace(namespace: &Object, context: &Context, decision: &mut Decision) {
    let contents = |kind| context.cache.within(kind, &namespace.metadata().name);
    // Tasks may need their secrets until they have stopped. Versions go with their jobs.
    let has_stopped = contents(Kind::Allocation).next().is_none();
    // Detaching and deleting a volume may need them too.
    let is_needed = |kind: &Kind| *kind == Kind::Secret && contents(Kind::Volume).next().is_some();
    let is_due = |kind: &Kind| {
        matches!(kind, Kind::Job | Kind::Allocation)
            || (has_stopped && kind.takes_part_in_ownership() && *kind != Kind::JobVersion && !is_needed(kind))
    };
    for object in Kind::ALL.iter().copied().filter(is_due).flat_map(contents) {
        let is_lost = matches!(object, Object::Allocation(allocation) if allocation.status.phase == Phase::Lost);
        if object.metadata().deletion_timestamp.is_none() || is_lost {
            decision.write(delete(object));
        }
    }
    if Kind::ALL.iter().all(|kind| contents(*kind).next().is_none()) {
        decision.write(delete(namespace));
    }
    decision.requeue_within(COLLECTION_DELAY);
}
