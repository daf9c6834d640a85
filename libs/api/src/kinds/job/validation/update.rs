//! Validates the pace of a group's rollouts and drains.

use crate::{Group, Problems};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let Group { update, drain, .. } = group;
    problems.require(
        update.max_parallel > 0,
        format_args!("{path}.update.maxParallel"),
        "must be at least 1",
    );
    problems.require(
        drain.max_parallel > 0,
        format_args!("{path}.drain.maxParallel"),
        "must be at least 1",
    );
    let has_canaries = update.canaries > 0;
    problems.require(
        has_canaries || !update.auto_promote,
        format_args!("{path}.update.autoPromote"),
        "needs canaries",
    );
    let rule = "cannot run beside the instances of an exclusive group";
    problems.require(
        !(has_canaries && group.is_exclusive()),
        format_args!("{path}.update.canaries"),
        rule,
    );
    let rule = "cannot run beside instances that must not run twice (disconnect.replace is false)";
    problems.require(
        !has_canaries || group.disconnect.replace,
        format_args!("{path}.update.canaries"),
        rule,
    );
    let field = format_args!("{path}.update.healthyDeadline");
    problems.require(
        update.healthy_deadline > update.min_healthy_time,
        field,
        "must be longer than minHealthyTime",
    );
    let field = format_args!("{path}.update.progressDeadline");
    problems.require(
        update.progress_deadline > update.min_healthy_time,
        field,
        "must be longer than minHealthyTime",
    );
}
