//! Whom a task runs as, and who may enter its folders.
//!
//! Under a root agent each allocation has a number, which is both a uid and a gid. Its folder belongs to that group and
//! is closed to everyone else, so what lies inside can be open to all the allocation's tasks, whoever they run as. The
//! folders stay root's, so that no task can swap one for a symlink.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use orch_supervisor::{Identity, Passage};
use rustix::fs::{Mode, OFlags};

use super::error::DriverError;
use crate::folders::TaskFolders;

/// A link for each number in use, to its allocation's folder. All agents of the machine share it.
const CLAIMS: &str = "/run/orch/users";
/// Above what systemd and `useradd` give to containers, and below where programs take a uid for negative.
pub(crate) const NUMBERS: Range<u32> = 0x7000_0000..0x7ffd_0000;
/// For a user namespace that has only the usual 65,536.
const FEW_NUMBERS: Range<u32> = 40_000..60_000;
const MOST_PROBES: u32 = 20_000;

/// Who should own the files that the agent writes for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// How a task reaches its folders.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// By their paths on the node.
    Direct,
    /// Each is mounted in its own file system.
    Mounted,
}

/// The numbers that allocations have on this machine.
pub(crate) fn task_users() -> Range<u32> {
    let has_all = fs::read_to_string("/proc/self/uid_map").map_or(true, |map| map.contains("4294967295"));
    if has_all { NUMBERS } else { FEW_NUMBERS }
}

pub(super) struct Users {
    claims: PathBuf,
    numbers: Range<u32>,
}

impl Users {
    /// Lets tasks pass through the data folder and `allocations`, but not list them.
    pub(super) fn open(allocations: &Path) -> io::Result<Self> {
        for folder in allocations.ancestors().take(2) {
            set_mode(folder, fs::metadata(folder)?.mode() | 0o011)?;
        }
        Self::new(CLAIMS.into(), task_users())
    }

    fn new(claims: PathBuf, numbers: Range<u32>) -> io::Result<Self> {
        fs::create_dir_all(&claims)?;
        // Left by a data folder that was deleted.
        for claim in fs::read_dir(&claims)?.flatten().map(|entry| entry.path()) {
            if claim.try_exists().is_ok_and(|exists| !exists) {
                let _ = fs::remove_file(claim);
            }
        }
        Ok(Self { claims, numbers })
    }

    /// The number of the allocation with this folder. The folder's group remembers it, also through a reboot.
    fn claim(&self, folder: &Path) -> io::Result<u32> {
        let earlier = fs::metadata(folder)?.gid();
        let first = fastrand::u32(self.numbers.clone());
        let others = (first..self.numbers.end)
            .chain(self.numbers.start..first)
            .take(MOST_PROBES as usize);
        for number in self
            .numbers
            .contains(&earlier)
            .then_some(earlier)
            .into_iter()
            .chain(others)
        {
            let claim = self.claims.join(number.to_string());
            match std::os::unix::fs::symlink(folder, &claim) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) if !fs::read_link(&claim).is_ok_and(|claimant| claimant == folder) => continue,
                _ => {}
            }
            std::os::unix::fs::chown(folder, None, Some(number))?;
            return set_mode(folder, 0o710).map(|()| number);
        }
        Err(io::Error::other("every uid for tasks is in use"))
    }

    /// Closes the folder first, so that the number's next allocation finds nothing.
    pub(super) fn release(&self, folder: &Path) -> io::Result<()> {
        let Ok(metadata) = fs::metadata(folder) else {
            return Ok(());
        };
        let claim = self.claims.join(metadata.gid().to_string());
        if fs::read_link(&claim).is_ok_and(|claimant| claimant == folder) {
            set_mode(folder, 0o700)?;
            fs::remove_file(claim)?;
        }
        Ok(())
    }
}

pub(super) fn allocation_folder(folders: &TaskFolders) -> &Path {
    folders.shared.parent().unwrap_or(&folders.shared)
}

