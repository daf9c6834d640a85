//! How a Job is shown and checked.

use super::placement;
use crate::definition::Definition;
use crate::{ConditionType, Crashes, CronSchedule, Job, JobReference, JobSpec, Problems, Time};

impl Definition for Job {
    fn cells(&self, _: Time) -> Vec<String> {
        let ready = self.status.conditions.get(ConditionType::Ready);
        vec![
            format!("{:?}", self.spec.r#type).to_lowercase(),
            format!("{}/{}", self.status.running, self.desired()),
            if self.status.is_crashing() {
                Crashes::LOOP
            } else {
                ready.map_or("Pending", |ready| &ready.reason)
            }
            .into(),
            self.status.placed.to_string(),
            match self.status.launches.as_ref().and_then(|launches| launches.next) {
                Some(next) => format!("launches next at {next}"),
                None => ready.map_or("", |ready| &ready.message).into(),
            },
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        validate_spec(&self.spec, problems);
        super::routes::validate(self, problems);
        let mut references = self.spec.groups.iter().flat_map(|group| &group.avoid);
        let is_other = |reference: &JobReference| reference.job.0 != self.metadata.name;
        problems.require(
            self.spec.depends_on.iter().all(is_other),
            "spec.dependsOn",
            "cannot name the job itself",
        );
        problems.require(
            references.all(is_other),
            "spec.groups",
            "cannot avoid their own job; use distinctNodes",
        );
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(
            self.spec.r#type == old.spec.r#type,
            "spec.type",
            "cannot change; delete the job first",
        );
        problems.conditions(&self.status.conditions, &old.status.conditions);
    }
}

fn validate_spec(spec: &JobSpec, problems: &mut Problems) {
    let fits = (1..=JobSpec::MAX_GROUPS).contains(&spec.groups.len());
    problems.require(
        fits,
        "spec.groups",
        format_args!("must have 1 to {} groups", JobSpec::MAX_GROUPS),
    );
    problems.names("spec.groups", spec.groups.iter().map(|group| group.name.as_str()));
    problems.require((1..=100).contains(&spec.priority), "spec.priority", "must be 1 to 100");
    let mut total = 0;
    for (index, group) in spec.groups.iter().enumerate() {
        let path = format!("spec.groups[{index}]");
        total += u64::from(group.count);
        let limit = format_args!("a job may have at most {} instances in all", JobSpec::MAX_COUNT);
        problems.require(total <= JobSpec::MAX_COUNT, format_args!("{path}.count"), limit);
        super::group::validate(group, &path, problems);
        placement::validate_for_type(group, spec.r#type, &path, problems);
    }
    let may_launch = spec.periodic.is_none() || spec.r#type.is_batch();
    problems.require(may_launch, "spec.periodic", "applies only to batch and sysbatch jobs");
    if let Some(Err(cause)) = spec.periodic.as_ref().map(CronSchedule::of) {
        problems.add(cause.field, cause.message);
    }
    for (path, dependency) in problems.each("spec", "dependsOn", &spec.depends_on) {
        problems.name(format_args!("{path}.job"), &dependency.job, 63, "-.");
    }
}
