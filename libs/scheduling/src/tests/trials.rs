//! Canaries that are judged by their requests.

use std::time::Duration;

use orch_api::RolloutState::{AwaitingPromotion, Failed, Progressing, Reverted};
use orch_api::wire::ingress::{Overview, Tally, TrialResult};

use super::harness::*;
use crate::rollout::comparison::{Comparison, compare};
use crate::rollout::trials::Verdict;
use crate::{Trial, Trials};

/// Of `routed`.
const VERSION: u64 = 3;

fn tally(errors: u64, requests: u64) -> Tally {
    Tally { requests, errors }
}

fn answer(canaries: Tally, others: Tally) -> Overview {
    let result = TrialResult {
        group: "g".into(),
        version: VERSION,
        canaries,
        others,
        sent: canaries.requests + others.requests,
        ..TrialResult::default()
    };
    Overview {
        trials: vec![result],
        ..Overview::default()
    }
}

/// With one healthy canary.
fn routed(change: impl FnOnce(&mut Group)) -> Harness {
    let harness = Harness::new(&[8], 2).with(|group| {
        group.services = vec![Service {
            routes: vec![Route::default()],
            ..Service::default()
        }];
        group.update.canaries = 1;
        group.update.auto_promote = true;
        group.update.auto_revert = true;
        change(group);
    });
    let mut harness = harness.running();
    harness.release("v2");
    harness.running()
}

impl Harness {
    fn hear(&mut self, second: u64, answer: Option<Overview>) {
        self.now = Time::default() + Duration::from_secs(second);
        self.trials.hear(answer.as_ref(), Duration::from_secs(second));
        self.run();
    }
}

#[test]
fn canaries_are_worse_only_by_a_margin_that_is_clear_and_matters() {
    use Comparison::{ClearlyWorse, InDoubt, NoWorse};
    #[rustfmt::skip]
    let cases = [
        ("no requests",            tally(0, 0),            tally(0, 0),            NoWorse),
        ("four errors",            tally(4, 4),            tally(0, 1000),         InDoubt),
        ("five",                   tally(5, 5),            tally(0, 1000),         ClearlyWorse),
        ("may be chance",          tally(8, 50),           tally(0, 50),           InDoubt),
        ("is not",                 tally(9, 50),           tally(0, 50),           ClearlyWorse),
        ("a small sample's luck",  tally(5, 100),          tally(100, 10_000),     InDoubt),
        ("under a point",          tally(990, 100_000),    tally(0, 100_000),      NoWorse),
        ("over a point",           tally(1010, 100_000),   tally(0, 100_000),      ClearlyWorse),
        ("under half again",       tally(14_900, 100_000), tally(10_000, 100_000), NoWorse),
        ("over half again",        tally(15_100, 100_000), tally(10_000, 100_000), ClearlyWorse),
        ("an outage of both",      tally(500, 500),        tally(1500, 1500),      NoWorse),
        ("better",                 tally(0, 500),          tally(500, 500),        NoWorse),
        ("too few to compare",     tally(500, 500),        tally(0, 9),            InDoubt),
        ("too few to excuse",      tally(100, 500),        tally(1, 2),            InDoubt),
        ("enough to compare",      tally(500, 500),        tally(0, 10),           ClearlyWorse),
        ("counts that cannot be",  tally(u64::MAX, 0),     tally(7, u64::MAX),     NoWorse),
    ];
    for (case, canaries, others, expected) in cases {
        assert_eq!(compare(canaries, others), expected, "{case}");
    }
}

#[test]
fn auto_promotion_waits_for_enough_requests_an_idle_route_or_half_a_minute_of_answers() {
    type Answers = fn(u64) -> Option<Overview>;
    fn clean(requests: u64) -> Option<Overview> {
        Some(answer(tally(0, requests), tally(0, requests)))
    }
    fn partial(_: u64) -> Option<Overview> {
        Some(Overview {
            is_partial: true,
            ..Overview::default()
        })
    }
    fn unanswered(second: u64) -> Option<Overview> {
        let mut overview = clean(0)?;
        overview.trials[0].sent = second;
        Some(overview)
    }
    fn of_another_version(second: u64) -> Option<Overview> {
        let mut overview = answer(tally(100 * second, 100 * second), tally(0, 1000));
        overview.trials[0].version -= 1;
        Some(overview)
    }
    #[rustfmt::skip]
    let cases: [(_, Answers, _); _] = [
        ("busy",             |second| clean(50 * second),                                    Some(4)),
        ("quiet",            clean,                                                          Some(30)),
        ("none is answered", unanswered,                                                     Some(30)),
        ("no proxy",         |_| Some(Overview::default()),                                  Some(5)),
        ("falls idle",       |second| clean(second.min(7)),                                  Some(12)),
        ("proxies restart",  |second| clean(second % 4),                                     Some(30)),
        ("in doubt",         |second| Some(answer(tally(4, 200 + second), tally(0, 500))),   Some(30)),
        ("doubt is lifted",  |second| Some(answer(tally(4, 90 + 60 * second), tally(0, 5))), Some(6)),
        ("some are unheard", partial,                                                        Some(30)),
        ("an earlier trial", of_another_version,                                             Some(5)),
        ("no answer",        |_| None,                                                       None),
        ("idle, with a gap", |second| clean(0).filter(|_| second != 4),                      Some(10)),
        ("a long gap",       |second| clean(second).filter(|_| !(11..50).contains(&second)), Some(70)),
    ];
    for (case, answers, expected) in cases {
        let mut harness = routed(|group| group.update.progress_deadline = Span::seconds(2));
        let promoted_at = (0..100).find(|second| {
            assert_eq!(harness.state(), Progressing, "{case}");
            assert!(
                harness.ready("j").message.starts_with("the canaries are healthy"),
                "{case}"
            );
            harness.hear(*second, answers(*second));
            harness.commands() == "v2 v2"
        });
        assert_eq!(promoted_at, expected, "{case}");
    }
}

