//! Whether an allocation is ready, and the verdict on its start. No I/O.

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
pub(crate) struct HealthRecord {
    pub verdict: Health,
    /// The checks whose last result was good.
    pub passing: BTreeSet<String>,
    /// The services that a new version has given another port, each with the port that it is found at until that answers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub moved: BTreeMap<String, String>,
    /// What `healthyDeadline` counts from. Neither time is stored: nobody watches a start while the agent is away.
    #[serde(skip)]
    began: Time,
    #[serde(skip)]
    ready_since: Option<Time>,
    /// How long it must be ready in this turn, if that is longer than `minHealthyTime`.
    #[serde(skip)]
    trial: Duration,
    #[serde(skip)]
    healthy_since: Option<Time>,
    /// When it loses its verdict, unless it is ready again by then.
    #[serde(skip)]
    relapses_at: Option<Time>,
}

/// How the allocation is just now.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    /// Its lasting tasks run.
    pub is_up: bool,
    /// It is ready, and nothing else speaks against it.
    pub is_well: bool,
    /// Its checks have passed once more since [`HealthRecord::is_ripe`].
    pub is_confirmed: bool,
}

impl HealthRecord {
    pub(super) fn begin(&mut self, now: Time) {
        (self.verdict, self.began, self.ready_since, self.trial) = (Health::Starting, now, None, Duration::ZERO);
    }

    /// A task serves on while it reloads, so checks that pass at once say nothing of what it has been given.
    pub(super) fn reloaded(&mut self, group: &Group) {
        let longest = group.checks.iter().map(|check| check.interval.0).max().unwrap_or_default();
        self.trial = longest.min(LONGEST_RELOAD).min(group.update.healthy_deadline.0 / 2);
    }

    /// After the agent's restart. A start is not to blame for the time in which it could not be judged.
    pub(super) fn resume(&mut self, now: Time) {
        self.began = now;
    }

    pub(super) fn times(&mut self) -> impl Iterator<Item = &mut Time> {
        [&mut self.ready_since, &mut self.healthy_since, &mut self.relapses_at]
            .into_iter()
            .flatten()
            .chain([&mut self.began])
    }

    /// A verdict that was earned is lost. One that is still to come just does not come.
    pub(super) fn relapse(&mut self) {
        if self.verdict == Health::Healthy {
            self.verdict = Health::Unhealthy;
        }
    }

    /// Whether it has been ready for long enough to be healthy, once that is confirmed.
    pub(super) fn is_ripe(&self, policy: &UpdatePolicy, now: Time) -> bool {
        self.verdict != Health::Healthy && self.ready_since.unwrap_or(now) + self.time_to_prove(policy) <= now
    }

    fn time_to_prove(&self, policy: &UpdatePolicy) -> Duration {
        policy.min_healthy_time.0.max(self.trial)
    }

