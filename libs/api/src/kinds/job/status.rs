//! How a job is doing, and the orders that steer it without changing its spec.

use crate::kinds::prelude::*;
use crate::{Finished, InputRollout, Launches, NodeName, Outcome, Probation, ResolvedImages, Rollout, Work};

fields! {
    /// What the scheduler last saw. The condition `Ready` gives the most pressing reason for a wait, and `Stalled`
    /// says that it will not end until someone acts.
    pub struct JobStatus {
        /// The `metadata.generation` that this status describes.
        pub observed_generation: u64 = 0,
        /// Allocations that are bound, wanted and not finished.
        pub placed: u32 = 0,
        /// Wanted allocations that run.
        pub running: u32 = 0,
        /// Instances of a batch job that succeeded.
        pub succeeded: u32,
        /// Instances that failed and will not be tried again.
        pub failed: u32,
        /// The job has got past `dependsOn`, which from then on holds up only new versions, until it is stopped.
        pub started: bool,
        pub controls: Controls,
        /// The `controls` that this status describes.
        pub observed_controls: Controls,
        /// Of a periodic job.
        pub launches: Option<Box<Launches>>,
        /// Of a launch that has not ended: since when no task of it but a sidecar has been running.
        #[schemars(extend("x-since" = V0_2))]
        pub idle_since: Option<Time>,
        pub groups: Vec<GroupStatus>,
        /// Batch work that has ended, and whose allocations are gone.
        #[schemars(extend("x-since" = V0_2))]
        pub finished: Vec<Finished>,
        pub conditions: Conditions,
    }

    /// Operators' orders, given through the `controls` subresource. The scheduler only reads them, and
    /// applying a manifest leaves them alone.
    ///
    /// History and undo need none: the history is the job's JobVersions, and an undo updates the job's `spec` to the
    /// `template` of one, by default that of `groups[].goodVersion` or else the one before.
    pub struct Controls {
        /// `rollout pause` sets this and `rollout resume` clears it. Meanwhile no further instance is updated or
        /// restarted, even by a later apply.
        pub paused: bool,
        /// `rollout promote` sets this to the job's generation. It promotes the canaries of that version or an earlier
        /// one, once all are healthy, and never those of a later one.
        pub promoted: u64,
        /// Likewise for changed secrets and config maps: the `groups[].inputs.change` that is promoted.
        #[schemars(extend("x-since" = V0_2))]
        pub promoted_inputs: u32,
        /// `rollout restart` and `run` add one. Instances from an earlier run are replaced: those of a service as in
        /// an update, those of a batch job at once, finished or not. It also tries a failed rollout again.
        pub run: u32,
    }

    pub struct GroupStatus {
        #[schemars(with = "String")]
        pub name: Text = Text::default(),
        /// The group's count, or for a job that runs on every node, the eligible nodes.
        pub desired: u32 = 0,
        /// Allocations that are bound, wanted and not finished. Canaries and successors take it above `desired`.
        pub placed: u32,
        /// Those that have proved healthy, and are ready now.
        pub healthy: u32,
        /// Those that run the present spec.
        pub updated: u32,
        /// Instances for which there is no room.
        pub unplaced: u32,
        /// Instances that keep crashing, whether or not they are up just now.
        #[schemars(extend("x-since" = V0_2))]
        pub crashing: u32,
        /// The generation that last became healthy throughout. Its JobVersion is kept.
        pub good_version: Option<u64>,
        /// While it lasts, an instance that turns unhealthy takes that back.
        #[schemars(extend("x-since" = V0_2))]
        pub probation: Option<Probation>,
        /// The latest rollout. A batch job has none.
        pub rollout: Option<Rollout>,
        /// That of the secrets and config maps, if the tasks of a service read any.
        #[schemars(extend("x-since" = V0_2))]
        pub inputs: Option<Box<InputRollout>>,
        /// What the tags of recent versions were resolved to, the latest last.
        #[schemars(extend("x-since" = V0_2))]
        pub images: Vec<ResolvedImages>,
        /// Each kind of thing that the group waits for, the most pressing first.
        pub waits: Vec<Wait>,
    }

    pub struct Wait {
        pub reason: WaitReason = WaitReason::Starting,
        /// A sentence, for people.
        pub message: String,
        /// The allocation that the message is about, if any.
        pub allocation: String,
    }
}

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum WaitReason {
    /// An instance has no reschedule attempts left.
    Failed,
    RolloutFailed,
    /// A job in `dependsOn` is not there yet.
    Dependency,
    /// No node can take an instance.
    Blocked,
    /// Room is being made for an instance.
    Preempting,
    Disconnected,
    Rescheduling,
    AwaitingPromotion,
    Paused,
    Restarting,
    Starting,
    Updating,
    /// An instance is to leave its node.
    Moving,
}

impl JobStatus {
    pub fn group(&self, name: &str) -> Option<&GroupStatus> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn is_crashing(&self) -> bool {
        self.groups.iter().any(|group| group.crashing > 0)
    }

    /// Whether the scheduler needs the JobVersion of this generation.
    pub fn needs_version(&self, generation: u64) -> bool {
        let of_group = |group: &GroupStatus| {
            let needed = [
                group.good_version,
                group.rollout.as_ref().map(|rollout| rollout.version),
                group.probation.as_ref().and_then(|probation| probation.earlier_version),
                group.inputs.as_ref().map(|inputs| inputs.failed_version),
            ];
            needed.contains(&Some(generation)) || group.images.iter().any(|images| images.version == generation)
        };
        self.groups.iter().any(of_group) || self.finished.iter().any(|finished| finished.version == generation)
    }

    /// `version` is the generation that the slot ran.
    pub fn note_finished(&mut self, work: &Work, node: Option<&NodeName>, version: u64, outcome: Outcome) {
        let new = Finished {
            group: work.group.clone(),
            version,
            run: work.run,
            outcome,
            ..Finished::default()
        };
        let is_alike = |one: &Finished| {
            (&one.group, one.version, one.run, one.outcome) == (&work.group, version, work.run, outcome)
        };
        let position = self.finished.iter().position(is_alike).unwrap_or(self.finished.len());
        if position == self.finished.len() {
            self.finished.push(new);
        }
        match node {
            None => self.finished[position].add_index(work.index),
            Some(node) => self.finished[position].add_node(node),
        }
    }
}
