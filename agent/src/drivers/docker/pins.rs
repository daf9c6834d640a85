//! Keeps a mount's source in place while its container starts.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use orch_supervisor::Bind;
use rustix::mount::UnmountFlags;

/// Has a folder for each container that is starting. Not in the data folder, where a careless removal after a crash
/// would reach into the volumes.
const PINS: &str = "/run/orch/mounts";

/// Docker looks a mount's source up by its path, some time after the agent has checked it. So a source that a task
/// could swap for a symlink meanwhile is mounted where no task can reach, until the container has its own copy.
pub(super) struct Pins(PathBuf);

impl Pins {
    /// Dropping it also clears what an agent that was killed left.
    pub(super) fn of(container: &str) -> Self {
        Self(Path::new(PINS).join(container))
    }

    pub(super) fn add(&self, index: usize, source: &Path) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let target = self.0.canonicalize()?.join(index.to_string());
        if source.is_dir() {
            fs::create_dir(&target)
        } else {
            File::create_new(&target).map(drop)
        }?;
        Bind {
            source: source.into(),
            target: target.clone(),
            read_only: false,
        }
        .mount()
        .map(|()| target)
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for pin in fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            let _ = rustix::mount::unmount(&pin, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
            let _ = fs::remove_dir(&pin).or_else(|_| fs::remove_file(&pin));
        }
        let _ = fs::remove_dir(&self.0);
    }
}
