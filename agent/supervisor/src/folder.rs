//! The supervisor's folder. It holds `lock`, `socket` and `tasks`, and its mode is the socket's only access control.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub(crate) struct Folder(File);

/// The right to be the folder's supervisor.
pub(crate) struct Lock(File);

impl Folder {
    /// Creates the folder if need be, and makes it private.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if let Some(parent) = path.parent() {
            std::fs::create_dir_all(parent)?;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let folder = File::open(path)?;
        let metadata = folder.metadata()?;
        // Its owner could pose as the supervisor, or list any process as an orphan to be killed.
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            let message = format!("it belongs to another user (uid {})", metadata.uid());
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        if metadata.mode() & 0o777 != 0o700 {
            folder.set_permissions(Permissions::from_mode(0o700))?;
        }
        Ok(Self(folder))
    }

    /// A path to the socket that fits a socket address however deep the folder lies. Valid while `self` lives.
    pub(crate) fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/socket", self.0.as_raw_fd()).into()
    }

    pub(crate) fn file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(rustix::fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// `None` if another process holds the lock.
    pub(crate) fn try_lock(&self) -> io::Result<Option<Lock>> {
        let file = self.file("lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}
