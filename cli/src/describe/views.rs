//! What a description of each kind shows.

use std::cmp::Reverse;

use orch_api::{Allocation, Conditions, Event, Group, Job, Node, Phase, Resources, Task, TaskStatus};
use orch_apply::patch;
use orch_diagnosis::standing;
use serde_json::Value;

use super::network;
use super::page::Page;
use crate::api::{key_of, typed};
use crate::text;

/// A job may have a hundred thousand. Those in trouble come first, and `get` lists the rest.
const MOST_ALLOCATIONS: usize = 50;

pub(super) fn metadata(page: &mut Page, kind: &str, object: &Value) {
    let mut object = serde_json::json!({"metadata": object["metadata"]});
    patch::remove_record(&mut object);
    let (key, metadata) = (key_of(&object), &object["metadata"]);
    page.field("Name", key.name);
    page.field("Namespace", key.namespace);
    page.field("Kind", kind);
    for (label, field) in [("Labels", "labels"), ("Annotations", "annotations")] {
        let entries = metadata[field].as_object().into_iter().flatten();
        page.fields(label, entries.map(|(key, value)| format!("{key}={}", text::of_value(value))));
    }
    page.field("Created", page.moment(typed(&metadata["creationTimestamp"]).ok()));
    page.field("Being deleted since", page.moment(typed(&metadata["deletionTimestamp"]).ok()));
}

pub(super) fn general(page: &mut Page, object: &Value) {
    let fields = object.as_object().into_iter().flatten();
    for (name, value) in fields.filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata")) {
        let mut title = name.clone();
        title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        if value.is_object() || value.is_array() {
            page.section(&title, orch_manifest_parser::to_yaml(value).lines().map(|line| vec![line.into()]).collect());
        } else {
            page.field(&title, text::of_value(value));
        }
    }
}

