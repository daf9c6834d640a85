//! Decides when an allocation that failed, or went silent with its node, is due for replacement.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Allocation, ControllerName, Group, JobType, Kind, Liveness, Object, Phase, Replacement, ReplacementState, Timeline,
};

use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// A service that lasted this long did not fail "in a row" with whatever it replaced.
const STABLE_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Rescheduler;

impl Controller for Rescheduler {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let mut consider = |allocation: &Allocation| {
            if !matches!(allocation.status.phase, Phase::Pending | Phase::Running) {
                queue.add((Kind::Allocation, allocation.metadata.key()), change.now);
            }
        };
        match change.object {
            Object::Allocation(allocation) => consider(allocation),
            Object::Node(node) if !change.is_initial => {
                for allocation in change.cache.unfinished_on(&node.metadata.name) {
                    consider(allocation);
                }
            }
            Object::Job(job) if !change.is_initial && change.is_new_spec() => {
                for allocation in change.cache.allocations_of(&job.metadata.key()) {
                    consider(allocation);
                }
            }
            _ => {}
        }
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(allocation) = context.cache.get::<Allocation>(key) else {
            return decision;
        };
        let Some((job, group)) = context.group_of(allocation) else {
            return decision;
        };
        let phase = allocation.status.phase;
        let in_state = |state| {
            Some(Replacement {
                state,
                due_at: None,
                attempt: allocation.spec.attempt,
            })
        };
        let is_given_up = phase == Phase::Lost
            || context
                .cache
                .node_of(allocation)
                .is_none_or(|node| node.liveness() == Liveness::Expired);
        let replacement = match phase {
            Phase::Pending | Phase::Running => return decision,
            Phase::Unknown | Phase::Lost if !group.disconnect.replace => in_state(ReplacementState::Forbidden),
            _ if !allocation.is_wanted() => return decision,
            // Not the allocation's fault, so it neither waits nor uses up an attempt.
            Phase::Unknown | Phase::Lost if is_given_up => in_state(ReplacementState::Due),
            Phase::Unknown | Phase::Lost => None,
            // It obeyed an order that a restore has undone.
            Phase::Stopped => in_state(ReplacementState::Due),
            Phase::Succeeded if job.spec.r#type.is_batch() => return decision,
            _ if allocation.status.outcome_unknown => in_state(ReplacementState::Exhausted),
            _ => {
                let (replacement, left) = after_failure(allocation, group, job.spec.r#type, &context.timeline);
                decision.requeue_after = replacement.due_at.is_some().then_some(left);
                Some(replacement)
            }
        };
        if replacement != allocation.status.replacement {
            let mut updated = allocation.clone();
            updated.status.replacement = replacement;
            let mut writes = vec![Write::update_status(&updated)];
            if phase.is_finished() && phase != Phase::Stopped && allocation.status.replacement.is_none() {
                let name = &allocation.metadata.name;
                let spec = &allocation.spec;
                let status = &allocation.status;
                let message = format!("{name} on {} ended: {}", spec.node_name, status.message);
                writes.push(context.warning(ControllerName::Rescheduler, job, "AllocationFailed", message));
            }
            decision.transactions.push(writes);
        }
        decision
    }
}

/// With the time for which it has yet to wait.
fn after_failure(
    allocation: &Allocation,
    group: &Group,
    job_type: JobType,
    timeline: &Timeline,
) -> (Replacement, Duration) {
    let earlier = allocation.status.replacement.as_ref();
    let now = timeline.now();
    let age = allocation
        .metadata
        .creation_timestamp
        .and_then(|at| timeline.age(at))
        .unwrap_or_default();
    let in_a_row = if !job_type.is_batch() && age >= STABLE_AFTER {
        0
    } else {
        allocation.spec.attempt
    };
    let attempt = earlier.map_or(in_a_row.saturating_add(1), |earlier| earlier.attempt);
    let Some(delay) = group.reschedule.delay_after(attempt.saturating_sub(1), job_type) else {
        return (
            Replacement {
                state: ReplacementState::Exhausted,
                due_at: None,
                attempt,
            },
            Duration::ZERO,
        );
    };
    // A wait that seems to begin in the future begins now: the policy was shortened, or the last leader's clock was
    // ahead.
    let running = earlier
        .and_then(|earlier| earlier.due_at)
        .filter(|due_at| timeline.age(*due_at - delay).is_some());
    let due_at = running.unwrap_or(now + delay);
    let is_due = earlier.is_some_and(|earlier| earlier.state == ReplacementState::Due);
    let left = if is_due {
        Duration::ZERO
    } else {
        timeline.left(due_at - delay, delay)
    };
    let state = if left.is_zero() {
        ReplacementState::Due
    } else {
        ReplacementState::Waiting
    };
    (
        Replacement {
            state,
            due_at: (!left.is_zero()).then_some(due_at),
            attempt,
        },
        left,
    )
}

#[cfg(test)]
mod tests {
    use orch_api::Span;

    use super::*;
    use crate::testing::{Harness, allocation, job, node};

    #[test]
    fn the_wait_after_a_failure_doubles_until_the_attempts_are_used_up() {
        use ReplacementState::*;
        for (case, earlier_attempts, failed_at, asked_at, state) in [
            ("one second left", 0, 0, 4, Waiting),
            ("the first wait is over", 0, 0, 5, Due),
            ("doubled twice", 2, 0, 19, Waiting),
            ("doubled twice and over", 2, 0, 20, Due),
            ("capped", 4, 0, 30, Due),
            ("used up", 5, 0, 9999, Exhausted),
            ("it had been stable", 5, 600, 605, Due),
        ] {
            let mut harness = Harness::new(ControllerName::Rescheduler);
            harness.put(job(|group| {
                group.reschedule.attempts = Some(5);
                group.reschedule.max_delay = Some(Span::seconds(30));
            }));
            let mut failed = allocation(Phase::Failed);
            failed.spec.attempt = earlier_attempts;
            harness.put(failed);
            harness.run_at(failed_at);
            harness.run_at(asked_at);
            assert_eq!(harness.allocation().replacement_state(), Some(state), "{case}");
        }
    }

    #[test]
    fn silent_work_is_due_at_once_if_its_node_is_given_up_and_its_group_allows() {
        for (liveness, replace, state) in [
            (Liveness::Held, true, None),
            (Liveness::Expired, true, Some(ReplacementState::Due)),
            (Liveness::Expired, false, Some(ReplacementState::Forbidden)),
        ] {
            let mut harness = Harness::new(ControllerName::Rescheduler);
            harness.put(job(|group| group.disconnect.replace = replace));
            harness.put(node("n", liveness));
            harness.put(allocation(Phase::Unknown));
            harness.run_at(0);
            assert_eq!(
                harness.allocation().replacement_state(),
                state,
                "{liveness:?} {replace}"
            );
        }
    }

    #[test]
    fn work_that_was_stopped_after_a_snapshot_has_not_failed() {
        let mut harness = Harness::new(ControllerName::Rescheduler);
        harness.put(job(|group| group.reschedule.attempts = Some(0)));
        harness.put(allocation(Phase::Stopped));
        harness.run_at(0);
        let due = Replacement {
            state: ReplacementState::Due,
            due_at: None,
            attempt: 0,
        };
        assert_eq!(harness.allocation().status.replacement, Some(due));
        assert_eq!(harness.cache.within(Kind::Event, "default").count(), 0);
    }
}
