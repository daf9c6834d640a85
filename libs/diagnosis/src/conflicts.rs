//! What `why` says of the names that a job asks for and does not get.

use orch_api::Job;

use crate::why::{DETAIL, qualify};

/// `lines` are what [`crate::why::explain`] says. A job whose traffic goes elsewhere is not called ready.
pub fn added_to(mut lines: Vec<String>, job: &Job, conflicts: Vec<String>) -> Vec<String> {
    if conflicts.is_empty() {
        return lines;
    }
    qualify(&mut lines, job, "has a conflict");
    lines.push("It does not get all that it asks for:".into());
    lines.extend(conflicts.into_iter().map(|conflict| format!("{DETAIL}{conflict}")));
    lines
}