pub(super) fn job(page: &mut Page, job: &Job, allocations: &[Allocation]) {
    let Job { metadata, spec, status, .. } = job;
    page.field("Type", format!("{:?}", spec.r#type).to_lowercase());
    let unseen =
        if status.observed_generation < metadata.generation { " (the scheduler has not seen it yet)" } else { "" };
    page.field("Version", format_args!("{}{unseen}", metadata.generation));
    let ended =
        [(status.succeeded, "succeeded"), (status.failed, "failed")].into_iter().filter(|(count, _)| *count > 0);
    let ended: String = ended.map(|(count, how)| format!(", {count} {how}")).collect();
    let (wanted, placed, running) = (job.desired(), status.placed, status.running);
    page.field("Instances", format_args!("{wanted} wanted, {placed} placed, {running} running{ended}"));
    page.field("Stopped", if spec.stopped { "yes" } else { "" });
    page.field("Updates", if status.controls.paused { "paused" } else { "" });
    page.fields("Depends on", spec.depends_on.iter().map(|dependency| dependency.job.to_string()));
    if let Some(periodic) = &spec.periodic {
        let zone = if periodic.time_zone.is_empty() { "UTC" } else { &periodic.time_zone };
        page.fields("Schedule", periodic.schedules.iter().map(|schedule| format!("{schedule} ({zone})")));
        page.field("Next launch", standing::next_launch(job).unwrap_or_default());
        page.field("Last launch", status.launches.as_ref().map_or("", |launches| &launches.last));
    }
    conditions(page, &status.conditions);
    rollouts_and_waits(page, job);

    let tasks = spec.groups.iter().flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
    let tasks = tasks.map(|(group, task)| {
        let (cpu, memory) = (task.resources.cpu.to_string(), task.resources.memory.to_string());
        let runs = [task.image.as_str(), &command(task, 60)].join(" ").trim().into();
        [group.name.to_string(), group.count.to_string(), task.name.to_string(), cpu, memory, runs]
    });
    page.table("Tasks", ["GROUP", "COUNT", "TASK", "CPU", "MEMORY", "RUNS"], tasks.collect());
    network::of_job(page, &spec.groups);

    let (title, shown) = most_telling(allocations);
    let not_started = [TaskStatus::default()];
    let rows = shown.into_iter().flat_map(|Allocation { metadata, spec, status, .. }| {
        let tasks = if status.tasks.is_empty() { &not_started[..] } else { &status.tasks };
        tasks.iter().map(|task| {
            let stop_reason = spec.stop_reason.to_string();
            let mut messages = vec![task.message.as_str(), &status.message, &stop_reason];
            messages.retain(|message| !message.is_empty());
            messages.dedup_by(|later, earlier| later.contains(*earlier));
            [
                metadata.name.to_string(),
                spec.node_name.to_string(),
                format!("{:?}", spec.desired),
                format!("{:?}", status.phase),
                if status.phase == Phase::Running { format!("{:?}", status.health) } else { "-".into() },
                if task.name.is_empty() { "-".into() } else { task.name.to_string() },
                format!("{:?}", task.state),
                task.restarts.to_string(),
                task.exit_code.map_or("-".into(), |code| code.to_string()),
                messages.join("; "),
            ]
        })
    });
    let header = ["NAME", "NODE", "DESIRED", "PHASE", "HEALTH", "TASK", "STATE", "RESTARTS", "EXIT", "MESSAGE"];
    page.table(&title, header, rows.collect());
}

fn rollouts_and_waits(page: &mut Page, job: &Job) {
    let groups = || job.status.groups.iter();
    if groups().any(|group| group.rollout.is_some()) {
        let rows = groups().map(|group| {
            let good = group.good_version.map_or("-".into(), |version| version.to_string());
            [group.name.to_string(), good, standing::progress(job, group)]
        });
        page.table("Rollouts", ["GROUP", "GOOD VERSION", "PROGRESS"], rows.collect());
    }
    let waits = groups().flat_map(|group| group.waits.iter().map(move |wait| (&group.name, wait)));
    let rows: Vec<_> =
        waits.map(|(group, wait)| [group.to_string(), format!("{:?}", wait.reason), wait.message.clone()]).collect();
    if !rows.is_empty() {
        page.table("Waits", ["GROUP", "REASON", "MESSAGE"], rows);
    }
}

pub(super) fn node(page: &mut Page, node: &Node, allocations: &[Allocation]) {
    let status = &node.status;
    page.field(
        "Phase",
        format_args!("{:?}{}", status.phase, if status.agent_stopped { " (agent stopped)" } else { "" }),
    );
    if let Some(agent) = &status.agent {
        page.field("Address", &agent.address);
        page.field("Agent", format_args!("{} on {}/{}", agent.version, agent.os, agent.architecture));
        page.field("Isolation", &agent.isolation);
        page.field("Features", agent.features.join(", "));
        page.fields("Host paths", agent.host_paths.clone());
        page.fields("Host volumes", agent.host_volumes.clone());
        page.fields("Host networks", agent.host_networks.iter().map(|one| format!("{}={}", one.name, one.address)));
        page.field("Dynamic ports", format_args!("{}-{}", agent.dynamic_ports.first, agent.dynamic_ports.last));
    }
    page.fields("Problems", node.problems().map(|problem| format!("{}: {}", problem.reason, problem.message)));
    page.field("Cordoned", if node.spec.unschedulable { "yes" } else { "" });
    if let Some(drain) = &node.spec.drain {
        page.field("Draining", drain.deadline.map_or("yes".into(), |time| format!("until {}", time.whole_seconds())));
    }
    page.field("Drivers", status.drivers.join(", "));
    page.fields("Taints", node.spec.taints.iter().map(|taint| taint.key.clone()));
    page.fields("Strays", status.strays.iter().map(|stray| format!("{}/{}", stray.namespace, stray.name)));
    conditions(page, &status.conditions);

    let holding =
        allocations.iter().filter(|one| one.spec.node_uid == node.metadata.uid && !one.status.phase.is_finished());
    let held =
        holding.map(|allocation| allocation.spec.resources).chain(status.strays.iter().map(|stray| stray.resources));
    let used: Resources = held.sum();
    let amounts = [("Capacity", status.capacity), ("Reserved", status.reserved), ("Allocated", used)];
    let amounts = amounts.into_iter().chain([("Free", node.allocatable() - used)]);
    let rows = amounts.map(|(label, amount)| [label.into(), amount.cpu.to_string(), amount.memory.approximate()]);
    page.table("Resources", ["", "CPU", "MEMORY"], rows.collect());

    let (title, shown) = most_telling(allocations);
    let rows = shown.into_iter().map(|Allocation { metadata, spec, status, .. }| {
        [
            metadata.namespace.to_string(),
            metadata.name.to_string(),
            format!("{:?}", spec.desired),
            format!("{:?}", status.phase),
            spec.resources.cpu.to_string(),
            spec.resources.memory.approximate(),
            page.age(metadata.creation_timestamp),
        ]
    });
    page.table(&title, ["NAMESPACE", "NAME", "DESIRED", "PHASE", "CPU", "MEMORY", "AGE"], rows.collect());
}

/// `group` is what the allocation runs, if its JobVersion still exists.
pub(super) fn allocation(page: &mut Page, allocation: &Allocation, group: Option<&Group>) {
    let Allocation { spec, status, .. } = allocation;
    page.field("Job", format_args!("{} ({})", spec.job, spec.job_version));
    page.field("Group", format_args!("{}, index {}", spec.group, spec.index));
    page.field("Node", &spec.node_name);
    page.field("Resources", format_args!("{} CPU, {} memory", spec.resources.cpu, spec.resources.memory));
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
        let due = replacement.due_at.map(|time| format!(", due at {}", time.whole_seconds())).unwrap_or_default();
        page.field("Replacement", format_args!("{:?}{due}", replacement.state));
    }
    if status.tasks.is_empty() {
        page.section("Tasks", Vec::new());
    }
    for task in &status.tasks {
        let template = group.and_then(|group| group.tasks.iter().find(|template| template.name == task.name));
        let rows = [
            ("Image:", template.map(|template| template.image.clone()).unwrap_or_default()),
            ("Container:", task.container.clone()),
            ("Command:", template.map(|template| command(template, 400)).unwrap_or_default()),
            ("State:", format!("{:?}", task.state)),
            ("Message:", task.message.clone()),
            ("Pid:", task.pid.map(|pid| pid.to_string()).unwrap_or_default()),
            ("Started:", page.moment(task.started_at)),
            ("Last ended:", page.moment(task.finished_at)),
            ("Exit code:", task.exit_code.map(|code| code.to_string()).unwrap_or_default()),
            ("Restarts:", task.restarts.to_string()),
        ];
        let rows =
            rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| vec![label.into(), value]);
        page.section(&format!("Task {}", task.name), rows.collect());
    }
}

