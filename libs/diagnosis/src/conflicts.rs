//! What `why` says of the names that a job asks for and does not get.

use orch_api::Job;

use crate::job_state::JobState;
use crate::why::DETAIL;

/// `lines` are what [`crate::why::explain`] says. A job whose traffic goes elsewhere is not called ready.
pub fn added_to(mut lines: Vec<String>, job: &Job, conflicts: Vec<String>) -> Vec<String> {
    if conflicts.is_empty() {
        return lines;
    }
    let is_settled = matches!(JobState::of(job), JobState::Settled(_)) && !job.spec.stopped;
    if is_settled
        && !job.spec.r#type.is_batch()
        && let Some(verdict) = lines.first_mut()
    {
        *verdict = format!("{} runs, but has a conflict.", job.metadata.name);
    }
    lines.push("It does not get all that it asks for:".into());
    lines.extend(conflicts.into_iter().map(|conflict| format!("{DETAIL}{conflict}")));
    lines
}
