//! What follows when a task fails, or its node falls silent.

use std::time::Duration;

use crate::JobType;
use crate::kinds::prelude::*;

/// How a task that ends is started again on the same node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct RestartPolicy {
    /// Restarts allowed within `interval`. Default 2; at most 10,000.
    pub attempts: u32,
    /// The time in which `attempts` count. It begins with a failure. Default 30m; at least 1s.
    pub interval: Span,
    /// The wait before a restart, which is never shorter than 100ms. Default 1s.
    pub delay: Span,
    /// When the attempts are used up: `reschedule` (default) fails the allocation; `wait` waits out the interval.
    pub on_exhausted: OnExhausted,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            attempts: 2,
            interval: Span::seconds(1800),
            delay: Span::seconds(1),
            on_exhausted: OnExhausted::Reschedule,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnExhausted {
    /// Fails the allocation, so that it is replaced.
    #[default]
    Reschedule,
    /// Waits out the interval, and restarts the task on the same node.
    Wait,
}

/// How a failed allocation is replaced, on another node if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct ReschedulePolicy {
    /// Replacements allowed for failures in a row. Default: no limit for a service, 1 for a batch job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The wait before the first replacement; it doubles for each further one. Default 5s; at least 1s.
    pub delay: Span,
    /// The longest wait, and at least `delay`. Default 5m, or `delay` if that is longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delay: Option<Span>,
}

impl Default for ReschedulePolicy {
    fn default() -> Self {
        Self {
            attempts: None,
            delay: Span::seconds(5),
            max_delay: None,
        }
    }
}

impl ReschedulePolicy {
    /// The wait before a replacement, after this many earlier ones. None when the attempts are used up.
    pub fn delay_after(&self, earlier_attempts: u32, job_type: JobType) -> Option<Duration> {
        let limit = self.attempts.or((job_type.is_batch()).then_some(1));
        let longest = self.max_delay.unwrap_or(self.delay.max(Span::seconds(300))).0;
        let doubled = self.delay.0.saturating_mul(2_u32.saturating_pow(earlier_attempts));
        limit
            .is_none_or(|limit| earlier_attempts < limit)
            .then_some(doubled.min(longest))
    }
}

/// What happens to an allocation whose node falls silent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct DisconnectPolicy {
    /// How long it stays Unknown before it is Lost. Default 0s.
    pub lost_after: Span,
    /// Whether a replacement may start while the original might still run. Default true, but an exclusive group also
    /// needs `replaceExclusive`.
    pub replace: bool,
    /// Replaces an instance of an exclusive group too, though it may then run twice. Default false.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
    pub replace_exclusive: bool,
}

impl Default for DisconnectPolicy {
    fn default() -> Self {
        Self {
            lost_after: Span::default(),
            replace: true,
            replace_exclusive: false,
        }
    }
}
