//! An allocation's own `/tmp`, `/var/tmp` and `/dev/shm`. Everything here blocks.
//!
//! They are plain binds, which a supervisor of any release makes, and they last through restarts of its tasks.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use orch_api::Uid;
use orch_supervisor::Bind;

use crate::drivers::mounts::make_mount_point;
use crate::folders::remove_tree;
use crate::hash::short_hash;

const MEMORY: &str = "/dev/shm";

/// Within the machine's own, so that it is memory, and closed to everyone else.
fn memory_of(allocation: Uid, folder: &Path) -> PathBuf {
    // An agent that was started from a copy of the data folder must not free it.
    Path::new(MEMORY).join(format!("orch-{allocation}-{}", short_hash(&folder.to_string_lossy())))
}

/// What to mount besides `asked`, which stay in view even where they lie within these, as the allocation's `folder` does.
pub(super) fn binds(allocation: Uid, folder: &Path, asked: &[Bind]) -> io::Result<Vec<Bind>> {
    let mut binds = Vec::<Bind>::new();
    for (place, name) in [("/tmp", "tmp"), ("/var/tmp", "var-tmp"), (MEMORY, "shm")] {
        // One may be missing, be a link to another, or be hidden by a mount of the job's.
        let Ok(target) = Path::new(place).canonicalize() else {
            continue;
        };
        if binds.iter().chain(asked).any(|other| target.starts_with(&other.target)) {
            continue;
        }
        let parent = if place == MEMORY {
            match make_closed(&memory_of(allocation, folder)) {
                Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => continue,
                made => made?,
            }
        } else {
            folder.into()
        };
        let source = parent.join(name);
        fs::create_dir_all(&source)?;
        fs::set_permissions(&source, Permissions::from_mode(0o1777))?;
        let own = folder.starts_with(&target).then(|| Bind {
            source: folder.into(),
            target: folder.into(),
            read_only: false,
        });
        for inner in own
            .iter()
            .chain(asked.iter().filter(|bind| !bind.target.starts_with(folder)))
        {
            if let Ok(rest) = inner.target.strip_prefix(&target) {
                make_mount_point(&source, rest, &inner.source)?;
            }
        }
        binds.extend(
            [Bind {
                source,
                target,
                read_only: false,
            }]
            .into_iter()
            .chain(own),
        );
    }
    Ok(binds)
}

/// Returns its real path.
fn make_closed(path: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = fs::symlink_metadata(path)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{} belongs to another user", path.display())));
    }
    path.canonicalize()
}

/// The others go with the allocation's folder.
pub(super) fn free_memory(allocation: Uid, folder: &Path) -> io::Result<()> {
    remove_tree(&memory_of(allocation, folder)).map(drop)
}
