//! Takes from a failing history all that it can do without.

use std::time::Duration;

use crate::history::History;
use crate::simulation::simulate;
use crate::story::Detail;
use crate::violation::Invariant;

/// A smaller history has other delays, so a race that it still has may take a few tries to show.
const TRIES: u64 = 3;
/// Enough for most of what was under way to end.
const LONG_PAUSE: Duration = Duration::from_secs(6);

/// A history that breaks the same invariant, and from which no one step, job, feature or machine can go.
pub(crate) fn shrink(mut history: History, invariant: Invariant) -> History {
    let still_fails = |mut candidate: History| {
        for _ in 0..TRIES {
            if simulate(&candidate, Detail::Nothing)
                .verdict
                .is_err_and(|violation| violation.invariant == invariant)
            {
                return Some(candidate);
            }
            candidate.noise = candidate.noise.wrapping_add(1);
        }
        None
    };
    // It goes on from where it was, since what it has passed is less likely to give way now than the rest.
    let mut position = 0;
    let mut failures = 0;
    loop {
        let mut candidates = smaller(&history);
        if failures >= candidates.len() {
            return history;
        }
        position %= candidates.len();
        if let Some(shrunk) = still_fails(candidates.swap_remove(position)) {
            history = shrunk;
            failures = 0;
        } else {
            position += 1;
            failures += 1;
        }
    }
}

fn smaller(history: &History) -> Vec<History> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut History)| {
        let mut candidate = history.clone();
        change(&mut candidate);
        all.push(candidate);
    };
    for index in (0..history.steps.len()).rev() {
        // The others keep their times.
        add(&|history| {
            let pause = history.steps.remove(index).pause;
            if let Some(next) = history.steps.get_mut(index) {
                next.pause += pause;
            }
        });
    }
    for index in 0..history.jobs.len() {
        add(&|history| drop(history.jobs.remove(index)));
    }
    for feature in &history.features {
        add(&|history| _ = history.features.remove(feature));
    }
    if history.machines > 1 {
        add(&|history| history.machines -= 1);
    }
    for index in (0..history.steps.len()).filter(|index| history.steps[*index].pause > LONG_PAUSE) {
        add(&|history| history.steps[index].pause = LONG_PAUSE);
    }
    all
}

#[cfg(test)]
mod tests {
    use orch_api::Bug;

    use super::*;

    #[test]
    fn a_failure_shrinks_to_what_it_takes() {
        Bug::plant(Some(Bug::RebootSkipsPrestart));
        let invariant = Invariant::LifecyclesKeepTheirOrder;
        let fails = |history: &History| {
            simulate(history, Detail::Nothing)
                .verdict
                .is_err_and(|violation| violation.invariant == invariant)
        };
        let long = (0..1000)
            .map(History::from_seed)
            .find(|history| history.steps.len() > 8 && fails(history));
        let short = shrink(long.unwrap(), invariant);
        assert!(fails(&short));
        assert!(short.steps.len() <= 3 && short.jobs.len() == 1, "{short:?}");
    }
}
