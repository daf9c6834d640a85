//! The layout of the data folder.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use orch_agent_core::TaskFolders;
use orch_api::Uid;
use tokio::sync::Semaphore;

use super::removal::remove_tree;

/// Keeps a burst of allocations from taking a thread each.
const CONCURRENT_CHANGES: usize = 2;

pub(crate) struct Folders {
    root: PathBuf,
    // Separate, so that removing a large folder delays no start.
    creations: Semaphore,
    removals: Semaphore,
}

/// The right to be the folder's agent.
pub(crate) struct Lock(File);

/// Why a data folder cannot be used. If it would block, another agent has it.
#[derive(Debug)]
pub(crate) struct FolderError {
    pub path: PathBuf,
    pub cause: TryLockError,
}

impl Folders {
    pub(crate) fn open(path: &Path) -> Result<(Self, Lock), FolderError> {
        let unusable = |source| FolderError {
            path: path.into(),
            cause: TryLockError::Error(source),
        };
        create_private(&path.join("allocations")).map_err(unusable)?;
        let root = path.canonicalize().map_err(unusable)?;
        // Whoever can read the file can lock it, and so keep the next agent out.
        let lock = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(root.join("agent.lock"));
        let lock = lock.map_err(unusable)?;
        lock.try_lock().map_err(|cause| FolderError {
            path: path.into(),
            cause,
        })?;
        Ok((Self::at(root), Lock(lock)))
    }

    /// For reading beside the agent.
    pub(crate) fn at(root: PathBuf) -> Self {
        Self {
            root,
            creations: Semaphore::new(CONCURRENT_CHANGES),
            removals: Semaphore::new(CONCURRENT_CHANGES),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.root.join("agent.redb")
    }

    pub(crate) fn servers(&self) -> PathBuf {
        self.root.join("servers")
    }

    pub(crate) fn supervisor(&self) -> PathBuf {
        self.root.join("supervisor")
    }

    pub(crate) fn inspection(&self) -> PathBuf {
        self.root.join("inspection")
    }

    pub(crate) fn allocations(&self) -> PathBuf {
        self.root.join("allocations")
    }

    fn allocation(&self, allocation: Uid) -> PathBuf {
        self.allocations().join(allocation.to_string())
    }

    pub(crate) fn logs(&self, allocation: Uid, task: &str) -> PathBuf {
        self.allocation(allocation).join("logs").join(task)
    }

    pub(crate) fn task(&self, allocation: Uid, task: &str) -> TaskFolders {
        TaskFolders::new(&self.allocations(), allocation, task)
    }

    /// Whether a task still has the folders that it was started with. A deletion spares only what is mounted.
    pub(crate) fn is_intact(&self, allocation: Uid, task: &str) -> bool {
        let folders = self.task(allocation, task);
        folders.own.join("alloc").exists() && folders.local.exists()
    }

    pub(crate) async fn create(&self, allocation: Uid, task: &str) -> io::Result<()> {
        let TaskFolders {
            own,
            local,
            secrets,
            shared,
        } = self.task(allocation, task);
        let _permit = self.creations.acquire().await;
        tokio::task::spawn_blocking(move || {
            [&shared, &local, &secrets]
                .into_iter()
                .try_for_each(|path| create_private(path))?;
            // With the link, `alloc/` is as near to the task as `local/` and `secrets/`.
            match std::os::unix::fs::symlink("../../alloc", own.join("alloc")) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                outcome => outcome,
            }
        })
        .await?
    }

    /// Does a little work in the folders of each task that has any, and returns the first failure. A finish may wait
    /// for it, so it does not queue behind the removals.
    pub(crate) async fn for_each_task(
        &self,
        allocation: Uid,
        work: impl Fn(&str, &TaskFolders) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let folders = Self::at(self.root.clone());
        let _permit = self.creations.acquire().await;
        let work_on_all = move || {
            let mut outcome = Ok(());
            for task in subfolders(&folders.allocation(allocation).join("tasks")) {
                outcome = outcome.and(work(&task, &folders.task(allocation, &task)));
            }
            outcome
        };
        tokio::task::spawn_blocking(work_on_all).await?
    }

    /// The allocations that have a folder. Blocks.
    pub(crate) fn list(&self) -> Vec<Uid> {
        subfolders(&self.allocations())
            .into_iter()
            .filter_map(|name| serde_json::from_value(name.into()).ok())
            .collect()
    }

    /// Removes all that an allocation left. Returns whether there was anything.
    pub(crate) async fn remove(&self, allocation: Uid) -> io::Result<bool> {
        let path = self.allocation(allocation);
        let _permit = self.removals.acquire().await;
        tokio::task::spawn_blocking(move || remove_tree(&path)).await?
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Whether `other` exists, and is not `own` under a second name, as through a link or a mount.
pub(crate) fn is_another(other: &Path, own: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(other).is_some_and(|found| Some(found) != identity(own))
}

fn subfolders(path: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_folder_has_one_agent_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let first = Folders::open(folder.path()).unwrap();
        assert!(matches!(
            Folders::open(folder.path()),
            Err(FolderError {
                cause: TryLockError::WouldBlock,
                ..
            })
        ));
        assert_eq!(
            folder
                .path()
                .join("agent.lock")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0
        );
        drop(first);
        assert!(Folders::open(folder.path()).is_ok());
    }

    #[tokio::test]
    async fn setup_and_teardown_can_both_be_repeated() {
        let folder = tempfile::tempdir().unwrap();
        let (folders, _lock) = Folders::open(folder.path()).unwrap();
        let uid = Uid::random();
        folders.create(uid, "web").await.unwrap();
        folders.create(uid, "web").await.unwrap();
        let task = folders.task(uid, "web");
        fs::write(task.own.join("alloc/note"), "").unwrap();
        assert!(task.shared.join("note").exists());
        fs::set_permissions(&task.shared, Permissions::from_mode(0o500)).unwrap();
        folders.remove(uid).await.unwrap();
        folders.remove(uid).await.unwrap();
        assert!(!folders.allocation(uid).exists());
    }
}
