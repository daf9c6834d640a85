//! Why the proxy answers a request itself. None repeats what the client sent.

use http::StatusCode;

use crate::upstream::UploadError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    BadHost,
    BadPath,
    AmbiguousFraming,
    Connect,
    Upload(UploadError),
    NoRoute,
    NoInstance,
    Unreachable,
    NoAnswer,
    Timeout,
}

impl Refusal {
    pub(super) fn status(self) -> StatusCode {
        match self {
            Self::BadHost | Self::BadPath | Self::AmbiguousFraming => StatusCode::BAD_REQUEST,
            Self::Connect => StatusCode::METHOD_NOT_ALLOWED,
            Self::Upload(UploadError::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Upload(UploadError::Stalled) => StatusCode::REQUEST_TIMEOUT,
            Self::Upload(UploadError::Broken) => StatusCode::BAD_REQUEST,
            Self::NoRoute => StatusCode::NOT_FOUND,
            Self::NoInstance => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unreachable | Self::NoAnswer => StatusCode::BAD_GATEWAY,
            Self::Timeout => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::BadHost => "the request must name one valid host",
            Self::BadPath => "the path must begin with / and have no .. in it",
            Self::AmbiguousFraming => "the length of the request's body is ambiguous",
            Self::Connect => "CONNECT is not served",
            Self::Upload(UploadError::TooLarge) => "the request's body is too large",
            Self::Upload(UploadError::Stalled) => "the request's body paused for too long",
            Self::Upload(UploadError::Broken) => "the request's body is broken",
            Self::NoRoute => "there is no route for this host and path",
            Self::NoInstance => "the service has no instance that is ready",
            Self::Unreachable => "no instance of the service can be reached",
            Self::NoAnswer => "the service gave no valid answer",
            Self::Timeout => "the service took too long to answer",
        }
    }

    /// Whether what follows on the connection cannot be trusted to be a request.
    pub(super) fn ends_connection(self) -> bool {
        matches!(
            self,
            Self::BadHost | Self::AmbiguousFraming | Self::Connect | Self::Upload(_)
        )
    }
}
