#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{name}:{line}: {message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Of the text in which the fault lies.
    pub name: String,
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    Execution,
    /// By `fail` or `required`, or in a text given to `tpl`. The message may quote any value.
    Raised,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, name: &str, line: usize, message: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            line,
            message: message.into(),
        }
    }
}