#[test]
fn time_counts_only_while_a_scheduler_watches_healthy_canaries() {
    let mut harness = routed(|_| {});
    for second in [0, 1000] {
        harness.hear(second, Some(Overview::default()));
    }
    assert_eq!(harness.commands(), "v1 v2 v1");

    let mut harness = routed(|_| {});
    harness.change(2, |canary| canary.status.health = Health::Starting);
    harness.settle();
    for second in 0..60 {
        harness.hear(second, Some(Overview::default()));
    }
    harness.set_health(2, Health::Healthy);
    assert_eq!(harness.running().commands(), "v1 v2 v1");
}

#[test]
fn worse_canaries_fail_the_rollout_however_it_would_be_promoted() {
    for (auto_promote, auto_revert, before, after) in [
        (true, true, Progressing, Reverted),
        (true, false, Progressing, Failed),
        (false, true, AwaitingPromotion, Reverted),
    ] {
        let mut harness = routed(|group| {
            group.update.auto_promote = auto_promote;
            group.update.auto_revert = auto_revert;
        });
        assert_eq!(harness.state(), before);
        harness.hear(0, Some(answer(tally(20, 100), tally(1, 200))));
        assert_eq!((harness.state(), &*harness.commands()), (after, "v1 v1"));
        let counts = "20.0% (20 of 100) of their requests with an error, and the other instances 0.5% (1 of 200)";
        assert!(harness.ready("j").message.ends_with(counts));
    }
}

#[test]
fn a_promotion_by_hand_does_not_wait_and_overrules_no_verdict() {
    for (errors, commands) in [(4, "v2 v2"), (20, "v1 v1")] {
        let mut harness = routed(|_| {});
        // The second is from a proxy that has restarted.
        for overview in [answer(tally(errors, 20), tally(0, 40)), Overview::default()] {
            harness.trials.hear(Some(&overview), Duration::ZERO);
        }
        harness.controls().promoted = VERSION;
        assert_eq!(harness.running().commands(), commands);
    }
}

#[test]
fn neither_a_group_without_routes_nor_a_preview_waits() {
    assert_eq!(routed(|group| group.services.clear()).commands(), "v2 v2");

    let harness = routed(|_| {});
    let versions = Vec::from_iter(&harness.versions);
    let allocations = Vec::from_iter(&harness.allocations);
    let preview = crate::preview(
        &harness.jobs["j"],
        &versions,
        &allocations,
        harness.capacity,
        harness.now,
    );
    assert_eq!(preview.groups["g"].restart, 1);
}

/// Whether a trial with random requests fails. `errors` gives the chances of one for the canaries and for the others.
fn fails(random: &mut fastrand::Rng, rate: u64, canary_share: f64, errors: impl Fn(u64) -> [f64; 2]) -> bool {
    let trial = Trial {
        group: "g".into(),
        version: VERSION,
        run: 0,
        are_all_healthy: true,
    };
    let mut trials = Trials::default();
    trials.follow(vec![trial.clone()]);
    let mut tallies = [Tally::default(); 2];
    let mut second = 0;
    while trials.verdict(&trial) == Verdict::Open {
        for _ in 0..rate {
            let side = usize::from(random.f64() >= canary_share);
            tallies[side] += tally(u64::from(random.f64() < errors(second)[side]), 1);
        }
        trials.hear(Some(&answer(tallies[0], tallies[1])), Duration::from_secs(second));
        second += 1;
    }
    trials.verdict(&trial) != Verdict::Passed
}

#[test]
fn of_a_thousand_trials_few_end_wrongly() {
    type Errors = fn(u64) -> [f64; 2];
    #[rustfmt::skip]
    let cases: [(_, Errors, _); _] = [
        ("both fail now and then", |_| [0.01; 2],                                   0..=6),
        ("both fail often",        |_| [0.2; 2],                                    0..=6),
        ("an outage of both",      |second| [f64::from((2..6).contains(&second)); 2], 0..=6),
        ("a fifth",                |_| [0.2, 0.0],                                  990..=1000),
        ("a fifth, beside a few",  |_| [0.2, 0.01],                                 950..=1000),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (case, errors, expected) in cases {
        for (rate, canary_share) in [(20, 0.5), (20, 0.25), (20, 0.1), (2000, 0.25)] {
            let failed = (0..1000)
                .filter(|_| fails(&mut random, rate, canary_share, errors))
                .count();
            assert!(expected.contains(&failed), "{case}, {rate}, {canary_share}: {failed}");
        }
    }
}
