use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("another supervisor already serves {}", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("cannot use the supervisor's folder {}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("the supervisor cannot {action}")]
    System { action: &'static str, source: io::Error },
}
