//! The parts of a group that pace its planned disruptions.

use crate::kinds::prelude::*;

fields! {
    /// How running instances move to a new version.
    pub struct UpdatePolicy {
        /// How many instances take a change at once. Default 1; at least 1.
        pub max_parallel: u32 = 1,
        /// No instance stops ahead of its successor if that would leave fewer healthy ones than this. Default 0.
        pub min_available: u32,
        /// Instances that must be healthy with a change, and promoted, before any other takes it. For new tasks they
        /// are extra ones. Default 0.
        pub canaries: u32,
        /// The percentage of a route's requests that the canaries get, 1 to 99. Default: as many as any instance.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub canary_share: Option<u8>,
        /// Promotes the canaries once all are healthy. Default false.
        pub auto_promote: bool,
        /// Goes back to the last good version if the rollout fails. Default false.
        pub auto_revert: bool,
        /// What makes an instance ready: `checks` (default) or merely `running`.
        pub health_check: HealthCheck = HealthCheck::Checks,
        /// How long an instance must stay ready to count as healthy. Default 1s.
        pub min_healthy_time: Span = Span::seconds(1),
        /// How long an instance has to become healthy. Default 5m; longer than `minHealthyTime`.
        pub healthy_deadline: Span = Span::seconds(300),
        /// The rollout fails if no instance becomes healthy for this long. Default 10m; longer than `minHealthyTime`.
        pub progress_deadline: Span = Span::seconds(600),
        /// A crash loop, or checks that keep failing, this soon after a rollout still fail it. Default 1m.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub probation: Option<Span>,
    }

    /// How instances leave draining nodes.
    pub struct DrainPolicy {
        /// How many instances move at once. Default 1; at least 1.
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
    /// Its main tasks and sidecars run, and every check passes.
    #[default]
    Checks,
    /// They run, whatever the checks say.
    Running,
    /// Stands for a value that a release adds. It acts as `checks`.
    #[cfg(feature = "specimens")]
    #[schemars(extend("x-since" = V0_2))]
    Specimen,
}
