use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ChartError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{file}: {message}")]
    File { file: String, message: String },
    #[error("{file}:{line}: {message}")]
    Line { file: String, line: usize, message: String },
    #[error(transparent)]
    Template(#[from] orch_go_template::Error),
    #[error("cannot set {key:?}: {message}")]
    Set { key: String, message: String },
    #[error("the values do not fit values.schema.json:\n{}", .0.join("\n"))]
    Schema(Vec<String>),
    #[error("the record of a release is damaged: {0}")]
    Record(String),
}

impl ChartError {
    pub(crate) fn file(file: &str, message: impl ToString) -> Self {
        Self::File {
            file: file.into(),
            message: message.to_string(),
        }
    }

    /// At the first line of `text` that holds `word`, comments aside.
    pub(crate) fn at(file: &str, text: &str, word: &str, message: impl ToString) -> Self {
        let has_word = |line: &str| line.contains(word) && !line.trim_start().starts_with('#');
        match text.lines().position(has_word) {
            Some(index) => Self::Line {
                file: file.into(),
                line: index + 1,
                message: message.to_string(),
            },
            None => Self::file(file, message),
        }
    }
}
