//! Turns a task's mounts into paths without symlinks, within what the agent's flags allow.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use orch_supervisor::Bind;
use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::{DriverError, Launch, Mount, MountSource};
use crate::host::Host;

/// What to mount.
#[derive(Debug, PartialEq)]
pub(super) struct Source {
    pub path: PathBuf,
    /// A task may be able to put a symlink in its place after it was checked.
    pub is_movable: bool,
}

/// Applies [`source`] or [`bind`] to each of the task's mounts, on a thread of its own, as a volume may be slow.
pub(super) async fn resolve<T: Send + 'static>(
    launch: &Launch<'_>,
    host: &Host,
    one: fn(&Mount, &Host, &Path) -> Result<T, DriverError>,
) -> Result<Vec<T>, DriverError> {
    if launch.mounts.is_empty() {
        return Ok(Vec::new());
    }
    let mounts = launch.mounts.clone();
    let host = host.clone();
    let own = launch.folders.own.clone();
    let resolving = tokio::task::spawn_blocking(move || mounts.iter().map(|mount| one(mount, &host, &own)).collect());
    resolving.await.map_err(DriverError::system("find its mounts"))?
}

/// For a process. `own` is the task's folder.
pub(super) fn bind(mount: &Mount, host: &Host, own: &Path) -> Result<Bind, DriverError> {
    let source = source(mount, host, own)?.path;
    Ok(Bind {
        target: target(mount, &source, own)?,
        source,
        read_only: mount.read_only,
    })
}

/// A folder that is missing from a volume is made.
pub(super) fn source(mount: &Mount, host: &Host, own: &Path) -> Result<Source, DriverError> {
    let forbidden = |message| Err(DriverError::Forbidden(message));
    let volume = match &mount.source {
        MountSource::TaskFile(path) => {
            let path = find(&own.join(path), &[own, &shared_folder(own)], Missing::Refuse)?;
            return Ok(Source { path, is_movable: true });
        }
        MountSource::Provided(path) | MountSource::Propagating(path) if mount.sub_path.as_os_str().is_empty() => {
            return Ok(Source {
                path: path.clone(),
                is_movable: false,
            });
        }
        MountSource::Provided(path) | MountSource::Propagating(path) => path.clone(),
        MountSource::HostVolume(name) => match host.volumes.get(name) {
            Some(folder) => folder.clone(),
            None => return forbidden(format!("this agent has no --host-volume {name}")),
        },
        MountSource::HostPath(path) => {
            if !host
                .paths
                .iter()
                .any(|(written, real)| path.starts_with(written) || path.starts_with(real))
            {
                return forbidden(format!("this agent has no --allow-host-path for {}", path.display()));
            }
            find(
                path,
                &host.paths.iter().map(|(_, real)| real.as_path()).collect::<Vec<_>>(),
                Missing::Folder,
            )?
        }
    };
    let is_whole = mount.sub_path.as_os_str().is_empty();
    let path = if is_whole {
        volume
    } else {
        find(&volume.join(&mount.sub_path), &[&volume], Missing::Folder)?
    };
    let is_named = host
        .volumes
        .values()
        .chain(host.paths.iter().map(|(_, real)| real))
        .any(|named| *named == path);
    Ok(Source {
        path,
        is_movable: !is_named,
    })
}

/// Where a process sees the mount. Only within its own folder is a missing place made.
fn target(mount: &Mount, source: &Path, own: &Path) -> Result<PathBuf, DriverError> {
    let path = own.join(&mount.path);
    if path.starts_with(own) || path.starts_with(shared_folder(own)) {
        let missing = if source.is_dir() {
            Missing::Folder
        } else {
            Missing::File
        };
        return find(&path, &[own, &shared_folder(own)], missing);
    }
    let action = format!(
        "mount at {}, which must exist on the node unless it is relative",
        path.display()
    );
    path.canonicalize().map_err(DriverError::system(action))
}

/// Where the link `alloc` leads, without asking a folder that the task can write to.
fn shared_folder(own: &Path) -> PathBuf {
    own.ancestors().nth(2).unwrap_or(own).join("alloc")
}

#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Refuse,
    Folder,
    File,
}

