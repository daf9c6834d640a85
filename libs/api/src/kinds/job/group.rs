use std::time::Duration;

use super::*;
use crate::Resources;

fields! {
    /// Tasks that run together on one node, and how many instances of them to run.
    pub struct Group {
        /// Unique within the job.
        #[schemars(with = "String")]
        pub name: Text = Text::default(),
        /// How many instances to run. Default 1.
        pub count: u32 = 1,
        /// How many instances of a batch group run at once. Default: all.
        pub parallelism: Option<u32>,
        /// How long an instance of a batch group may run before it fails. Default: no limit.
        pub timeout: Option<Span>,
        pub constraints: Vec<Constraint>,
        pub affinities: Vec<Affinity>,
        pub spread: Vec<Spread>,
        pub tolerations: Vec<Toleration>,
        /// At most one instance on a node.
        pub distinct_nodes: bool,
        /// Never shares a node with these jobs.
        pub avoid: Vec<JobReference>,
        /// Stops an instance before its successor starts. Default: true with a local volume, if a host folder is
        /// mounted for writing, or if a Volume allows no second user on another node.
        pub exclusive: Option<bool>,
        pub update: UpdatePolicy,
        pub drain: DrainPolicy,
        pub restart: RestartPolicy,
        pub reschedule: ReschedulePolicy,
        pub disconnect: DisconnectPolicy,
        pub network: Network,
        pub ports: Vec<Port>,
        pub services: Vec<Service>,
        pub checks: Vec<Check>,
        pub volumes: Vec<GroupVolume>,
        pub tasks: Vec<Task> = Vec::new(),
        /// Stands for a field that a release adds, and that agents act on.
        #[schemars(extend("x-since" = V0_2))]
        pub specimen: String where feature = "specimens",
        /// Stands for one that only the control plane reads.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub specimen_note: String where feature = "specimens",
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
        let limit = self.attempts.or((job_type.is_batch()).then_some(1));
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
    /// Whether a replacement may start while the original might still run. Default true, but an exclusive group also
    /// needs `replaceExclusive`.
    pub replace: bool,
    /// Replaces an instance of an exclusive group too, though it may then run twice.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
    pub replace_exclusive: bool,
}

impl Default for DisconnectPolicy {
    fn default() -> Self {
        Self { lost_after: Span::default(), replace: true, replace_exclusive: false }
    }
}

impl Group {
    pub const MAX_TASKS: usize = 64;
    /// They are made in one transaction with their first allocation.
    pub const MAX_LOCAL_VOLUMES: usize = 8;

    /// What one instance needs. Tasks that run before or after the others can use their share.
    pub fn resources(&self) -> Resources {
        let sum = |runs: fn(Option<Lifecycle>) -> bool| -> Resources {
            let tasks = self.tasks.iter().filter(|task| runs(task.lifecycle));
            tasks.map(|task| Resources { cpu: task.resources.cpu, memory: task.resources.memory }).sum()
        };
        let stages = [
            sum(|stage| matches!(stage, Some(Lifecycle::Prestart | Lifecycle::Sidecar))),
            sum(|stage| matches!(stage, None | Some(Lifecycle::Sidecar | Lifecycle::Poststart))),
            sum(|stage| matches!(stage, Some(Lifecycle::Poststop | Lifecycle::Sidecar))),
        ];
        stages.into_iter().fold(Resources::default(), |most, stage| Resources {
            cpu: most.cpu.max(stage.cpu),
            memory: most.memory.max(stage.memory),
        })
    }

    pub fn main_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.lifecycle.is_none())
    }

    /// The scheduler also looks at the access modes of its Volumes.
    pub fn is_exclusive(&self) -> bool {
        let has_data = || self.local_volumes().next().is_some() || self.written_host_folders().next().is_some();
        self.exclusive.unwrap_or_else(has_data)
    }

    /// Whether an instance on a silent node must be known to have ended before another starts.
    pub fn never_runs_twice(&self) -> bool {
        let has_data =
            || self.local_volumes().next().is_some() || self.written_host_folders().any(|volume| !volume.disposable);
        !self.disconnect.replace || (!self.disconnect.replace_exclusive && self.exclusive.unwrap_or_else(has_data))
    }

    /// Whether a running instance can move from this to `other` without a restart.
    pub fn runs_like(&self, other: &Self) -> bool {
        let as_mounted = |volume: &GroupVolume| GroupVolume { shared: false, disposable: false, ..volume.clone() };
        let as_started = |task: &Task| {
            let mut task = Task { once: false, ..task.clone() };
            // The first release stored this signal where a job named none.
            task.stop.signal.get_or_insert(Signal::Sigterm);
            task.templates
                .iter_mut()
                .for_each(|template| template.on_change.action = Some(template.on_change.action()));
            task
        };
        (&self.network, &self.ports) == (&other.network, &other.ports)
            && self.volumes.iter().map(as_mounted).eq(other.volumes.iter().map(as_mounted))
            && (self.tasks == other.tasks || self.tasks.iter().map(as_started).eq(other.tasks.iter().map(as_started)))
    }

    /// Whether that move cannot break a service either, and so takes no rollout.
    pub fn serves_like(&self, other: &Self) -> bool {
        (&self.checks, &self.services, self.update.health_check)
            == (&other.checks, &other.services, other.update.health_check)
            && self.runs_like(other)
    }

    pub(crate) fn validate(&self, path: &str, problems: &mut Problems) {
        let tasks = format!("{path}.tasks");
        let fits = (1..=Self::MAX_TASKS).contains(&self.tasks.len());
        problems.require(fits, &tasks, format_args!("must have 1 to {} tasks", Self::MAX_TASKS));
        problems.names(&tasks, self.tasks.iter().map(|task| task.name.as_str()));
        for (index, task) in self.tasks.iter().enumerate() {
            task.validate(&format!("{tasks}[{index}]"), problems);
        }
        let has_main = self.tasks.is_empty() || self.main_tasks().next().is_some();
        problems.require(has_main, &tasks, "must have a task without a lifecycle");
        for part in [placement::validate, update::validate, network::validate, check::validate, mount::validate] {
            part(self, path, problems);
        }
        let Self { restart, reschedule, disconnect, .. } = self;
        problems.require(
            disconnect.replace || !disconnect.replace_exclusive,
            format_args!("{path}.disconnect.replaceExclusive"),
            "cannot be set with `replace: false`",
        );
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
