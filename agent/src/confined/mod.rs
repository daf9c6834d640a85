//! The only way in which the agent writes into a task's folder, where the task may have planted anything.
//!
//! A path is walked one name at a time from an open folder, and no link is ever followed. That is stricter than
//! `RESOLVE_BENEATH`, and needs no recent kernel. Everything here blocks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::folders::TaskFolders;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// Without `NONBLOCK`, a planted pipe would hold the thread for ever.
const FILE: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const DEEPEST: usize = 64;
/// With 16 hexadecimal digits, the name of a file that is being written.
const DRAFT: &str = ".orch-";

#[derive(Clone, Debug)]
pub(crate) struct Confined {
    own: PathBuf,
    shared: PathBuf,
    owner: Option<(u32, u32)>,
}

impl Confined {
    /// The folders must exist. What is made in them belongs to `owner`, a user and a group, or else to the agent.
    pub(crate) fn new(folders: &TaskFolders, owner: Option<(u32, u32)>) -> Self {
        Self {
            own: folders.own.clone(),
            shared: folders.shared.clone(),
            owner,
        }
    }

    /// A path for the agent's own notes on the task, outside its folder.
    pub(crate) fn beside(&self, extension: &str) -> PathBuf {
        self.own.with_extension(extension)
    }

    /// Where a walk along these names begins, and those that are left from there.
    fn root<'a>(&self, names: &'a [&'a OsStr]) -> (PathBuf, &'a [&'a OsStr]) {
        match names.split_first() {
            Some((first, rest)) if *first == "alloc" => (self.shared.clone(), rest),
            // Never made here: a write that was under way when it was erased would bring it back, on disk.
            Some((first, rest)) if *first == "secrets" => (self.own.join(first), rest),
            _ => (self.own.clone(), names),
        }
    }

    /// Opens a folder, and makes whatever is missing on the way.
    pub(crate) fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let names = names(path)?;
        let (root, names) = self.root(&names);
        names
            .iter()
            .try_fold(fs::open(root, FOLDER, Mode::empty())?, |parent, name| {
                let is_new = match fs::mkdirat(&parent, *name, Mode::RWXU) {
                    Err(Errno::EXIST) => false,
                    outcome => outcome.map(|()| true)?,
                };
                let folder = fs::openat(&parent, *name, FOLDER, Mode::empty()).map_err(|error| match error {
                    Errno::LOOP | Errno::NOTDIR => refusal("the path leads through a link or a file"),
                    error => error.into(),
                })?;
                if is_new {
                    self.hand_over(&folder, 0o755)?;
                }
                Ok(folder)
            })
    }

