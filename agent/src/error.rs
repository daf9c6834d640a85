use std::io;
use std::path::PathBuf;

pub(crate) use crate::causes::{Complaint, chain};
use crate::drivers::OpenError;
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

/// For a status or an event, as a cause can quote a command or an answer of any length.
pub(crate) fn shorten(cause: &str) -> String {
    cause.chars().take(500).collect()
}
