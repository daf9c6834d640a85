//! Walks over a volume's files. Everything here blocks, follows no link, and enters no mount.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use orch_agent_core::volumes::Owner;
use ring::digest::{Context, SHA256};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::store::DATA;

/// The most that Linux allows for the value of an extended attribute, and for the list of their names.
const ATTRIBUTE_BYTES: usize = 64 << 10;

pub(super) type Attributes = BTreeMap<String, Vec<u8>>;

pub(super) struct Item {
    pub path: PathBuf,
    /// From the folder that holds `data`.
    pub name: PathBuf,
    pub metadata: Metadata,
    /// The name of an earlier item that is the same file.
    pub same_as: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest {
    /// Of the names, types, modes, links, extended attributes and bytes.
    pub contents: Vec<u8>,
    /// Apart, since only root can copy them.
    pub owners: Vec<u8>,
}

pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Always in the same order, parents first. A socket is left out: it means nothing once its server has ended.
pub(super) fn items(folder: &Path) -> impl Iterator<Item = io::Result<Item>> {
    let mut linked = HashMap::new();
    let walk = WalkDir::new(folder.join(DATA))
        .follow_root_links(false)
        .same_file_system(true)
        .sort_by_file_name();
    let item = move |entry: walkdir::Result<walkdir::DirEntry>| {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let path = entry.into_path();
        let name = path.strip_prefix(folder).unwrap_or(&path).to_owned();
        let first =
            (!metadata.is_dir() && metadata.nlink() > 1).then(|| linked.entry(metadata.ino()).or_insert(name.clone()));
        let same_as = first.filter(|first| **first != name).cloned();
        Ok(Item {
            path,
            name,
            metadata,
            same_as,
        })
    };
    walk.into_iter()
        .map(item)
        .filter(|item| !item.as_ref().is_ok_and(|item| item.metadata.file_type().is_socket()))
}

/// Those that a task can set for itself, and access lists. The others belong to the machine.
pub(super) fn attributes(path: &Path) -> io::Result<Attributes> {
    let mut buffer = match rustix::fs::llistxattr(path, &mut [0_u8; 0]) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(Attributes::new()),
        length => length.map(|_| vec![0; ATTRIBUTE_BYTES])?,
    };
    let length = rustix::fs::llistxattr(path, &mut buffer[..])?;
    let names = String::from_utf8_lossy(&buffer[..length]).into_owned();
    let own = names
        .split('\0')
        .filter(|name| name.starts_with("user.") || name.starts_with("system.posix_acl_"));
    own.map(|name| {
        let length = rustix::fs::lgetxattr(path, name, &mut buffer[..])?;
        Ok((name.into(), buffer[..length].to_vec()))
    })
    .collect()
}

/// `is_wanted` is asked often, and ends the work.
pub(super) fn digest(folder: &Path, is_wanted: impl Fn() -> bool) -> io::Result<Digest> {
    let mut contents = Context::new(&SHA256);
    let mut owners = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 20];
    for item in items(folder) {
        let Item {
            path,
            name,
            metadata,
            same_as,
        } = item?;
        let target = if metadata.is_symlink() {
            Some(fs::read_link(&path)?)
        } else {
            same_as
        };
        let length = if metadata.is_file() && target.is_none() {
            metadata.len()
        } else {
            0
        };
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let heading = (
            bytes(&name),
            metadata.mode(),
            target.as_deref().map(bytes),
            attributes(&path)?,
            length,
        );
        contents.update(&serde_json::to_vec(&heading)?);
        owners.update(&serde_json::to_vec(&(metadata.uid(), metadata.gid()))?);
        let mut file = (length > 0)
            .then(|| File::open(&path))
            .transpose()
            .map_err(about(&path))?;
        while let Some(count @ 1..) = file.as_mut().map(|file| file.read(&mut buffer)).transpose()? {
            contents.update(&buffer[..count]);
            if !is_wanted() {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
    }
    Ok(Digest {
        contents: contents.finish().as_ref().into(),
        owners: owners.finish().as_ref().into(),
    })
}

/// What it takes up on the disk. Its task may be changing it, so what cannot be read counts for nothing.
pub(super) fn size(folder: &Path) -> u64 {
    let mut linked = HashSet::new();
    let entries = WalkDir::new(folder.join(DATA))
        .follow_root_links(false)
        .same_file_system(true)
        .into_iter();
    let all = entries.flatten().flat_map(|entry| entry.metadata());
    all.filter(|one| one.is_dir() || one.nlink() == 1 || linked.insert(one.ino()))
        .map(|one| one.blocks() * 512)
        .sum()
}

/// Gives what belongs to a former owner to `new`. No task may be using the folder.
pub(super) fn hand_over(folder: &Path, [was_user, was_group]: [&dyn Fn(u32) -> bool; 2], new: Owner) -> io::Result<()> {
    for entry in WalkDir::new(folder.join(DATA))
        .follow_root_links(false)
        .same_file_system(true)
    {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let user = was_user(metadata.uid()).then_some(new.0);
        let group = was_group(metadata.gid()).then_some(new.1);
        if user.is_some_and(|user| user != metadata.uid()) || group.is_some_and(|group| group != metadata.gid()) {
            std::os::unix::fs::lchown(entry.path(), user, group).map_err(about(entry.path()))?;
        }
    }
    Ok(())
}
