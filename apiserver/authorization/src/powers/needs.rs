//! Which powers a job needs.

use std::collections::BTreeSet;

use orch_api::{Bug, Group, Job, JobSpec, Power, PowerUse};

pub(crate) type Needs = BTreeSet<PowerUse>;

pub(crate) fn needs_of_group(group: &Group, priority: u8) -> Needs {
    let mut needs = group.powers();
    if priority > JobSpec::default().priority && !Bug::PriorityNeedsNoRight.is_planted() {
        needs.insert(Power::Priority.named(priority));
    }
    needs
}

pub(crate) fn needs_of(spec: &JobSpec) -> Needs {
    spec.groups
        .iter()
        .flat_map(|group| needs_of_group(group, spec.priority))
        .collect()
}

pub(crate) fn users_in(needs: &Needs) -> Needs {
    needs
        .iter()
        .filter(|need| need.power == Power::HostUser)
        .cloned()
        .collect()
}

pub(crate) fn is_confined(job: &Job) -> bool {
    job.metadata.labels.get(Power::ALLOWED_USERS_LABEL).is_some()
}
