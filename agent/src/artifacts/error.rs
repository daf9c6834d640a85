use std::io;
use std::path::PathBuf;

use orch_api::Bytes;

pub(super) const BROKE_OFF: Failure = Failure::Refused("the work broke off");

#[derive(Debug, thiserror::Error)]
#[error("cannot fetch the artifact {url}")]
pub(crate) struct ArtifactError {
    /// Without its password and query, which may be secret.
    pub(super) url: String,
    pub(super) source: Failure,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Refused(&'static str),
    #[error("the server answered {0}")]
    Answer(http::StatusCode),
    #[error("it is larger than the limit of {0}")]
    TooLarge(Bytes),
    #[error("its checksum is {found}, not {expected}")]
    Checksum { found: String, expected: String },
    #[error("it came in a Content-Encoding that the agent cannot decode: {0}")]
    Encoding(&'static str),
    #[error("it is not in the Content-Encoding that the server named")]
    Decoding(#[source] io::Error),
    #[error("cannot unpack {name:?}")]
    Entry { name: PathBuf, source: io::Error },
    #[error("{0}")]
    Transport(String),
    /// An answer or a refused connection may be the proxy's own.
    #[error("through the node's proxy")]
    Proxied(#[source] Box<Failure>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<reqwest::Error> for Failure {
    /// Keeps only the root cause. The others name the library's layers, and the URL, whose query may be secret.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut cause: &dyn std::error::Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        Self::Transport(cause.to_string())
    }
}