/// The real path, which must lie within one of `roots`.
fn find(path: &Path, roots: &[&Path], missing: Missing) -> Result<PathBuf, DriverError> {
    let unusable = || DriverError::system::<io::Error>(format!("use {}", path.display()));
    let mut known = path;
    let mut real = loop {
        match (known.canonicalize(), known.parent()) {
            (Ok(real), _) => break real,
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound && missing != Missing::Refuse => {
                known = parent;
            }
            (Err(error), _) => return Err(unusable()(error)),
        }
    };
    let rest = path.strip_prefix(known).unwrap_or(path);
    let descends = rest.components().all(|part| matches!(part, Component::Normal(_)));
    if !descends || !roots.iter().any(|root| real.starts_with(root)) {
        return Err(DriverError::Forbidden(format!(
            "{} leads outside what the task may mount",
            path.display()
        )));
    }
    if known != path {
        make(&real, rest, missing).map_err(unusable())?;
        real.push(rest);
    }
    Ok(real)
}

/// Makes `base/rest` a place to mount `source` on.
pub(super) fn make_mount_point(base: &Path, rest: &Path, source: &Path) -> io::Result<()> {
    make(
        base,
        rest,
        if source.is_dir() {
            Missing::Folder
        } else {
            Missing::File
        },
    )
}

/// Follows no symlink, not even one that appears meanwhile. A new folder takes its parent's owner and mode.
fn make(base: &Path, rest: &Path, missing: Missing) -> io::Result<()> {
    let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let enter = |folder: &OwnedFd, name, how| rustix::fs::openat(folder, name, flags | how, Mode::RUSR);
    let mut folder = rustix::fs::open("/", flags | OFlags::PATH, Mode::empty())?;
    for name in base.iter().skip(1) {
        folder = enter(&folder, name, OFlags::PATH | OFlags::DIRECTORY)?;
    }
    let mut names = rest.iter();
    let file = if missing == Missing::File {
        names.next_back()
    } else {
        None
    };
    for name in names {
        let parent = rustix::fs::fstat(&folder)?;
        let is_new = match rustix::fs::mkdirat(&folder, name, Mode::RWXU) {
            Err(Errno::EXIST) => false,
            outcome => outcome.map(|()| true)?,
        };
        folder = enter(&folder, name, OFlags::DIRECTORY)?;
        if is_new {
            // Only root may give it away.
            let _ = rustix::fs::fchown(
                &folder,
                Some(Uid::from_raw(parent.st_uid)),
                Some(Gid::from_raw(parent.st_gid)),
            );
            rustix::fs::fchmod(&folder, Mode::from_raw_mode(parent.st_mode))?;
        }
    }
    if let Some(name) = file {
        enter(&folder, name, OFlags::CREATE | OFlags::NONBLOCK)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_or_symlink_leads_outside_what_is_allowed() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().canonicalize().unwrap().join(path);
        for folder in [
            "allowed/a",
            "allowed/b",
            "allowed-not",
            "media",
            "job/tasks/web/local",
            "job/alloc",
        ] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        for (link, target) in [
            ("allowed/out", "allowed-not"),
            ("allowed/dangling", "allowed-not/new"),
            ("allowed/a/sibling", "allowed/b"),
            ("job/tasks/web/local/out", "media"),
            ("job/tasks/web/alloc", "job/alloc"),
        ] {
            symlink(at(target), at(link)).unwrap();
        }
        let host = Host {
            paths: vec![(at("allowed"), at("allowed"))],
            volumes: [("media".into(), at("media"))].into(),
            ..Host::default()
        };
        let path = |path| MountSource::HostPath(at(path));
        let volume = MountSource::HostVolume;
        let file = MountSource::TaskFile;
        for (index, (from, sub_path, found)) in [
            (path("allowed"), "", Some("allowed")),
            (path("allowed/new"), "and/deep", Some("allowed/new/and/deep")),
            (path("allowed/a/sibling"), "", Some("allowed/b")),
            (path("allowed/a"), "sibling", None),
            (path("allowed-not"), "", None),
            (path("allowed/out"), "", None),
            (path("allowed/out/new"), "", None),
            (path("allowed/dangling"), "", None),
            (path("allowed/gone/../../allowed-not/new"), "", None),
            (volume("media".into()), "films", Some("media/films")),
            (volume("media".into()), "../allowed", None),
            (volume("media".into()), "/etc", None),
            (volume("other".into()), "", None),
            (file("alloc".into()), "", Some("job/alloc")),
            (file("local/missing".into()), "", None),
            (file("local/out".into()), "", None),
        ]
        .into_iter()
        .enumerate()
        {
            let mount = Mount {
                source: from,
                sub_path: sub_path.into(),
                path: "data".into(),
                read_only: false,
            };
            let real = source(&mount, &host, &at("job/tasks/web"))
                .ok()
                .map(|source| source.path);
            assert_eq!(real, found.map(at), "case {index}");
            assert!(real.is_none_or(|real| real.is_dir()));
        }
        assert_eq!(fs::read_dir(at("allowed-not")).unwrap().count(), 0);
    }
}
