//! An exact check that a history of one versioned register is linearizable.
//!
//! No search is needed. Each swap writes a value of its own and names the version that it replaces, so the states
//! form one chain. What is left is to find a moment for each link, within the bounds that the calls set.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State {
    pub(super) version: u64,
    pub(super) value: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Call {
    Read(State),
    /// The caller had seen the version `expected` before it began.
    Swap {
        expected: u64,
        value: u32,
        outcome: Outcome,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Applied {
        version: u64,
    },
    Conflict,
    /// It failed in a way that promises that nothing changed.
    NotApplied,
    /// It may take effect at any later time, or never.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub(super) began: Duration,
    pub(super) ended: Duration,
    pub(super) call: Call,
}

/// Returns the states that the register went through. The history must end with a read that overlaps nothing.
pub(super) fn check(initial: State, history: &[Operation]) -> Result<Vec<State>, String> {
    let witnessed = history.iter().filter_map(|operation| match operation.call {
        Call::Read(state) => Some(state),
        Call::Swap {
            value,
            outcome: Outcome::Applied { version },
            ..
        } => Some(State { version, value }),
        Call::Swap { .. } => None,
    });
    let chain: Vec<State> = witnessed
        .chain([initial])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let by_version: BTreeMap<_, _> = chain
        .iter()
        .enumerate()
        .map(|(link, state)| (state.version, link))
        .collect();
    let by_value: BTreeMap<_, _> = chain
        .iter()
        .enumerate()
        .map(|(link, state)| (state.value, link))
        .collect();
    if chain[0] != initial || by_version.len() < chain.len() || by_value.len() < chain.len() {
        return Err("a version ran backwards, or versions and values do not pair up".into());
    }

    // When each state can have come about. One more entry stands for the successor that the last never had.
    let mut earliest = vec![Duration::ZERO; chain.len() + 1];
    let mut latest = vec![Duration::MAX; chain.len() + 1];
    earliest[chain.len()] = Duration::MAX;
    let mut not_before = |link: usize, moment| earliest[link] = earliest[link].max(moment);
    let mut not_after = |link: usize, moment| latest[link] = latest[link].min(moment);
    let mut unexplained: BTreeSet<_> = (1..chain.len()).collect();
    for operation @ &Operation { began, ended, call } in history {
        match call {
            Call::Read(state) => {
                not_after(by_version[&state.version], ended);
                not_before(by_version[&state.version] + 1, began);
            }
            Call::Swap {
                expected,
                outcome: Outcome::Conflict,
                ..
            } => not_after(by_version[&expected] + 1, ended),
            Call::Swap {
                outcome: Outcome::NotApplied,
                ..
            } => {}
            Call::Swap {
                expected,
                value,
                outcome,
            } => {
                let Some(&link) = by_value.get(&value) else { continue };
                if link != by_version[&expected] + 1 {
                    return Err(format!("{operation:?} replaced a version that it did not expect"));
                }
                unexplained.remove(&link);
                not_before(link, began);
                if outcome != Outcome::Unknown {
                    not_after(link, ended);
                }
            }
        }
    }
    if let Some(link) = unexplained.first() {
        return Err(format!("no swap that could have succeeded wrote {:?}", chain[*link]));
    }

    let mut moment = Duration::ZERO;
    for (link, (earliest, latest)) in earliest.into_iter().zip(latest).enumerate() {
        moment = moment.max(earliest);
        if moment > latest {
            return Err(format!(
                "{:?} must have come about after {moment:?}, yet before {latest:?}",
                chain.get(link)
            ));
        }
    }
    Ok(chain)
}

#[test]
fn the_checker_tells_good_histories_from_bad_ones() {
    use Outcome::{Conflict, NotApplied, Unknown};
    let at = |began, ended, call| Operation {
        began: Duration::from_secs(began),
        ended: Duration::from_secs(ended),
        call,
    };
    let read = |began, ended, version, value| at(began, ended, Call::Read(State { version, value }));
    let swap = |began, ended, value, outcome| {
        at(
            began,
            ended,
            Call::Swap {
                expected: 1,
                value,
                outcome,
            },
        )
    };
    let applied = |version| Outcome::Applied { version };
    for (case, history, is_linearizable) in [
        (
            "a read after a swap",
            vec![swap(1, 2, 7, applied(2)), read(3, 4, 2, 7)],
            true,
        ),
        ("a stale read", vec![swap(1, 2, 7, applied(2)), read(3, 4, 1, 0)], false),
        (
            "old then new during a swap",
            vec![swap(1, 9, 7, applied(2)), read(2, 3, 1, 0), read(4, 5, 2, 7)],
            true,
        ),
        (
            "new then old during a swap",
            vec![swap(1, 9, 7, applied(2)), read(2, 3, 2, 7), read(4, 5, 1, 0)],
            false,
        ),
        (
            "a read from the future",
            vec![read(1, 2, 2, 7), swap(3, 4, 7, applied(2))],
            false,
        ),
        (
            "one winner",
            vec![swap(1, 4, 7, applied(2)), swap(2, 3, 8, Conflict)],
            true,
        ),
        (
            "two winners",
            vec![swap(1, 4, 7, applied(2)), swap(2, 3, 8, applied(3))],
            false,
        ),
        (
            "a conflict with nothing",
            vec![swap(1, 2, 7, Conflict), read(3, 4, 1, 0)],
            false,
        ),
        (
            "a conflict before its cause",
            vec![swap(1, 2, 8, Conflict), swap(3, 4, 7, applied(2))],
            false,
        ),
        (
            "a lost answer, applied late",
            vec![swap(1, 2, 7, Unknown), read(3, 4, 1, 0), read(5, 6, 2, 7)],
            true,
        ),
        (
            "a lost answer, never applied",
            vec![swap(1, 2, 7, Unknown), read(3, 4, 1, 0)],
            true,
        ),
        (
            "a refused swap that was applied",
            vec![swap(1, 2, 7, NotApplied), read(3, 4, 2, 7)],
            false,
        ),
        (
            "one version with two values",
            vec![swap(1, 2, 7, applied(2)), read(3, 4, 2, 8)],
            false,
        ),
    ] {
        assert_eq!(
            check(State { version: 1, value: 0 }, &history).is_ok(),
            is_linearizable,
            "{case}"
        );
    }
}
