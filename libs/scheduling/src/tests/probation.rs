//! Versions that go bad after their rollout is complete.

use std::time::Duration;

use super::harness::*;

impl Harness {
    pub(super) fn crashes(&mut self, position: usize, count: u32) -> String {
        let crashes = Crashes {
            task: "main".into(),
            count,
            cause: "exited".into(),
            ..Crashes::default()
        };
        self.change(position, |one| one.status.crashes = Some(crashes.into()));
        self.set_health_and_settle(position, if count > 1 { Health::Unhealthy } else { Health::Healthy })
    }
}

#[test]
fn a_version_that_soon_keeps_crashing_was_not_good() {
    for (case, seconds, count, state, commands) in [
        ("one crash", 5, 1, RolloutState::Complete, "v2 v2"),
        ("a loop", 59, 2, RolloutState::Reverted, "v1 v1"),
        ("a loop after its probation", 60, 2, RolloutState::Complete, "v2 v2"),
    ] {
        let mut harness = Harness::new(&[8], 2)
            .with(|group| group.update.auto_revert = true)
            .running();
        harness.release("v2");
        harness.run();
        harness.now = harness.now + Duration::from_secs(seconds);
        harness.crashes(2, count);
        harness.run();
        assert_eq!((harness.state(), &*harness.commands()), (state, commands), "{case}");
        assert_eq!(harness.ready("j").reason == Crashes::LOOP, seconds == 60, "{case}");
    }
}

#[test]
fn a_version_that_is_replaced_counts_as_good_if_it_was_healthy() {
    for (has_crashed, good_version) in [(false, 2), (true, 1)] {
        let mut harness = Harness::new(&[8], 1).running();
        harness.release("v2");
        harness.run();
        if has_crashed {
            harness.crashes(1, 1);
        }
        harness.release("bad");
        harness.run();
        assert_eq!(harness.good_version(), Some(good_version));
    }
}

#[test]
fn a_job_that_ran_nothing_starts_with_its_new_version_and_can_still_go_back() {
    let rests: [fn(&mut Job, bool); 2] = [
        |job, rests| job.spec.stopped = rests,
        |job, rests| job.spec.groups[0].count = if rests { 0 } else { 2 },
    ];
    for rest in rests {
        let mut harness = Harness::new(&[8], 2)
            .with(|it| {
                it.update.auto_revert = true;
                it.update.canaries = 1;
            })
            .running();
        harness.edit_job(|job| rest(job, true));
        harness.run();
        harness.release("bad");
        harness.edit_job(|job| rest(job, false));
        harness.settle();
        assert_eq!(harness.commands(), "bad bad");
        harness.run();
        assert_eq!(
            (&*harness.commands(), harness.state()),
            ("v1 v1", RolloutState::Reverted)
        );
    }
}

#[test]
fn an_instance_on_a_closed_node_fails_a_version_neither_in_its_rollout_nor_after() {
    let mut harness = Harness::new(&[4, 4], 1).of_type(JobType::System).running();
    harness.edit_node(0, |node| node.spec.unschedulable = true);
    harness.set_health_and_settle(0, Health::Unhealthy);
    assert_eq!(harness.state(), RolloutState::Complete);
}

#[test]
fn a_rollout_stays_failed_while_the_instance_that_failed_it_is_there() {
    let mut harness = Harness::new(&[1, 1], 1)
        .of_type(JobType::System)
        .with(|group| group.update.max_parallel = 2)
        .running();
    harness.crashes(0, 2);
    harness.report(0, Phase::Failed, None);
    // It has no room for a successor, and the other instance takes the new run.
    harness.edit_node(0, |node| node.status.capacity = Resources::default());
    harness.controls().run += 1;
    harness.run();
    assert_eq!(harness.state(), RolloutState::Failed);
}
