//! What is wrong with a text, and where.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// Counted from 1; 0 for the text as a whole.
    pub line: usize,
    /// A path such as `spec.groups[0]`, or empty.
    pub field: String,
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Invalid,
    /// The text may well be good YAML to another tool.
    UnsupportedTag,
}

impl Error {
    pub fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            field: String::new(),
            message: message.into(),
            cause: Cause::Invalid,
        }
    }

    pub(super) fn too_deep(line: usize, deepest: usize) -> Self {
        Self::at(line, format!("is nested deeper than the limit of {deepest} levels"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.line > 0 {
            write!(formatter, "line {}: ", self.line)?;
        }
        if !self.field.is_empty() {
            write!(formatter, "{}: ", self.field)?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::at(0, message.to_string())
    }
}
