//! A history as a story.

use std::fmt::Write;

use crate::history::History;
use crate::simulation::simulate;
use crate::story::{Detail, Line};

/// Beyond this, only the first and the last lines of what the machines did are told.
const MOST_LINES: usize = 80;

/// Plays the history, and returns its story and whether it passed.
pub(crate) fn tell(history: &History, detail: Detail) -> (String, bool) {
    let outcome = simulate(history, detail);
    let mut text = format!(
        "Machines: {}. Features: {:?}.\n",
        history.machines,
        Vec::from_iter(&history.features)
    );
    for plan in &history.jobs {
        let _ = writeln!(text, "The job {}: {}", plan.key, plan.manifest(&history.features));
    }
    let lines = &outcome.story;
    let is_long = detail < Detail::Writes && lines.len() > MOST_LINES;
    let middle = MOST_LINES * 3 / 4..lines.len().saturating_sub(MOST_LINES / 4);
    let mut is_skipping = false;
    for (number, Line { detail, at, words }) in lines.iter().enumerate() {
        let is_left_out = is_long && middle.contains(&number) && *detail > Detail::Steps;
        if !is_left_out {
            let indent = 4 * (*detail as usize - 1);
            let _ = writeln!(text, "{:7.2} s  {:indent$}{words}", at.as_secs_f64(), "");
        } else if !is_skipping {
            text.push_str("               ...\n");
        }
        is_skipping = is_left_out;
    }
    let _ = match &outcome.verdict {
        Ok(()) => writeln!(text, "{:7.2} s  all has settled", outcome.lasted.as_secs_f64()),
        Err(violation) => writeln!(
            text,
            "{:7.2} s  BROKEN {:?}: {}",
            outcome.lasted.as_secs_f64(),
            violation.invariant,
            violation.message
        ),
    };
    (text, outcome.verdict.is_ok())
}
