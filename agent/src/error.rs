use std::fs::TryLockError;
use std::io;
use std::path::PathBuf;

use crate::drivers::OpenError;
use crate::folders::FolderError;
use crate::state::StateError;

/// Why the agent cannot start. Once it runs, it retries whatever fails.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("{0}")]
    Options(String),
    #[error("another agent is using the data folder {}; stop it, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("the data folder holds allocations of the node {0}; use --name {0}, or another --data-dir")]
    Renamed(orch_api::NodeName),
    #[error("cannot use the data folder {}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot use the agent's state in {}", path.display())]
    State { path: PathBuf, source: StateError },
    #[error(transparent)]
    Drivers(#[from] OpenError),
}

impl From<FolderError> for AgentError {
    fn from(FolderError { path, cause }: FolderError) -> Self {
        match cause {
            TryLockError::WouldBlock => Self::Locked(path),
            TryLockError::Error(source) => Self::Folder { path, source },
        }
    }
}
