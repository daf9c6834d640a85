//! Measures the allocations' files while a disk is short of space, and ends the one that has filled it.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::node::{Disk, DiskGuard, Disks, Eviction, Measurement, Size, Sizes};
use orch_agent_core::{Event, Row};
use orch_api::{EventType, Time, Uid};
use walkdir::WalkDir;

use super::DiskReader;
use crate::clock::monotonic;
use crate::folders::Folders;
use crate::mailbox::Message;
use crate::table::SharedTable;

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Evictor {
    pub disks: DiskReader,
    pub folders: Arc<Folders>,
    pub table: SharedTable,
}

/// A file that is deleted, and still open.
struct UnlinkedFile {
    /// Of a process that has it open.
    session: u32,
    metadata: Metadata,
}

impl Evictor {
    /// Never returns.
    pub(crate) async fn run(self) {
        let mut guard = DiskGuard::default();
        loop {
            let at = Time::now();
            let disks = self.disks.read().await;
            let others = disks
                .drivers
                .iter()
                .map(|one| one.disk)
                .filter(|disk| disk.device != disks.own.device);
            for disk in [disks.own].into_iter().chain(others) {
                while let Some(measurement) = guard.next(disk, at, monotonic()) {
                    let sizes = self.measure(&disks, disk, measurement).await;
                    if let Some(eviction) = guard.measured(disk, measurement, sizes, monotonic()) {
                        self.evict(eviction).await;
                        // The reading of the disk is now out of date.
                        break;
                    }
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn evict(&self, Eviction { allocation, cause }: Eviction) {
        tracing::warn!(%allocation, "{cause}");
        if self.table.lock().has_finished(allocation) {
            self.table
                .record_event(allocation, EventType::Warning, "Cleaned", &cause);
            // If this fails, the sweep tries again and says why.
            let _ = self.folders.remove(allocation).await;
        } else if let Some(mailbox) = self.table.mailbox(allocation) {
            mailbox.post(Message::Event {
                event: Event::Evicted { cause },
                from: None,
                saved: None,
            });
        }
    }

    async fn measure(&self, all: &Disks, disk: Disk, measurement: Measurement) -> Sizes {
        let since = if let Measurement::Growth { since } = measurement {
            since
        } else {
            None
        };
        let has_folders = all.own.device == disk.device;
        let root = self.folders.allocations();
        let sessions_of = |row: Row| {
            let tasks = row.status.iter().flat_map(|status| &status.tasks);
            (row.assignment.uid, Vec::from_iter(tasks.filter_map(|task| task.pid)))
        };
        let allocations = Vec::from_iter(self.table.lock().rows().map(sessions_of));
        let walk = move || {
            let unlinked = unlinked_files(disk.device);
            let size = |(uid, sessions): (Uid, Vec<u32>)| {
                let walk = has_folders.then(|| WalkDir::new(root.join(uid.to_string())).same_file_system(true));
                let named = walk
                    .into_iter()
                    .flatten()
                    .flatten()
                    .filter_map(|entry| entry.metadata().ok());
                let open = unlinked.values().filter(|file| sessions.contains(&file.session));
                (uid, size_of(named.chain(open.map(|file| file.metadata.clone())), since))
            };
            allocations.into_iter().map(size).collect()
        };
        let mut sizes: Sizes = tokio::task::spawn_blocking(walk).await.unwrap_or_default();
        if all.drivers.iter().any(|one| one.disk.device == disk.device) {
            for written in self.disks.drivers.written_bytes().await {
                sizes.entry(written.allocation).or_default().bytes += written.bytes;
            }
        }
        sizes
    }
}

/// By inode.
fn unlinked_files(device: u64) -> HashMap<u64, UnlinkedFile> {
    let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found = HashMap::new();
    for process in list("/proc".as_ref()) {
        let pid = process.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(session) = pid.and_then(orch_supervisor::session_of) else {
            continue;
        };
        // The link is read first, since a look at a file on a dead mount would hang.
        let is_deleted = |link: &PathBuf| {
            link.read_link()
                .is_ok_and(|to| to.to_string_lossy().ends_with(" (deleted)"))
        };
        let links = list(&process.path().join("fd"))
            .map(|link| link.path())
            .filter(is_deleted);
        let files = links
            .filter_map(|link| link.metadata().ok())
            .filter(|file| (file.dev(), file.nlink()) == (device, 0));
        found.extend(files.map(|metadata| (metadata.ino(), UnlinkedFile { session, metadata })));
    }
    found
}

fn size_of(files: impl Iterator<Item = Metadata>, since: Option<Time>) -> Size {
    // By the time of the last change, which a task cannot choose. It is a moment behind the clock.
    let since = since.unwrap_or_default().since(Time::default());
    let mut size = Size::default();
    for file in files.filter(|file| file.ctime().unsigned_abs() + 1 >= since.as_secs()) {
        size.bytes += file.blocks() * 512 / file.nlink().max(1);
        size.inodes += 1;
    }
    size
}
