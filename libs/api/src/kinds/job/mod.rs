mod check;
mod container;
mod counts;
mod finished;
mod group;
mod inputs;
mod matcher;
mod mistakes;
mod mount;
mod network;
mod periodic;
mod placement;
mod references;
mod status;
mod task;
mod update;
mod variables;

pub use check::*;
pub use container::*;
pub use finished::*;
pub use group::*;
pub use inputs::*;
pub use matcher::*;
pub use mistakes::*;
pub use mount::*;
pub use network::*;
pub use periodic::*;
pub use placement::*;
pub use references::*;
pub use status::*;
pub use task::*;
pub use update::*;
pub use variables::*;

use super::prelude::*;
use crate::{ConditionType, Crashes};

object! {
    /// Work that a user wants run.
    pub struct Job {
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
        /// 1 to 100; default 50. Higher goes first, and may preempt lower.
        pub priority: u8 = 50,
        /// Keeps the job, and runs nothing of it.
        pub stopped: bool,
        /// It starts, and moves to a new version, once these are Ready or, if they are batch jobs, Complete.
        pub depends_on: Vec<JobReference>,
        /// Launches a `batch` or `sysbatch` job on a schedule.
        pub periodic: Option<Periodic>,
        /// Sets of tasks. The tasks of one instance of a group run on one node.
        pub groups: Vec<Group> = Vec::new(),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobType {
    #[default]
    Service,
    Batch,
    System,
    Sysbatch,
}

impl JobType {
    /// Whether its tasks are meant to end.
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    /// Whether it has one instance on every eligible node.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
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

    fn validate(&self, problems: &mut Problems) {
        let fits = (1..=Self::MAX_GROUPS).contains(&self.groups.len());
        problems.require(fits, "spec.groups", format_args!("must have 1 to {} groups", Self::MAX_GROUPS));
        problems.names("spec.groups", self.groups.iter().map(|group| group.name.as_str()));
        problems.require((1..=100).contains(&self.priority), "spec.priority", "must be 1 to 100");
        let mut total = 0;
        for (index, group) in self.groups.iter().enumerate() {
            let path = format!("spec.groups[{index}]");
            total += u64::from(group.count);
            let limit = format_args!("a job may have at most {} instances in all", Self::MAX_COUNT);
            problems.require(total <= Self::MAX_COUNT, format_args!("{path}.count"), limit);
            group.validate(&path, problems);
            placement::validate_for_type(group, self.r#type, &path, problems);
        }
        let may_launch = self.periodic.is_none() || self.r#type.is_batch();
        problems.require(may_launch, "spec.periodic", "applies only to batch and sysbatch jobs");
        if let Some(Err(cause)) = self.periodic.as_ref().map(Timetable::of) {
            problems.add(cause.field, cause.message);
        }
        for (path, dependency) in problems.each("spec", "dependsOn", &self.depends_on) {
            problems.name(format_args!("{path}.job"), &dependency.job, 63, "-.");
        }
    }
}

impl Job {
    /// Holds the generation that went back to an earlier one, which `dependsOn` does not hold up.
    pub const UNDO_ANNOTATION: &str = "orch.dev/undo";

    pub fn is_undo(&self, generation: u64) -> bool {
        self.metadata.annotations.get(Self::UNDO_ANNOTATION).is_some_and(|text| text.parse() == Ok(generation))
    }

    /// Whether the status describes the present spec and controls.
    pub fn is_observed(&self) -> bool {
        let JobStatus { observed_generation, controls, observed_controls, .. } = &self.status;
        *observed_generation == self.metadata.generation && controls == observed_controls
    }

    /// The instances that should run.
    pub fn desired(&self) -> u64 {
        match self.spec.r#type.is_per_node() {
            _ if self.spec.stopped || self.spec.periodic.is_some() => 0,
            true => self.status.groups.iter().map(|group| u64::from(group.desired)).sum(),
            false => self.spec.count(),
        }
    }

    /// The job whose local volumes and host folders it uses: for a launch the periodic job, and otherwise itself.
    pub fn data_owner(&self) -> ObjectKey {
        let launcher = self.metadata.labels.get(Periodic::LAUNCH_LABEL);
        ObjectKey::new(&self.metadata.namespace, launcher.unwrap_or(&self.metadata.name))
    }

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
            format!("{}/{}", self.status.running, self.desired()),
            if self.status.is_crashing() { Crashes::LOOP } else { ready.map_or("Pending", |ready| &ready.reason) }
                .into(),
            self.status.placed.to_string(),
            match self.status.launches.as_ref().and_then(|launches| launches.next) {
                Some(next) => format!("launches next at {next}"),
                None => ready.map_or("", |ready| &ready.message).into(),
            },
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        self.spec.validate(problems);
        let mut references = self.spec.groups.iter().flat_map(|group| &group.avoid);
        let is_other = |reference: &JobReference| reference.job.0 != self.metadata.name;
        problems.require(self.spec.depends_on.iter().all(is_other), "spec.dependsOn", "cannot name the job itself");
        problems.require(references.all(is_other), "spec.groups", "cannot avoid their own job; use distinctNodes");
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        problems.require(self.spec.r#type == old.spec.r#type, "spec.type", "cannot change; delete the job first");
        problems.conditions(&self.status.conditions, &old.status.conditions);
    }
}
