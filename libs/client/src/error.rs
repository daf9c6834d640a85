use orch_api::{Reason, Status};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ClientError {
    /// The server answered with an error.
    #[error(transparent)]
    Refused(#[from] Status),
    /// No server took the request.
    #[error("cannot reach the API: {0}")]
    Unreachable(String),
    /// The request was sent, so a write may have been applied.
    #[error("lost the answer from {server}: {cause}")]
    Interrupted { server: String, cause: String },
    #[error("cannot understand the server's answer: {0}")]
    Malformed(String),
    #[error("{0}")]
    Configuration(String),
}

impl ClientError {
    /// The server's reason, if it answered.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Refused(status) => Some(status.reason),
            _ => None,
        }
    }

    /// Whether a write that failed this way may have been applied, or may be yet.
    pub fn is_outcome_unknown(&self) -> bool {
        matches!(self, Self::Interrupted { .. } | Self::Malformed(_))
            || matches!(self.reason(), Some(Reason::Timeout | Reason::InternalError))
    }

    /// Whether the same request may succeed later, or on another server, with nothing else changed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Interrupted { .. })
            || matches!(
                self.reason(),
                Some(Reason::Timeout | Reason::ServiceUnavailable | Reason::TooManyRequests)
            )
    }
}

/// An error and all its causes, on one line.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
