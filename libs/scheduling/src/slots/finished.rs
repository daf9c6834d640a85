//! Which batch work has ended for good, whether or not its allocations are still there or wanted.

use orch_api::{Finished, Group, Job, JobStatus, JobVersion, Outcome};

use crate::nodes::capacity::Capacity;
use crate::versions::{is_same_but_for_count, is_unbroken};

/// Whether what a generation came to still counts. Any other tasks in between make a return to the same ones new work,
/// and any change to the group tries again what has failed.
pub(crate) fn stands(job: &Job, versions: &[&JobVersion], group: &Group, version: u64, outcome: Outcome) -> bool {
    let is_alike = if outcome == Outcome::Failed {
        is_same_but_for_count
    } else {
        Group::runs_like
    };
    is_unbroken(job, versions, group, version, is_alike)
}

/// The job's records that still count, with what nodes add to them after a restore.
pub(crate) fn records(job: &Job, versions: &[&JobVersion], capacity: &Capacity) -> Vec<Finished> {
    let mut status = JobStatus {
        finished: job.status.finished.clone(),
        ..JobStatus::default()
    };
    for (node, work) in capacity
        .untracked
        .forgotten_work(job)
        .filter(|(_, work)| work.run == job.status.controls.run)
    {
        let mut own = versions
            .iter()
            .filter(|version| version.spec.job_uid == job.metadata.uid);
        if let Some(version) = own.find(|version| version.metadata.name == work.job_version) {
            let node = job.spec.r#type.is_per_node().then_some(node);
            status.note_finished(work, node, version.spec.version, Outcome::Succeeded);
        }
    }
    let counts = |record: &Finished| {
        record.run >= job.status.controls.run
            && job
                .spec
                .group(&record.group)
                .is_some_and(|group| stands(job, versions, group, record.version, record.outcome))
            && !(job.spec.stopped && record.outcome == Outcome::Failed)
    };
    status.finished.into_iter().filter(counts).collect()
}
