//! What a conversion has to tell, and the budget that bounds it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;

/// Bytes of values that one file may make. Time is bounded with it, since every step makes some.
const BUDGET: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The job would behave differently than on Nomad.
    Differs,
    /// The user has something to create or set up.
    Needs,
    Note,
}

/// Something that did not carry over as it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    pub severity: Severity,
    /// One line.
    pub message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let severity = match self.severity {
            Severity::Differs => "differs",
            Severity::Needs => "needs",
            Severity::Note => "note",
        };
        write!(formatter, "{}: {severity}: {}", self.line, self.message)
    }
}

#[derive(Debug)]
pub(crate) struct ConvertError {
    /// If it is not the job's.
    pub file: Option<String>,
    pub line: usize,
    pub message: String,
}

impl ConvertError {
    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            file: None,
            line,
            message: message.into(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Report {
    pub notes: RefCell<BTreeSet<Note>>,
    /// The first one. Translation goes on after it, and its result is thrown away.
    pub error: RefCell<Option<ConvertError>>,
    spent: Cell<usize>,
    /// The lines that open one.
    heredocs: BTreeSet<usize>,
}

impl Report {
    pub(crate) fn on(text: &str) -> Self {
        let opens = |line: &str| {
            line.trim_end()
                .trim_end_matches(|c: char| c.is_alphanumeric() || "-_".contains(c))
                .ends_with("<<")
        };
        Self {
            heredocs: (1..)
                .zip(text.lines())
                .filter(|it| opens(it.1))
                .map(|it| it.0)
                .collect(),
            ..Self::default()
        }
    }

    /// Where the file has a line of the value that is set at `line`.
    pub(crate) fn line_within(&self, line: usize, offset: usize) -> usize {
        if self.heredocs.contains(&line) {
            line + 1 + offset
        } else {
            line
        }
    }

    pub(crate) fn spend(&self, line: usize, bytes: usize) -> Result<(), ConvertError> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > BUDGET {
            return Err(ConvertError::at(
                line,
                format!(
                    "the file makes more than {} MiB of values, or too deep ones",
                    BUDGET >> 20
                ),
            ));
        }
        Ok(())
    }

    pub(crate) fn affords(&self, line: usize, bytes: usize) -> bool {
        self.spend(line, bytes).map_err(|error| self.fail(error)).is_ok()
    }

    pub(crate) fn fail(&self, error: ConvertError) {
        self.error.borrow_mut().get_or_insert(error);
    }

    pub(crate) fn add(&self, line: usize, severity: Severity, message: impl AsRef<str>) {
        if self.affords(line, 128 + message.as_ref().len()) {
            self.notes.borrow_mut().insert(Note {
                line,
                severity,
                message: one_line(message.as_ref()),
            });
        }
    }

    pub(crate) fn note(&self, line: usize, message: impl AsRef<str>) {
        self.add(line, Severity::Note, message);
    }

    pub(crate) fn needs(&self, line: usize, message: impl AsRef<str>) {
        self.add(line, Severity::Needs, message);
    }

    pub(crate) fn differs(&self, line: usize, message: impl AsRef<str>) {
        self.add(line, Severity::Differs, message);
    }
}

/// Safe in a comment and on a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.chars()
        .take(400)
        .map(|c| if orch_yaml::is_printable(c) { c } else { ' ' })
        .collect()
}
