//! Finds a group in the stored versions of its job.

use orch_api::{Allocation, Group, Job, JobVersion};

/// A group as one version of its job has it.
#[derive(Clone, Copy)]
pub(crate) struct GroupVersion<'a> {
    pub(crate) version: &'a JobVersion,
    pub(crate) group: &'a Group,
}

pub(crate) fn group_version<'a>(
    job: &Job,
    versions: &[&'a JobVersion],
    group: &Group,
    generation: u64,
) -> Option<GroupVersion<'a>> {
    let version = versions
        .iter()
        .find(|one| (one.spec.job_uid, one.spec.version) == (job.metadata.uid, generation))?;
    Some(GroupVersion {
        version,
        group: version.spec.template.group(&group.name)?,
    })
}

/// The last version in which the group became healthy throughout, by the stored status.
pub(crate) fn good_version<'a>(job: &Job, versions: &[&'a JobVersion], group: &Group) -> Option<GroupVersion<'a>> {
    group_version(job, versions, group, job.status.group(&group.name)?.good_version?)
}

pub(crate) fn group_run_by<'a>(allocation: &Allocation, versions: &[&'a JobVersion]) -> Option<&'a Group> {
    let version = versions
        .iter()
        .find(|version| version.metadata.name == allocation.spec.job_version)?;
    version.spec.template.group(&allocation.spec.group)
}

/// Whether the group has been alike in that generation and in each one since.
pub(crate) fn is_unbroken(
    job: &Job,
    versions: &[&JobVersion],
    group: &Group,
    generation: u64,
    is_alike: fn(&Group, &Group) -> bool,
) -> bool {
    let mut since = versions
        .iter()
        .filter(|one| one.spec.job_uid == job.metadata.uid && one.spec.version >= generation);
    group_version(job, versions, group, generation).is_some()
        && since.all(|one| {
            one.spec
                .template
                .group(&group.name)
                .is_some_and(|old| is_alike(old, group))
        })
}

pub(crate) fn is_same_but_for_count(old: &Group, new: &Group) -> bool {
    old == new
        || Group {
            count: new.count,
            ..old.clone()
        } == *new
}
