//! Nomad's blocks to orch's fields.

mod actions;
mod artifacts;
mod context;
mod docker;
mod group;
mod names;
mod network;
mod placement;
mod policies;
mod scope;
mod services;
mod settings;
mod shell;
mod task;
mod templates;
mod texts;
mod volumes;

use orch_api::{Group, JobSpec};

use self::context::Job;
use self::names::Names;
use crate::block::Block;
use crate::fields::{Yaml, map};
use crate::report::ConvertError;

pub(crate) fn translate(mut block: Block) -> Yaml {
    let report = block.report;
    let line = block.node.line;
    texts::inspect(&block.node, report);
    let id = block.text("id").unwrap_or_else(|| block.node.label.clone());
    let r#type = block.text("type").filter(|r#type| r#type != "service");
    let job = Job {
        name: block.text("name").unwrap_or_else(|| id.clone()),
        id: id.clone(),
        is_batch: matches!(r#type.as_deref(), Some("batch" | "sysbatch")),
        is_per_node: matches!(r#type.as_deref(), Some("system" | "sysbatch")),
        constraints: placement::of_job(&mut block),
    };
    let namespace_line = block.line_of("namespace");
    let namespace = block
        .text("namespace")
        .filter(|name| name != "default")
        .map(|name| names::plain(&name, "-"));
    if let Some(namespace) = &namespace {
        report.needs(
            namespace_line,
            format!("the namespace: orchctl create namespace {namespace}"),
        );
    }
    block.discard_default("region", "global");
    let mut groups = block.blocks("group");
    // A task outside any group has one to itself.
    for mut task in block.blocks("task") {
        let mut group = Block::new("group", Default::default(), report);
        group.node.label = task.node.label.clone();
        group.node.line = task.node.line;
        group.node.nest("task", std::mem::take(&mut task.node));
        groups.push(group);
    }
    let size = groups.len() * (job.id.len() + job.name.len() + job.constraints.len());
    if !(1..=JobSpec::MAX_GROUPS).contains(&groups.len()) || !report.affords(line, size) {
        let limits = format!(
            "1 to {} groups, each of 1 to {} tasks",
            JobSpec::MAX_GROUPS,
            Group::MAX_TASKS
        );
        report.fail(ConvertError::at(line, format!("a job must have {limits}")));
        return Yaml::Absent;
    }
    for constraint in block
        .node
        .peek_all("constraint")
        .filter(|it| groups.len() > 1 && placement::separates(it))
    {
        let advice = "to keep groups apart, make each a job and use `avoid`";
        report.differs(
            constraint.line,
            format!("distinct_hosts separates only the instances of each group; {advice}"),
        );
    }
    let inherited = [
        "constraint",
        "affinity",
        "spread",
        "update",
        "migrate",
        "reschedule",
        "meta",
        "vault",
    ];
    block.hand_down(&inherited, &mut groups);
    let mut names = Names::default();
    let groups: Vec<_> = groups
        .into_iter()
        .map(|it| group::translate(names.of(&it, "group"), it, &job))
        .collect();
    let periodic = periodic(&mut block);
    map! {
        "apiVersion": "orch.dev/v1",
        "kind": "Job",
        "metadata": map! {"name": names::mapped(&id, "-.", "job", line, report), "namespace": namespace},
        "spec": map! {
            "type": r#type,
            "priority": block.number("priority").filter(|priority| *priority != 50),
            "stopped": block.is("stop") || periodic.is_disabled,
            "periodic": periodic.fields,
            "groups": groups,
        },
    }
}

#[derive(Default)]
struct Periodic {
    fields: Yaml,
    is_disabled: bool,
}

fn periodic(job: &mut Block) -> Periodic {
    if !job.has("periodic") {
        return Periodic::default();
    }
    let mut block = job.block("periodic");
    let schedules = [block.texts("cron"), block.texts("crons")]
        .concat()
        .into_iter()
        .map(|schedule| {
            // To Nomad a sixth field is the year, and to orch the second.
            match schedule.split_whitespace().collect::<Vec<_>>()[..] {
                [ref fields @ .., "*"] if matches!(fields.len(), 5 | 6) => fields.join(" "),
                [_, _, _, _, _, _] => format!("0 {schedule}"),
                _ => schedule,
            }
        });
    let fields = map! {
        "schedules": schedules.collect::<Vec<_>>(),
        "timeZone": block.text("time_zone").filter(|zone| zone != "UTC"),
        "overlap": (!block.is("prohibit_overlap")).then_some("allow"),
    };
    Periodic {
        fields,
        is_disabled: block.flag("enabled") == Some(false),
    }
}
