//! What can be told of a job's templates without rendering them.

use orch_api::{Cause, Endpoint, Group, Job, Kind, Mistake, Status, Task};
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

/// Reads of something by a name that nothing can have, and reads from a Vault that the task does not log in at.
pub(crate) fn impossible_reads(group: &Group) -> Vec<Mistake> {
    let mut found = Vec::new();
    for (task_index, task) in group.tasks.iter().enumerate() {
        for (index, template) in task.templates.iter().enumerate() {
            let parsed = Templates::for_task(&template.destination, &template.data, &template.delimiters);
            let calls = parsed.iter().flat_map(Templates::host_calls);
            if let Some((line, why)) = calls
                .filter_map(|call| Some((call.line, why_impossible(&call, task)?)))
                .min()
            {
                let field = format!("tasks[{task_index}].templates[{index}].data");
                found.push(Mistake::new(group, field, format!("line {line}: {why}")));
            }
        }
    }
    found
}

fn why_impossible(&HostCall { function, argument, .. }: &HostCall, task: &Task) -> Option<String> {
    if function.starts_with("vault") && task.vault.is_none() {
        return Some(format!("`{function}` needs `vault: {{}}` in its task"));
    }
    let name = argument?;
    let noun = match function {
        "service" if !Endpoint::is_service_name(name) => "service",
        "secret" | "secretOrDefault" if !Kind::Secret.info().allows_name(name) => "secret",
        "configMap" | "configMapOrDefault" if !Kind::ConfigMap.info().allows_name(name) => "config map",
        _ => return None,
    };
    let hint = if noun == "secret" && name.contains('/') {
        "; a path in Vault is read with `vault`"
    } else {
        ""
    };
    Some(format!("no {noun} can have the name \"{name:.80}\"{hint}"))
}
