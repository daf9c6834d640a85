//! What happened in a history, in words.

use std::fmt::Arguments;
use std::time::Duration;

/// Each has all that those before it have.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Detail {
    #[default]
    Nothing,
    /// What the operator did, and what went wrong.
    Steps,
    /// What the machines did.
    Tasks,
    /// Every write but the renewals.
    Writes,
}

#[derive(PartialEq)]
pub(crate) struct Line {
    pub(crate) detail: Detail,
    pub(crate) at: Duration,
    pub(crate) words: String,
}

#[derive(Default)]
pub(crate) struct Story {
    pub(crate) detail: Detail,
    pub(crate) lines: Vec<Line>,
}

impl Story {
    pub(crate) fn tell(&mut self, detail: Detail, at: Duration, words: Arguments) {
        if detail <= self.detail {
            self.lines.push(Line {
                detail,
                at,
                words: words.to_string(),
            });
        }
    }
}
