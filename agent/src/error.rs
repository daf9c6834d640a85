use std::io;
use std::path::PathBuf;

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
    #[error("cannot find this program's own file, which the supervisor runs from")]
    OwnProgram(#[source] io::Error),
    #[error("cannot prepare to run tasks as users of their own, which are listed in /run/orch/users")]
    Users(#[source] io::Error),
    #[error(transparent)]
    Supervisor(#[from] orch_supervisor::ConnectError),
}

/// An error and all its causes, on one line.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// For a status or an event, as a cause can quote a command or an answer of any length.
pub(crate) fn shorten(cause: &str) -> String {
    cause.chars().take(500).collect()
}

/// Logs a failure that is being retried when it begins or changes, and not at each attempt.
#[derive(Default)]
pub(crate) struct Complaint(Option<String>);

impl Complaint {
    pub(crate) fn raise(&mut self, action: &str, error: &dyn std::error::Error) {
        if let Some(cause) = self.news(error) {
            tracing::warn!("cannot {action}, and will keep trying: {cause}");
        }
    }

    /// For a failure that may last until an operator acts.
    pub(crate) fn raise_loudly(&mut self, action: &str, error: &dyn std::error::Error) {
        if let Some(cause) = self.news(error) {
            tracing::error!("cannot {action}, and will keep trying: {cause}");
        }
    }

    fn news(&mut self, error: &dyn std::error::Error) -> Option<&str> {
        let cause = chain(error);
        (self.0.as_ref() != Some(&cause)).then(|| self.0.insert(cause).as_str())
    }

    /// Returns whether there was one.
    pub(crate) fn withdraw(&mut self) -> bool {
        self.0.take().is_some()
    }
}
