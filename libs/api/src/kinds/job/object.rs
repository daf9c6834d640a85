//! The kind Job.

use serde_json::Value;

use crate::kinds::prelude::*;
use crate::{Condition, ConditionType, Group, JobReference, JobStatus, JobType, Periodic, VERSION};

object! {
    /// Work that a user wants run.
    pub struct Job {
        /// What to run.
        pub spec: JobSpec,
        pub status: JobStatus,
    }
}

fields! {
    /// What to run.
    pub struct JobSpec {
        /// A `service` (default) runs until it is stopped, and a `batch` job until it succeeds. `system` and
        /// `sysbatch` do the same once on every eligible node. It cannot change.
        pub r#type: JobType = JobType::Service,
        /// 1 to 100; default 50. Higher goes first, and may preempt lower. More than 50 takes a right.
        pub priority: u8 = 50,
        /// Keeps the job, and runs nothing of it. Default false.
        pub stopped: bool,
        /// It starts, and moves to a new version, once these are Ready or, if they are batch jobs, Complete.
        pub depends_on: Vec<JobReference>,
        /// Launches a `batch` or `sysbatch` job on a schedule.
        pub periodic: Option<Periodic>,
        /// Sets of tasks. The tasks of one instance of a group run on one node. 1 to 100 groups.
        pub groups: Vec<Group> = Vec::new(),
    }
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
}

impl Job {
    /// Holds the generation that went back to an earlier one, which `dependsOn` does not hold up.
    pub const UNDO_ANNOTATION: &str = "orch.dev/undo";

    pub fn is_undo(&self, generation: u64) -> bool {
        self.metadata
            .annotations
            .get(Self::UNDO_ANNOTATION)
            .is_some_and(|text| text.parse() == Ok(generation))
    }

    /// Whether the status describes the present spec and controls.
    pub fn is_observed(&self) -> bool {
        let JobStatus {
            observed_generation,
            controls,
            observed_controls,
            ..
        } = &self.status;
        *observed_generation == self.metadata.generation && controls == observed_controls
    }

    /// The instances that should run.
    pub fn desired(&self) -> u64 {
        if self.spec.stopped || self.spec.periodic.is_some() {
            0
        } else if self.spec.r#type.is_per_node() {
            self.status.groups.iter().map(|group| u64::from(group.desired)).sum()
        } else {
            self.spec.count()
        }
    }

    /// The job whose local volumes and host folders it uses: for a launch the periodic job, and otherwise itself.
    pub fn data_owner(&self) -> ObjectKey {
        let launcher = self.metadata.labels.get(Periodic::LAUNCH_LABEL);
        ObjectKey::new(&self.metadata.namespace, launcher.unwrap_or(&self.metadata.name))
    }

    /// The name of the JobVersion that holds the present spec.
    pub fn version_name(&self) -> Text {
        let ObjectMeta {
            name, uid, generation, ..
        } = &self.metadata;
        compact_str::format_compact!("{name}-{}-v{generation}", uid.short())
    }

    /// Gives each group of `new` that has no count the one that the group of its name has in `live`. Both are JSON.
    /// A count is set by scaling as well as by files, so a file that gives none leaves it alone.
    pub fn keep_counts(new: &mut Value, live: &Value) {
        let Some(present) = live["spec"]["groups"].as_array() else {
            return;
        };
        let groups = new
            .pointer_mut("/spec/groups")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for group in groups
            .take(JobSpec::MAX_GROUPS)
            .filter(|group| group.is_object() && group["count"].is_null())
        {
            if let Some(count) = present
                .iter()
                .find(|old| old["name"] == group["name"])
                .and_then(|old| old.get("count"))
            {
                group["count"] = count.clone();
            }
        }
    }

    /// Has its status say that nothing is done about it, since some part of it has an unknown value.
    pub fn set_aside(&mut self, cause: &str, now: Time) {
        let status = &mut self.status;
        let message = format!("orch {VERSION} leaves it alone, and its counts may be stale: {cause}");
        status
            .conditions
            .set(ConditionType::Ready, false, Condition::UNREADABLE, &message, now);
        status
            .conditions
            .set(ConditionType::Stalled, true, Condition::UNREADABLE, message, now);
        for group in &mut status.groups {
            group.waits.clear();
        }
        status.observed_generation = self.metadata.generation;
        status.observed_controls = status.controls.clone();
    }
}
