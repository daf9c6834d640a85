//! Reads how full the node's disks are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orch_agent_core::node::{Amount, Disk, Disks, DriverDisk};
use orch_api::Bytes;

use crate::drivers::Drivers;

#[derive(Clone)]
pub(crate) struct DiskReader {
    /// The folder that has a folder for each allocation.
    pub allocations: PathBuf,
    pub drivers: Arc<Drivers>,
    /// None for the default, which depends on the disk.
    pub reserve: Option<Bytes>,
}

impl DiskReader {
    /// A disk that cannot be measured counts as having room.
    pub(crate) async fn read(&self) -> Disks {
        let own = self.allocations.clone();
        let storage = self.drivers.storage();
        let reserve = self.reserve;
        let read = move || {
            let disk = |path: &Path| read_disk(path, reserve).unwrap_or_default();
            let drivers = storage.iter().map(|one| DriverDisk {
                driver: one.driver,
                title: one.title,
                disk: disk(&one.folder),
            });
            Disks {
                own: disk(&own),
                drivers: drivers.collect(),
            }
        };
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }
}

fn read_disk(path: &Path, reserve: Option<Bytes>) -> Option<Disk> {
    let found = rustix::fs::statvfs(path).ok()?;
    let size = |blocks: u64| blocks.saturating_mul(found.f_frsize);
    let bytes = Amount {
        free: size(found.f_bavail),
        total: size(found.f_blocks),
    };
    let inodes = Amount {
        free: found.f_favail,
        total: found.f_files,
    };
    Some(Disk::new(path.metadata().ok()?.dev(), bytes, inodes, reserve))
}