pub(super) fn events(page: &mut Page, mut events: Vec<Event>) {
    let last_seen = |event: &Event| event.last_timestamp.or(event.metadata.creation_timestamp);
    events.sort_by_key(|event| (last_seen(event), event.metadata.resource_version));
    let rows = events.into_iter().map(|event| {
        let repeats = if event.count > 1 { format!(" (x{})", event.count) } else { String::new() };
        let age = page.age(last_seen(&event)) + &repeats;
        [format!("{:?}", event.r#type), event.reason, age, event.source.component, event.message]
    });
    page.table("Events", ["TYPE", "REASON", "AGE", "FROM", "MESSAGE"], rows.collect());
}

fn conditions(page: &mut Page, conditions: &Conditions) {
    let rows = conditions.0.iter().map(|condition| {
        let (name, status) =
            (crate::text::of_value(&serde_json::json!(condition.r#type)), format!("{:?}", condition.status));
        let age = page.age(Some(condition.last_transition_time));
        [name, status, condition.reason.clone(), age, condition.message.clone()]
    });
    page.table("Conditions", ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"], rows.collect());
}

/// The allocations to show, and a title that says if there are more.
fn most_telling(allocations: &[Allocation]) -> (String, Vec<&Allocation>) {
    let mut shown: Vec<_> = allocations.iter().collect();
    shown.sort_by_key(|Allocation { spec, status, .. }| {
        let rank = match status.phase {
            Phase::Failed | Phase::Lost | Phase::Unknown | Phase::Pending => 0,
            Phase::Running => 1,
            Phase::Succeeded | Phase::Stopped => 2,
        };
        (spec.desired != orch_api::Desired::Run, rank, &spec.job, &spec.group, spec.index, Reverse(spec.sequence))
    });
    if shown.len() <= MOST_ALLOCATIONS {
        return ("Allocations".into(), shown);
    }
    shown.truncate(MOST_ALLOCATIONS);
    (format!("Allocations ({MOST_ALLOCATIONS} of {}; `orchctl get allocations` lists all)", allocations.len()), shown)
}

/// On one line, cut after `longest` characters.
fn command(task: &Task, longest: usize) -> String {
    let words: Vec<_> = task.command.iter().chain(&task.args).flat_map(|word| word.split_whitespace()).collect();
    let line = words.join(" ");
    line.char_indices().nth(longest).map_or_else(|| line.clone(), |(end, _)| format!("{}...", &line[..end]))
}
