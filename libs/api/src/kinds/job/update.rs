//! The parts of a group that pace its planned disruptions.

use crate::Group;
use crate::kinds::prelude::*;

fields! {
    /// How running instances move to a new version.
    pub struct UpdatePolicy {
        /// How many instances take a change at once. Default 1.
        pub max_parallel: u32 = 1,
        /// No instance stops ahead of its successor if that would leave fewer healthy ones than this.
        pub min_available: u32,
        /// Instances that must be healthy with a change, and promoted, before any other takes it. For new tasks they
        /// are extra ones.
        pub canaries: u32,
        /// Promotes the canaries once all are healthy.
        pub auto_promote: bool,
        /// Goes back to the last good version if the rollout fails.
        pub auto_revert: bool,
        /// What makes an instance ready: `checks` (default) or merely `running`.
        pub health_check: HealthCheck = HealthCheck::Checks,
        /// How long an instance must stay ready to count as healthy. Default 1s.
        pub min_healthy_time: Span = Span::seconds(1),
        /// How long an instance has to become healthy. Default 5m.
        pub healthy_deadline: Span = Span::seconds(300),
        /// The rollout fails if no instance becomes healthy for this long. Default 10m.
        pub progress_deadline: Span = Span::seconds(600),
        /// A crash loop, or checks that keep failing, this soon after a rollout still fail it. Default 1m.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub probation: Option<Span>,
    }

    /// How instances leave draining nodes.
    pub struct DrainPolicy {
        /// How many instances move at once. Default 1.
        pub max_parallel: u32 = 1,
    }
}

impl UpdatePolicy {
    pub fn probation(&self) -> std::time::Duration {
        self.probation.unwrap_or(Span::seconds(60)).0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum HealthCheck {
    #[default]
    Checks,
    Running,
    /// Stands for a value that a release adds. It acts as `checks`.
    #[cfg(feature = "specimens")]
    #[schemars(extend("x-since" = V0_2))]
    Specimen,
}

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let Group { update, drain, .. } = group;
    problems.require(update.max_parallel > 0, format_args!("{path}.update.maxParallel"), "must be at least 1");
    problems.require(drain.max_parallel > 0, format_args!("{path}.drain.maxParallel"), "must be at least 1");
    let has_canaries = update.canaries > 0;
    problems.require(has_canaries || !update.auto_promote, format_args!("{path}.update.autoPromote"), "needs canaries");
    let rule = "cannot run beside the instances of an exclusive group";
    problems.require(!(has_canaries && group.is_exclusive()), format_args!("{path}.update.canaries"), rule);
    let rule = "cannot run beside instances that must not run twice (disconnect.replace is false)";
    problems.require(!has_canaries || group.disconnect.replace, format_args!("{path}.update.canaries"), rule);
    let field = format_args!("{path}.update.healthyDeadline");
    problems.require(update.healthy_deadline > update.min_healthy_time, field, "must be longer than minHealthyTime");
    let field = format_args!("{path}.update.progressDeadline");
    problems.require(update.progress_deadline > update.min_healthy_time, field, "must be longer than minHealthyTime");
}
