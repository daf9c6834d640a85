use std::time::Duration;

use super::prelude::*;
use crate::{JobType, Resources, Task};

/// Tasks that run together on one node, and how many instances of them to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Group {
    /// Unique within the job.
    #[schemars(with = "String")]
    pub name: Text,
    /// How many instances to run. Default 1.
    pub count: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub restart: RestartPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub reschedule: ReschedulePolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub disconnect: DisconnectPolicy,
    pub tasks: Vec<Task>,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            name: Text::default(),
            count: 1,
            restart: RestartPolicy::default(),
            reschedule: ReschedulePolicy::default(),
            disconnect: DisconnectPolicy::default(),
            tasks: Vec::new(),
        }
    }
}

/// How a task that ends is started again on the same node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct RestartPolicy {
    /// Restarts allowed within `interval`. Default 2.
    pub attempts: u32,
    /// Default 30m.
    pub interval: Span,
    /// The wait before a restart. Default 1s.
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
    #[default]
    Reschedule,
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
    /// The wait before the first replacement; it doubles for each further one. Default 5s.
    pub delay: Span,
    /// The longest wait. Default 5m, or `delay` if that is longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delay: Option<Span>,
}

impl Default for ReschedulePolicy {
    fn default() -> Self {
        Self { attempts: None, delay: Span::seconds(5), max_delay: None }
    }
}

impl ReschedulePolicy {
    /// The wait before a replacement, after this many earlier ones. None when the attempts are used up.
    pub fn delay_after(&self, earlier_attempts: u32, job_type: JobType) -> Option<Duration> {
        let limit = self.attempts.or((job_type == JobType::Batch).then_some(1));
        let longest = self.max_delay.unwrap_or(self.delay.max(Span::seconds(300))).0;
        let doubled = self.delay.0.saturating_mul(2_u32.saturating_pow(earlier_attempts));
        limit.is_none_or(|limit| earlier_attempts < limit).then_some(doubled.min(longest))
    }
}

/// What happens to an allocation whose node falls silent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct DisconnectPolicy {
    /// How long it stays Unknown before it is Lost. Default 0s.
    pub lost_after: Span,
    /// Whether a replacement may start while the original might still run. Default true.
    pub replace: bool,
}

impl Default for DisconnectPolicy {
    fn default() -> Self {
        Self { lost_after: Span::default(), replace: true }
    }
}

impl Group {
    pub const MAX_TASKS: usize = 64;

    /// What one instance needs.
    pub fn resources(&self) -> Resources {
        self.tasks.iter().map(|task| Resources { cpu: task.resources.cpu, memory: task.resources.memory }).sum()
    }

    pub(crate) fn validate(&self, path: &str, problems: &mut Problems) {
        let tasks = format!("{path}.tasks");
        let fits = (1..=Self::MAX_TASKS).contains(&self.tasks.len());
        problems.require(fits, &tasks, format_args!("must have 1 to {} tasks", Self::MAX_TASKS));
        problems.names(&tasks, self.tasks.iter().map(|task| task.name.as_str()));
        for (index, task) in self.tasks.iter().enumerate() {
            task.validate(&format!("{tasks}[{index}]"), problems);
        }
        let Self { restart, reschedule, .. } = self;
        problems.require(
            restart.interval >= Span::seconds(1),
            format_args!("{path}.restart.interval"),
            "must be at least 1s",
        );
        problems.require(restart.attempts <= 10_000, format_args!("{path}.restart.attempts"), "must be at most 10000");
        problems.require(
            reschedule.delay >= Span::seconds(1),
            format_args!("{path}.reschedule.delay"),
            "must be at least 1s",
        );
        let ordered = reschedule.max_delay.is_none_or(|longest| longest >= reschedule.delay);
        let rule = format_args!("must be at least the delay of {}", reschedule.delay);
        problems.require(ordered, format_args!("{path}.reschedule.maxDelay"), rule);
    }
}
