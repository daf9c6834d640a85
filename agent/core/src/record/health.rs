//! Whether an allocation is ready, and the verdict on its start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Check, Group, Health, HealthCheck, Protocol, Time, UpdatePolicy, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long checks may fail soon after it has turned healthy, at least.
const SHORTEST_LAPSE: Duration = Duration::from_secs(8);
const LONGEST_RELOAD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthRecord {
    pub verdict: Health,
    /// The checks whose last result was good.
    pub passing: BTreeSet<String>,
    /// The services that a new version has given another port, each with the port that it is found at until that answers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub moved: BTreeMap<String, String>,
    /// What `healthyDeadline` counts from. Neither time is stored: nobody watches a start while the agent is away.
    #[serde(skip)]
    pub(super) began: Time,
    #[serde(skip)]
    pub(super) ready_since: Option<Time>,
    /// How long it must be ready after this update, if that is longer than `minHealthyTime`.
    #[serde(skip)]
    pub(super) reload_time: Duration,
    #[serde(skip)]
    pub(super) healthy_since: Option<Time>,
    /// Since when a start has waited while the cluster did not answer.
    #[serde(skip)]
    pub(super) cut_off_since: Option<Time>,
    /// When it loses its verdict, unless it is ready again by then.
    #[serde(skip)]
    pub(super) relapses_at: Option<Time>,
}

/// How the allocation is just now.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    /// Its lasting tasks run.
    pub is_up: bool,
    /// It is ready, and nothing else speaks against it.
    pub is_well: bool,
    /// Its checks have passed once more since [`HealthRecord::has_min_healthy_time`].
    pub is_confirmed: bool,
}

impl HealthRecord {
    pub(crate) fn begin(&mut self, now: Time) {
        self.verdict = Health::Starting;
        self.began = now;
        self.cut_off_since = None;
        self.ready_since = None;
        self.reload_time = Duration::ZERO;
    }

    /// A task serves on while it reloads, so checks that pass at once say nothing of what it has been given.
    pub(crate) fn reloaded(&mut self, group: &Group) {
        let longest = group
            .checks
            .iter()
            .map(|check| check.interval.0)
            .max()
            .unwrap_or_default();
        self.reload_time = longest.min(LONGEST_RELOAD).min(group.update.healthy_deadline.0 / 2);
    }

    /// After the agent's restart. A start is not to blame for the time in which it could not be judged.
    pub(crate) fn resume(&mut self, now: Time) {
        self.began = now;
    }

    /// Leaves the time since the last call out of the deadline, if it was cut off then.
    pub(crate) fn note_contact(&mut self, is_cut_off: bool, now: Time) {
        if let Some(since) = std::mem::replace(&mut self.cut_off_since, is_cut_off.then_some(now)) {
            self.began = self.began + now.since(since);
        }
    }

    pub(crate) fn times(&mut self) -> impl Iterator<Item = &mut Time> {
        [
            &mut self.ready_since,
            &mut self.healthy_since,
            &mut self.relapses_at,
            &mut self.cut_off_since,
        ]
        .into_iter()
        .flatten()
        .chain([&mut self.began])
    }

    /// A verdict that was earned is lost. One that is still to come just does not come.
    pub(crate) fn relapse(&mut self) {
        if self.verdict == Health::Healthy {
            self.verdict = Health::Unhealthy;
        }
    }

    /// Whether it has been ready for long enough to be healthy, once that is confirmed.
    pub(crate) fn has_min_healthy_time(&self, policy: &UpdatePolicy, now: Time) -> bool {
        self.verdict != Health::Healthy && self.ready_since.unwrap_or(now) + self.time_to_prove(policy) <= now
    }

    fn time_to_prove(&self, policy: &UpdatePolicy) -> Duration {
        policy.min_healthy_time.0.max(self.reload_time)
    }

    /// Returns when the verdict may change if the condition do not.
    pub(crate) fn observe(&mut self, condition: Condition, group: &Group, now: Time) -> Option<Time> {
        let policy = &group.update;
        // A clock that was set back must not prolong any wait.
        self.began = self.began.min(now);
        self.ready_since = condition
            .is_well
            .then(|| self.ready_since.map_or(now, |since| since.min(now)));
        if condition.is_well && condition.is_confirmed && self.has_min_healthy_time(policy, now) {
            self.verdict = Health::Healthy;
            self.healthy_since = Some(now);
        }
        let is_on_probation = self
            .healthy_since
            .is_some_and(|since| now.since(since) < policy.probation());
        // One failed probe is no verdict, so the next must have had its time.
        let next_results = self
            .failing(group)
            .map(|check| check.interval.0 + check.timeout.0 + Duration::from_secs(1));
        let lapse = next_results.fold(SHORTEST_LAPSE, Duration::max);
        let patience = policy.healthy_deadline.0.min(if condition.is_up && is_on_probation {
            lapse
        } else {
            Duration::MAX
        });
        let is_lapsed = self.verdict == Health::Healthy && !condition.is_well;
        self.relapses_at = is_lapsed.then(|| {
            self.relapses_at
                .unwrap_or(now + patience)
                .min(now + policy.healthy_deadline.0)
        });
        let deadline = self.began + policy.healthy_deadline.0;
        let deadline = if self.verdict == Health::Starting {
            Some(deadline)
        } else {
            self.relapses_at
        };
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.verdict = Health::Unhealthy;
        }
        let healthy_at = match self.verdict {
            Health::Healthy => None,
            _ => self.ready_since.map(|since| since + self.time_to_prove(policy)),
        };
        [healthy_at, deadline]
            .into_iter()
            .flatten()
            .filter(|at| *at > now)
            .min()
    }

    /// Whether the checks allow a running allocation to be ready.
    pub(crate) fn allows_ready(&self, group: &Group) -> bool {
        group.update.health_check == HealthCheck::Running || self.failing(group).next().is_none()
    }

    /// Whether the checks allow a service of a running allocation to be found.
    pub(crate) fn allows_service(&self, group: &Group, service: &str) -> bool {
        self.failing(group)
            .all(|check| !check.service.is_empty() && check.service != service)
    }

    pub(crate) fn failing<'a>(&self, group: &'a Group) -> impl Iterator<Item = &'a Check> {
        group.checks.iter().filter(|check| !self.passing.contains(&check.name))
    }

    /// Takes the checks of a new version. A new check passes until its first result if all the old ones did, or adding
    /// one would take every instance out of discovery at the same moment.
    pub(crate) fn carry_over(&mut self, old: &Group, new: &Group, is_up: bool) {
        let is_well = is_up && self.failing(old).next().is_none();
        let names = new.checks.iter().map(|check| &check.name);
        self.passing = names
            .filter(|name| is_well || self.passing.contains(*name))
            .cloned()
            .collect();
        let earlier = std::mem::take(&mut self.moved);
        let is_tcp = |name: &str| {
            let port = new.ports.iter().find(|port| port.name == name);
            port.is_some_and(|port| port.protocols.is_empty() || port.protocols.contains(&Protocol::Tcp))
        };
        if !is_up || new.update.health_check == HealthCheck::Running {
            return;
        }
        for service in &new.services {
            let mut namesakes = old.services.iter().filter(|old| old.name == service.name);
            let had = namesakes
                .clone()
                .find(|old| old.port == service.port)
                .or(namesakes.next());
            let proven = earlier.get(&service.name).or(had.map(|old| &old.port));
            let proven = proven.filter(|port| **port != service.port && is_tcp(port) && is_tcp(&service.port));
            self.moved
                .extend(proven.map(|port| (service.name.clone(), port.clone())));
        }
    }
}
