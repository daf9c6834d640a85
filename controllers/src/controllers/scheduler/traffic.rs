//! Asks how the requests to canaries fare, for as long as a job's plans want to know.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::ObjectKey;
use orch_api::wire::ingress::Overview;
use orch_scheduling::{Trial, Trials};

use crate::controller::Decision;
use crate::errand::Errand;

const ASK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Traffic {
    jobs: BTreeMap<ObjectKey, Watched>,
}

#[derive(Default)]
struct Watched {
    trials: Trials,
    ask_at: Duration,
}

impl Traffic {
    pub(super) fn of(&self, job: &ObjectKey) -> Option<&Trials> {
        self.jobs.get(job).map(|watched| &watched.trials)
    }

    pub(super) fn hear(&mut self, job: &ObjectKey, answer: Option<&Overview>, now: Duration) {
        if let Some(watched) = self.jobs.get_mut(job) {
            watched.trials.hear(answer, now);
        }
    }

    /// `trials` are those of the job's latest plan.
    pub(super) fn follow(&mut self, job: &ObjectKey, trials: Vec<Trial>, now: Duration, decision: &mut Decision) {
        if trials.is_empty() {
            self.jobs.remove(job);
            return;
        }
        let watched = self.jobs.entry(job.clone()).or_default();
        watched.trials.follow(trials);
        if watched.ask_at <= now {
            watched.ask_at = now + ASK_EVERY;
            decision.errand = Some(Errand::Traffic(job.clone()));
        }
        decision.requeue_within(watched.ask_at - now);
    }
}

#[cfg(test)]
mod tests {
    use orch_api::wire::ingress::{Tally, TrialResult};
    use orch_api::{
        Allocation, ConditionType, Constraint, ControllerName, Group, Health, Job, JobVersion, Liveness, Operator,
        Phase, RolloutState, Route, Service, Task, Time,
    };

    use super::*;
    use crate::errand::ErrandOutcome;
    use crate::testing::{Harness, job, node};

    fn stored(harness: &Harness) -> Job {
        harness.cache.all::<Job>().next().unwrap().clone()
    }

    /// Its instances turn healthy at once.
    fn release(harness: &mut Harness, mut job: Job) {
        let second = job.metadata.generation;
        job.metadata.generation += 1;
        job.spec.groups[0].tasks[0].command = vec![job.metadata.generation.to_string()];
        harness.put(JobVersion::of(&job));
        harness.put(job);
        harness.run_at(second);
        for mut allocation in Vec::from_iter(harness.cache.all::<Allocation>().cloned()) {
            allocation.status.phase = Phase::Running;
            allocation.status.health = Health::Healthy;
            allocation.status.ready = true;
            harness.put(allocation);
        }
        harness.run_at(second);
    }

    /// The job is also blocked, since its second group fits nowhere.
    fn with_canary(routes: Vec<Route>) -> Harness {
        let mut harness = Harness::new(ControllerName::Scheduler);
        let mut node = node("n", Liveness::Heard);
        node.status.drivers = vec!["process".into()];
        node.status.capacity.cpu.0 = 64_000;
        node.status.capacity.memory.0 = 64 << 30;
        node.status
            .conditions
            .set(ConditionType::Ready, true, "", "", Time::default());
        harness.put(node);
        let mut job = job(|group| {
            group.tasks = vec![Task::default()];
            group.services = vec![Service {
                routes,
                ..Service::default()
            }];
            group.update.canaries = 1;
        });
        job.spec.groups.push(Group {
            name: "blocked".into(),
            tasks: vec![Task::default()],
            constraints: vec![Constraint {
                attribute: "labels.nowhere".into(),
                operator: Operator::Exists,
                ..Constraint::default()
            }],
            ..Group::default()
        });
        release(&mut harness, job);
        assert!(harness.errands.is_empty());
        let job = stored(&harness);
        release(&mut harness, job);
        harness
    }

    #[test]
    fn only_canaries_with_routes_are_asked_about_once_a_second_until_they_fail() {
        assert!(with_canary(Vec::new()).errands.is_empty());

        let mut harness = with_canary(vec![Route::default()]);
        let before = stored(&harness);
        for (second, errors) in (1..).zip([0, 1, 2, 3, 50]) {
            harness.run_at(second);
            assert_eq!(harness.errands.len(), 1);
            assert!(stored(&harness) == before);
            let result = TrialResult {
                group: before.spec.groups[0].name.to_string(),
                version: 2,
                canaries: Tally { requests: 100, errors },
                others: Tally {
                    requests: 100,
                    errors: 0,
                },
                ..TrialResult::default()
            };
            let overview = Overview {
                trials: vec![result],
                ..Overview::default()
            };
            harness.end_errands(|_| ErrandOutcome::Traffic(Some(overview.clone())));
            harness.run_at(second);
            assert!(harness.errands.is_empty());
        }
        let rollout = stored(&harness).status.groups[0].rollout.clone().unwrap();
        assert_eq!(rollout.state, RolloutState::Failed);
        harness.run_at(10);
        assert!(harness.errands.is_empty());
    }
}
