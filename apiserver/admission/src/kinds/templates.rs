//! What can be told of a job's templates without rendering them.

use orch_api::{Cause, Endpoint, Group, Job, Kind, Mistake, Status};
use orch_go_template::{HostCall, Templates};

pub(crate) fn check(job: &Job) -> Result<(), Status> {
    for (group_index, group) in job.spec.groups.iter().enumerate() {
        for (task_index, task) in group.tasks.iter().enumerate() {
            for (index, template) in task.templates.iter().enumerate() {
                if let Err(error) = Templates::for_task(&template.destination, &template.data, &template.delimiters) {
                    let field = format!("spec.groups[{group_index}].tasks[{task_index}].templates[{index}].data");
                    let cause = Cause {
                        field,
                        message: format!("line {}: {}", error.line, error.message),
                    };
                    return Err(Status::invalid(Kind::Job, &job.metadata.name, vec![cause]));
                }
            }
        }
    }
    Ok(())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Misnamed<'a> {
    line: usize,
    name: &'a str,
    noun: &'static str,
}

/// Reads of something by a name that nothing can have.
pub(crate) fn misnamed(group: &Group) -> Vec<Mistake> {
    let noun = |call: &HostCall| match call.function {
        "service" if !Endpoint::is_service_name(call.argument) => Some("service"),
        "secret" | "secretOrDefault" if !Kind::Secret.info().allows_name(call.argument) => Some("secret"),
        "configMap" | "configMapOrDefault" if !Kind::ConfigMap.info().allows_name(call.argument) => Some("config map"),
        _ => None,
    };
    let mut found = Vec::new();
    for (task_index, task) in group.tasks.iter().enumerate() {
        for (index, template) in task.templates.iter().enumerate() {
            let parsed = Templates::for_task(&template.destination, &template.data, &template.delimiters);
            let calls = parsed.iter().flat_map(Templates::host_calls);
            let misnamed = calls.filter_map(|it| {
                Some(Misnamed {
                    line: it.line,
                    name: it.argument,
                    noun: noun(&it)?,
                })
            });
            if let Some(Misnamed { line, name, noun }) = misnamed.min() {
                let message = format!("line {line}: no {noun} can have the name \"{name:.80}\"");
                found.push(Mistake::new(
                    group,
                    format!("tasks[{task_index}].templates[{index}].data"),
                    message,
                ));
            }
        }
    }
    found
}
