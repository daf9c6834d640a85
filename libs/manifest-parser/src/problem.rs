//! What is wrong with a manifest, and where.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub file: String,
    /// Counted from 1; 0 for the file as a whole.
    pub line: usize,
    /// A path such as `spec.groups[0].count`, or empty.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub(crate) fn new(line: usize, field: &str, message: impl Into<String>) -> Self {
        Self {
            file: String::new(),
            line,
            field: field.into(),
            message: message.into(),
        }
    }

    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self::new(line, "", message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.file)?;
        if self.line > 0 {
            write!(formatter, ":{}", self.line)?;
        }
        if !self.field.is_empty() {
            write!(formatter, ": {}", shortened(&self.field))?;
        }
        // A refusal may end with a manifest that would allow it, which is of use only whole.
        let (words, manifest) = self
            .message
            .split_at(self.message.find("\n---\n").unwrap_or(self.message.len()));
        write!(formatter, ": {}{manifest}", shortened(words))
    }
}

/// A message may quote a value of any size. Its two ends hold what matters.
fn shortened(text: &str) -> String {
    const KEPT: usize = 200;
    if text.len() <= 2 * KEPT {
        return text.into();
    }
    format!(
        "{} ... {}",
        &text[..text.floor_char_boundary(KEPT)],
        &text[text.ceil_char_boundary(text.len() - KEPT)..]
    )
}

/// At least one problem. Shown one to a line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// More than this scroll the first, which often causes the rest, off the screen.
    pub(crate) const MOST_SHOWN: usize = 20;

    /// An error, unless there are no problems.
    pub fn check(problems: Vec<Problem>) -> Result<(), Problems> {
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self(problems))
        }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut lines: Vec<_> = self.0.iter().take(Self::MOST_SHOWN).map(ToString::to_string).collect();
        if self.0.len() > Self::MOST_SHOWN {
            lines.push("and more".into());
        }
        formatter.write_str(&lines.join("\n"))
    }
}