    fn parent<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or_else(|| refusal("the path names no file"))?;
        Ok((self.folder(parent)?, name))
    }

    fn hand_over(&self, opened: &OwnedFd, mode: u32) -> io::Result<()> {
        if let Some((user, group)) = self.owner {
            fs::fchown(opened, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)))?;
        }
        Ok(fs::fchmod(opened, Mode::from_raw_mode(mode & 0o777))?)
    }

    /// Has `make` put something under a spare name, and then moves it into place.
    fn replace(&self, path: &Path, make: impl FnOnce(&OwnedFd, &str) -> io::Result<()>) -> io::Result<()> {
        let (parent, name) = self.parent(path)?;
        let draft = format!("{DRAFT}{:016x}", fastrand::u64(..));
        let outcome = make(&parent, &draft).and_then(|()| Ok(fs::renameat(&parent, &draft, &parent, name)?));
        let _ = fs::unlinkat(&parent, &draft, AtFlags::empty());
        outcome
    }

    /// Replaces a file atomically.
    pub(crate) fn write(&self, path: &Path, mode: u32, mut contents: impl Read) -> io::Result<()> {
        self.replace(path, |parent, draft| {
            let file = fs::openat(
                parent,
                draft,
                FILE | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
                Mode::RUSR,
            )?;
            let mut file = File::from(file);
            io::copy(&mut contents, &mut file)?;
            self.hand_over(&file.into(), mode)
        })
    }

    /// Removes a file if it is there, and the drafts that a killed agent left beside it.
    pub(crate) fn erase(&self, path: &Path) -> io::Result<()> {
        let Ok(names) = names(path) else { return Ok(()) };
        let (root, [folders @ .., name]) = self.root(&names) else {
            return Ok(());
        };
        let enter = |parent: OwnedFd, name: &&OsStr| fs::openat(parent, *name, FOLDER, Mode::empty());
        let parent = match fs::open(root, FOLDER, Mode::empty()).and_then(|root| folders.iter().try_fold(root, enter)) {
            Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => return Ok(()),
            opened => opened?,
        };
        // A task that runs as the agent's own user can have made it read-only.
        if !rustix::process::geteuid().is_root() {
            let _ = fs::fchmod(&parent, Mode::from_raw_mode(fs::fstat(&parent)?.st_mode) | Mode::WUSR);
        }
        let is_draft = |name: &[u8]| name.len() == DRAFT.len() + 16 && name.starts_with(DRAFT.as_bytes());
        for entry in fs::Dir::read_from(&parent)?
            .flatten()
            .filter(|entry| is_draft(entry.file_name().to_bytes()))
        {
            let _ = fs::unlinkat(&parent, entry.file_name(), AtFlags::empty());
        }
        match fs::unlinkat(&parent, *name, AtFlags::empty()) {
            Err(Errno::NOENT | Errno::ISDIR) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Keeps the inode if it can: a container that mounts this one file would not see a new one.
    pub(crate) fn overwrite(&self, path: &Path, mode: u32, mut contents: &[u8]) -> io::Result<()> {
        let Ok(mut file) = self.open_to_write(path) else {
            return self.write(path, mode, contents);
        };
        let length = io::copy(&mut contents, &mut file)?;
        file.set_len(length)
    }

    /// Only root can open a read-only file as it is.
    fn open_to_write(&self, path: &Path) -> io::Result<File> {
        self.open(path, OFlags::WRONLY).or_else(|_| {
            let file = self.open(path, OFlags::RDONLY)?;
            let mode = Mode::from_raw_mode(file.metadata()?.mode());
            fs::fchmod(&file, mode | Mode::WUSR)?;
            let opened = self.open(path, OFlags::WRONLY);
            fs::fchmod(&file, mode)?;
            opened
        })
    }

    /// Opens a plain file that has no other name.
    pub(crate) fn open(&self, path: &Path, access: OFlags) -> io::Result<File> {
        let (parent, name) = self.parent(path)?;
        let file = File::from(fs::openat(parent, name, FILE | access, Mode::empty())?);
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.nlink() == 1 {
            Ok(file)
        } else {
            Err(refusal("it is not a plain file"))
        }
    }

    /// Makes a link at `base/path` that stays within `base`.
    pub(crate) fn symlink(&self, base: &Path, path: &Path, target: &Path) -> io::Result<()> {
        // Only leading `..` are allowed. They climb real folders, so no chain of such links can leave either.
        let parts = || target.components().filter(|part| *part != Component::CurDir);
        let climbs = parts().take_while(|part| *part == Component::ParentDir).count();
        if climbs >= names(path)?.len() || !parts().skip(climbs).all(|part| matches!(part, Component::Normal(_))) {
            return Err(refusal("the link leads outside the destination"));
        }
        self.replace(&base.join(path), |parent, draft| {
            Ok(fs::symlinkat(target, parent, draft)?)
        })
    }

    /// Gives a plain file a second name.
    pub(crate) fn hard_link(&self, path: &Path, original: &Path) -> io::Result<()> {
        let (folder, name) = self.parent(original)?;
        self.replace(path, |parent, draft| {
            fs::linkat(&folder, name, parent, draft, AtFlags::empty())?;
            let kind = FileType::from_raw_mode(fs::statat(parent, draft, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
            if kind == FileType::RegularFile {
                Ok(())
            } else {
                Err(refusal("it is not a plain file"))
            }
        })
    }
}

/// The names in a relative path that never climbs.
pub(crate) fn names(path: &Path) -> io::Result<Vec<&OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir).enumerate();
    let name = |(depth, part)| match part {
        _ if depth == DEEPEST => Err(refusal("the path is more than 64 folders deep")),
        Component::Normal(name) => Ok(name),
        _ => Err(refusal("the path leads outside the destination")),
    };
    parts.map(name).collect()
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

#[cfg(test)]
pub(crate) mod tests;
