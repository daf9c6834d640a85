use std::io;

use futures::future::BoxFuture;
use orch_supervisor::CallError;

use crate::causes::chain;

pub(super) type Call<'a, T> = BoxFuture<'a, Result<T, DriverError>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DriverError {
    /// The supervisor or Docker is away. The call may or may not have been carried out, and can be repeated.
    #[error("{0}")]
    Unavailable(String),
    #[error("the task is not running")]
    NotRunning,
    /// The agent's flags or rights do not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// The supervisor, Docker or a registry said no.
    #[error("{0}")]
    Failed(String),
    #[error("cannot {action}")]
    System { action: String, source: io::Error },
}

impl DriverError {
    /// The task is not at fault: repeat the call, and count nothing against it.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub(super) fn system<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        move |source| Self::System {
            action: action.into(),
            source: source.into(),
        }
    }
}

impl From<CallError> for DriverError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Disconnected | CallError::TimedOut | CallError::ShuttingDown => {
                Self::Unavailable(error.to_string())
            }
            CallError::UnknownTask | CallError::NotRunning => Self::NotRunning,
            error => Self::Failed(chain(&error)),
        }
    }
}
