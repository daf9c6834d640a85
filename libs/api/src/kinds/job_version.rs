use crate::kinds::prelude::*;
use crate::{Allocation, Job, JobName, JobSpec};

object! {
    /// A job's spec as it once was. The server stores one with each change, and allocations point at it.
    pub struct JobVersion {
        pub spec: JobVersionSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct JobVersionSpec {
    pub job: JobName,
    pub job_uid: Uid,
    /// The job's `metadata.generation`.
    pub version: u64,
    pub template: JobSpec,
    /// The periodic job whose identity its tasks have. The server sets it for a launch that nobody has changed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub launched_by: JobName,
}

impl JobVersion {
    pub fn of(job: &Job) -> Self {
        let ObjectMeta {
            name,
            namespace,
            uid,
            generation,
            ..
        } = &job.metadata;
        Self {
            metadata: ObjectMeta {
                labels: [(Allocation::JOB_LABEL, name.as_str())].into_iter().collect(),
                ..ObjectMeta::named(ObjectKey::new(namespace, &job.version_name()))
            },
            spec: JobVersionSpec {
                job: JobName(name.clone()),
                job_uid: *uid,
                version: *generation,
                template: job.spec.clone(),
                launched_by: JobName::default(),
            },
            ..Self::default()
        }
    }

    /// The job that the identities of its tasks name.
    pub fn workload_key(&self) -> ObjectKey {
        let JobVersionSpec { job, launched_by, .. } = &self.spec;
        ObjectKey::new(
            &self.metadata.namespace,
            if launched_by.is_empty() { job } else { launched_by },
        )
    }

    pub fn job_key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.spec.job)
    }
}

impl Definition for JobVersion {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.spec.job.to_string(), self.spec.version.to_string()]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![self.spec.job.0.clone()]
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(self.spec == old.spec, "spec", "cannot change");
    }
}
