//! The supervisor process.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("another supervisor already serves {}", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("the supervisor cannot {action}")]
    System { action: &'static str, source: io::Error },
}

/// Turns this process into the supervisor of `directory`, and returns when it should exit. Call it first thing in
/// `main`: it takes over the process's signals, children, stdio and working directory.
pub fn serve(_directory: &Path) -> Result<(), ServeError> {
    Err(ServeError::System { action: "serve tasks yet", source: io::ErrorKind::Unsupported.into() })
}
