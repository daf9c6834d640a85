//! Refuses a job whose templates no node could parse.

use orch_api::{Cause, Job, Kind, Status};
use orch_template::Templates;

pub(super) fn check(job: &Job) -> Result<(), Status> {
    for (group_index, group) in job.spec.groups.iter().enumerate() {
        for (task_index, task) in group.tasks.iter().enumerate() {
            for (index, template) in task.templates.iter().enumerate() {
                if let Err(error) = Templates::for_task(&template.destination, &template.data, &template.delimiters) {
                    let field = format!("spec.groups[{group_index}].tasks[{task_index}].templates[{index}].data");
                    let cause = Cause { field, message: format!("line {}: {}", error.line, error.message) };
                    return Err(Status::invalid(Kind::Job, &job.metadata.name, vec![cause]));
                }
            }
        }
    }
    Ok(())
}
