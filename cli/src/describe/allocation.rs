//! The description of an allocation.

use orch_api::{Allocation, Group, Phase};

use super::common::command;
use super::network;
use super::page::Page;

/// `group` is what the allocation runs, if its JobVersion still exists.
pub(super) fn describe(page: &mut Page, allocation: &Allocation, group: Option<&Group>) {
    let Allocation { spec, status, .. } = allocation;
    page.field("Job", format_args!("{} ({})", spec.job, spec.job_version));
    page.field("Group", format_args!("{}, index {}", spec.group, spec.index));
    page.field("Node", &spec.node_name);
    page.field(
        "Resources",
        format_args!("{} CPU, {} memory", spec.resources.cpu, spec.resources.memory),
    );
    page.field("Desired", format_args!("{:?}", spec.desired));
    page.field("Stop reason", &spec.stop_reason);
    page.field("Phase", format_args!("{:?}", status.phase));
    page.field("Message", &status.message);
    if status.phase == Phase::Running {
        page.field("Ready", if status.ready { "yes" } else { "no" });
        page.field("Health", format_args!("{:?}", status.health));
    }
    network::of_allocation(page, allocation, group);
    page.field("Silent since", page.moment(status.given_up_at));
    page.field("Replaces", &spec.replaces);
    if let Some(replacement) = &status.replacement {
        let due = replacement
            .due_at
            .map(|time| format!(", due at {}", time.whole_seconds()))
            .unwrap_or_default();
        page.field("Replacement", format_args!("{:?}{due}", replacement.state));
    }
    if status.tasks.is_empty() {
        page.section("Tasks", Vec::new());
    }
    for task in &status.tasks {
        let template = group.and_then(|group| group.tasks.iter().find(|template| template.name == task.name));
        let rows = [
            (
                "Image:",
                template.map(|template| template.image.clone()).unwrap_or_default(),
            ),
            ("Container:", task.container.clone()),
            (
                "Command:",
                template.map(|template| command(template, 400)).unwrap_or_default(),
            ),
            ("State:", format!("{:?}", task.state)),
            ("Message:", task.message.clone()),
            ("Pid:", task.pid.map(|pid| pid.to_string()).unwrap_or_default()),
            ("Started:", page.moment(task.started_at)),
            ("Last ended:", page.moment(task.finished_at)),
            (
                "Exit code:",
                task.exit_code.map(|code| code.to_string()).unwrap_or_default(),
            ),
            ("Restarts:", task.restarts.to_string()),
        ];
        let rows = rows
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(label, value)| vec![label.into(), value]);
        page.section(&format!("Task {}", task.name), rows.collect());
    }
}
