//! How far a group has come with a new version or with changed inputs.

use crate::Input;
use crate::kinds::prelude::*;

fields! {
    /// The time after a rollout in which its version can still fail.
    pub struct Probation {
        /// What `update.probation` counts from.
        pub since: Time = Time::default(),
        /// The good version before it. Its JobVersion is kept.
        pub earlier_version: Option<u64>,
    }

    pub struct ResolvedImages {
        /// A generation with these tasks. Its JobVersion is kept.
        pub version: u64 = 0,
        /// The `controls.run` in which they were resolved.
        pub run: u32,
        /// Each is an image as the job writes it, `@`, and its digest.
        pub references: Vec<String>,
        /// They have been healthy throughout.
        pub good: bool,
    }

    /// The move of one group to changed secrets and config maps, which its instances take in turns as they run.
    pub struct InputRollout {
        /// Rises with each change, and each new try.
        pub change: u32,
        /// Those that this status describes.
        pub revisions: Vec<Input>,
        /// The names of those that have changed since the group was last healthy throughout.
        pub unproven: Vec<String>,
        /// Never `Reverted`, as earlier values are not kept.
        pub state: RolloutState = RolloutState::Complete,
        /// How many instances take the change ahead of its promotion.
        pub canaries: u32,
        /// What `update.probation` counts from.
        pub completed_at: Option<Time>,
        /// The generation and the `controls.run` in which it failed. That JobVersion is kept.
        pub failed_version: u64,
        pub failed_run: u32,
        /// Why it failed.
        pub message: String,
        /// The allocation that made it fail, whose logs may say more.
        pub failed_allocation: String,
    }

    /// The move of one group to new tasks, checks or services. The first start of a group counts as one.
    pub struct Rollout {
        /// The generation that it moves to. Its JobVersion is kept.
        pub version: u64 = 0,
        /// The `controls.run` that it moves to.
        pub run: u32,
        pub state: RolloutState = RolloutState::Progressing,
        /// How many canaries have yet to be promoted.
        pub canaries: u32,
        /// The most new instances that have been healthy at once.
        pub healthy: u32,
        /// What `progressDeadline` counts from. Absent while the rollout waits for a person.
        pub progress_at: Option<Time>,
        /// When a changed input gave it another try, after it had failed.
        #[schemars(extend("x-since" = V0_2))]
        pub retried_at: Option<Time>,
        /// Why it failed.
        pub message: String,
        /// The allocation that made it fail, whose logs may say more.
        pub failed_allocation: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutState {
    Progressing,
    /// Every canary is healthy.
    AwaitingPromotion,
    Paused,
    Complete,
    /// It goes no further. New instances that are healthy stay, unless they are canaries.
    Failed,
    /// It failed, and the group goes back to `goodVersion`. The job's spec stays as it was applied.
    Reverted,
}
