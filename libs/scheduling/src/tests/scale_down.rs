//! Which instances a smaller count keeps.

use std::time::Duration;

use super::harness::*;

#[test]
fn scaling_down_stops_the_sick_and_the_next_update_closes_the_gap() {
    for (is_exclusive, kept) in [(false, [1, 2]), (true, [0, 1])] {
        let mut harness = Harness::new(&[8], 3)
            .with(|group| group.exclusive = Some(is_exclusive))
            .running();
        let indexes = |harness: &Harness| {
            Vec::from_iter(
                harness
                    .allocations
                    .iter()
                    .filter(|it| is_live(it))
                    .map(|it| it.spec.index),
            )
        };
        harness.now = harness.now + Duration::from_secs(3600);
        harness.set_health_and_settle(0, Health::Unhealthy);
        harness.edit(|group| group.count = 2);
        harness.run();
        assert_eq!(
            (indexes(&harness), harness.has_condition(ConditionType::Ready)),
            (kept.into(), !is_exclusive)
        );
        harness.release("v2");
        assert_eq!(
            (harness.run(), indexes(&harness)),
            (if is_exclusive { 1 } else { 2 }, vec![0, 1])
        );
    }
}

#[test]
fn canaries_run_beside_the_instances_that_substitute_for_the_sick() {
    for (sick, canaries) in [
        (&[0][..], 1),
        (&[0], 2),
        (&[1], 1),
        (&[1], 2),
        (&[0, 1], 1),
        (&[0, 1], 2),
    ] {
        let mut harness = Harness::new(&[8], 4)
            .with(|group| group.update.canaries = canaries)
            .running();
        harness.now = harness.now + Duration::from_secs(3600);
        for position in sick {
            harness.set_health_and_settle(*position, Health::Unhealthy);
        }
        harness.edit(|group| group.count = 2);
        harness.run();
        for (version, state) in [("bad", RolloutState::Failed), ("v2", RolloutState::AwaitingPromotion)] {
            harness.release(version);
            assert_eq!((harness.run(), harness.state()), (2, state), "{sick:?} {canaries}");
        }
        harness.controls().promoted = harness.jobs["j"].metadata.generation;
        assert_eq!(
            (harness.run(), &*harness.commands()),
            (2, "v2 v2"),
            "{sick:?} {canaries}"
        );
        assert_eq!(harness.allocations.len(), 6 + canaries as usize, "{sick:?} {canaries}");
    }
}
