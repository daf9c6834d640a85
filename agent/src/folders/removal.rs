//! Removes what a task has left. Everything here blocks.
//!
//! `remove_dir_all` will not do: it empties whatever is mounted within, and takes stack and a descriptor for each level.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A folder on the way down to the one that is open.
struct Level {
    identity: (u64, u64),
    /// The child that is being emptied.
    entered: CString,
    /// The children that are still to be.
    rest: Vec<CString>,
}

/// Follows no link and enters no mount. It removes all that it can, and returns the first failure, or else whether
/// there was anything.
pub(crate) fn remove_tree(path: &Path) -> io::Result<bool> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let name = CString::new(name.as_bytes())?;
    let parent = match fs::open(parent, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(false),
        opened => opened?,
    };
    match remove(&parent, &name) {
        Err(Errno::NOENT) => Ok(false),
        Err(Errno::NOTEMPTY | Errno::EXIST) => descend(parent, name).map(|()| true),
        outcome => outcome.map(|()| true).map_err(|error| explain(error, &name)),
    }
}

fn descend(mut folder: OwnedFd, top: CString) -> io::Result<()> {
    let mut above = Vec::new();
    let mut rest = vec![top];
    let mut failure = None;
    let mut note = |error, name: &CStr| {
        failure.get_or_insert_with(|| explain(error, name));
    };
    loop {
        if let Some(entered) = rest.pop() {
            match enter(&folder, &entered) {
                Ok(child) => {
                    let rest = std::mem::replace(&mut rest, clear(&child, &mut note)?);
                    above.push(Level {
                        identity: identify(&folder)?,
                        entered,
                        rest,
                    });
                    folder = child;
                }
                Err(error) => note(error, &entered),
            }
        } else if let Some(level) = above.pop() {
            folder = fs::openat(&folder, c"..", FOLDER, Mode::empty())?;
            rest = level.rest;
            if identify(&folder)? != level.identity {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            remove(&folder, &level.entered).unwrap_or_else(|error| note(error, &level.entered));
        } else {
            return failure.map_or(Ok(()), Err);
        }
    }
}

fn enter(parent: &OwnedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    // Build tools leave read-only folders, which an ordinary user cannot empty as they are.
    if !rustix::process::geteuid().is_root() {
        let _ = fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty());
    }
    fs::openat(parent, name, FOLDER, Mode::empty())
}

/// Removes all but the folders that hold something, and returns those.
fn clear(folder: &OwnedFd, note: &mut impl FnMut(Errno, &CStr)) -> io::Result<Vec<CString>> {
    let mut filled = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        match remove(folder, name) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::NOTEMPTY | Errno::EXIST) => filled.push(name.into()),
            Err(error) => note(error, name),
        }
    }
    Ok(filled)
}

/// The kernel calls a mount point busy before it looks whether it is empty, which is what keeps the walk out of one.
fn remove(folder: &OwnedFd, name: &CStr) -> Result<(), Errno> {
    match fs::unlinkat(folder, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => fs::unlinkat(folder, name, AtFlags::REMOVEDIR),
        outcome => outcome,
    }
}

fn identify(folder: &OwnedFd) -> io::Result<(u64, u64)> {
    let found = fs::fstat(folder)?;
    Ok((found.st_dev, found.st_ino))
}

fn explain(error: Errno, name: &CStr) -> io::Error {
    match error {
        Errno::BUSY => io::Error::new(io::ErrorKind::ResourceBusy, format!("something is mounted on {name:?}")),
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{create_dir_all, write};

    use rustix::mount::{UnmountFlags, mount_bind, unmount};

    use super::*;

    #[test]
    fn any_depth_is_removed_with_a_small_stack_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        for path in ["task/a/b", "task/c/d", "outside/kept"] {
            create_dir_all(at(path)).unwrap();
        }
        std::os::unix::fs::symlink(at("outside"), at("task/a/link")).unwrap();
        let mut folder = fs::open(at("task"), FOLDER, Mode::empty()).unwrap();
        for _ in 0..3000 {
            fs::mkdirat(&folder, "deeper", Mode::RWXU).unwrap();
            folder = fs::openat(&folder, "deeper", FOLDER, Mode::empty()).unwrap();
        }
        drop(folder);
        let task = at("task");
        let removing = std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(move || remove_tree(&task));
        assert!(removing.unwrap().join().unwrap().unwrap());
        assert!(!at("task").exists() && at("outside/kept").exists());
        assert!(!remove_tree(&at("task")).unwrap() && !remove_tree(&at("task/a")).unwrap());
    }

    #[test]
    #[ignore = "needs root"]
    fn what_is_mounted_within_is_left_whole() {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        for path in ["task/local/data", "task/other/x", "volume"] {
            create_dir_all(at(path)).unwrap();
        }
        write(at("volume/kept"), "").unwrap();
        mount_bind(at("volume"), at("task/local/data")).unwrap();
        let outcomes = ["task", "task/local/data"].map(|path| remove_tree(&at(path)));
        unmount(at("task/local/data"), UnmountFlags::DETACH).unwrap();
        for outcome in outcomes {
            assert_eq!(outcome.unwrap_err().to_string(), "something is mounted on \"data\"");
        }
        assert!(at("volume/kept").exists() && !at("task/other").exists());
        assert!(remove_tree(&at("task")).unwrap());
    }
}