    /// Returns when the verdict may change if the signs do not.
    pub(super) fn observe(&mut self, signs: Signs, group: &Group, now: Time) -> Option<Time> {
        let policy = &group.update;
        // A clock that was set back must not prolong any wait.
        self.began = self.began.min(now);
        self.ready_since = signs.is_well.then(|| self.ready_since.map_or(now, |since| since.min(now)));
        if signs.is_well && signs.is_confirmed && self.is_ripe(policy, now) {
            (self.verdict, self.healthy_since) = (Health::Healthy, Some(now));
        }
        let is_on_probation = self.healthy_since.is_some_and(|since| now.since(since) < policy.probation());
        // One failed probe is no verdict, so the next must have had its time.
        let next_results = self.failing(group).map(|check| check.interval.0 + check.timeout.0 + Duration::from_secs(1));
        let lapse = next_results.fold(SHORTEST_LAPSE, Duration::max);
        let patience =
            policy.healthy_deadline.0.min(if signs.is_up && is_on_probation { lapse } else { Duration::MAX });
        let is_lapsed = self.verdict == Health::Healthy && !signs.is_well;
        self.relapses_at =
            is_lapsed.then(|| self.relapses_at.unwrap_or(now + patience).min(now + policy.healthy_deadline.0));
        let deadline = self.began + policy.healthy_deadline.0;
        let deadline = if self.verdict == Health::Starting { Some(deadline) } else { self.relapses_at };
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.verdict = Health::Unhealthy;
        }
        let ripe_at = self.ready_since.filter(|_| self.verdict != Health::Healthy);
        let ripe_at = ripe_at.map(|since| since + self.time_to_prove(policy));
        [ripe_at, deadline].into_iter().flatten().filter(|at| *at > now).min()
    }

    /// Whether the checks allow a running allocation to be ready.
    pub(super) fn allows_ready(&self, group: &Group) -> bool {
        group.update.health_check == HealthCheck::Running || self.failing(group).next().is_none()
    }

    /// Whether the checks allow a service of a running allocation to be found.
    pub(super) fn allows_service(&self, group: &Group, service: &str) -> bool {
        self.failing(group).all(|check| !check.service.is_empty() && check.service != service)
    }

    pub(super) fn failing<'a>(&self, group: &'a Group) -> impl Iterator<Item = &'a Check> {
        group.checks.iter().filter(|check| !self.passing.contains(&check.name))
    }

    /// Takes the checks of a new version. A new check passes until its first result if all the old ones did, or adding
    /// one would take every instance out of discovery at the same moment.
    pub(super) fn carry_over(&mut self, old: &Group, new: &Group, is_up: bool) {
        let is_well = is_up && self.failing(old).next().is_none();
        let names = new.checks.iter().map(|check| &check.name);
        self.passing = names.filter(|name| is_well || self.passing.contains(*name)).cloned().collect();
        let earlier = std::mem::take(&mut self.moved);
        let is_tcp = |name: &str| {
            let port = new.ports.iter().find(|port| port.name == name);
            port.is_some_and(|port| port.protocols.is_empty() || port.protocols.contains(&Protocol::Tcp))
        };
        for service in new.services.iter().filter(|_| is_up && new.update.health_check != HealthCheck::Running) {
            let mut namesakes = old.services.iter().filter(|old| old.name == service.name);
            let had = namesakes.clone().find(|old| old.port == service.port).or(namesakes.next());
            let proven = earlier.get(&service.name).or(had.map(|old| &old.port));
            let proven = proven.filter(|port| **port != service.port && is_tcp(port) && is_tcp(&service.port));
            self.moved.extend(proven.map(|port| (service.name.clone(), port.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::Health::{Healthy, Starting, Unhealthy};
    use orch_api::Span;
    use serde_json::json;

    use super::*;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn group(checks: serde_json::Value) -> Group {
        serde_json::from_value(json!({"checks": checks})).unwrap()
    }

    fn signs(is_well: bool) -> Signs {
        Signs { is_up: true, is_well, is_confirmed: true }
    }

    #[test]
    fn a_reload_must_outlast_a_round_of_checks_and_then_be_confirmed() {
        let (mut health, group) = (HealthRecord::default(), group(json!([{"interval": "3s"}])));
        health.reloaded(&group);
        for (now, is_confirmed, verdict) in
            [(0, true, Starting), (2, true, Starting), (3, false, Starting), (3, true, Healthy)]
        {
            health.observe(Signs { is_confirmed, ..signs(true) }, &group, at(now));
            assert_eq!(health.verdict, verdict, "{now}");
        }
    }

    fn passing(names: &[&str]) -> HealthRecord {
        HealthRecord { passing: names.iter().map(ToString::to_string).collect(), ..HealthRecord::default() }
    }

    #[test]
    fn a_start_at_100_must_be_ready_for_10_within_60() {
        let (min_healthy_time, healthy_deadline) = (Span::seconds(10), Span::seconds(60));
        let update = UpdatePolicy { min_healthy_time, healthy_deadline, ..UpdatePolicy::default() };
        let group = Group { update, ..Group::default() };
        #[rustfmt::skip]
        let cases: [(_, &[(u64, bool)], _, _); 12] = [
            ("not ready yet",          &[(101, false)],                           Starting,  Some(160)),
            ("one second short",       &[(101, true), (110, true)],               Starting,  Some(111)),
            ("long enough",            &[(101, true), (111, true)],               Healthy,   None),
            ("a break",                &[(101, true), (105, false), (111, true)], Starting,  Some(121)),
            ("a late lapse",           &[(101, true), (111, true), (999, false)], Healthy,   Some(1059)),
            ("an early one",           &[(101, true), (111, true), (170, false)], Healthy,   Some(178)),
            ("which lasts",            &[(101, true), (111, true), (170, false), (178, false)], Unhealthy, None),
            ("or does not",            &[(101, true), (111, true), (170, false), (177, true)],  Healthy,   None),
            ("at the deadline",        &[(160, false)],                           Unhealthy, None),
            ("ready too late",         &[(155, true), (160, true)],               Unhealthy, Some(165)),
            ("healthy after all",      &[(160, false), (170, true), (180, true)], Healthy,   None),
            ("the clock was set back", &[(101, true), (20, true)],                Starting,  Some(30)),
        ];
        for (case, observations, verdict, next) in cases {
            let mut health = HealthRecord::default();
            health.begin(at(100));
            let nexts: Vec<_> =
                observations.iter().map(|(now, is)| health.observe(signs(*is), &group, at(*now))).collect();
            assert_eq!((health.verdict, nexts[nexts.len() - 1]), (verdict, next.map(at)), "{case}");
        }
    }

    #[test]
    fn one_failed_probe_is_no_relapse_however_slow_the_check() {
        let (mut health, group) = (HealthRecord::default(), group(json!([{"interval": "20s", "timeout": "5s"}])));
        for (now, is_well, verdict) in [
            (0, true, None),
            (10, true, Some(Healthy)),
            (20, false, None),
            (45, false, Some(Healthy)),
            (46, false, Some(Unhealthy)),
        ] {
            health.observe(signs(is_well), &group, at(now));
            assert!(verdict.is_none_or(|verdict| verdict == health.verdict), "{now}");
        }
    }

    #[test]
    fn a_verdict_is_stored_and_the_agents_absence_does_not_count() {
        for verdict in [Starting, Healthy, Unhealthy] {
            let stored = serde_json::to_value(HealthRecord { verdict, ..passing(&["page"]) }).unwrap();
            let mut health: HealthRecord = serde_json::from_value(stored).unwrap();
            health.resume(at(9999));
            health.observe(signs(true), &Group::default(), at(9999));
            assert_eq!((health.verdict, health.passing.len()), (verdict, 1));
        }
    }

    #[test]
    fn a_check_speaks_for_its_service_or_for_all() {
        let mut group = group(json!([{"name": "whole"}, {"name": "part", "service": "web"}]));
        let cases: [(&[&str], _); 3] =
            [(&["whole", "part"], [true; 3]), (&["whole"], [false, false, true]), (&["part"], [false; 3])];
        for (names, ready_web_admin) in cases {
            let health = passing(names);
            let [web, admin] = ["web", "admin"].map(|service| health.allows_service(&group, service));
            assert_eq!([health.allows_ready(&group), web, admin], ready_web_admin, "{names:?}");
        }
        group.update.health_check = HealthCheck::Running;
        assert!(passing(&[]).allows_ready(&group) && !passing(&[]).allows_service(&group, "web"));
    }

    #[test]
    fn a_new_check_takes_no_healthy_instance_out_of_discovery() {
        let (old, new) = (group(json!([{"name": "old"}])), group(json!([{"name": "new"}])));
        let cases: [(&[&str], _, &[&str]); 3] = [(&["old"], true, &["new"]), (&[], true, &[]), (&["old"], false, &[])];
        for (before, is_up, after) in cases {
            let mut health = passing(before);
            health.carry_over(&old, &new, is_up);
            assert_eq!(health, passing(after));
        }
    }
}
