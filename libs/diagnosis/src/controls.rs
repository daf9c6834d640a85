//! What `promote`, `cordon`, `uncordon` and `drain` send.

use orch_api::{InputRollout, Job, RolloutState, Span, Time};
use serde_json::{Value, json};

/// The version whose canaries the job's status shows.
pub fn promotable(job: &Job) -> Option<u64> {
    let rollouts = job.status.groups.iter().filter_map(|group| group.rollout.as_ref());
    let waiting =
        rollouts.filter(|one| one.canaries > 0 && !matches!(one.state, RolloutState::Failed | RolloutState::Reverted));
    waiting.map(|one| one.version).max()
}

/// Likewise, the change of inputs.
pub fn promotable_inputs(job: &Job) -> Option<u32> {
    let inputs = job.status.groups.iter().filter_map(|group| group.inputs.as_deref());
    let is_waiting = |one: &&InputRollout| one.canaries > 0 && one.state != RolloutState::Failed;
    inputs.filter(is_waiting).map(|one| one.change).max()
}

/// A merge patch of a node's spec.
pub fn cordon() -> Value {
    json!({"unschedulable": true})
}

/// A merge patch of a node's spec, which also calls off a drain.
pub fn uncordon() -> Value {
    json!({"unschedulable": null, "drain": null})
}

/// A merge patch of a node's spec. Without a deadline, that of a drain under way stays.
pub fn drain(deadline: Option<Span>, now: Time) -> Value {
    json!({"drain": deadline.map_or(json!({}), |deadline| json!({"deadline": now + deadline.0}))})
}
