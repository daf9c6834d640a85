use std::io;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct NetworkError {
    action: String,
    cause: io::Error,
}

pub(crate) type Result<T> = std::result::Result<T, NetworkError>;

/// Names the step that a result is of.
pub trait Step<T> {
    fn step(self, action: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for std::result::Result<T, E> {
    fn step(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|cause| NetworkError {
            action: action.into(),
            cause: cause.into(),
        })
    }
}
