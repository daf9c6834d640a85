//! What the parts of the collector have in common: how long things are kept, and how they are deleted.

use std::time::Duration;

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Allocation, Job, JobVersion, Object, Phase, Time};

use crate::cache::Cache;
use crate::controller::{Context, Decision};

/// How long events last, and retired allocations with their logs.
pub(super) const RETENTION: Duration = Duration::from_secs(3600);

/// Nothing waits for collection, so changes are left to pile up for a while.
pub(super) const COLLECTION_DELAY: Duration = Duration::from_secs(1);

pub(super) fn delete(object: &Object) -> Write {
    let preconditions = Preconditions {
        uid: None,
        resource_version: Some(object.metadata().resource_version),
    };
    Write {
        action: Action::Delete,
        resource: object.kind(),
        key: object.metadata().key(),
        body: None,
        preconditions,
    }
}

pub(super) fn retention_left(since: Option<Time>, context: &Context) -> Duration {
    context.timeline.left(since.unwrap_or_default(), RETENTION)
}

/// A lost allocation is all that remembers that work which must not run twice may still be running.
pub(super) fn is_over(allocation: &Allocation, cache: &Cache) -> bool {
    let may_forget = || {
        let original = cache
            .get::<JobVersion>(&allocation.version_key())
            .map(|version| &version.spec.template);
        let specs = original
            .into_iter()
            .chain(cache.get::<Job>(&allocation.job_key()).map(|job| &job.spec));
        specs
            .filter_map(|spec| spec.group(&allocation.spec.group))
            .all(|group| !group.never_runs_twice())
    };
    allocation.status.phase.is_finished()
        || (allocation.status.phase == Phase::Lost && (allocation.is_written_off() || may_forget()))
}

pub(super) fn delete_after(left: Duration, object: &Object, decision: &mut Decision) {
    if left.is_zero() {
        decision.write(delete(object))
    } else {
        decision.requeue_within(left)
    }
}
