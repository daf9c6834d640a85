//! Keeps a task's `secrets/` in memory, where the agent may mount. Everything here blocks.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{fstat, fstatfs};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::confined::{Confined, names};
use crate::folders::remove_tree;

pub(super) const SECRETS: &str = "secrets";
const MOUNT_NAME: &str = "orch-secrets";
const TMPFS_MAGIC: u32 = 0x0102_1994;
/// A limit: only what is stored takes memory.
const SIZE: &str = "16m";

pub(super) fn is_among_secrets(destination: &str) -> bool {
    names(destination.as_ref()).is_ok_and(|names| names.first().is_some_and(|first| *first == SECRETS))
}

/// Does nothing if the folder is in memory already. Where no mount is possible, it stays on disk.
pub(super) fn move_to_memory(folder: &Confined, task: &orch_api::Task) -> io::Result<()> {
    let secrets = folder.folder(SECRETS.as_ref())?;
    if fstatfs(&secrets)?.f_type as u32 == TMPFS_MAGIC || !crate::drivers::sees_agent_mounts(task) {
        return Ok(());
    }
    // By descriptor, since the task could swap the name for a link.
    let path = format!("/proc/self/fd/{}", secrets.as_raw_fd());
    // A mount would hide what is there, such as an artifact.
    if fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some()) {
        return Ok(());
    }
    let now = fstat(&secrets)?;
    let options = format!(
        "size={SIZE},mode={:o},uid={},gid={}",
        now.st_mode & 0o7777,
        now.st_uid,
        now.st_gid
    );
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    if let Err(error) = mount(MOUNT_NAME, &path, "tmpfs", flags, CString::new(options)?.as_c_str()) {
        tracing::debug!("secrets stay on disk, as a tmpfs cannot be mounted: {error}");
    }
    Ok(())
}

/// For an agent whose tasks have ended with it, and whose data folder may now be deleted.
pub(crate) fn unmount_all_secrets(data_folder: &Path) {
    let (Ok(table), Ok(root)) = (fs::read_to_string("/proc/self/mounts"), data_folder.canonicalize()) else {
        return;
    };
    let ours = table
        .lines()
        .filter_map(|line| line.strip_prefix(MOUNT_NAME)?.split(' ').nth(1));
    let points = ours.map(|point| PathBuf::from(point.replace("\\040", " ")));
    for point in points.filter(|point| point.starts_with(&root)) {
        unmount_if_mounted(&point);
    }
}

fn unmount_if_mounted(secrets: &Path) {
    let _ = unmount(secrets, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
}

/// Unmounts and removes a task's `secrets/`. It may be repeated, and must come before the task's folder is removed.
pub(super) fn erase_folder(secrets: &Path) -> io::Result<()> {
    unmount_if_mounted(secrets);
    remove_tree(secrets).map(drop)
}
