//! The description of a job.

use orch_api::wire::ingress::Overview;
use orch_api::{Allocation, Job, Phase, TaskStatus};
use orch_diagnosis::job_state;

use super::common::{command, conditions, most_telling};
use super::page::Page;
use super::{network, routes};

pub(super) fn describe(page: &mut Page, job: &Job, allocations: &[Allocation], overview: Option<&Overview>) {
    let Job {
        metadata, spec, status, ..
    } = job;
    page.field("Type", format!("{:?}", spec.r#type).to_lowercase());
    let unseen = if status.observed_generation < metadata.generation {
        " (the scheduler has not seen it yet)"
    } else {
        ""
    };
    page.field("Version", format_args!("{}{unseen}", metadata.generation));
    let ended = [(status.succeeded, "succeeded"), (status.failed, "failed")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let ended: String = ended.map(|(count, how)| format!(", {count} {how}")).collect();
    let wanted = job.desired();
    let placed = status.placed;
    let running = status.running;
    page.field(
        "Instances",
        format_args!("{wanted} wanted, {placed} placed, {running} running{ended}"),
    );
    page.field("Stopped", if spec.stopped { "yes" } else { "" });
    page.field("Updates", if status.controls.paused { "paused" } else { "" });
    page.fields(
        "Depends on",
        spec.depends_on.iter().map(|dependency| dependency.job.to_string()),
    );
    if let Some(periodic) = &spec.periodic {
        let zone = if periodic.time_zone.is_empty() {
            "UTC"
        } else {
            &periodic.time_zone
        };
        page.fields(
            "Schedule",
            periodic.schedules.iter().map(|schedule| format!("{schedule} ({zone})")),
        );
        page.field("Next launch", job_state::next_launch(job).unwrap_or_default());
        page.field(
            "Last launch",
            status.launches.as_ref().map_or("", |launches| &launches.last),
        );
    }
    conditions(page, &status.conditions);
    rollouts_and_waits(page, job);

    let tasks = spec
        .groups
        .iter()
        .flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
    let tasks = tasks.map(|(group, task)| {
        let cpu = task.resources.cpu.to_string();
        let memory = task.resources.memory.to_string();
        let runs = [task.image.as_str(), &command(task, 60)].join(" ").trim().into();
        [
            group.name.to_string(),
            group.count.to_string(),
            task.name.to_string(),
            cpu,
            memory,
            runs,
        ]
    });
    page.table(
        "Tasks",
        ["GROUP", "COUNT", "TASK", "CPU", "MEMORY", "RUNS"],
        tasks.collect(),
    );
    network::of_job(page, &spec.groups);
    routes::of_job(page, job, overview);

    let (title, shown) = most_telling(allocations);
    let not_started = [TaskStatus::default()];
    let rows = shown.into_iter().flat_map(
        |Allocation {
             metadata, spec, status, ..
         }| {
            let tasks = if status.tasks.is_empty() {
                &not_started[..]
            } else {
                &status.tasks
            };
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
                    if status.phase == Phase::Running {
                        format!("{:?}", status.health)
                    } else {
                        "-".into()
                    },
                    if task.name.is_empty() {
                        "-".into()
                    } else {
                        task.name.to_string()
                    },
                    format!("{:?}", task.state),
                    task.restarts.to_string(),
                    task.exit_code.map_or("-".into(), |code| code.to_string()),
                    messages.join("; "),
                ]
            })
        },
    );
    let header = [
        "NAME", "NODE", "DESIRED", "PHASE", "HEALTH", "TASK", "STATE", "RESTARTS", "EXIT", "MESSAGE",
    ];
    page.table(&title, header, rows.collect());
}

fn rollouts_and_waits(page: &mut Page, job: &Job) {
    let groups = || job.status.groups.iter();
    if groups().any(|group| group.rollout.is_some()) {
        let rows = groups().map(|group| {
            let good = group.good_version.map_or("-".into(), |version| version.to_string());
            [group.name.to_string(), good, job_state::progress(job, group)]
        });
        page.table("Rollouts", ["GROUP", "GOOD VERSION", "PROGRESS"], rows.collect());
    }
    let waits = groups().flat_map(|group| group.waits.iter().map(move |wait| (&group.name, wait)));
    let rows: Vec<_> = waits
        .map(|(group, wait)| [group.to_string(), format!("{:?}", wait.reason), wait.message.clone()])
        .collect();
    if !rows.is_empty() {
        page.table("Waits", ["GROUP", "REASON", "MESSAGE"], rows);
    }
}
