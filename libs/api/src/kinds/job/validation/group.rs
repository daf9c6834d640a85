//! Validates a group, part by part.

use super::{checks, network, placement, update, volumes};
use crate::{Group, Problems, Span};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let tasks = format!("{path}.tasks");
    let fits = (1..=Group::MAX_TASKS).contains(&group.tasks.len());
    problems.require(fits, &tasks, format_args!("must have 1 to {} tasks", Group::MAX_TASKS));
    problems.names(&tasks, group.tasks.iter().map(|task| task.name.as_str()));
    for (index, task) in group.tasks.iter().enumerate() {
        super::task::validate(task, &format!("{tasks}[{index}]"), problems);
    }
    let has_main = group.tasks.is_empty() || group.main_tasks().next().is_some();
    problems.require(has_main, &tasks, "must have a task without a lifecycle");
    for part in [
        placement::validate,
        update::validate,
        network::validate,
        checks::validate,
        volumes::validate,
    ] {
        part(group, path, problems);
    }
    let Group {
        restart,
        reschedule,
        disconnect,
        ..
    } = group;
    problems.require(
        disconnect.replace || !disconnect.replace_exclusive,
        format_args!("{path}.disconnect.replaceExclusive"),
        "cannot be set with `replace: false`",
    );
    problems.require(
        restart.interval >= Span::seconds(1),
        format_args!("{path}.restart.interval"),
        "must be at least 1s",
    );
    problems.require(
        restart.attempts <= 10_000,
        format_args!("{path}.restart.attempts"),
        "must be at most 10000",
    );
    problems.require(
        reschedule.delay >= Span::seconds(1),
        format_args!("{path}.reschedule.delay"),
        "must be at least 1s",
    );
    let ordered = reschedule.max_delay.is_none_or(|longest| longest >= reschedule.delay);
    let rule = format_args!("must be at least the delay of {}", reschedule.delay);
    problems.require(ordered, format_args!("{path}.reschedule.maxDelay"), rule);
}
