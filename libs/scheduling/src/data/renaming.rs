//! Tells from a job's history whether a group that is gone lives on under another name.

use orch_api::{Group, Job, JobSpec, JobVersion, Text};

/// The groups that came in the version in which another went.
#[derive(Default)]
pub(crate) struct NewNames<'a> {
    pub(crate) names: Vec<&'a Text>,
    /// The only one of them that runs what it ran, if no other group that went ran the same.
    pub(crate) certain: Option<&'a Text>,
}

fn only_in<'a>(one: &'a JobSpec, other: &'a JobSpec) -> impl Iterator<Item = &'a Group> + Clone {
    one.groups.iter().filter(|group| other.group(&group.name).is_none())
}

pub(crate) fn new_names<'a>(job: &Job, versions: &[&'a JobVersion], gone: &str) -> NewNames<'a> {
    let own = || {
        versions
            .iter()
            .map(|version| &version.spec)
            .filter(|spec| spec.job_uid == job.metadata.uid)
    };
    let last = own()
        .filter_map(|spec| Some((spec, spec.template.group(gone)?)))
        .max_by_key(|(spec, _)| spec.version);
    let Some((before, old)) = last else {
        return NewNames::default();
    };
    let Some(after) = own().find(|spec| spec.version == before.version + 1) else {
        return NewNames::default();
    };
    let came = only_in(&after.template, &before.template);
    let went = only_in(&before.template, &after.template);
    let is_alike = |group: &&Group| group.tasks == old.tasks;
    let alike = Vec::from_iter(came.clone().filter(is_alike));
    let is_certain = alike.len() == 1 && went.filter(is_alike).count() == 1;
    let certain = is_certain.then(|| &alike[0].name);
    NewNames {
        names: came.map(|group| &group.name).collect(),
        certain,
    }
}
