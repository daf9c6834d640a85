//! Plays many histories, on all cores.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use orch_api::Bug;

use crate::history::History;
use crate::report::tell;
use crate::shrink::shrink;
use crate::simulation::simulate;
use crate::situation::{Coverage, Situation};
use crate::story::Detail;
use crate::violation::{Invariant, Violation};

/// So many histories reach the rarest situation about ten times. Fewer need only run some task.
const ENOUGH_FOR_COVERAGE: u64 = 3000;

#[derive(Default)]
struct Tally {
    /// By their place among the seeds.
    failures: BTreeMap<u64, Violation>,
    coverage: Coverage,
    simulated: Duration,
}

/// With `ends_at_failure`, it has played all seeds up to the first that fails, and perhaps a few more.
fn play_all(from: u64, places: Range<u64>, bug: Option<Bug>, ends_at_failure: bool) -> Tally {
    let next = AtomicU64::new(places.start);
    let tally = Mutex::new(Tally::default());
    let work = || {
        Bug::plant(bug);
        while let place = next.fetch_add(1, Ordering::Relaxed)
            && place < places.end
        {
            let outcome = simulate(&History::from_seed(from.wrapping_add(place)), Detail::Nothing);
            let mut tally = tally.lock().expect("no holder panics");
            tally.coverage.add(&outcome.coverage);
            tally.simulated += outcome.lasted;
            if let Err(violation) = outcome.verdict {
                if ends_at_failure {
                    next.store(places.end, Ordering::Relaxed);
                } else {
                    println!(
                        "seed {}: {:?}: {:.300}",
                        from.wrapping_add(place),
                        violation.invariant,
                        violation.message
                    );
                }
                tally.failures.insert(place, violation);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    tally.into_inner().expect("no holder panics")
}

/// Tells the story of a seed, shrunk if it fails. Returns whether it passes.
pub(crate) fn replay(seed: u64, detail: Detail, may_shrink: bool) -> bool {
    let mut history = History::from_seed(seed);
    if may_shrink && let Err(violation) = simulate(&history, Detail::Nothing).verdict {
        let steps = history.steps.len();
        history = shrink(history, violation.invariant);
        println!(
            "Seed {seed} fails. Of its {steps} steps, that takes {}.",
            history.steps.len()
        );
    }
    let (story, has_passed) = tell(&history, detail);
    print!("{story}");
    has_passed
}

/// Returns whether every history passes, and the histories together have been everywhere.
pub(crate) fn search(from: u64, seeds: u64, shows_coverage: bool) -> bool {
    let began = Instant::now();
    let tally = play_all(from, 0..seeds, None, false);
    let rate = seeds as f64 / began.elapsed().as_secs_f64();
    if let Some(place) = tally.failures.keys().next() {
        let seed = from.wrapping_add(*place);
        replay(seed, Detail::Tasks, true);
        println!("For every write of that, run tests/simulate --replay {seed} --writes");
    }
    let count = |situation: &Situation| tally.coverage.of(*situation);
    if shows_coverage {
        for situation in Situation::ALL {
            println!("{:8} {situation:?}", count(situation));
        }
    }
    let mut unreached = Vec::from_iter(Situation::ALL.iter().filter(|situation| count(situation) == 0));
    if seeds < ENOUGH_FOR_COVERAGE {
        unreached.retain(|situation| **situation == Situation::TaskRuns && seeds >= 10);
    }
    if !unreached.is_empty() {
        println!("No history reached {unreached:?}, so their passing says too little.");
    }
    let failed = tally.failures.len() as u64;
    println!(
        "simulator: {} passed, {failed} failed, from seed {from}; {rate:.0} histories a second, {:.1} simulated hours",
        seeds - failed,
        tally.simulated.as_secs_f64() / 3600.0
    );
    failed == 0 && unreached.is_empty()
}

/// Returns whether each of these is caught within the seeds.
pub(crate) fn hunt(bugs: &[Bug], from: u64, seeds: u64) -> bool {
    let began = Instant::now();
    let mut missed = 0;
    for bug in bugs {
        let hint = last_caught_at(*bug).filter(|seed| seed.wrapping_sub(from) < seeds);
        match hint
            .and_then(|seed| catch(*bug, seed, 1))
            .or_else(|| catch(*bug, from, seeds))
        {
            Some((seed, invariant)) => {
                println!("{bug:?} breaks {invariant:?}: tests/simulate --bug {bug:?} --replay {seed}")
            }
            None => {
                println!("{bug:?} is NOT caught in {seeds} seeds");
                missed += 1;
            }
        }
    }
    println!(
        "simulator: {} of {} planted bugs caught, in {:.0} s",
        bugs.len() - missed,
        bugs.len(),
        began.elapsed().as_secs_f64()
    );
    missed == 0
}

/// For those that take minutes to find. If a change to the histories has moved one, it is searched for like the rest.
fn last_caught_at(bug: Bug) -> Option<u64> {
    Some(match bug {
        Bug::DeletedNodeCountsAsOff => 2071,
        Bug::GivesUpWithoutControllers => 1234,
        Bug::NoProbation => 2127,
        Bug::RebootResumesUnasked => 2686,
        Bug::StopUndoesBatchWork => 1543,
        _ => return None,
    })
}

/// The first seed that fails with the bug, and passes without it.
fn catch(bug: Bug, from: u64, seeds: u64) -> Option<(u64, Invariant)> {
    let mut start = 0;
    loop {
        let (place, violation) = play_all(from, start..seeds, Some(bug), true).failures.pop_first()?;
        let seed = from.wrapping_add(place);
        if simulate(&History::from_seed(seed), Detail::Nothing).verdict.is_ok() {
            return Some((seed, violation.invariant));
        }
        start = place + 1;
    }
}
