use super::prelude::*;
use crate::{ConditionType, Group};

object! {
    /// Work that a user wants run.
    pub struct Job {
        pub spec: JobSpec,
        pub status: JobStatus,
    }
}

/// What to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct JobSpec {
    /// A `service` runs until it is deleted; a `batch` job runs until it succeeds. It cannot change.
    pub r#type: JobType,
    /// Sets of tasks. The tasks of one instance of a group run on one node.
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobType {
    #[default]
    Service,
    Batch,
}

/// What the scheduler last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct JobStatus {
    /// The `metadata.generation` that this status describes.
    pub observed_generation: u64,
    /// Allocations that are bound, wanted and not finished.
    pub placed: u32,
    /// Wanted allocations that run.
    pub running: u32,
    /// Instances of a batch job that succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: u32,
    /// Instances that failed and will not be tried again.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
}

impl JobSpec {
    pub const MAX_GROUPS: usize = 100;
    /// For all the groups of a job together.
    pub const MAX_COUNT: u64 = 100_000;

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// The instances that the job asks for.
    pub fn count(&self) -> u64 {
        self.groups.iter().map(|group| u64::from(group.count)).sum()
    }

    fn validate(&self, problems: &mut Problems) {
        let fits = (1..=Self::MAX_GROUPS).contains(&self.groups.len());
        problems.require(fits, "spec.groups", format_args!("must have 1 to {} groups", Self::MAX_GROUPS));
        problems.names("spec.groups", self.groups.iter().map(|group| group.name.as_str()));
        let mut total = 0;
        for (index, group) in self.groups.iter().enumerate() {
            let path = format!("spec.groups[{index}]");
            total += u64::from(group.count);
            let limit = format_args!("a job may have at most {} instances in all", Self::MAX_COUNT);
            problems.require(total <= Self::MAX_COUNT, format_args!("{path}.count"), limit);
            group.validate(&path, problems);
        }
    }
}

impl Job {
    /// The name of the JobVersion that holds the present spec.
    pub fn version_name(&self) -> Text {
        let ObjectMeta { name, uid, generation, .. } = &self.metadata;
        compact_str::format_compact!("{name}-{}-v{generation}", uid.short())
    }
}

impl Resource for Job {
    const KIND: Kind = Kind::Job;
    const INFO: KindInfo = KindInfo {
        namespaced: true,
        has_status: true,
        columns: &[column("Type"), column("Running"), column("Status"), wide("Placed"), wide("Message")],
        // The name is also a label value on the job's allocations.
        longest_name: 63,
        ..KindInfo::new("Job", "jobs")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        let ready = self.status.conditions.get(ConditionType::Ready);
        vec![
            format!("{:?}", self.spec.r#type).to_lowercase(),
            format!("{}/{}", self.status.running, self.spec.count()),
            ready.map_or("Pending", |ready| &ready.reason).into(),
            self.status.placed.to_string(),
            ready.map_or("", |ready| &ready.message).into(),
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        self.spec.validate(problems);
        problems.conditions(&self.status.conditions);
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(self.spec.r#type == old.spec.r#type, "spec.type", "cannot change; delete the job first");
    }
}