/// The allocation's own uid, if it is to have one.
pub(super) fn claim(users: Option<&Users>, folders: &TaskFolders) -> Result<Option<u32>, DriverError> {
    let claimed = users.map(|users| users.claim(allocation_folder(folders)));
    claimed
        .transpose()
        .map_err(DriverError::system("give the allocation a user"))
}

/// Opens a task's folders to whoever gets past the allocation's.
pub(super) fn open_folders(folders: &TaskFolders, access: Access) -> io::Result<()> {
    let TaskFolders {
        own,
        local,
        secrets,
        shared,
        ..
    } = folders;
    if let Some(tasks) = own.parent() {
        set_mode(tasks, 0o711)?;
    }
    // A container can give away any folder that it mounts, and the sticky bit lets the new owner put a link in its
    // place, which Docker would follow. So the folder around them is taken back, and nobody else may write to it.
    let agent = rustix::process::geteuid();
    if access == Access::Mounted && agent.is_root() {
        std::os::unix::fs::lchown(own, Some(agent.as_raw()), None)?;
    }
    set_mode(own, if access == Access::Mounted { 0o755 } else { 0o1777 })?;
    for folder in [local, secrets, shared] {
        match set_mode(folder, 0o777) {
            // A container has made it its own.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !agent.is_root() => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Needed when the data folder lies within one that the user may not enter, such as `/root`.
pub(super) fn passage(allocation: &Path, identity: &Identity) -> Option<Passage> {
    let is_closed = |folder: &&Path| {
        fs::metadata(folder).is_ok_and(|folder| {
            let is_member = folder.gid() == identity.gid || identity.groups.contains(&folder.gid());
            let shift = if folder.uid() == identity.uid {
                6
            } else {
                3 * u32::from(is_member)
            };
            identity.uid != 0 && (folder.mode() >> shift) & 1 == 0
        })
    };
    let closed = allocation.ancestors().skip(1).filter(is_closed).last()?;
    Some(Passage {
        closed: closed.into(),
        destination: allocation.into(),
    })
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let folder = rustix::fs::open(
        path,
        OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    Ok(rustix::fs::fchmod(folder, Mode::from_raw_mode(mode))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn only_the_agent_can_replace_the_folders_that_a_container_mounts() {
        let root = tempfile::tempdir().unwrap();
        let allocation = orch_api::Uid::random();
        let all = crate::folders::Folders::at(root.path().into());
        all.create(allocation, "web").await.unwrap();
        let folders = all.task(allocation, "web");
        std::os::unix::fs::chown(&folders.own, Some(50_000), None).unwrap();
        open_folders(&folders, Access::Mounted).unwrap();
        let own = folders.own.metadata().unwrap();
        assert_eq!((own.uid(), own.mode() & 0o022), (0, 0));

        fs::remove_dir(&folders.local).unwrap();
        std::os::unix::fs::symlink(root.path(), &folders.local).unwrap();
        assert!(open_folders(&folders, Access::Mounted).is_err());
    }

    #[test]
    #[ignore = "needs root"]
    fn agents_on_one_machine_never_share_a_number() {
        let root = tempfile::tempdir().unwrap();
        let agent = || Users::new(root.path().join("claims"), 50_000..50_002).unwrap();
        let [first, second, third] = ["a", "b", "c"].map(|name| root.path().join(name));
        for folder in [&first, &second, &third] {
            fs::create_dir(folder).unwrap();
        }
        let number = agent().claim(&first).unwrap();
        assert_ne!(agent().claim(&second).unwrap(), number);
        assert_eq!(agent().claim(&first).unwrap(), number);
        assert!(agent().claim(&third).is_err());

        agent().release(&first).unwrap();
        assert_eq!(agent().claim(&third).unwrap(), number);
        agent().release(&first).unwrap();
        assert!(
            agent().claim(&first).is_err(),
            "a second release took the number from its new allocation"
        );
        fs::remove_dir(&second).unwrap();
        assert_ne!(agent().claim(&first).unwrap(), number);
    }
}
