//! Whether an allocation is ready, and the verdict on its start. No I/O.

use std::collections::BTreeSet;

use orch_api::{Check, Group, Health, HealthCheck, Time, UpdatePolicy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HealthRecord {
    pub verdict: Health,
    /// The checks whose last result was good.
    pub passing: BTreeSet<String>,
    /// What `healthyDeadline` counts from. Neither time is stored: nobody watches a start while the agent is away.
    #[serde(skip)]
    began: Time,
    #[serde(skip)]
    ready_since: Option<Time>,
}

impl HealthRecord {
    pub(super) fn begin(&mut self, now: Time) {
        (self.verdict, self.began, self.ready_since) = (Health::Starting, now, None);
    }

    /// After the agent's restart. A start is not to blame for the time in which it could not be judged.
    pub(super) fn resume(&mut self, now: Time) {
        self.began = now;
    }

    /// Returns when the verdict will change if `ready` does not.
    pub(super) fn observe(&mut self, ready: bool, policy: &UpdatePolicy, now: Time) -> Option<Time> {
        // A clock that was set back must not prolong either wait.
        self.began = self.began.min(now);
        self.ready_since = ready.then(|| self.ready_since.map_or(now, |since| since.min(now)));
        let healthy_at = self.ready_since.map(|since| since + policy.min_healthy_time.0);
        let deadline = self.began + policy.healthy_deadline.0;
        if self.verdict == Health::Healthy || healthy_at.is_some_and(|at| at <= now) {
            self.verdict = Health::Healthy;
            None
        } else if self.verdict == Health::Unhealthy || deadline <= now {
            self.verdict = Health::Unhealthy;
            healthy_at
        } else {
            Some(healthy_at.map_or(deadline, |at| at.min(deadline)))
        }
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
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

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

    fn passing(names: &[&str]) -> HealthRecord {
        HealthRecord { passing: names.iter().map(ToString::to_string).collect(), ..HealthRecord::default() }
    }

    #[test]
    fn a_start_at_100_must_be_ready_for_10_within_60() {
        let (min_healthy_time, healthy_deadline) = (Span::seconds(10), Span::seconds(60));
        let policy = UpdatePolicy { min_healthy_time, healthy_deadline, ..UpdatePolicy::default() };
        #[rustfmt::skip]
        let cases: [(_, &[(u64, bool)], _, _); 9] = [
            ("not ready yet",          &[(101, false)],                           Starting,  Some(160)),
            ("one second short",       &[(101, true), (110, true)],               Starting,  Some(111)),
            ("long enough",            &[(101, true), (111, true)],               Healthy,   None),
            ("a break",                &[(101, true), (105, false), (111, true)], Starting,  Some(121)),
            ("the verdict stands",     &[(101, true), (111, true), (999, false)], Healthy,   None),
            ("at the deadline",        &[(160, false)],                           Unhealthy, None),
            ("ready too late",         &[(155, true), (160, true)],               Unhealthy, Some(165)),
            ("healthy after all",      &[(160, false), (170, true), (180, true)], Healthy,   None),
            ("the clock was set back", &[(101, true), (20, true)],                Starting,  Some(30)),
        ];
        for (case, observations, verdict, next) in cases {
            let mut health = HealthRecord::default();
            health.begin(at(100));
            let nexts: Vec<_> = observations.iter().map(|(now, is)| health.observe(*is, &policy, at(*now))).collect();
            assert_eq!((health.verdict, nexts[nexts.len() - 1]), (verdict, next.map(at)), "{case}");
        }
    }

    #[test]
    fn a_verdict_is_stored_and_the_agents_absence_does_not_count() {
        for verdict in [Starting, Healthy, Unhealthy] {
            let stored = serde_json::to_value(HealthRecord { verdict, ..passing(&["page"]) }).unwrap();
            let mut health: HealthRecord = serde_json::from_value(stored).unwrap();
            health.resume(at(9999));
            health.observe(true, &UpdatePolicy::default(), at(9999));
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
