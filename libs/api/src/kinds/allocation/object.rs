//! The kind Allocation.

use crate::kind::field;
use crate::kinds::prelude::*;
use crate::{
    AllocationSpec, AllocationStatus, Crashes, Desired, Group, Health, Lifecycle, Outcome, Phase, ReplacementState,
    StopReason, TaskState, TaskStatus,
};

object! {
    /// One instance of a job's group, bound to a node.
    pub struct Allocation {
        pub spec: AllocationSpec,
        pub status: AllocationStatus,
    }
}

impl Allocation {
    /// Whether it may still run and serve. One that is Unknown does: the silence may be the control plane's fault.
    pub fn is_reachable(&self) -> bool {
        let status = &self.status;
        !status.phase.is_finished() && status.phase != Phase::Lost && status.given_up_at.is_none()
    }

    /// The services at which others are to find it.
    pub fn offered_services(&self) -> &[crate::ServiceInstance] {
        if self.is_wanted() && self.is_reachable() {
            &self.status.services
        } else {
            &[]
        }
    }
    pub const JOB_LABEL: &str = "orch.dev/job";
    pub const GROUP_LABEL: &str = "orch.dev/group";
    pub const NODE_FIELD: &str = field::ALLOCATION_NODE;
    pub const NODE_UID_FIELD: &str = field::ALLOCATION_NODE_UID;

    pub fn job_key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.spec.job)
    }

    pub fn version_key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.spec.job_version)
    }

    pub fn volume_keys(&self) -> impl Iterator<Item = ObjectKey> {
        self.spec
            .volumes
            .iter()
            .map(|volume| ObjectKey::new(&self.metadata.namespace, &volume.name))
    }

    pub fn is_wanted(&self) -> bool {
        self.spec.desired == Desired::Run
    }

    pub fn stop(&mut self, reason: StopReason) {
        self.spec.desired = Desired::Stop;
        self.spec.stop_reason = reason;
    }

    /// Whether an operator has said that it cannot be running: by a fence, by deleting its silent node, or with a
    /// volume's `detachAfter`.
    pub fn is_written_off(&self) -> bool {
        !self.is_wanted() && matches!(self.spec.stop_reason, StopReason::Fenced | StopReason::VolumeDetached)
    }

    /// Whether its agent was still heard after its Node was deleted, so that it most likely runs on.
    pub fn has_outlived_its_node(&self) -> bool {
        self.status.phase == Phase::Lost && self.status.given_up_at.is_none() && !self.is_written_off()
    }

    /// Whether it has proved healthy and is ready now, with no restart under way.
    pub fn is_available(&self) -> bool {
        let Self { spec, status, .. } = self;
        // One who stands in for an agent reports only the phase.
        let is_bare = status.tasks.is_empty() && status.health == Health::Starting;
        status.phase == Phase::Running
            && (is_bare
                || (status.ready && status.health == Health::Healthy && spec.restart_grant <= status.restart_done))
    }

    /// Whether it ended because a task could not be started, as opposed to one that ran and failed.
    pub fn failed_to_start(&self) -> bool {
        let never_ran = |task: &TaskStatus| task.finished_at.is_some() && task.started_at.is_none();
        self.status.phase == Phase::Failed && self.status.tasks.iter().any(never_ran)
    }

    /// Whether its node has started it, whatever came of that.
    pub fn has_started(&self) -> bool {
        let is_unbroken = || {
            self.status
                .tasks
                .iter()
                .all(|task| task.started_at.is_some() || task.finished_at.is_none())
        };
        matches!(self.status.phase, Phase::Running | Phase::Succeeded) && is_unbroken()
    }

    pub fn crash_loop(&self) -> Option<&Crashes> {
        self.status.crashes.as_deref().filter(|crashes| crashes.is_loop())
    }

    pub fn replacement_state(&self) -> Option<ReplacementState> {
        self.status.replacement.as_ref().map(|replacement| replacement.state)
    }

    /// Whether it has failed, and has an attempt left.
    pub fn awaits_replacement(&self) -> bool {
        self.is_wanted()
            && self.status.phase == Phase::Failed
            && self.replacement_state() != Some(ReplacementState::Exhausted)
    }

    /// How an instance of this batch group has ended for good, if it has.
    pub fn outcome(&self, group: &Group) -> Option<Outcome> {
        let Self { spec, status, .. } = self;
        // A task that is told to stop may exit with 0 too.
        let has_done_its_work = || {
            let tasks = group.tasks.iter().zip(&status.tasks);
            let mut work = tasks.filter(|(task, _)| matches!(task.lifecycle, None | Some(Lifecycle::Poststart)));
            self.is_wanted()
                && status.tasks.len() == group.tasks.len()
                && work.all(|(_, task)| (task.state, task.exit_code) == (TaskState::Ended, Some(0)))
        };
        if status.phase == Phase::Succeeded || (status.phase.is_in_doubt() && has_done_its_work()) {
            return Some(Outcome::Succeeded);
        }
        // Starting a stopped job tries again what had failed.
        let is_exhausted = self.replacement_state() == Some(ReplacementState::Exhausted);
        (is_exhausted && spec.stop_reason != StopReason::JobStopped).then_some(Outcome::Failed)
    }
}

impl Definition for Allocation {
    fn cells(&self, _: Time) -> Vec<String> {
        let Self { spec, status, .. } = self;
        vec![
            spec.job.to_string(),
            spec.group.to_string(),
            spec.node_name.to_string(),
            format!("{:?}", spec.desired),
            format!("{:?}", status.phase),
            status
                .tasks
                .iter()
                .map(|task| u64::from(task.restarts))
                .sum::<u64>()
                .to_string(),
            spec.index.to_string(),
            if status.message.is_empty() {
                spec.stop_reason.to_string()
            } else {
                status.message.clone()
            },
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        let Self { spec, status, .. } = self;
        vec![
            spec.node_name.0.clone(),
            compact_str::format_compact!("{}", spec.node_uid),
            spec.job.0.clone(),
            spec.job_version.clone(),
            compact_str::format_compact!("{:?}", spec.desired),
            compact_str::format_compact!("{:?}", status.phase),
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.name("spec.job", &self.spec.job, 63, "-.");
        problems.name("spec.jobVersion", &self.spec.job_version, 253, "-.");
        problems.name("spec.group", &self.spec.group, 63, "-");
        problems.name("spec.nodeName", &self.spec.node_name, 253, "-.");
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        fn binding(spec: &AllocationSpec) -> impl PartialEq {
            (&spec.job, &spec.group, spec.index, &spec.node_name, spec.resources)
        }
        let rule = "job, group, index, nodeName and resources cannot change";
        problems.require(binding(&self.spec) == binding(&old.spec), "spec", rule);
        problems.require(
            old.is_wanted() || !self.is_wanted(),
            "spec.desired",
            "cannot go back from Stop to Run",
        );
        let was = old.status.phase;
        let is = self.status.phase;
        problems.require(
            !was.is_finished() || was == is,
            "status.phase",
            format_args!("cannot change from {was:?}"),
        );
    }
}
