use std::io;

use orch_client::ClientError;

#[derive(Debug, thiserror::Error)]
pub(super) enum LocalError {
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Api(#[from] ClientError),
    #[error("{0}")]
    Unmet(String),
}
