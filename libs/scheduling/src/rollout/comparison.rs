//! Whether canaries answer with errors more often than the other instances do.

use orch_api::wire::ingress::Tally;

const FEWEST_ERRORS: u64 = 5;
/// The share of errors among fewer requests is no yardstick.
const FEWEST_OTHER_REQUESTS: u64 = 10;
/// One look in 4,000 gets this far by chance, and a rollout takes many.
const CLEAR_Z: f64 = 3.5;
/// With enough requests any difference is clear, so it must also be this large.
const SMALLEST_GAP: f64 = 0.01;
const SMALLEST_RATIO: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    NoWorse,
    /// They look worse, but that may be chance.
    InDoubt,
    ClearlyWorse,
}

pub(crate) fn compare(canaries: Tally, others: Tally) -> Comparison {
    let has_yardstick = others.requests >= FEWEST_OTHER_REQUESTS;
    let usual = if has_yardstick { share(others) } else { 0.0 };
    if share(canaries) < (usual + SMALLEST_GAP).max(usual * SMALLEST_RATIO) {
        Comparison::NoWorse
    } else if has_yardstick && canaries.errors >= FEWEST_ERRORS && z(canaries, others) >= CLEAR_Z {
        Comparison::ClearlyWorse
    } else {
        Comparison::InDoubt
    }
}

pub(crate) fn describe(canaries: Tally, others: Tally) -> String {
    let errors = |tally: Tally| format!("{:.1}% ({} of {})", 100.0 * share(tally), tally.errors, tally.requests);
    format!(
        "the canaries answered {} of their requests with an error, and the other instances {}",
        errors(canaries),
        errors(others)
    )
}

fn share(Tally { requests, errors }: Tally) -> f64 {
    errors.min(requests) as f64 / requests.max(1) as f64
}

/// By the likelihood ratio. The usual normal approximation overrates a few errors in the smaller of two samples.
fn z(canaries: Tally, others: Tally) -> f64 {
    let mut both = canaries;
    both += others;
    let gain = log_likelihood(canaries) + log_likelihood(others) - log_likelihood(both);
    (2.0 * gain).max(0.0).sqrt()
}

/// Of these outcomes, if their own share of errors is the true one.
fn log_likelihood(tally: Tally) -> f64 {
    let term = |chance: f64| if chance > 0.0 { chance * chance.ln() } else { 0.0 };
    tally.requests as f64 * (term(share(tally)) + term(1.0 - share(tally)))
}
