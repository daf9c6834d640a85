//! What one allocation of a batch job was to do.

use crate::kinds::prelude::*;
use crate::{AllocationSpec, JobName};

fields! {
    /// What one allocation of a batch job was to do, as its `spec` has it.
    pub struct Work {
        #[schemars(with = "String")]
        pub namespace: Text,
        pub job: JobName,
        #[schemars(with = "String")]
        pub job_version: Text,
        #[schemars(with = "String")]
        pub group: Text,
        pub index: u32,
        pub run: u32,
    }
}

impl Work {
    pub fn of(namespace: &str, spec: &AllocationSpec) -> Self {
        let AllocationSpec {
            job,
            job_version,
            group,
            index,
            run,
            ..
        } = spec.clone();
        Self {
            namespace: namespace.into(),
            job,
            job_version,
            group,
            index,
            run,
        }
    }
}
